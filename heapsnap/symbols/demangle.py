"""Turns linker names into the names that people wrote."""

import ctypes
import re
from collections.abc import Callable
from functools import cache

import pycxxfilt

from heapsnap.analysis.names import CLONE_MARK

_CLONE_SUFFIX = re.compile(f"{CLONE_MARK}+$")
_RUST_LEGACY = re.compile(r"(_ZN.*)17h[0-9a-f]{16}E(\.\d+)*$")
_RUST_ESCAPES = {"SP": "@", "BP": "*", "RF": "&", "LT": "<", "GT": ">", "LP": "(", "RP": ")", "C": ","}
_RUST_ESCAPE = re.compile(rf"\$(?:({'|'.join(_RUST_ESCAPES)})|u([0-9a-f]{{2,5}}))\$")


def demangle(symbol: str) -> str:
    """A name that is not mangled, or cannot be read, stays as it is."""
    name = _CLONE_SUFFIX.sub("", symbol) if "." in symbol else symbol
    try:
        if name.startswith("_R"):
            return pycxxfilt.rust_demangle(name.partition(".")[0]) or name
        if legacy := _RUST_LEGACY.match(name):
            return _unescape_rust(pycxxfilt.itanium_demangle(legacy[1] + "E") or name)
        if name.startswith("_Z"):
            # libstdc++ spells names as Valgrind does, but gives up on very long ones.
            return _gnu_demangler()(name) or pycxxfilt.itanium_demangle(name) or name
    except ValueError:
        return name
    return name.removeprefix("__GI_")  # glibc's mark on the names by which it calls itself


def _unescape_rust(path: str) -> str:
    path = re.sub(r"(^|::)_\$", r"\1$", path).replace("..", "::")
    return _RUST_ESCAPE.sub(lambda match: _RUST_ESCAPES[match[1]] if match[1] else chr(int(match[2], 16)), path)


@cache
def _gnu_demangler() -> Callable[[str], str]:
    try:
        library = ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return lambda name: ""
    cxa_demangle, free = library["__cxa_demangle"], ctypes.CDLL(None)["free"]
    cxa_demangle.restype = ctypes.c_void_p
    free.argtypes = [ctypes.c_void_p]

    def call(name: str) -> str:
        text = cxa_demangle(name.encode(), None, None, None)
        if not text:
            return ""
        try:
            return ctypes.string_at(text).decode()
        finally:
            free(text)

    return call
