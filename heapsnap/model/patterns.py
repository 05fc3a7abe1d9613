"""Matches function names as `--alloc-fn` and `--ignore-fn` spell them."""

import re
from collections.abc import Callable, Iterable

# The compiler's copies of a function: `grow.constprop.0`, `grow(int) [clone .cold]`.
_CLONE_SUFFIX = r"(?: \[clone [^\]]*\]|\.(?:constprop|isra|part|cold|lto_priv|llvm|localalias)(?:\.\d+)*)*"
_PARAMETERS = r"\(.*\)(?: const| volatile| &&?)*"


def function_matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """A test of whether a function's name matches any of the patterns.

    A pattern is a whole name, as reports print it. One without a parameter list also matches every C++ overload, and
    in it `*` stands for any text. Copies that the compiler made of a function match as the function does.
    """
    choices = "|".join(map(_expression, patterns))
    if not choices:
        return lambda name: False
    match = re.compile(f"(?:{choices}){_CLONE_SUFFIX}", re.DOTALL).fullmatch
    return lambda name: bool(name and match(name))


def _expression(pattern: str) -> str:
    if "(" in pattern.replace("(anonymous namespace)", "").removesuffix("operator()"):
        return re.escape(pattern)
    first, *others = map(re.escape, pattern.split("*"))
    # Atomic groups keep a pattern with many stars from backtracking without end.
    name = first + "".join(f"(?>.*?{part})" for part in others[:-1]) + "".join(f".*{part}" for part in others[-1:])
    return f"{name}(?:{_PARAMETERS})?"
