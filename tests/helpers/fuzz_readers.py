"""Damages good files at random and gives them to the reading commands, under caps on memory and time.

Usage: fuzz_readers.py FOLDER FIRST_SEED COUNT GOOD_FILE. Prints how many files were accepted. After a failure,
FOLDER/input is the file at fault.
"""

import io
import json
import os
import random
import re
import resource
import signal
import sys
import zipfile
from pathlib import Path

import zstandard

from heapsnap.cli import main

COMMANDS = ["print --all", "print --classic", "print --process=all", "export", "export -f massif --alloc-fn=*o*", "top"]
NUMBERS = [-2, -1, 0, 1, 2, 3, 7, 1000, 2**31, 2**32 - 1, 2**62, 2**63 - 1, -(2**63)]
VALUES = [*NUMBERS, 2**64 - 1, 10**400, None, True, 1.5, "", "\ud800\0", "exec", [], [[]], [0], {}]


def damage_text(data, rng):
    lines = data.splitlines(keepends=True)
    at = rng.randrange(len(lines))
    line, column = lines[at], rng.randint(0, len(lines[at]))
    filler = rng.choice([rng.randbytes(1), b"(", b")", b" ", b"#"]) * rng.choice([1, 20_000])
    lines[at] = rng.choice(
        [
            b"",
            line * 2,
            rng.choice(lines),
            line[:column],
            line[:column] + filler + line[column:],
            re.sub(rb"\d+", b"%d" % rng.choice([*NUMBERS, 10**18 - 1]), line, count=rng.randint(1, 2)),
        ]
    )
    return b"".join(lines[: at + 1] if rng.random() < 0.1 else lines)


def damage_json(value, rng):
    if not value or not isinstance(value, dict | list) or rng.random() < 0.1:
        return rng.choice(NUMBERS if isinstance(value, int) and rng.random() < 0.7 else VALUES)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = damage_json(value[key], rng)
    return value


def damage_archive(data, rng):
    """From the inside, since checksums catch all damage from the outside."""
    original, damaged = zipfile.ZipFile(io.BytesIO(data)), io.BytesIO()
    victim = rng.choice([*original.namelist()[1:], *["profile.json.zst"] * 5])
    content = zstandard.decompress(original.read(victim))
    if ".json" in victim:
        damage = rng.choice([damage_json, damage_process])
        content = json.dumps(damage(json.loads(content), rng)).encode()
    else:
        width = 8 if ".i64" in victim else 4
        at, number = rng.randrange(0, len(content), width), rng.choice(NUMBERS) % 256**width
        content = content[:at] + number.to_bytes(width, "little") + content[at + width :]
    with zipfile.ZipFile(damaged, "w") as archive:
        for name in original.namelist():
            archive.writestr(name, zstandard.compress(content) if name == victim else original.read(name))
    return damaged.getvalue()


def damage_process(document, rng):
    return document | {"processes": damage_json(document["processes"], rng)}


def fuzz(folder, seeds, good):
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    path, accepted = folder / "input", 0
    for seed in seeds:
        rng = random.Random(seed)
        path.write_bytes((damage_archive if good.startswith(b"PK") else damage_text)(good, rng))
        signal.alarm(10)
        statuses = [main([*command.split(), str(path)], standalone_mode=False) for command in rng.sample(COMMANDS, 2)]
        accepted += not any(statuses)
    return accepted


if __name__ == "__main__":
    folder, first, count, good = sys.argv[1:]
    with open(os.devnull, "w") as sys.stdout:
        accepted = fuzz(Path(folder), range(int(first), int(first) + int(count)), Path(good).read_bytes())
    print(accepted, file=sys.__stdout__)
    sys.stdout = sys.__stdout__
