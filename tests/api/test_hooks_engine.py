"""What only the hooks see, and how they get into and out of a running interpreter."""

import ctypes
import os
import pickle
import shutil
import sys

import pytest
from python_runs import run_script
from support import HEAPSNAP, ROOT, compile_program, compile_text, missing, require_module, require_python, run

import heapsnap

SOURCE = ROOT / "tests/programs/api/extension.c"
SHARED = ("-shared", "-fPIC", "-fno-builtin", f"-I{ROOT / 'heapsnap_ext/include'}")
SIZES = {"malloc": 2000, "calloc": 3000, "realloc": 4000, "pointer": 5000, "libc": 6000, "aligned": 7168}
NEW_SOURCE = 'extern "C" char *use_new() { return new char[300000](); }'


@pytest.fixture(scope="module")
def extension(tmp_path_factory):
    return compile_program(SOURCE, tmp_path_factory.mktemp("hooks") / "extension.so", *SHARED)


def by_c_function(snapshot):
    inside = snapshot.statistics("function", cumulative=True)
    return {each.function: each.size for each in inside if each.filename == str(SOURCE)}


@pytest.mark.parametrize("is_loaded_later", [False, True])
@pytest.mark.parametrize("flags", [("-Wl,-z,lazy",), ("-Wl,-z,now,-z,relro",), ("-fno-plt", "-Wl,--hash-style=sysv")])
def test_every_way_to_malloc_is_seen_in_an_extension(tmp_path, flags, is_loaded_later):
    path = compile_program(SOURCE, tmp_path / "extension.so", *SHARED, *flags)
    dlopen = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int)(("dlopen", ctypes.CDLL(None)))

    def load():
        return ctypes.CDLL(path, handle=dlopen(bytes(path), os.RTLD_LAZY))

    library = None if is_loaded_later else load()
    with heapsnap.trace(native=True) as tracer:
        library = library or load()
        for way in (*SIZES, "free", "mmap", "header"):
            library[f"use_{way}"]()
    expected = {f"use_{way}": size for way, size in SIZES.items()} | ({"on_load": 1000} if is_loaded_later else {})
    assert by_c_function(tracer.profile.snapshot("from C")) == expected
    assert by_c_function(tracer.profile.peak)["use_free"] == 1 << 20
    assert tracer.profile.end.mapped_bytes == 1 << 20


def test_a_stop_takes_the_hooks_out_and_leaves_pages_as_they_were(extension):
    script = """
    def protections():
        rows = [line.replace("-", " ", 1).split() for line in open("/proc/self/maps") if ".so" in line]
        return {page: row[2] for row in rows for page in range(int(row[0], 16), int(row[1], 16), 4096)}
    library, malloc = ctypes.CDLL(sys.argv[1]), ctypes.CDLL(None).malloc
    tracer = heapsnap.Tracer()
    before = protections()
    with tracer:
        print(library.has_hook(malloc), protections() == before)
        kept_hook = ctypes.CDLL(None).malloc
    print(library.has_hook(malloc), library.has_hook(ctypes.CDLL(None).malloc), protections() == before)
    print(kept_hook(100) != 0)
    """
    assert run_script(script, extension).stdout == "1 True\n0 0 True\nTrue\n"


def test_ctypes_and_numpy_land_on_the_python_line():
    numpy = require_module("numpy")
    early = ctypes.CDLL("libc.so.6").malloc
    with heapsnap.trace() as tracer:
        early(3_000_000)
        ctypes.CDLL("libc.so.6").calloc(2, 1_000_000)
        kept = numpy.zeros(1_000_000, "b")
        first_line = sys._getframe().f_lineno - 3
    top = tracer.profile.end.statistics()[:3]
    assert [(each.lineno - first_line, each.size // 10_000) for each in top] == [(0, 300), (1, 200), (2, 100)]
    assert kept.size


@pytest.mark.parametrize("allocator", ["", "libjemalloc.so.2", "libtcmalloc_minimal.so.4"])
def test_operator_new_is_seen_with_any_allocator(tmp_path, allocator):
    if allocator and run(shutil.which("true"), env={"LD_PRELOAD": allocator}).stderr:
        missing(allocator)
    script = """
    with heapsnap.trace() as tracer:
        library = ctypes.CDLL(sys.argv[1])
        before = tracer.heap_bytes
        library.use_new()
        print((tracer.heap_bytes - before) // 10_000)
    """
    library = compile_text(NEW_SOURCE, tmp_path / "new.cpp", *SHARED)
    assert run_script(script, library, env={"LD_PRELOAD": allocator}).stdout == "30\n"


@pytest.mark.parametrize("which", ["packaged", "system"])
def test_other_builds_of_this_python_can_be_traced(which):
    """conda's is built for old systems, and Debian's lends its own stubs as the addresses of malloc and free."""
    version = "{}.{}".format(*sys.version_info) + sys.abiflags
    interpreter = require_python(version) if which == "packaged" else shutil.which(f"python{version}", path="/usr/bin")
    if not interpreter:
        pytest.skip("the system's Python is another version")
    script = """if 1:
    import heapsnap
    with heapsnap.trace() as tracer:
        import ctypes
        before = tracer.heap_bytes
        kept = bytes(2_000_000), ctypes.CDLL(None).malloc(1_000_000)
    print((tracer.profile.end.heap_bytes - before) // 100_000)
    """
    assert (
        run(interpreter, "-c", script, env={"PYTHONPATH": f"{ROOT}:{os.path.dirname(pytest.__path__[0])}"}).stdout
        == "30\n"
    )


def test_a_library_still_finds_others_by_its_runpath(tmp_path):
    (tmp_path / "private").mkdir()
    compile_text("int answer;", tmp_path / "private/libinner.so.c", *SHARED)
    source = '#include <dlfcn.h>\nint finds(void) { return dlopen("libinner.so", RTLD_NOW) != 0; }'
    outer = compile_text(source, tmp_path / "outer.c", *SHARED, "-Wl,-rpath,$ORIGIN/private", "-ldl")
    with heapsnap.trace():
        assert ctypes.CDLL(outer).finds()


def test_many_starts_and_stops_beside_busy_threads_leave_nothing(extension):
    script = """
    def held():
        gc.collect()
        pages = int(open("/proc/self/statm").read().split()[1])
        mappings = open("/proc/self/maps").readlines()
        return pages * os.sysconf("SC_PAGESIZE"), len(mappings), len(os.listdir("/proc/self/fd"))
    def cycle(count):
        for _ in range(count):
            with heapsnap.trace() as tracer:
                kept = [str(number) for number in range(100)]
                snapshot = tracer.snapshot("a")
                assert snapshot.heap_bytes == sum(each.size for each in snapshot.statistics()) < 50_000
            assert tracer.profile.end.usage.total_bytes == tracer.heap_bytes
    library = ctypes.CDLL(sys.argv[1])
    library.start_churning()
    cycle(40)
    library.stop_churning()
    cycle(20)
    before = held()
    cycle(200)
    print(*(now - then for now, then in zip(held(), before)))
    """
    resident_bytes, mappings, descriptors = map(int, run_script(script, extension).stdout.split())
    assert resident_bytes < 500_000 and mappings <= 2 and descriptors == 0


@pytest.mark.parametrize("is_within_a_run", [False, True])
def test_threads_may_load_and_unload_libraries_meanwhile(extension, tmp_path, is_within_a_run):
    script = """if 1:
    import ctypes, sys, threading, heapsnap
    reload = ctypes.CDLL(sys.argv[1]).reload
    threads = [threading.Thread(target=reload, args=(path.encode(), 1500)) for path in sys.argv[2:]]
    for thread in threads:
        thread.start()
    while any(thread.is_alive() for thread in threads):
        with heapsnap.trace(native=True) as tracer:
            threads[0].join(0.005)
        assert tracer.profile.end.usage.total_bytes == tracer.heap_bytes
    """
    copies = [shutil.copy(extension, tmp_path / f"copy{number}.so") for number in range(3)]
    wrapper = [HEAPSNAP, "run", "-q", "-o", tmp_path / "out.hs"] if is_within_a_run else []
    assert run(*wrapper, sys.executable, "-c", script, extension, *copies).stderr == ""


def test_a_profile_can_be_read_while_python_threads_allocate():
    script = """
    def churn():
        while tracer.is_tracing:
            [str(number) for number in range(5000)]
    sys.setswitchinterval(1e-4)
    with heapsnap.trace() as tracer:
        thread = threading.Thread(target=churn)
        thread.start()
        for _ in range(10):
            profile = tracer.profile
            assert all(each.usage.total_bytes == each.heap_bytes for each in profile.snapshots)
    thread.join()
    print(tracer.profile.processes[0].notes)
    """
    assert run_script(script).stdout == "()\n"


def test_a_forked_child_leaves_the_parent_alone_and_can_trace_itself():
    script = """
    with heapsnap.trace() as tracer, heapsnap.Counters() as counters:
        snapshot = tracer.snapshot()
        if not (child := os.fork()):
            kept = b"x" * int("9000000")
            for read in (lambda: tracer.profile, counters.read):
                try:
                    read()
                except heapsnap.HeapsnapError as error:
                    print("parent process" in str(error))
            with heapsnap.trace() as own:
                kept = b"x" * int("2000000")
            print(own.profile.peak.heap_bytes // 1_000_000, flush=True)
        else:
            os.wait()
            kept = b"x" * int("1000000")
    if child:
        print(tracer.peak_bytes // 1_000_000, counters.read()["bytes_allocated"] // 1_000_000)
    """
    assert run_script(script).stdout == "True\nTrue\n2\n1 1\n"


@pytest.mark.parametrize("environment", [{}, {"PYTHONMALLOC": "malloc"}, {"PYTHONDEVMODE": "1"}])
def test_it_crosses_tracemalloc_in_any_order_and_may_be_left_running(environment):
    if "t" in sys.abiflags and "PYTHONMALLOC" in environment:
        pytest.skip("a free-threaded build has no such allocator")
    script = """
    import itertools, tracemalloc
    def small_objects():
        return [b"x" * size for size in [100] * 1000]
    for first_started, first_stopped in itertools.product((0, 1), repeat=2):
        tracer = heapsnap.Tracer()
        starts, stops = [tracer.start, tracemalloc.start], [tracer.stop, tracemalloc.stop]
        starts.pop(first_started)(), starts.pop()()
        kept = small_objects()
        stops.pop(first_stopped)()
        more = small_objects()
        stops.pop()()
        sizes = [each.size for each in tracer.profile.end.statistics() if each.lineno == 5]
        print(round(sizes[0] / 145_000), end=" ")
    heapsnap.Tracer().start()
    heapsnap.Counters().start()
    """
    result = run_script(script, env=environment)
    assert (result.stdout, result.stderr) == ("1 2 1 2 ", "")


def test_a_limit_on_file_sizes_gets_a_sentence():
    script = """
    import resource
    tracer = heapsnap.Tracer()
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
    try:
        tracer.start()
    except heapsnap.HeapsnapError as error:
        print(error, tracer.is_tracing)
    """
    assert run_script(script).stdout.endswith("raise the limit on memory or on file sizes. False\n")


def test_a_snapshot_outlives_its_tracer_and_its_tree_survives_new_stacks():
    def recurse(depth):
        return recurse(depth - 1) if depth else bytes(100)

    with heapsnap.trace() as tracer:
        kept = bytearray(1_000_000)
        tree = tracer.snapshot().tree
        more = [recurse(depth) for depth in range(100)]
        later = tracer.snapshot()
        assert len(later.statistics("traceback")) > 3
    del tracer
    assert tree.children[0].children[0].size_bytes > len(kept) and more
    assert pickle.loads(pickle.dumps(later)).statistics() == later.statistics()
