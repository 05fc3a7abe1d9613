"""Handlers that run in random order, each through its own library calls, 25 frames deep. Usage: handlers.py [COUNT]"""

import ast
import collections
import copy
import json
import pprint
import random
import re
import string
import sys
import textwrap
import urllib.parse

RECORD = {"id": 1234, "name": "user", "scores": [1.5, 2.5, 3.5], "home": {"zip": 54321, "tags": ["a", "b"]}}
TEXT = "the quick brown fox jumps over the lazy dog " * 3
HANDLERS = [
    lambda n: json.loads(json.dumps(RECORD)),
    lambda n: json.dumps(RECORD, indent=1),
    lambda n: copy.deepcopy(RECORD),
    lambda n: ast.unparse(ast.parse(f"total = price * {n} + tax(rate)")),
    lambda n: pprint.pformat(RECORD, width=60),
    lambda n: textwrap.fill(TEXT, 30),
    lambda n: urllib.parse.parse_qs(urllib.parse.urlencode({"page": n, "query": "a b"})),
    lambda n: collections.Counter(re.findall(r"\w+", TEXT)).most_common(3),
    lambda n: string.Template("$name has $id").substitute(RECORD),
]


def through_layers(handler, number, layers):
    if not layers:
        return handler(number)
    if number >> layers & 1:
        return through_layers(handler, number, layers - 1)
    return through_layers(handler, number, layers - 1)


def serve(count, depth=15):
    if depth:
        return serve(count, depth - 1)
    choices, recent = random.Random(1), collections.deque(maxlen=5000)
    for _ in range(count):
        recent.append(through_layers(choices.choice(HANDLERS), choices.getrandbits(16), 4))


serve(int(sys.argv[1]) if len(sys.argv) > 1 else 40_000)
