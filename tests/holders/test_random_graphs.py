"""Random graphs, against a simple model of reachability and against LeakSanitizer and memcheck."""

import json
import random
import re

import pytest
from python_runs import BYTES_HEADER
from recording import record
from scans import PROGRAMS, by_label
from support import compile_program, require, require_python, run

KINDS = ("Plain", "Slotted", "list", "tuple", "dict", "deque", "closure")
LOST, GARBAGE = "nothing: it is lost", "garbage in cycles"


def reachable(starts, edges):
    found, waiting = set(starts), list(starts)
    while waiting:
        source = waiting.pop()
        new = {target for start, target in edges if start == source} - found
        found |= new
        waiting += new
    return found


def random_edges(rng, count):
    return [(rng.randrange(count), rng.randrange(count)) for _ in range(round(count * rng.uniform(0.8, 1.5)))]


def bytes_from(held, start):
    return sum(size for holder, size in held.items() if re.match(rf"(graph\.)?{start}", holder))


def check_roots(held, sizes, edges, roots):
    """A root keeps at least what only it reaches, and at most all that it reaches. Nothing counts twice."""
    for index, root in enumerate(roots):
        own = reachable([root], edges)
        only_own = own - reachable(roots[:index] + roots[index + 1 :], edges)
        assert sum(sizes[n] for n in only_own) <= bytes_from(held, f"root{index}") <= sum(sizes[n] for n in own)
    assert bytes_from(held, "root") == sum(sizes[node] for node in reachable(roots, edges))


def native_graph(seed):
    rng = random.Random(seed)
    sizes = [rng.choice((200, 1000, 9000, 200_000)) + rng.randrange(400) for _ in range(rng.randrange(20, 200))]
    words = {(source, rng.randrange(sizes[source] // 8)): target for source, target in random_edges(rng, len(sizes))}
    roots = rng.sample(range(len(sizes)), 4)
    for root in roots:
        sizes[root] += 100_000  # smaller holders are not listed by name
    numbers = [len(sizes), *sizes, len(words)]
    for (source, word), target in words.items():
        numbers += source, word, target, rng.choice((0, 0, rng.randrange(sizes[target])))
    edges = [(source, target) for (source, _), target in words.items()]
    return " ".join(map(str, numbers + roots)), sizes, edges, roots


@pytest.fixture(scope="module")
def graph_program(tmp_path_factory):
    return compile_program(PROGRAMS / "graph.c", tmp_path_factory.mktemp("graph") / "graph")


@pytest.mark.parametrize("seed", range(10))
def test_native_blocks_are_held_and_lost_as_the_model_says(tmp_path, graph_program, seed):
    text, sizes, edges, roots = native_graph(seed)
    profile = record(tmp_path, graph_program, input=text)
    check_roots(by_label(profile, function="make_nodes"), sizes, edges, roots)
    lost = set(range(len(sizes))) - reachable(roots, edges)
    found = profile.processes[0].measures["lost"]
    assert (found.total_bytes, found.total_count) == (sum(sizes[node] for node in lost), len(lost))


def test_lost_bytes_equal_those_of_leaksanitizer_and_memcheck(tmp_path, graph_program):
    text, *_ = native_graph(100)
    lost_bytes = record(tmp_path, graph_program, input=text).processes[0].measures["lost"].total_bytes
    sanitized = compile_program(PROGRAMS / "graph.c", tmp_path / "sanitized", "-fsanitize=leak")
    assert f"LeakSanitizer: {lost_bytes} byte(s) leaked" in run(sanitized, input=text, status=None).stderr
    memcheck = run(require("valgrind"), "--leak-check=summary", graph_program, input=text).stderr
    counts = re.findall(r"(?:definitely|indirectly) lost: ([\d,]+) bytes", memcheck)
    assert sum(int(count.replace(",", "")) for count in counts) == lost_bytes > 0


def check_python_graph(folder, python, seed, header_bytes=BYTES_HEADER):
    rng = random.Random(seed)
    count = rng.randrange(60, 150)
    nodes = [(rng.choice(KINDS), rng.randrange(70_000, 90_000)) for _ in range(count)]
    edges, roots, leaked = random_edges(rng, count), rng.sample(range(count), 4), rng.sample(range(count), 3)
    edges += [(node, node) for node in rng.sample(range(count), 10)]
    weak_edges = [edge for edge in random_edges(rng, count) if nodes[edge[1]][0] in ("Plain", "Slotted")]
    graph = {"nodes": nodes, "edges": edges, "weak_edges": weak_edges, "roots": roots, "leaked": leaked}
    profile = record(folder, python, PROGRAMS / "graph.py", input=json.dumps(graph))

    sizes = [size + header_bytes for _, size in nodes]
    held = by_label(profile, function="make_payload", type_name="bytes")
    check_roots(held, sizes, edges, roots)
    in_cycles = [node for node in range(count) if node in reachable([to for at, to in edges if at == node], edges)]
    kept, lost = reachable(roots, edges), reachable(leaked, edges)
    garbage = reachable(in_cycles, edges) - kept - lost
    # What garbage points to counts as garbage, even if it would outlast a collection.
    # A stale word of the interpreter's may hide a leak, but nothing else may be called one.
    missed_bytes = bytes_from(held, "the Python interpreter")
    assert sum(sizes[n] for n in lost - kept - reachable(garbage, edges)) == bytes_from(held, LOST) + missed_bytes
    assert sum(sizes[n] for n in reachable(garbage, edges) - kept) == bytes_from(held, GARBAGE)
    assert missed_bytes < 200_000


def test_python_objects_are_held_lost_or_garbage_as_the_model_says(tmp_path, python):
    for seed in range(2):
        check_python_graph(tmp_path, python, f"{python.rpartition('/')[2]} {seed}")


def test_the_same_holds_without_the_gil(tmp_path):
    check_python_graph(tmp_path, require_python("3.14t"), 0, BYTES_HEADER + 16)
