"""Which frame takes the blame, and how rows are grouped."""

import pytest
from profiles import profile_of

from heapsnap.analysis.blame import Blame
from heapsnap.analysis.code_kinds import CodeKind, code_kind_of, package_of
from heapsnap.analysis.names import bare_function
from heapsnap.errors import HeapsnapError
from heapsnap.model import Frame, FrameKind
from heapsnap.model.frame import CUT_FRAME, IMPORT_FRAME

SITE = "/home/me/.venv/lib/python3.12/site-packages"
STDLIB = "/usr/lib/python3.12"
LIBC = "/usr/lib/x86_64-linux-gnu/libc.so.6"
PROG = "/home/me/prog"
CRATE = "/home/me/.cargo/registry/src/index-6f17d22bba15001f/serde_json-1.0.117/src/de.rs"


def python(file, function="f", line=20):
    return Frame(function, file, line, kind=FrameKind.PYTHON)


def native(function, file="", module=PROG):
    return Frame(function, file, 20 if file else 0, module, 0x1234)


def rows(heap, group_by="line", **patterns):
    profile = profile_of(heap)
    found = Blame(profile.stacks, group_by, **patterns).rows(profile.peak.usage)
    return [(str(row.site), row.size_bytes) for row in found]


@pytest.mark.parametrize(
    ("frame", "code_kind", "package"),
    [
        (python("/usr/src/app/main.py"), CodeKind.USER, "app/"),
        (python("<stdin>"), CodeKind.USER, "<stdin>"),
        (python("<string>"), CodeKind.GENERATED, "<string>"),
        (python(f"{SITE}/pandas/core/frame.py"), CodeKind.LIBRARY, "pandas"),
        (python("/usr/lib/python3/dist-packages/six.py"), CodeKind.LIBRARY, "six"),
        (python("/opt/conda/lib/python3.14t/json/decoder.py"), CodeKind.RUNTIME, "stdlib"),
        (python("/home/me/.venv/bin/black", "<module>", 8), CodeKind.ENTRY, "bin/"),
        (native("load", "/usr/src/app/a.c", "/usr/src/app/a"), CodeKind.USER, "a"),
        (native("load", "/home/me/a.c", "/usr/local/bin/a"), CodeKind.USER, "a"),
        (native("load(std::vector<int>&)"), CodeKind.USER, "prog"),
        (native("std::vector<int> load<int>(int)"), CodeKind.USER, "prog"),
        (native("allocate_rows", "/home/me/a.c"), CodeKind.USER, "prog"),
        (native(""), CodeKind.USER, "prog"),
        (native("core::Engine::load()", "/home/me/engine.cpp"), CodeKind.USER, "prog"),
        (native("core::Engine::load()"), CodeKind.USER, "prog"),
        (native("xmalloc", "/home/me/a.c"), CodeKind.ALLOCATOR, "prog"),
        (native("push_back", "/usr/include/c++/12/bits/stl_vector.h"), CodeKind.RUNTIME, "prog"),
        (native("void std::vector<int>::_M_fill_insert<int>(int)"), CodeKind.RUNTIME, "prog"),
        (native("push_back", "stl_vector.h", ""), CodeKind.RUNTIME, "runtime"),
        (native("alloc::vec::Vec<T,A>::push", "/rustc/abc/library/alloc/src/vec/mod.rs"), CodeKind.RUNTIME, "std"),
        (native("alloc::raw_vec::finish_grow"), CodeKind.RUNTIME, "prog"),
        (native("serde_json::de::from_str", CRATE), CodeKind.LIBRARY, "serde_json"),
        (native("getdelim", "./libio/iogetdelim.c", LIBC), CodeKind.RUNTIME, "libc.so.6"),
        (native("sqlite3_step", module="/usr/lib/libsqlite3.so.0"), CodeKind.LIBRARY, "libsqlite3.so.0"),
        (native("sqlite3Malloc", module="/usr/lib/libsqlite3.so.0"), CodeKind.ALLOCATOR, "libsqlite3.so.0"),
        (native("", module="/usr/bin/sort"), CodeKind.LIBRARY, "sort"),
        (native("", module="/usr/lib/libz.so.1"), CodeKind.UNNAMED, "libz.so.1"),
        (native("Perl_av_extend", module="/usr/bin/perl"), CodeKind.PROGRAM, "perl"),
        (native("Perl_safesysmalloc", module="/usr/bin/perl"), CodeKind.ALLOCATOR, "perl"),
        (native("app::Box<int>::Box(app::Box<int> const&)", "/home/me/a.h"), CodeKind.COPY, "prog"),
        (native("Doc::operator=(Doc const&)", "/home/me/a.h"), CodeKind.COPY, "prog"),
        (native("Doc::Doc(Config const&)", "/home/me/a.h"), CodeKind.USER, "prog"),
        (native("Doc::Doc(MyDoc const&)", "/home/me/a.h"), CodeKind.USER, "prog"),
        (native("<app::Doc as core::clone::Clone>::clone", "/home/me/a.rs"), CodeKind.COPY, "prog"),
        (native("__Pyx_PyList_Append", "/home/me/fast.c", "/home/me/fast.so"), CodeKind.RUNTIME, "fast.so"),
        (native("array_new", "../numpy/ctors.c", f"{SITE}/numpy/_core/m.so"), CodeKind.LIBRARY, "numpy"),
        (native("list_resize", "Objects/listobject.c", "/home/me/py/python3.12"), CodeKind.RUNTIME, "python3.12"),
    ],
)
def test_frames_are_told_by_their_names(frame, code_kind, package):
    assert (code_kind_of(frame), package_of(frame)) == (code_kind, package)


@pytest.mark.parametrize(
    ("function", "bare"),
    [
        ("void std::vector<int, std::allocator<int> >::insert<int>(int*, int&&)", "std::vector::insert"),
        ("main::{lambda(int)#1}::operator()(int) const", "main::{lambda#1}::operator()"),
        ("std::ostream& operator<<(std::ostream&, A const&)", "operator<<"),
        ("std::vector<int> (anonymous namespace)::load[abi:cxx11](int) [clone .cold]", "load"),
        ("<alloc::vec::Vec<T,A> as core::clone::Clone>::clone", "<alloc::vec::Vec as core::clone::Clone>::clone"),
    ],
)
def test_long_names_lose_their_types(function, bare):
    assert bare_function(function) == bare


def test_the_innermost_frame_of_the_users_code_takes_the_blame():
    main, callback, pandas = python("app.py", "main", 1), python("app.py", "key", 2), python(f"{SITE}/pandas/a.py")
    heap = {(main, pandas): 30, (main, python("<string>")): 5, (main, pandas, callback, python(f"{STDLIB}/re.py")): 20}
    assert rows(heap) == [("main (app.py:1)", 35), ("key (app.py:2)", 20)]


def test_libraries_that_load_are_imports_but_the_users_own_module_is_not():
    main = python("app.py", "<module>", 1)
    heap = {
        (main, IMPORT_FRAME, python(f"{SITE}/pandas/a.py")): 30,
        (main, python("<frozen importlib._bootstrap>"), python(f"{SITE}/numpy/a.py")): 4,
        (main, IMPORT_FRAME, python("tables.py", "<module>", 3)): 20,
    }
    assert rows(heap) == [("imports", 34), ("<module> (tables.py:3)", 20)]
    assert rows(heap, "package") == [("pandas", 30), ("tables.py", 20), ("numpy", 4)]


def test_a_line_is_named_for_the_function_that_it_defines_but_not_for_a_comprehension():
    heap = {"Box app.py:2": 1, "Box.fill app.py:2": 30, "load app.py:5": 2, "load.<locals>.<listcomp> app.py:5": 8}
    assert rows(heap) == [("Box.fill (app.py:2)", 31), ("load (app.py:5)", 10)]


def test_without_user_code_the_innermost_meaningful_function_takes_it():
    library = "/usr/lib/libsqlite3.so.0"
    start = (CUT_FRAME, native("__libc_start_main", module=LIBC), native("", module="/usr/bin/sqlite3"))
    inner = (
        native("sqlite3_step", module=library),
        native("sqlite3Malloc", module=library),
        native("", module=library),
    )
    heap = {(*start, *inner): 9, (*start, native("strdup", module=LIBC)): 2, (): 1}
    assert rows(heap) == [(f"sqlite3_step ({library})", 9), ("sqlite3+0x1234 (/usr/bin/sqlite3)", 2), ("[unknown]", 1)]


def test_an_installed_programs_own_code_beats_the_libraries_around_it():
    loop, server = native("event_base_loop", module="/usr/lib/libevent.so.7"), "/usr/bin/server"
    inflate = native("inflateInit", module="/usr/lib/libz.so.1")
    heap = {(loop, native("", module=server)): 9, (loop, native("unpack", module=server), inflate): 2}
    assert rows(heap) == [(f"server+0x1234 ({server})", 9), (f"unpack ({server})", 2)]


def test_library_work_under_an_event_loop_names_both_lines():
    start = (python("app.py", "<module>", 30), python(f"{STDLIB}/asyncio/runners.py", "run"))
    receive, handler = python(f"{SITE}/web/protocol.py", "receive", 7), python("app.py", "handle", 12)
    profile = profile_of({(*start, receive): 9, (*start, receive, handler, python(f"{SITE}/web/json.py")): 2})
    first, second = (row.site for row in Blame(profile.stacks).rows(profile.peak.usage))
    assert (first.function, first.under.line, second.function, second.under) == ("receive", 30, "handle", None)
    assert rows({(*start, receive): 9}, hide=["asyncio", "web/"]) == [("<module> (app.py:30)", 9)]


def test_a_copy_passes_the_blame_on_unless_it_allocates_by_hand():
    copy = "main a.cpp:1;Doc::Doc(Doc const&) a.cpp:4"
    heap = {f"{copy};push_back /usr/include/c++/12/vector:9": 9, f"{copy};strdup": 2, copy: 1}
    assert rows(heap) == [("main (a.cpp:1)", 9), ("Doc::Doc(Doc const&) (a.cpp:4)", 3)]


def test_a_line_is_not_named_for_one_of_its_functions():
    heap = {"void make<char>(int) a.cpp:8": 1, "void make<double>(int) a.cpp:8": 8, "get a.c:2": 4, "put a.c:2": 2}
    assert rows(heap) == [("make<…> (a.cpp:8)", 9), ("get (a.c:2)", 4), ("put (a.c:2)", 2)]
    assert len(rows(heap, "function")) == 4


HEAP = {"main a.c:1;f a.c:5": 1, "main a.c:2;f a.c:5": 2, "main a.c:1;f a.c:6": 4, "main a.c:1;g b.c:5": 16}


@pytest.mark.parametrize(
    ("group_by", "sizes"),
    [("line", [16, 4, 3]), ("function", [16, 7]), ("file", [16, 7]), ("package", [23]), ("stack", [16, 4, 2, 1])],
)
def test_every_grouping_adds_up(group_by, sizes):
    assert [size for _, size in rows(HEAP, group_by)] == sizes


def test_stacks_that_differ_only_in_addresses_are_one_row():
    frame = native("f", "a.c")
    assert rows({(frame,): 1, (frame._replace(address=9),): 2}, "stack") == [("f (a.c:20)", 3)]


def test_hidden_frames_pass_the_blame_to_their_callers():
    assert rows(HEAP, hide=["b.c", "f"]) == [("main (a.c:1)", 21), ("main (a.c:2)", 2)]


def test_focus_looks_inside_a_library_and_leaves_out_the_rest():
    heap = {f"main app.py:1;merge {SITE}/pandas/m.py:7;empty {SITE}/numpy/n.py:2": 30, "main app.py:2": 50}
    assert rows(heap, focus=["pan*/m.py"]) == [(f"merge ({SITE}/pandas/m.py:7)", 30)]
    assert len(rows(heap, "stack", focus=["pandas"])) == 1
    with pytest.raises(HeapsnapError, match="matches --focus scipy"):
        rows(heap, focus=["scipy"])
