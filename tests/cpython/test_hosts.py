"""Programs that embed CPython, or load it late."""

import pytest
from python_runs import PROGRAMS, shared_python, under
from recording import functions, record
from support import compile_program

EMBEDDED = """
def drop(x): made = (x * 0.5, [])
def {name}(x): return (x * 0.25, [])
kept = [drop(3.0) or {name}(3.0) for _ in range(5000)]
"""
HANDED = """
import time
def deep(levels): return deep(levels - 1) + 1 if levels else 0
def keep(size): return bytearray(size)
for index in range(1500):
    deep(600)
    exec(compile("[str(number) for number in range(5)]", "made", "exec"))
    index % 100 or time.sleep(0.001)
kept = keep(30_000_000)
"""


def build_host(folder, *flags, source="host.c"):
    return compile_program(PROGRAMS / source, folder / "host", "-ldl", *flags)


@pytest.mark.parametrize(
    ("version", "is_linked"), [("3.11", False), ("3.12", True), ("3.13", True), ("3.14", False), ("3.14t", False)]
)
def test_an_embedded_interpreter_that_starts_twice(version, is_linked, tmp_path):
    home, library = shared_python(version)
    host = build_host(tmp_path, *("-Wl,--no-as-needed", library, f"-Wl,-rpath,{library.parent}") * is_linked)
    sources = [EMBEDDED.format(name=name) for name in ("first", "second")]
    profile = record(tmp_path, "env", f"PYTHONHOME={home}", host, library, *sources)
    allocated = profile.processes[-1].allocated
    for name in ("first", "second"):
        assert under(profile, allocated, name) >= 5000 * (24 + 56 + 56)
        assert under(profile, profile.end.usage, name) == 0
    assert under(profile, profile.end.usage, "main", "after_python") == 301_000


@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13", "3.14t"])
def test_a_thread_state_that_is_handed_over_gives_lines_only_to_the_thread_that_runs_it(version, tmp_path):
    home, library = shared_python(version)
    host = build_host(tmp_path, source="handing_host.c")
    profile = record(tmp_path, "env", f"PYTHONHOME={home}", host, library, HANDED)
    assert under(profile, profile.end.usage, "<module>", "keep") // 1000 == 30_000
    churned = [stack for stack, size, count in profile.processes[-1].allocated if size == 1003 * count > 1003]
    assert {functions(profile, stack)[-2:] for stack in churned} == {("main", "churn")}


def test_a_release_newer_than_the_table_gets_its_lines_from_tracemalloc(tmp_path):
    """The host's definition of the version comes before the library's."""
    home, library = shared_python("3.14")
    (tmp_path / "version.c").write_text("const unsigned long Py_Version = 0x036300f0;")
    host = build_host(tmp_path, tmp_path / "version.c", "-rdynamic", "-Wl,--no-as-needed", library)
    environment = f"PYTHONHOME={home}", f"LD_LIBRARY_PATH={library.parent}"
    profile = record(tmp_path, "env", *environment, host, library, "size = 9_000_000\nkept = bytes(size)")
    top = profile.peak.statistics()[0]
    assert (top.lineno, top.size // 1000) == (2, 9000)
    assert profile.processes[-1].peak_is_sampled


@pytest.mark.parametrize("options", [[], ["--tracer=tracemalloc"]], ids=["hooks", "tracemalloc"])
def test_a_launcher_that_ends_with_its_python_keeps_the_program_s_globals_at_the_end(options, tmp_path):
    home, library = shared_python("3.12")
    environment = f"PYTHONHOME={home}", "ENDS_WITH_PYTHON=1"
    source = "size = 9_000_000\nkept = bytes(size)"
    profile = record(tmp_path, *options, "env", *environment, build_host(tmp_path), library, source)
    top = profile.end.statistics()[0]
    assert (top.lineno, top.size // 1000) == (2, 9000)
    assert not any(snapshot.label for snapshot in profile.snapshots)


FROZEN = """
import json.encoder
def frozen(source, file):
    scope = {"__name__": "frozen"}
    exec(compile(source, file, "exec"), scope)
    return scope
encoder = frozen(open(json.encoder.__file__).read(), "json/encoder.py")["JSONEncoder"]()
app = frozen("kept = []\\ndef handle(encoder): kept.append(encoder.encode(['x' * 500_000]))", "app.py")
for _ in range(20):
    app["handle"](encoder)
"""


def test_a_frozen_program_has_the_profile_of_a_plain_one(tmp_path):
    """PyInstaller names files from the root of its archive, and sets the variable before it loads Python."""
    home, library = shared_python("3.12")
    environment = f"PYTHONHOME={home}", f"_PYI_APPLICATION_HOME_DIR={library.parent}"
    profile = record(tmp_path, "env", *environment, build_host(tmp_path), library, FROZEN)
    top = profile.top(by="end")[0]
    assert (top.filename, top.lineno, top.size // 100_000) == ("app.py", 2, 100)
    assert profile.top(group_by="holder")[0].name.startswith("__main__.app")
