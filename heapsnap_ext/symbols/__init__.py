"""Reads DWARF, one compilation unit at a time. Data that makes no sense raises ValueError."""
