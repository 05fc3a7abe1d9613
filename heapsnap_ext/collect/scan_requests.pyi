def ask(file: int) -> int:
    """Returns the address of a function by which an idle process can be made to start the scan, and later to log it."""

def is_answered(file: int) -> bool: ...
