"""Whose code a frame is. Judged from its names alone, so the answer is the same on every machine."""

import re
import sys
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache

from heapsnap.analysis.names import bare_function
from heapsnap.model.frame import Frame, FrameKind


class CodeKind(IntEnum):
    """In rising order of how much a frame tells the user about who wanted the memory."""

    ENTRY = 0  # markers, and what starts a program or a thread
    ALLOCATOR = 1  # only passes a request on
    RUNTIME = 2  # the C library, the STL, Rust's and Python's standard libraries, the interpreter
    UNNAMED = 3  # stripped code of an installed library
    LIBRARY = 4  # installed code: site-packages, system libraries, crates, and the stripped parts of a program
    PROGRAM = 5  # the named functions of an installed executable
    COPY = 6  # the user's, but only copies an object for its caller; compilers write most of these
    GENERATED = 7  # compiled from a string, by `python -c` as well as by dataclasses
    IMPORT = 8
    USER = 9


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ENTRY_FUNCTIONS = _words(
    "_start __libc_start_main __libc_start_main_impl __libc_start_call_main start_thread clone __clone clone3 __clone3"
    " _dl_start_user"
) | {"(below main)"}
# These are wrappers even in the user's own code.
_ALLOCATOR_FUNCTIONS = _words(
    "malloc calloc realloc reallocarray posix_memalign aligned_alloc memalign strdup strndup __strdup __strndup mmap"
    " xmalloc xcalloc xrealloc xreallocarray xzalloc xstrdup xstrndup xmemdup zmalloc zcalloc zrealloc"
    " __mmap __mmap64 mmap64 brk __brk sbrk __sbrk __glibc_morecore __default_morecore"
    " sysmalloc sysmalloc_mmap _int_malloc _int_realloc tcache_init alloc_new_heap new_heap"
    " __rust_alloc __rust_alloc_zeroed __rust_realloc __rdl_alloc __rdl_alloc_zeroed __rdl_realloc"
)
# Whatever these call is the work of whoever feeds the loop, not of the line that started it.
_PYTHON_LOOPS = _words("run_forever run_until_complete serve_forever mainloop mainLoop")
_PYTHON_LOOP_FILES = ("/asyncio/runners.py", "/trio/_core/_run.py", "/gunicorn/arbiter.py", "/waitress/wasyncore.py")
_NATIVE_LOOPS = _words("event_base_loop uv_run ev_run g_main_loop_run sd_event_loop") | {"QCoreApplication::exec()"}
_NATIVE_LOOP_PARTS = ("asio::detail::scheduler::run(", "::Runtime::block_on")
_WORKER_STARTERS = tuple(f"/multiprocessing/{name}.py" for name in ("spawn", "forkserver", "resource_tracker"))
_SCRIPT_LINES = 10
_ONE_LINE_PROGRAM = ("<module>", "<string>", 1)
_PYTHON_FOLDERS = ("/site-packages/", "/dist-packages/")
_SYSTEM_FOLDERS = ("/usr/lib", "/lib/", "/lib64/", "/usr/bin/", "/bin/", "/usr/sbin/", "/sbin/", "/usr/local/lib")
_SYSTEM_SOURCES = ("/usr/include/", "/usr/local/include/", "/usr/src/debug/", "/usr/local/src/conda/", "/usr/lib/")
_PACKAGE_MANAGERS = _words("snap node_modules .conan .conan2 vcpkg_installed .linuxbrew .pixi .rustup .nvm")
_RUNTIME_MODULES = (
    *(f"lib{name}.so" for name in _words("c m dl rt pthread gcc_s stdc++ c++ c++abi gfortran")),
    *("libc-2", "libstd-", "ld-", "ld.so"),
)
_STL_SCOPES = ("std::", "__gnu_cxx::", "__cxxabiv1::")
_SHARED_OBJECT_SUFFIXES = _words("so node oct mexa64")

# Compiling these takes longer than reading a small profile, so each is used only after a cheaper test.
_PYTHON_LIBRARY = r"/lib(?:64)?/(?:python|pypy)\d\.?\d+t?(?:\.zip)?/"
_INTERPRETER = r"(?:lib)?python[\d.]*[dt]?(?:\.so|$)"
_CONDA = r"(?:conda\d?|mamba|forge\d?)/(?:envs/[^/]+/)?(?:bin|lib|libexec|include)/"
_CRATE = r"/(?:cargo|\.cargo)/(?:registry/src/[^/]+|git/checkouts)/([^/]+?)(?:-\d+\.\d[^/]*|-[0-9a-f]{16})?/"
_RUST_SOURCE = r"/rustc/|/rust/deps/|/rustlib/|/usr/src/rustc-|(?:^|/)library/(?:std|core|alloc)/src/"
# Massif drops the folder that a file was compiled in.
_BARE_RUNTIME_SOURCE = (
    r"(?:stl_\w+\.h|\w+\.tcc|(?:new_)?allocator\.h|alloc_traits\.h|allocated_ptr\.h|basic_string\.h|unique_ptr\.h"
    r"|shared_ptr(?:_base)?\.h|hashtable_policy\.h|unordered_(?:map|set)\.h|std_(?:function|thread)\.h|invoke\.h"
    r"|dl-[\w-]+\.[ch]|rtld[\w-]*\.[ch]|filedoalloc\.c|genops\.c|fileops\.c|io(?:fopen|puts|getdelim|fwrite)\.c"
    r"|v?[af]?s?printf[\w-]*\.c|allocatestack\.c|pthread_create\.c|alloc\.rs|raw_vec\.rs)$"
)
_BARE_HASHBROWN_SOURCE = r"src/(?:raw/(?:mod|alloc)|map|set|rustc_entry)\.rs"
_RUST_FUNCTION = (
    r"<?(?:&|mut |dyn )*(?:alloc|core|std|hashbrown|__rustc|__gnu_cxx)(?:\[\w+\])?::|<[^:]+ as (?:alloc|core|std)::"
)
_RUST_COPY = r" as core::clone::Clone>::clone|::_::<impl serde"
_CXX_COPY = r"(?:^|::)(\w+)(?:<.*>)?::(?:\1|operator=)\((?:[^(),]*::)?\1(?:<.*>)? const&\)"


def code_kind_of(frame: Frame) -> CodeKind:
    function, file, line, module, _, kind = frame
    if kind == FrameKind.PYTHON:
        code_kind = _python_file(file)[0]
        # Installers write a script of a few lines for each command; all of the program is behind its last one.
        is_short_script = line <= _SCRIPT_LINES and function == "<module>" and code_kind is CodeKind.USER
        return CodeKind.ENTRY if is_short_script and re.search(r"/bin/[^/.]+$", file) else code_kind
    if kind == FrameKind.IMPORT:
        return CodeKind.IMPORT
    return CodeKind.ENTRY if kind == FrameKind.MARKER else _native_function(function, file, module)


def code_kinds_of(frames: Sequence[Frame]) -> list[CodeKind]:
    """As `code_kind_of`, but knows that multiprocessing starts its workers with a `python -c` of its own."""
    python = FrameKind.PYTHON
    by_file = {file: _python_file(file)[0] for file in {frame.file for frame in frames if frame.kind is python}}
    kinds = [
        by_file[frame.file] if frame.kind is python and frame.line > _SCRIPT_LINES else code_kind_of(frame)
        for frame in frames
    ]
    if CodeKind.GENERATED in kinds and any(file.endswith(_WORKER_STARTERS) for file in by_file):
        return [
            CodeKind.ENTRY if frame[:3] == _ONE_LINE_PROGRAM else kinds[index] for index, frame in enumerate(frames)
        ]
    return kinds


def starts_rust_code(frame: Frame) -> bool:
    """Rust's own backtraces leave out this function's callers, which only start the program or a thread."""
    return "__rust_begin_short_backtrace" in frame.function


def loop_frames(frames: Sequence[Frame]) -> list[int]:
    """The indices of those that, in installed code, are an event loop or a server's."""
    functions = [frame[0] for frame in frames]
    # Few names end as a loop's does, which spares most frames the whole test.
    endings = (*_NATIVE_LOOPS, *_PYTHON_LOOPS, "run", "loop")
    has_part = re.compile("|".join(map(re.escape, _NATIVE_LOOP_PARTS))).search
    suspects = {function for function in set(functions) if function.endswith(endings) or has_part(function)}
    return [index for index, function in enumerate(functions) if function in suspects and _runs_a_loop(frames[index])]


def _runs_a_loop(frame: Frame) -> bool:
    if frame.kind != FrameKind.PYTHON:
        return frame.function in _NATIVE_LOOPS or any(part in frame.function for part in _NATIVE_LOOP_PARTS)
    name = frame.function.rpartition(".")[2]
    return name in _PYTHON_LOOPS or (name in ("run", "loop") and frame.file.endswith(_PYTHON_LOOP_FILES))


def is_user_code(frame: Frame) -> bool:
    return code_kind_of(frame) in (CodeKind.USER, CodeKind.COPY)


def package_of(frame: Frame) -> str:
    """The Python package, crate, library or program that the frame belongs to; for a user's script, its folder."""
    if frame.kind in (FrameKind.IMPORT, FrameKind.MARKER):
        return frame.function
    return _python_file(frame.file)[1] if frame.kind == FrameKind.PYTHON else _native_file(frame.file, frame.module)[1]


@lru_cache(maxsize=16384)
def _python_file(file: str) -> tuple[CodeKind, str]:
    if file.startswith("<"):
        if file.startswith("<frozen "):
            is_import = file.startswith(("<frozen importlib._bootstrap", "<frozen zipimport"))
            return CodeKind.IMPORT if is_import else CodeKind.ENTRY if "runpy" in file else CodeKind.RUNTIME, "stdlib"
        is_typed = file.startswith(("<stdin", "<ipython-input", "<python-input", "<console", "<doctest"))
        return CodeKind.USER if is_typed else CodeKind.GENERATED, file
    if package := _installed_package(file):
        return CodeKind.LIBRARY, package
    if "/py" in file and re.search(_PYTHON_LIBRARY, file):
        return CodeKind.RUNTIME, "stdlib"
    # A frozen program's files are named from the root of its archive, where the standard library is too.
    top_name = file.partition("/")[0].removesuffix(".py")
    if top_name in sys.stdlib_module_names or top_name.startswith(("pyiboot", "pyi_rth", "pyimod")):
        return CodeKind.IMPORT if top_name.startswith("pyi") else CodeKind.RUNTIME, "stdlib"
    folder, _, name = file.rpartition("/")
    return CodeKind.USER, f"{folder.rpartition('/')[2]}/" if folder else name


def _installed_package(path: str) -> str:
    for folder in _PYTHON_FOLDERS:
        if folder in path:
            return path.rpartition(folder)[2].partition("/")[0].partition(".")[0]
    return ""


@lru_cache(maxsize=16384)
def _native_file(file: str, module: str) -> tuple[CodeKind, str]:
    folder, _, name = module.rpartition("/")
    if package := _installed_package(module):
        return CodeKind.LIBRARY, package
    is_interpreter = ("python" in name and re.match(_INTERPRETER, name)) or folder.endswith("/lib-dynload")
    if is_interpreter or name.startswith(_RUNTIME_MODULES):
        return CodeKind.RUNTIME, name
    is_header = "/include/c++/" in file or "/include/python3" in file
    if is_header or ("/" not in file and not module and re.match(_BARE_RUNTIME_SOURCE, file)):
        return CodeKind.RUNTIME, name or "runtime"
    if file.endswith(".rs"):
        if re.search(_RUST_SOURCE, file) or (not module and re.fullmatch(_BARE_HASHBROWN_SOURCE, file)):
            return CodeKind.RUNTIME, "std"
        if crate := re.search(_CRATE, file):
            return CodeKind.LIBRARY, crate[1]
    installed = (
        module.startswith(_SYSTEM_FOLDERS)
        or file.startswith(_SYSTEM_SOURCES)
        or _installed_package(file)
        or _is_from_a_package_manager(f"{module} {file}")
        # In any other prefix, only debug information suggests that the user built it.
        or (not file and folder.endswith(("/bin", "/sbin", "/lib", "/lib64")))
    )
    return CodeKind.LIBRARY if installed else CodeKind.USER, name or file.rpartition("/")[2] or "???"


def _is_from_a_package_manager(paths: str) -> bool:
    if "/nix/store/" in paths or not _PACKAGE_MANAGERS.isdisjoint(paths.split("/")[1:-1]):
        return True
    return any(word in paths for word in ("conda", "mamba", "forge")) and bool(re.search(_CONDA, paths))


@lru_cache(maxsize=16384)
def _native_function(function: str, file: str, module: str) -> CodeKind:
    if function in _ENTRY_FUNCTIONS or file.endswith("dl-init.c"):
        return CodeKind.ENTRY
    if function in _ALLOCATOR_FUNCTIONS or function.startswith("operator new"):
        return CodeKind.ALLOCATOR
    code_kind = CodeKind.RUNTIME if function.startswith(("__Pyx_", "__pyx_")) else _native_file(file, module)[0]
    is_program = code_kind is CodeKind.LIBRARY and _is_executables_own(file, module)
    if not function or function == "???":
        if code_kind is CodeKind.RUNTIME or not (file or module):
            return CodeKind.ALLOCATOR
        return CodeKind.UNNAMED if code_kind is CodeKind.LIBRARY and not is_program else code_kind
    name = bare_function(function)
    # A full path is better evidence than a name: users specialise std::hash and implement Rust's traits.
    if "/" not in file and "::" in name:
        is_cxx = function.endswith((")", " const", "]"))
        if name.startswith(_STL_SCOPES) if is_cxx else re.match(_RUST_FUNCTION, name):
            code_kind = CodeKind.RUNTIME
    if code_kind is CodeKind.USER:
        return CodeKind.COPY if _copies(function) else code_kind
    if function == "main":
        return CodeKind.ENTRY
    last_name = name.rpartition("::")[2].lower().removesuffix("alloca")
    if any(word in last_name for word in ("alloc", "strdup", "strndup", "memdup")):
        return CodeKind.ALLOCATOR
    return CodeKind.PROGRAM if is_program and code_kind is CodeKind.LIBRARY else code_kind


def _is_executables_own(file: str, module: str) -> bool:
    """Headers and crates that were compiled into it stay libraries."""
    is_executable = bool(module) and _SHARED_OBJECT_SUFFIXES.isdisjoint(module.rpartition("/")[2].split(".")[1:])
    return is_executable and "/include/" not in file and not (file.endswith(".rs") and re.search(_CRATE, file))


def _copies(function: str) -> bool:
    if "const&)" in function:
        return bool(re.search(_CXX_COPY, function))
    return ("::clone" in function or "::_::" in function) and bool(re.search(_RUST_COPY, function))
