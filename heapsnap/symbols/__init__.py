"""Turns addresses in executables and libraries into frames, outside the traced program."""

from heapsnap.symbols.module_files import Module
from heapsnap.symbols.symbolizer import Symbolizer

__all__ = ["Module", "Symbolizer"]
