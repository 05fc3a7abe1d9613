"""Finds the allocators that are built into a program, and plans how the core is to patch them."""
