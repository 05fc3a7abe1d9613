"""Loops over machine code, for heapsnap.allocators."""
