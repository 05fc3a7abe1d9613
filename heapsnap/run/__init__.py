"""Starts or joins a program, and supervises it."""
