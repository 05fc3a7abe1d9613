"""Measures what the machine pays for a run, from outside its processes."""
