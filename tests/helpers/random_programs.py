"""Writes small C and C++ programs that allocate through random call trees, wrappers and inlined functions."""

import random
from typing import NamedTuple

SLOTS = 24
MAX_EVENTS = 300  # few enough that Massif takes a snapshot at each


class Program(NamedTuple):
    text: str
    wrappers: list[str]  # as Massif spells them, for --alloc-fn
    leaves: list[str]  # functions that call malloc themselves and are never inlined, for --ignore-fn


def random_program(seed, is_cxx):
    rng = random.Random(seed)
    # Volatile slots and a store after each call keep the compiler from dropping allocations and making tail calls.
    lines = [
        "#include <stdlib.h>",
        f"static void *volatile blocks[{SLOTS}];",
        f"static volatile size_t sizes[{SLOTS}];",
        "static volatile unsigned turn;",
        "static char *volatile arrays[4];",
        "#define APART __attribute__((noinline, noipa))",
        "#define INLINE static inline __attribute__((always_inline))",
        "APART void *inner(size_t n) { void *p = malloc(n); turn++; return p; }",
        "APART void *outer(size_t n) { void *p = inner(n); turn++; return p; }",
        "APART void *cached(size_t n) { void *p = malloc(n); turn++; return p; }",
        "INLINE void *tiny(size_t n) { void *p = malloc(n); turn++; return p; }",
        "APART void scratch(size_t n) { void *volatile p = cached(n); free(p); turn++; }",
    ]
    events = {}
    for number in range(rng.randint(5, 14)):
        body, events[number] = [], 0
        for _ in range(rng.randint(2, 5)):
            callees = [other for other in range(number) if events[number] + events[other] <= MAX_EVENTS // 4]
            if callees and rng.random() < 0.55:
                callee = rng.choice(callees)
                body.append(f"    f{callee}(); turn++;")
                events[number] += events[callee]
            else:
                body.append(f"    {_allocation(rng, is_cxx)} turn++;")
                events[number] += 2
        lines += [f"{rng.choice(['APART', 'APART', 'INLINE'])} void f{number}(void) {{", *body, "}"]
    lines += ["int main(void) {", *(f"    f{number}(); turn++;" for number in list(events)[-4:])]
    # Massif marks a peak only before a free. It keeps a shrunk block's room as padding, so shrinking comes last.
    lines += ["    scratch(1);", "    if (blocks[0]) blocks[0] = realloc(blocks[0], 1);", "    return 0;", "}"]
    parameters = "(unsigned long)" if is_cxx else ""
    return Program("\n".join(lines) + "\n", [f"inner{parameters}", f"outer{parameters}"], [f"cached{parameters}"])


def _allocation(rng, is_cxx):
    size = rng.choice([rng.randint(1, 200), rng.randint(1000, 100_000)])
    start = f"{{ unsigned i = (turn + {rng.randrange(SLOTS)}) % {SLOTS};"
    makers = [f"{name}({size})" for name in ("malloc", "inner", "outer", "tiny")] + [f"calloc({size}, 1)"]
    choices = [f"{start} free(blocks[i]); blocks[i] = {maker}; sizes[i] = {size}; }}" for maker in makers]
    choices += [
        f"{start} sizes[i] += {size + 100}; blocks[i] = realloc(blocks[i], sizes[i]); }}",
        f"{start} free(blocks[i]); blocks[i] = 0; sizes[i] = 0; }}",
        f"{start} void *p; free(blocks[i]); posix_memalign(&p, 16, {size}); blocks[i] = p; sizes[i] = {size}; }}",
        f"scratch({size});",
    ]
    if is_cxx:
        choices += [f"{{ unsigned i = turn % 4; delete[] arrays[i]; arrays[i] = new char[{size}]; }}"] * 3
    return rng.choice(choices)
