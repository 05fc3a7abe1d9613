"""Reads the core's state for heapsnap.collect."""
