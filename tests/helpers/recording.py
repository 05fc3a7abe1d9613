"""Records programs, also with other builds of the core, and reads what their profiles hold."""

import sys
from collections import Counter

from support import ROOT, heapsnap, require, run

from heapsnap import load

CORE = ROOT / "heapsnap_ext/core"
PROGRAMS = ROOT / "tests/programs/core"
CORE_FLAGS = ("-std=gnu11", "-D_GNU_SOURCE", "-fno-strict-aliasing", "-Wall", "-Werror", "-pthread", f"-iquote{CORE}")
WITH_LIBRARY = (
    "import sys, heapsnap.cli, heapsnap.run.launch as launch; launch.LIBRARY = sys.argv.pop(1); heapsnap.cli.main()"
)


def record(folder, *arguments, library=None, **options):
    words = ("run", "-q", "-o", folder / "out.hs", *arguments)
    if library:
        run(sys.executable, "-c", WITH_LIBRARY, library, *words, **options)
    else:
        heapsnap(*words, **options)
    return load(folder / "out.hs")


def core_sources(*folders):
    shared = ("base", "state", "stacks", "heap", "cpython", "allocators", "holders")
    return [
        *sorted((CORE / "hosts").glob("*.c")),
        *(path for name in (*shared, *folders) for path in sorted((CORE / name).rglob("*.c"))),
    ]


def build_core(output, *flags, compiler="cc"):
    linking = ("-shared", "-fPIC", "-fvisibility=hidden", "-static-libgcc", "-Wl,-z,now,--hash-style=both", "-ldl")
    run(
        require(compiler), "-O2", *CORE_FLAGS, *flags, *core_sources("hooks", "hosts/preloaded"), "-o", output, *linking
    )
    return output


def functions(profile, stack):
    return tuple(frame.name for frame in profile.stacks.traceback(stack))


def bytes_by_innermost(profile, usage):
    sizes = Counter()
    for stack, size_bytes, _ in usage:
        sizes[functions(profile, stack)[-1]] += size_bytes
    return +sizes
