"""Lets `python -m heapsnap` stand for the command."""

from heapsnap.cli import main

main(prog_name="heapsnap")
