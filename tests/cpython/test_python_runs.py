"""`heapsnap run` on each version of CPython: every object once, on its line."""

import os
import shutil
import sys
from itertools import pairwise

import pytest
from python_runs import (
    BYTES_HEADER,
    PROGRAMS,
    SCENES,
    ask,
    by_line,
    line_of,
    names,
    record_source,
    stack_with,
    under,
)
from recording import CORE, functions, record
from support import PYTHON_VERSIONS, compile_program, heapsnap, missing, require_python, run

from heapsnap import load
from heapsnap.model import FrameKind

SLACK_BYTES = 900  # the list that keeps the blocks grows on the same lines


@pytest.fixture(scope="module", params=[*PYTHON_VERSIONS, "3.14t"])
def python(request):
    return require_python(request.param)


@pytest.fixture(scope="module")
def scenes(python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    output = heapsnap("run", "-q", "-o", folder / "out.hs", python, SCENES, "-x", "y").stdout
    return load(folder / "out.hs"), output


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return compile_program(PROGRAMS / "library.c", tmp_path_factory.mktemp("library") / "lib.so", "-shared", "-fPIC")


def check_lines(profile):
    header_bytes = BYTES_HEADER + 16 * profile.processes[-1].command[0].endswith("t")
    sizes = by_line(profile, profile.processes[-1].end.usage)
    expected = {
        "local": 101_000,
        "unicode": 102_000,
        "first of a statement": 103_000,
        "second of a statement": 104_000,
        "malloc": 107_000,
        "malloc in a thread": 109_000,
        "handler": 113_000,
        "small": 10_000 * (67 + header_bytes),
    }
    for tag, size_bytes in expected.items():
        assert size_bytes <= sizes[line_of(tag)] <= size_bytes + SLACK_BYTES, tag
    assert (sizes[line_of("small")], sizes[line_of("dropped")]) == (expected["small"], 0)
    assert profile.processes[-1].notes == ()


@pytest.mark.parametrize("version", [*PYTHON_VERSIONS, "3.14t", "3.15t"])
def test_layouts_agree_with_the_headers(version, tmp_path):
    """One macro makes a version's headers those of its free-threaded build."""
    include = ask(require_python(version.removesuffix("t")), "sysconfig.get_path('include')")
    folders = (f"-I{include}", f"-I{include}/internal", f"-I{include}/internal/mimalloc", f"-iquote{CORE}")
    flags = [*folders, *["-DPy_GIL_DISABLED=1"] * version.endswith("t")]
    *differences, count = run(compile_program(PROGRAMS / "layouts.c", tmp_path / "check", *flags)).stdout.splitlines()
    assert differences == []
    assert int(count.split()[0]) > 40


def test_blocks_stand_on_their_lines(scenes):
    profile, _ = scenes
    check_lines(profile)
    assert by_line(profile, profile.processes[0].allocated)[line_of("dropped")] >= 114_000


def test_stacks_have_qualified_names_and_the_callers_of_the_moment(scenes):
    profile, _ = scenes
    usage = profile.end.usage
    expected = {
        101_000: ["Outer.Inner.method", "Outer.Inner.method.<locals>.local"],
        102_000: ["größe_测试_𐐀"],
        111_000: [*["recurse"] * 51, "take"],
        112_000: ["through_c", "through_c.<locals>.<lambda>", "take"],
    }
    for size_bytes, inner in expected.items():
        assert names(stack_with(profile, usage, size_bytes)) == ["<module>", "main", *inner]
    for reader in ("first_reader", "second_reader"):
        assert under(profile, usage, "main", reader, "relay", "produce", "take") // 1000 == 105
    assert under(profile, usage, "Handle._run", "serve", "fetch", "take") // 1000 == 106
    assert under(profile, usage, "Thread.run", "in_thread", "take") // 1000 == 108
    assert 113_300 <= under(profile, usage, "construct", "Constructed.__init__", "take") < 118_000


def test_code_that_exec_made_and_dropped_keeps_its_own_name(scenes):
    profile, _ = scenes
    made = {
        (frame.function, frame.file, frame.line)
        for stack, size_bytes, _ in profile.end.usage
        for frame in profile.stacks.traceback(stack)
        if frame.function.startswith("made_") and size_bytes > 1000
    }
    assert made == {(f"made_{index}", f"<made {index}>", index + 1) for index in range(30)}


def test_the_end_is_after_atexit_and_before_modules_are_cleared(scenes):
    profile, _ = scenes
    assert names(stack_with(profile, profile.end.usage, 115_000))[-2:] == ["at_exit", "take"]
    assert by_line(profile, profile.end.usage)[line_of("doomed")] < 1000


def test_each_import_is_one_frame(scenes):
    profile, _ = scenes
    assert not [frame for frame in profile.stacks.frames if frame.file.startswith("<frozen importlib._bootstrap")]
    stacks = {functions(profile, stack) for stack, _, _ in profile.end.usage}
    assert ("<module>", "<import>", "<module>", "<import>", "<module>") in stacks
    assert not any(pair == ("<import>", "<import>") for stack in stacks for pair in pairwise(stack))


def test_a_module_that_is_imported_again_stands_under_its_new_importer(python, tmp_path):
    source = """import importlib.machinery, importlib._bootstrap
code, kept = compile("kept.append(bytes(size))", "cached.py", "exec"), []
class Loader(importlib.machinery.SourceFileLoader):
    def get_code(self, name):
        return code
    def create_module(self, spec):
        module = type(importlib)(spec.name)
        vars(module).update(kept=kept, size=spec.loader_state)
        return module
def load(size):
    importlib._bootstrap._load(importlib.machinery.ModuleSpec("cached", Loader("cached", ""), loader_state=size))
def first(): load(300_000)
def second(): load(500_000)
first(), second()
"""
    profile = record_source(tmp_path, python, source)
    for size_bytes, importer in (300_000, "first"), (500_000, "second"):
        frames = stack_with(profile, profile.end.usage, size_bytes)
        assert names(frames) == ["<module>", importer, "load", "<import>", "<module>"]


def test_the_program_sees_what_it_sees_alone(python, scenes):
    assert scenes[1] == run(python, SCENES, "-x", "y").stdout


@pytest.mark.parametrize("arguments", [(), ("collect",)], ids=["fresh", "after a full collection"])
def test_a_recycled_object_belongs_to_the_line_that_reused_it(python, arguments, tmp_path):
    kinds = heapsnap("run", "-q", python, PROGRAMS / "recycling.py", *arguments, cwd=tmp_path).stdout.split()
    profile = load(tmp_path / "out.hs")
    counts = {functions(profile, stack)[-1]: count for stack, _, count in profile.end.usage}
    # A collection reopens some lists until the next allocation, which is time for one object.
    wrong = {kind: counts[f"drop_{kind}"] for kind in kinds if counts.get(f"drop_{kind}", 0) > len(arguments)}
    assert (len(kinds), wrong) == (12, {})
    assert {kind for kind in kinds if counts[f"keep_{kind}"] < 2000 - len(arguments)} == set()


@pytest.mark.parametrize(
    ("version", "flags", "allocator"),
    [
        *((version, "-Xdev", "") for version in ("3.11", "3.13", "3.15")),
        *((version, "-IS", "") for version in ("3.12", "3.14")),
        *((version, "-B", "malloc") for version in ("3.11", "3.14")),
        *((version, "-B", "debug") for version in ("3.12", "3.14")),
        *((version, "-B", "mimalloc") for version in ("3.13", "3.15")),
    ],
)
def test_the_interpreter_s_options_change_nothing(version, flags, allocator, tmp_path):
    check_lines(record(tmp_path, "env", f"PYTHONMALLOC={allocator}", require_python(version), flags, SCENES))


def test_the_program_may_stop_a_tracemalloc_that_began_with_it(python, tmp_path):
    source = "import tracemalloc\nsize = 900_000\nkept = bytes(size)\ntracemalloc.stop()\nmore = bytes(size)"
    profile = record(tmp_path, python, "-Xtracemalloc", "-c", source)
    sizes = by_line(profile, profile.end.usage, "<string>")
    assert (sizes[3] // 1000, sizes[5] // 1000) == (900, 900)


@pytest.mark.parametrize("tool", [("cProfile", "-o", "calls"), ("coverage", "run")], ids=lambda tool: tool[0])
def test_other_tools_work_beside_it(tool, tmp_path):
    check_lines(record(tmp_path, sys.executable, "-m", *tool, SCENES, cwd=tmp_path))
    if tool[0] == "coverage":
        assert "scenes.py" in run(sys.executable, "-m", "coverage", "report", "--fail-under=95", cwd=tmp_path).stdout
    else:
        assert b"several_lines" in (tmp_path / "calls").read_bytes()


def test_the_system_s_stripped_interpreter(tmp_path):
    system = shutil.which("python3", path="/usr/bin") or missing("/usr/bin/python3")
    if ask(system, "sys.version_info >= (3, 11)") != "True":
        missing("/usr/bin/python3 of 3.11 or later")
    check_lines(record(tmp_path, system, SCENES))


def test_a_renamed_interpreter_ends_before_its_modules_are_cleared(python, tmp_path):
    home = ask(python, "sys.base_prefix")
    renamed = shutil.copy(python, tmp_path / "service")
    (tmp_path / "pyvenv.cfg").write_text(f"home = {home}/bin\n")
    environment = {"LD_LIBRARY_PATH": f"{home}/lib"}
    profile = record_source(tmp_path, renamed, "size = 500_000\ncache = b'x' * size", env=environment)
    assert by_line(profile, profile.end.usage, tmp_path / "app.py")[2] >= 500_000


def test_native_frames_stand_between_python_frames(python, library, tmp_path):
    profile = record(tmp_path, "--native", python, PROGRAMS / "mixed.py", library)
    frames = stack_with(profile, profile.end.usage, 201_000)
    own = [frame.name for frame in frames if frame.kind == FrameKind.PYTHON or frame.module == str(library)]
    assert own == ["<module>", "outer", "native_relay", "callback", "innermost", "native_leaf", "inner_leaf"]
    assert "ffi_call" in names(frames)
    assert not [frame for frame in frames if os.path.basename(frame.module).startswith(("python", "libpython"))]


def test_a_librarys_thread_gets_its_callers_line_and_any_other_its_native_frames(python, library, tmp_path):
    profile = record(tmp_path, python, PROGRAMS / "mixed.py", library)
    assert names(stack_with(profile, profile.end.usage, 201_000)) == ["<module>", "outer", "callback", "innermost"]
    assert names(stack_with(profile, profile.end.usage, 202_000)) == ["<module>"]
    assert names(stack_with(profile, profile.end.usage, 203_000))[-2:] == ["native_worker", "inner_leaf"]


def test_a_path_that_is_not_utf_8(python, tmp_path):
    script = tmp_path / os.fsdecode(b"caf\xe9 \xe2\x82\xac.py")
    script.write_text("size = 500_000\nkept = b'x' * size\n")
    profile = record(tmp_path, python, script)
    assert by_line(profile, profile.end.usage, script)[2] >= 500_000
    assert profile.sources[str(script), 2] == "kept = b'x' * size"
    assert "kept = b'x' * size" in heapsnap("print", tmp_path / "out.hs").stdout


DEEP_NESTING = """
import collections, contextvars, threading
class List(list): pass
class Dict(dict): pass
wrappers = [lambda x: [x], lambda x: {0: x}, lambda x: (x,), lambda x: List([x]), lambda x: Dict(key=x),
            lambda x: collections.OrderedDict(key=x), lambda x: [{0: (x,)}]]
try:
    import xxsubtype  # its types inherit the destructors
    wrappers += [lambda x: xxsubtype.spamlist([x]), lambda x: xxsubtype.spamdict(key=x)]
except ImportError:
    pass
def nest():
    for wrap in wrappers:
        nested = None
        for _ in range(30_000):
            nested = wrap(nested)
threading.stack_size(1 << 20)
thread = threading.Thread(target=nest)
thread.start()
thread.join()
"""


def test_deeply_nested_containers_are_freed_within_the_stack(python, tmp_path):
    profile = record_source(tmp_path, python, DEEP_NESTING)
    assert under(profile, profile.peak.usage, "nest", "<lambda>") > 30_000 * 100
    assert under(profile, profile.end.usage, "nest", "<lambda>") < 1000


DAEMONS = """
import ctypes, threading
libc, started, size = ctypes.CDLL(None), threading.Barrier(5), 500_000
def spin(work, depth=20):
    if depth:
        return spin(work, depth - 1)
    started.wait()
    while True:
        work()
works = [lambda: [{} for _ in range(100)], lambda: libc.closedir(ctypes.c_void_p(libc.opendir(b"/")))] * 2
libc.opendir.restype = ctypes.c_void_p
for work in works:
    threading.Thread(target=spin, args=[work], daemon=True).start()
cache = b"x" * size
started.wait()
"""


def test_daemon_threads_may_allocate_while_the_interpreter_ends(python, tmp_path):
    profile = record_source(tmp_path, python, DAEMONS)
    assert names(stack_with(profile, profile.end.usage, 500_000, 5000)) == ["<module>"]
    assert profile.processes[0].notes == ()


SUBINTERPRETER = """
try:
    import _interpreters as interpreters
except ImportError:
    import _xxsubinterpreters as interpreters
import os, threading
source = '''
import os
def drop(x): made = (x * 0.5, x)
def keep(x): return (x * 0.25, x)
kept = [drop(3.0) or keep(3.0) for _ in range(10_000)]
os.write(1, b"ran")
'''
def work():
    interpreter = interpreters.create()
    interpreters.run_string(interpreter, source)
    interpreters.destroy(interpreter)
thread = threading.Thread(target=work)
thread.start()
thread.join()
"""


def test_a_subinterpreter_s_objects_stand_on_its_lines(python, tmp_path):
    profile = record_source(tmp_path, python, SUBINTERPRETER)
    assert under(profile, profile.peak.usage, "keep") >= 9_800 * (24 + 56)
    assert under(profile, profile.peak.usage, "drop") < 200 * (24 + 64)


def test_a_script_or_a_module_gets_the_python_on_the_path(tmp_path):
    python = require_python("3.13")
    (tmp_path / "app.py").write_text(
        "import sys\nkept = b'x' * int(sys.argv[2])\nprint(sys.version, sys.argv, __name__)"
    )
    options = {"env": {"PATH": os.path.dirname(python)}, "cwd": tmp_path}
    for words in (["app.py"], ["-m", "app"]):
        result = heapsnap("run", "-q", *words, "-q", "500000", **options)
        assert result.stdout == run(python, *words, "-q", "500000", **options).stdout
        profile = load(tmp_path / "out.hs")
        assert by_line(profile, profile.end.usage, tmp_path / "app.py")[2] >= 500_000


FREE_THREADS = """
import sys, threading
def keep(items, count):
    for index in range(count):
        items[index] = index * 0.5
def work(items):
    started.wait()
    for _ in range(20):
        keep(items, len(items))
started, lists = threading.Barrier(4), [[None] * 10_000 for _ in range(4)]
threads = [threading.Thread(target=work, args=[items]) for items in lists]
[thread.start() for thread in threads], [thread.join() for thread in threads]
assert not sys._is_gil_enabled()
"""


def test_free_threads_have_every_object_on_its_line(tmp_path):
    profile = record_source(tmp_path, require_python("3.14t"), FREE_THREADS)
    assert by_line(profile, profile.end.usage, tmp_path / "app.py")[5] == 4 * 10_000 * 40
    assert by_line(profile, profile.processes[0].allocated, tmp_path / "app.py")[5] == 20 * 4 * 10_000 * 40


NAMED_THREADS = """
import concurrent.futures, threading
kept = []
def keep(size): kept.append(bytes(size))
def rename():
    keep(3_000_000)
    threading.current_thread().name = "second half"
    keep(4_000_000)
class Worker(threading.Thread):
    def __init__(self):
        self.role = "not its name"
        super().__init__(name="subclass")
        vars(self).update(dict.fromkeys(map(str, range(50))))
    def run(self): keep(5_000_000)
threads = [threading.Thread(target=keep, args=[2_000_000], name="größer than fifteen bytes")]
threads += [threading.Thread(target=rename, name="first half"), Worker()]
for thread in threads:
    thread.start(), thread.join()
with concurrent.futures.ThreadPoolExecutor(1, "rpc") as pool:
    pool.submit(keep, 6_000_000)
keep(1_000_000)
"""


def test_threads_have_the_names_that_threading_gave_them(python, tmp_path):
    rows = record_source(tmp_path, python, NAMED_THREADS).top(by="end", group_by="thread", focus="keep")
    names = ["main", "größer than fifteen bytes", "first half", "second half", "subclass", "rpc_0"]
    assert {row.name: row.size // 1_000_000 for row in rows} == {name: names.index(name) + 1 for name in names}


MANY_PATHS = """
import random
def leaf(items, index): items[index] = bytes(100)
def down(path, *rest):
    if path == 1: return leaf(*rest)
    if path & 1: return down(path >> 1, *rest)
    return down(path >> 1, *rest)
paths = [path for path in range(256, 512) for _ in range(path - 255)]
random.Random(1).shuffle(paths)
items = [None] * len(paths)
for index, path in enumerate(paths):
    down(path, items, index)
"""


def test_paths_that_come_back_in_any_order_keep_their_own_blocks(python, tmp_path):
    found = {}
    for row in record_source(tmp_path, python, MANY_PATHS).end.statistics("traceback"):
        if row.function == "leaf":
            turns = [frame.line == 6 for frame in row.traceback if frame.line in (6, 7)]
            found[sum(turn << place for place, turn in enumerate(turns))] = row.count
    assert found == {path: path + 1 for path in range(256)}
