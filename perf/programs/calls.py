"""Recursive calls that hardly allocate. Usage: calls.py [ROUNDS]"""

import sys


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


for _ in range(int(sys.argv[1]) if len(sys.argv) > 1 else 90):
    fibonacci(25)
