"""Turns addresses in executables and libraries into frames, outside the traced program and without the network."""

from heapsnap.symbols.symbolizer import Module, Symbolizer

__all__ = ["Module", "Symbolizer"]
