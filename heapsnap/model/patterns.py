"""Matches function names as `--alloc-fn` and `--ignore-fn` spell them."""

import re
from collections.abc import Callable, Iterable

from heapsnap.model.origin import bare_function

_ANONYMOUS = "(anonymous namespace)::"
# The compiler's copies of a function: `grow.constprop.0`, `grow(int) [clone .cold]`.
_CLONE_SUFFIX = r"(?: \[clone [^\]]*\]|\.(?:constprop|isra|part|cold|lto_priv|llvm|localalias)(?:\.\d+)*)*"


def function_matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """A test of whether a function's name matches any of the patterns.

    A pattern is a whole name, as `--full-names` prints it. One without a parameter list also matches every C++
    overload and template instance, and in it `*` stands for any text. The compiler's copies of a function match too.
    """
    patterns = list(patterns)
    if not patterns:
        return lambda name: False
    match = re.compile(f"(?:{'|'.join(map(_expression, patterns))}){_CLONE_SUFFIX}", re.DOTALL).fullmatch
    # Taking a name apart is slow, and needless unless it has the longest word of some pattern.
    words = (max(re.findall(r"\w+", pattern.replace(_ANONYMOUS, "")), key=len, default="") for pattern in patterns)
    has_word = re.compile("|".join(words)).search
    return lambda name: bool(name and has_word(name) and (match(name) or match(bare_function(name))))


def _expression(pattern: str) -> str:
    if "(" in pattern.replace(_ANONYMOUS, "").removesuffix("operator()"):
        return re.escape(pattern)
    first, *others = map(re.escape, pattern.replace(_ANONYMOUS, "").split("*"))
    # Atomic groups keep a pattern with many stars from backtracking without end.
    return first + "".join(f"(?>.*?{part})" for part in others[:-1]) + "".join(f".*{part}" for part in others[-1:])
