from enum import IntEnum

MOST_NODES: int  # a tree of so many takes only the innermost frames of further stacks

class Role(IntEnum):
    PLAIN = 0
    C_LIBRARY = 1
    STARTS_MAIN = 2
