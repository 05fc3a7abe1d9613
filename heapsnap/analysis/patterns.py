"""Matches names against the patterns that users give."""

import re
from collections.abc import Callable, Iterable

from heapsnap.analysis.names import CLONE_MARK, bare_function

_ANONYMOUS = "(anonymous namespace)::"


def function_matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """A test of whether a function's name matches any of the patterns.

    A pattern is a whole name, as `--full-names` prints it. One without a parameter list also matches every C++
    overload and template instance, and in it `*` stands for any text. The compiler's copies of a function match too.
    """
    patterns = list(patterns)
    if not patterns:
        return lambda name: False
    match = re.compile(f"(?:{'|'.join(map(_expression, patterns))}){CLONE_MARK}*", re.DOTALL).fullmatch
    # Taking a name apart is slow, and needless unless it has the longest word of some pattern.
    words = (max(re.findall(r"\w+", pattern.replace(_ANONYMOUS, "")), key=len, default="") for pattern in patterns)
    has_word = re.compile("|".join(words)).search
    return lambda name: bool(name and has_word(name) and (match(name) or match(bare_function(name))))


def _expression(pattern: str) -> str:
    if "(" in pattern.replace(_ANONYMOUS, "").removesuffix("operator()"):
        return re.escape(pattern)
    return _wildcards(pattern.replace(_ANONYMOUS, ""))


def part_matcher(patterns: Iterable[str]) -> Callable[[str], object]:
    """A test of whether any part of a line matches, as for `--focus` and `--hide`. `*` stands for any text."""
    return re.compile(f"^(?:{'|'.join(_wildcards(f'*{pattern}*') for pattern in patterns)})", re.MULTILINE).search


def _wildcards(pattern: str) -> str:
    first, *others = map(re.escape, pattern.split("*"))
    # Atomic groups keep a pattern with many stars from backtracking without end.
    return first + "".join(f"(?>.*?{part})" for part in others[:-1]) + "".join(f".*{part}" for part in others[-1:])
