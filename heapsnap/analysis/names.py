"""The parts of a function's or a file's name that say nothing about which it is."""

import re
from functools import lru_cache

# Compilers rename the copies and pieces that they make of a function: `grow.constprop.0`, `grow(int) [clone .cold]`.
CLONE_MARK = (
    r"(?: ?\[clone [^\]]*\]|\.(?:cold|part|isra|constprop|lto_priv|localalias|llvm)\b(?:\.\d+)*"
    r"|\.(?:__uniq|specialized)(?:\.\d+)+)"  # LLVM numbers these; `Cache.specialized` is a Python method
)
RUST_HASH = r"::h[0-9a-f]{16}$"
VAGUE_FILES = ("__init__.py", "__main__.py", "mod.rs", "lib.rs")  # known only with their folder


@lru_cache(maxsize=16384)
def plain_function(function: str) -> str:
    """What all the instances, overloads and compiler's copies of a function have in common."""
    return without_marks(bare_function(function))


def without_marks(function: str) -> str:
    """The name as it was before the compiler marked a copy of the function, or Rust added its hash."""
    has_marks = "." in function or "::h" in function
    return re.sub(f"{CLONE_MARK}|{RUST_HASH}", "", function) if has_marks else function


@lru_cache(maxsize=16384)
def bare_function(function: str) -> str:
    """A C++ or Rust function's qualified name, without return type, template arguments and parameters."""
    if "(" not in function and "<" not in function[1:]:
        return function
    name, depth = "", 0
    for token in re.split(r"(\boperator ?(?:\(\)|[-<>=]+|new|delete)|\(anonymous namespace\)::|->|[<>()])", function):
        if token in ("<", "(") and (depth or name):
            depth += 1
        elif token in (">", ")") and depth:
            depth -= 1
        elif not depth and token != "(anonymous namespace)::":
            name += token
    name = re.sub(r" (?:const|volatile|&&?)(?=$| |::)| ?\[(?:clone |abi:)[^\]]*\]", "", name).strip()
    name = name.replace("::::", "::").removesuffix("::")  # what Rust's `::<T>` leaves
    if name.startswith("<"):  # Rust's <Type as Trait>::method
        return name
    head, operator, tail = name.partition("operator")
    return head.rpartition(" ")[2].lstrip("*&") + operator + tail or function
