"""JSON round trips, syntax trees and deep copies. Usage: objects.py [ROUNDS]"""

import argparse
import ast
import copy
import json
import sys
from pathlib import Path

source = Path(argparse.__file__).read_text()
records = [
    {
        "id": n,
        "name": f"user-{n}",
        "score": n / 7,
        "tags": [f"tag-{n % k}" for k in (3, 5, 7)],
        "home": {"zip": n % 999},
    }
    for n in range(4000)
]
kept = []
for _ in range(int(sys.argv[1]) if len(sys.argv) > 1 else 10):
    for _ in range(3):
        decoded = json.loads(json.dumps(records))
    tree = ast.parse(source)
    kept = [*kept[-3:], (decoded, tree, sum(1 for _ in ast.walk(tree)), copy.deepcopy(records))]
