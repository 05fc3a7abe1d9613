"""For each type that CPython recycles: one function drops an object, and another keeps the next one that is made."""

import contextvars
import gc
import sys

COUNT = 2000
MAKERS = {
    "float": "number * 0.5",
    "int": "whole * 1000",
    "complex": "number * 1j",
    "tuple": "(number, whole)",
    "long_tuple": "(" + "number, " * 19 + ")",
    "list": "[]",
    "dict": "{}",
    "dict_with_keys": "{'key': number}",
    "slice": "slice(number, whole)",
    "context": "contextvars.Context()",
    "method": "instance.method",
    "range_iterator": "iter(span)",
}
SOURCE = """
def drop_{name}(number, whole):
    made = {maker}
def keep_{name}(items, index, number, whole):
    items[index] = {maker}
"""


class Class:
    def method(self):
        pass


scope = {"contextvars": contextvars, "instance": Class(), "span": range(3)}
indices, kept = list(range(COUNT)), []
for name, maker in MAKERS.items():
    exec(SOURCE.format(name=name, maker=maker), scope)
    eval(maker, scope, {"number": 3.0, "whole": 7})  # the first of a type may fill caches
    kept.append([None] * COUNT)
    if "collect" in sys.argv:
        gc.collect()
    drop, keep = scope["drop_" + name], scope["keep_" + name]
    for index in indices:
        drop(3.0, 7)
        keep(kept[-1], index, 3.0, 7)
print(*MAKERS)
