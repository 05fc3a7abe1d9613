"""Benchmarks of heapsnap beside the bare run and other profilers. See README.md."""
