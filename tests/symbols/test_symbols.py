"""Addresses become the frames that llvm-symbolizer gives, and never wrong ones."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import compile_program, compile_text, missing, require, run

from heapsnap.model import Frame, FrameKind
from heapsnap.symbols import Module, Symbolizer, cache
from heapsnap.symbols.demangle import demangle

C_SOURCE = """#include <stdlib.h>
static inline __attribute__((always_inline)) void *inner(int n) { return malloc(n); }
void *volatile kept;
__attribute__((noinline)) void exported(void) { kept = 0; }
static __attribute__((noinline)) void outer(int n) {
    kept = inner(n);
}
int main(int argc, char **argv) { outer(argc); exported(); }
"""
CXX_SOURCE = """#include <map>
#include <string>
#include <vector>
namespace shop { template <class T> struct Shelf { std::map<std::string, std::vector<T>> rows;
    __attribute__((noinline)) void add(const std::string &key, T item) { rows[key].push_back(item); } }; }
static __attribute__((noinline)) int *hidden(long count, char) { return new int[count]; }
int *volatile kept;
int main(int argc, char **argv) { shop::Shelf<double> shelf; shelf.add(argv[0], 1); kept = hidden(argc, 'x'); }
"""
EXPECTED = [("outer", 6), ("inner", 2)]


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/heapsnap/symbols"


def module_of(path):
    build_id = re.search(r"Build ID: (\w+)", run(require("readelf"), "-n", path).stdout)
    status = os.stat(path)
    return Module(str(path), bytes.fromhex(build_id[1] if build_id else ""), status.st_size, status.st_mtime_ns)


def calls(path, callee=""):
    """An address inside each call instruction."""
    listing = run(require("objdump"), "-d", "-j", ".text", "--no-show-raw-insn", path).stdout
    return [int(address, 16) + 1 for address in re.findall(rf"^ *(\w+):\s+(?:call|bl)\s.*{callee}", listing, re.M)]


def build(tmp_path, *flags):
    program = compile_text(C_SOURCE, tmp_path / "prog.c", *flags)
    return program, calls(program, "malloc")[0]


def names_and_lines(path, address):
    return [(frame.function, frame.line) for frame in Symbolizer().resolve(module_of(path), [address])[address]]


def split_debug_file(program, debug, *options):
    debug.parent.mkdir(parents=True, exist_ok=True)
    run(require("objcopy"), "--only-keep-debug", *options, program, debug)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program)


def assert_matches_llvm(path, addresses, share=1.0):
    ours = Symbolizer().resolve(module_of(path), addresses)
    listing = run(
        require("llvm-symbolizer"), f"--obj={path}", "--output-style=JSON", input="\n".join(map(hex, addresses))
    )
    wrong = []
    for address, line in zip(addresses, listing.stdout.splitlines(), strict=True):
        theirs = [(Path(f["FileName"]).name, f["Line"]) for f in reversed(json.loads(line)["Symbol"])]
        if theirs[-1][1] and theirs != [(Path(frame.file).name, frame.line) for frame in ours[address]]:
            wrong.append((hex(address), theirs, ours[address]))
    assert len(wrong) <= (1 - share) * len(addresses), wrong[:3]
    assert any(len(chain) > 2 for chain in ours.values())
    return {frame.function for chain in ours.values() for frame in chain}


@pytest.mark.parametrize(
    "flags", [[], ["-no-pie"], ["-gdwarf-4"], ["-gz"], ["-flto"], ["-Wl,--build-id=none"]], ids=str
)
def test_function_file_line_and_inlined_call(tmp_path, flags):
    program, address = build(tmp_path, *flags)
    source = str(tmp_path / "prog.c")
    assert Symbolizer().resolve(module_of(program), [address]) == {
        address: (
            Frame("outer", source, 6, str(program), address, FrameKind.NATIVE),
            Frame("inner", source, 2, str(program), address, FrameKind.INLINED),
        )
    }


def test_cxx_matches_llvm_and_names_have_parameters(tmp_path):
    program = compile_text(CXX_SOURCE, tmp_path / "prog.cpp")
    names = assert_matches_llvm(program, calls(program))
    string = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >"
    assert {"hidden(long, char)", f"shop::Shelf<double>::add({string} const&, double)"} <= names


@pytest.mark.parametrize("flags", [[], ["-Csymbol-mangling-version=v0"], ["-Clto"]], ids=str)
def test_rust_matches_llvm(tmp_path, flags):
    source = tmp_path / "prog.rs"
    source.write_text('#[inline(never)] fn fill() -> String { "x".repeat(99) } fn main() { println!("{}", fill()); }')
    run(require("rustc"), "-g", "-O", *flags, source, "-o", tmp_path / "prog")
    names = assert_matches_llvm(tmp_path / "prog", calls(tmp_path / "prog")[:500], share=0.99)
    assert "prog::fill" in names
    assert not [name for name in names if name.startswith(("_ZN", "_R")) or "$LT$" in name]


def build_units(tmp_path, command):
    """A program of three units, which share inline functions."""
    sources = [tmp_path / f"{name}.cpp" for name in ("unit1", "main", "unit2")]
    for path in sources:
        path.write_text(CXX_SOURCE.replace("main", path.stem).replace("kept", f"{path.stem}_kept"))
    compiler, *flags = command.split()
    run(require(compiler), "-O2", "-g", *flags, "-c", *sources, cwd=tmp_path)
    run(compiler, "-O2", "-g", "-rdynamic", *flags, *sorted(tmp_path.glob("*.o")), "-o", "prog", cwd=tmp_path)
    return tmp_path / "prog"


@pytest.mark.parametrize(
    "command",
    [
        "g++ -gdwarf-2 -no-pie -gz",
        "g++ -flto",
        "g++ -gdwarf64 -ffunction-sections -Wl,--gc-sections",
        "clang++",
        "clang++ -gdwarf-4",
    ],
)
def test_several_units_match_llvm(tmp_path, command):
    program = build_units(tmp_path, command)
    assert_matches_llvm(program, calls(program))


@pytest.mark.parametrize("command", ["g++", "g++ -gdwarf-4", "clang++", "clang++ -gdwarf-4"])
def test_split_dwarf_gives_the_same_frames_from_dwo_files_and_from_a_package(tmp_path, cache_folder, command):
    program = build_units(tmp_path, command)
    frames = Symbolizer().resolve(module_of(program), calls(program))
    build_units(tmp_path, f"{command} -gsplit-dwarf")
    assert Symbolizer().resolve(module_of(program), calls(program)) == frames
    packer = "dwp" if "-gdwarf-4" in command else "llvm-dwp"
    if command != "g++":  # neither packer reads GCC's DWARF 5
        run(require(packer), *tmp_path.glob("*.dwo"), "-o", "prog.dwp", cwd=tmp_path)
        for path in tmp_path.glob("*.dwo"):
            path.unlink()
        shutil.rmtree(cache_folder)
        assert Symbolizer().resolve(module_of(program), calls(program)) == frames


def test_the_dwo_file_of_another_build_is_not_used_and_costs_only_the_inlined_calls(tmp_path):
    program, address = build(tmp_path, "-gsplit-dwarf")
    (dwo,) = tmp_path.glob("*.dwo")
    dwo.rename(tmp_path / "right")
    compile_text(C_SOURCE.replace("inner", "wrong"), tmp_path / "other.c", "-gsplit-dwarf")
    next(tmp_path.glob("other*.dwo")).rename(dwo)
    symbolizer = Symbolizer()
    assert [frame[:3:2] for frame in symbolizer.resolve(module_of(program), [address])[address]] == [("outer", 2)]
    assert f"{dwo.name}, which is missing or from another build" in symbolizer.notes[0]
    (tmp_path / "right").rename(dwo)
    assert names_and_lines(program, address) == EXPECTED


def test_a_lambda_inside_a_function_has_its_inlined_calls(tmp_path):
    source = C_SOURCE.replace("kept = inner(n);", "[n] { kept = inner(n); }();")
    program = compile_text(source, tmp_path / "prog.cpp", "-O0")
    lambda_frame, inlined = names_and_lines(program, calls(program, "malloc")[0])
    assert ("lambda" in lambda_frame[0], lambda_frame[1], inlined) == (True, 6, ("inner", 2))


def test_a_function_whose_address_another_unit_of_clangs_lists_keeps_its_lines(tmp_path):
    caller, callee, program = tmp_path / "caller.cpp", tmp_path / "callee.cpp", tmp_path / "prog"
    caller.write_text("void grow(); template <void (*F)()> void call() { F(); } int main() { call<grow>(); }")
    callee.write_text("#include <stdlib.h>\nvoid *volatile kept;\nvoid grow() { kept = malloc(1); }")
    run(require("clang++"), "-g", caller, callee, "-o", program)
    assert names_and_lines(program, calls(program, "malloc")[0]) == [("grow()", 3)]


def test_a_rebuild_costs_no_names_once_the_module_is_loaded(tmp_path):
    program, address = build(tmp_path)
    module, symbolizer = module_of(program), Symbolizer()
    for each in Symbolizer(), symbolizer:  # the second is answered from the cache
        each.resolve(module, [address + 1])
    symbolizer.load(module)
    program.unlink()
    assert [(frame.function, frame.line) for frame in symbolizer.resolve(module, [address])[address]] == EXPECTED


def test_libc_matches_llvm_and_aliases_have_their_usual_names():
    libc = re.search(r"/\S+/libc\.so\.6", Path("/proc/self/maps").read_text())[0]
    symbols = re.findall(r"^(\w+) . (strdup|fopen|getdelim|opendir)@", run(require("nm"), "-D", libc).stdout, re.M)
    assert len(symbols) >= 4
    for address, name in symbols:
        assert names_and_lines(libc, int(address, 16) + 1)[0][0] == name
    if not names_and_lines(libc, int(symbols[0][0], 16) + 1)[0][1]:
        missing("libc6-dbg")
    assert_matches_llvm(libc, random.Random(1).sample(calls(libc), 1000), share=0.99)


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_Znwm", "operator new(unsigned long)"),
        ("_ZL4growPii.isra.0.cold", "grow(int*, int)"),
        ("xmalloc.constprop.0", "xmalloc"),
        ("main._omp_fn.0", "main._omp_fn.0"),
        ("_ZZ4mainENKUlvE_clEv", "main::{lambda()#1}::operator()() const"),
        ("_ZN3app4main28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE.llvm.42", "app::main::{{closure}}"),
        ("_ZN29_$LT$a..B$u20$as$u20$c..D$GT$3run17h0123456789abcdefE", "<a::B as c::D>::run"),
        ("_ZN3app4fill17h0123456789abcdefE.3658", "app::fill"),
        ("_RNvCs1234_3app4fill.77", "app::fill"),
        ("_Znonsense", "_Znonsense"),
        ("_Z\udcff", "_Z\udcff"),
        ("_Reset", "_Reset"),
        ("i", "i"),
    ],
)
def test_demangle(symbol, name):
    assert demangle(symbol) == name


def test_globals_and_thread_locals_are_named_by_any_of_their_bytes(tmp_path):
    source = "namespace shop { long rows[4] = {1}; thread_local long mine[2] = {1}; } int main() {}"
    program = compile_text(source, tmp_path / "prog.cpp")
    start = int(re.search(r"(\w+) D shop::rows", run(require("nm"), "-C", program).stdout)[1], 16)
    for symbolizer in Symbolizer(), Symbolizer():  # the second is answered from the cache
        assert symbolizer.variable(module_of(program), start + 31) == "shop::rows"
        assert symbolizer.variable(module_of(program), start + 32) != "shop::rows"
        assert symbolizer.variable(module_of(program), 8, is_thread_local=True) == "shop::mine"
        assert symbolizer.variable(module_of(program), 8) == ""


def test_stripped_code_never_takes_a_neighbours_name(tmp_path):
    program, address = build(tmp_path, "-rdynamic", "-fno-toplevel-reorder")
    assert names_and_lines(program, address) == EXPECTED
    run("objcopy", "--strip-debug", program)
    assert names_and_lines(program, address) == [("outer", 0)]
    run("objcopy", "--strip-all", program)
    assert Symbolizer().resolve(module_of(program), [address])[address][0].name == f"prog+{address:#x}"


def test_code_without_debug_information_never_takes_a_neighbours_line(tmp_path):
    (tmp_path / "bare.c").write_text(C_SOURCE.replace("main", "other"))
    compile_program(tmp_path / "bare.c", tmp_path / "bare.o", "-c", "-g0")
    program = compile_text("int first(void) { return 1; } int main() {}", tmp_path / "prog.c", tmp_path / "bare.o")
    run("objcopy", "--strip-symbol=outer", "--strip-symbol=exported", program)
    assert names_and_lines(program, calls(program, "malloc")[0]) == [("", 0)]


@pytest.mark.parametrize("compression", ["none", "zlib", "zlib-gnu", "zstd"])
def test_debug_file_by_build_id_is_noticed_when_installed_later(tmp_path, monkeypatch, compression):
    program, address = build(tmp_path)
    digits = module_of(program).build_id.hex()
    split_debug_file(program, tmp_path / f"package/.build-id/{digits[:2]}/{digits[2:]}.debug", "-R.comment")
    debug = next((tmp_path / "package").rglob("*.debug"))
    run("objcopy", f"--compress-debug-sections={compression}", debug)
    monkeypatch.setenv("HEAPSNAP_DEBUG_DIRS", str(tmp_path / "installed"))
    assert names_and_lines(program, address) == [("", 0)]
    (tmp_path / "package").rename(tmp_path / "installed")
    assert names_and_lines(program, address) == EXPECTED


@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize("place", ["prog.debug", ".debug/prog.debug"])
def test_debug_link_is_followed_unless_it_is_stale(tmp_path, build_id, place):
    program, address = build(tmp_path, f"-Wl,--build-id={build_id}")
    split_debug_file(program, tmp_path / place)
    assert names_and_lines(program, address) == EXPECTED
    shutil.copy(compile_text("\n" + C_SOURCE, tmp_path / "other.c", f"-Wl,--build-id={build_id}"), tmp_path / place)
    assert names_and_lines(program, address) == [("", 0)]


def test_mini_debug_info_names_local_functions(tmp_path):
    import lzma

    program, address = build(tmp_path)
    run("objcopy", "--strip-debug", program, tmp_path / "mini")
    (tmp_path / "mini.xz").write_bytes(lzma.compress((tmp_path / "mini").read_bytes()))
    run("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={tmp_path}/mini.xz", program)
    assert names_and_lines(program, address) == [("outer", 0)]


@pytest.mark.parametrize("options", [[], ["--relative"], ["--dwarf-5"]], ids=str)
def test_inlined_functions_keep_their_names_after_dwz_has_shared_them(tmp_path, cache_folder, options):
    program, twin = (compile_text(CXX_SOURCE, tmp_path / name) for name in ("prog.cpp", "twin.cpp"))
    frames = Symbolizer().resolve(module_of(program), calls(program))
    shutil.rmtree(cache_folder)
    run(require("dwz"), *options, "-m", tmp_path / "common.debug", program, twin)
    (tmp_path / "common.debug").rename(tmp_path / "away")
    symbolizer = Symbolizer()
    assert symbolizer.resolve(module_of(program), calls(program)) != frames
    assert "common.debug, which is missing" in symbolizer.notes[0]
    (tmp_path / "away").rename(tmp_path / "common.debug")
    assert Symbolizer().resolve(module_of(program), calls(program)) == frames


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_replaced_file_is_read_through_its_process_and_afterwards_from_the_cache(tmp_path, build_id):
    source = C_SOURCE.replace("exported(); }", "exported(); int getchar(void); getchar(); }")
    program = compile_text(source, tmp_path / "prog.c", f"-Wl,--build-id={build_id}")
    module, address = module_of(program), calls(program, "malloc")[0]
    with subprocess.Popen([program], stdin=subprocess.PIPE) as process:
        compile_text("\n" + source, tmp_path / "prog.c", f"-Wl,--build-id={build_id}")
        assert [frame[:3:2] for frame in Symbolizer().resolve(module, [address], process.pid)[address]] == EXPECTED
    symbolizer = Symbolizer()
    assert [frame[:3:2] for frame in symbolizer.resolve(module, [address])[address]] == EXPECTED
    assert not symbolizer.notes


@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize("fate", ["deleted", "replaced", "damaged"])
def test_a_lost_file_gives_offsets_and_a_note(tmp_path, build_id, fate):
    program, address = build(tmp_path, f"-Wl,--build-id={build_id}")
    module = module_of(program)
    if fate == "deleted":
        program.unlink()
    elif fate == "replaced":
        compile_text("\n" + C_SOURCE, tmp_path / "prog.c", f"-Wl,--build-id={build_id}")
    else:
        os.truncate(program, 5000)
    symbolizer = Symbolizer()
    assert symbolizer.resolve(module, [address]) == {address: (Frame("", "", 0, str(program), address),)}
    (note,) = symbolizer.notes
    assert re.match(rf"{program} (was|is) {fate}", note)


@pytest.mark.parametrize("flags", [[], ["-gdwarf-4"], ["-gsplit-dwarf"]], ids=str)
def test_random_damage_never_raises(tmp_path, flags):
    program, address = build(tmp_path, *flags)
    module, original, chance = module_of(program), program.read_bytes(), random.Random(2)
    interesting = [*range(1000), *range(len(original) - 6000, len(original))]
    for attempt in range(300):
        data = bytearray(original + bytes(attempt))  # another size is another cache entry
        for position in chance.sample(interesting, 20):
            data[position] = chance.randrange(256)
        program.write_bytes(data)
        assert Symbolizer().resolve(module, [address])[address][0].address == address


def test_a_path_that_is_not_utf8(tmp_path):
    program, address = build(tmp_path)
    assert names_and_lines(program.rename(tmp_path / "caf\udce9"), address) == EXPECTED


def test_a_warm_cache_needs_no_reader_of_dwarf(tmp_path, cache_folder):
    program, address = build(tmp_path)
    script = f"""import sys
from heapsnap.symbols import Module, Symbolizer
frames = Symbolizer().resolve({module_of(program)}, [{address}])[{address}]
print(frames[1].function, "heapsnap.symbols.dwarf" in sys.modules)"""
    assert [run(sys.executable, "-c", script).stdout for _ in range(2)] == ["inner True\n", "inner False\n"]
    assert not any(path.stat().st_mode & 0o077 for path in [cache_folder, *cache_folder.iterdir()])


@pytest.mark.parametrize("damage", [lambda d: d[:-3], lambda d: d.replace(b"outer", b"wrong"), lambda d: bytes(len(d))])
def test_damaged_cache_entries_are_made_again(tmp_path, cache_folder, damage):
    program, address = build(tmp_path)
    names_and_lines(program, address)
    whole = {entry: entry.read_bytes() for entry in cache_folder.iterdir()}
    assert len(whole) == 1
    for entry, data in whole.items():
        entry.write_bytes(damage(data))
    assert names_and_lines(program, address) == EXPECTED
    assert all(b"outer" in entry.read_bytes() for entry in whole)


def test_a_cache_that_cannot_be_written_or_is_shared_is_not_used(tmp_path, cache_folder, monkeypatch):
    program, address = build(tmp_path)
    cache_folder.mkdir(parents=True)
    cache_folder.chmod(0o777)
    assert names_and_lines(program, address) == EXPECTED
    assert not list(cache_folder.iterdir())
    monkeypatch.setenv("XDG_CACHE_HOME", str(program))
    assert names_and_lines(program, address) == EXPECTED


@pytest.mark.parametrize(("limit", "value"), [("MAX_ENTRIES", 3), ("MAX_BYTES", 350)])
def test_the_cache_drops_what_was_unused_for_longest(cache_folder, monkeypatch, limit, value):
    monkeypatch.setattr(cache, limit, value)
    store = cache.Cache()
    for age, entry in enumerate("abc"):
        store.append(entry, bytes(100))
        os.utime(cache_folder / entry, (age, age))
    assert store.read("a") == [bytes(100)]
    store.append("d", bytes(100))
    assert sorted(os.listdir(cache_folder)) == ["a", "c", "d"]


def test_threads_and_symbolizers_share_the_cache(tmp_path):
    program, address = build(tmp_path)
    module, symbolizers = module_of(program), [Symbolizer() for _ in range(4)]
    addresses = range(address - 100, address + 100)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda each: symbolizers[each % 4].resolve(module, [each])[each], addresses))
    assert answers == list(Symbolizer().resolve(module, addresses).values())
    assert [(frame.function, frame.line) for frame in answers[100]] == EXPECTED
