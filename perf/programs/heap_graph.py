"""Ends with many live objects, which guppy may then look through. Usage: heap_graph.py OBJECTS [guppy]"""

import gc
import os
import sys


class Order:
    def __init__(self, number):
        self.name, self.price, self.lines = f"order-{number}", number / 7, [number + 1000]


gc.disable()
orders = [Order(number) for number in range(int(sys.argv[1]) // 5)]
if "guppy" in sys.argv:
    from guppy import hpy

    print(hpy().heap(), hpy().iso(orders[-1]).sp)
sys.stdout.flush()
os._exit(0)  # freeing them all would only add noise
