"""A stripped program's profile gets, later, the frames that an unstripped one would have had."""

import re
import shutil
import threading
from contextlib import contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from support import compile_text, heapsnap, pprof, require, run

from heapsnap.formats import load

SOURCE = """#include <cstdlib>
#include <vector>
void *operator new(std::size_t size) { void *block = std::malloc(size); if (!block) std::abort(); return block; }
void *volatile kept;
static __attribute__((noinline)) void *take(int size) { return kept = std::malloc(size); }
int main() { kept = new std::vector<long>(50000); take(70000); kept = 0; }
"""


def frames_and_sizes(path):
    profile = load(path)
    return sorted((profile.stacks.traceback(stack), size) for stack, size, _ in profile.end.usage if size)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A folder with the profiles of one program before and after it was stripped, and its files in `later`."""
    folder = tmp_path_factory.mktemp("symbolize")
    program = compile_text(SOURCE, folder / "app.cpp", "-fno-optimize-sibling-calls")
    heapsnap("run", "--alloc-fn=take", "-o", folder / "whole.hs", program)
    (folder / "later/bin").mkdir(parents=True)
    shutil.copy(program, folder / "later/bin/renamed")
    run(require("objcopy"), "--only-keep-debug", program, folder / "app.debug-file")
    run("objcopy", "--strip-all", program)
    heapsnap("run", "--alloc-fn=take", "-o", folder / "stripped.hs", program)
    program.unlink()
    assert frames_and_sizes(folder / "stripped.hs") != frames_and_sizes(folder / "whole.hs")
    return folder


@pytest.mark.parametrize("path", ["later", "app.debug-file"])
def test_a_folder_or_debug_file_gives_the_frames_of_the_unstripped_run(recorded, tmp_path, path):
    shutil.copy(recorded / "stripped.hs", tmp_path / "out.hs")
    assert "Named the code of app" in heapsnap("symbolize", tmp_path / "out.hs", recorded / path).stderr
    assert frames_and_sizes(tmp_path / "out.hs") == frames_and_sizes(recorded / "whole.hs")


def test_another_build_is_refused_by_name(recorded, tmp_path):
    other = compile_text(SOURCE.replace("50000", "60000"), tmp_path / "app.cpp")
    needed = load(recorded / "stripped.hs").build_ids[str(recorded / "app")]
    for path in other, tmp_path:
        result = heapsnap("symbolize", recorded / "stripped.hs", path, "-o", tmp_path / "out.hs", status=2)
        assert f"'{other}' is not the build that was recorded" in result.stderr and needed in result.stderr
    assert not (tmp_path / "out.hs").exists()


@pytest.mark.parametrize(("path", "cause"), [("absent", "no such file"), ("app.cpp", "is no 64-bit ELF file")])
def test_a_path_that_is_no_binary_gets_one_sentence(recorded, path, cause):
    (line,) = heapsnap("symbolize", recorded / "stripped.hs", recorded / path, status=2).stderr.splitlines()
    assert cause in line


@contextmanager
def serving(folder):
    """The address of a server on loopback, and the paths that it has been asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            asked.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


def test_servers_are_asked_only_with_debuginfod_and_a_wrong_answer_is_passed_over(recorded, tmp_path):
    digits = load(recorded / "stripped.hs").build_ids[str(recorded / "app")]
    for server, file in ("wrong", require("true")), ("right", recorded / "app.debug-file"):
        (tmp_path / server / "buildid" / digits).mkdir(parents=True)
        shutil.copy(file, tmp_path / server / "buildid" / digits / "debuginfo")
    command = ["symbolize", recorded / "stripped.hs", "-o", tmp_path / "out.hs"]
    with serving(tmp_path) as (url, asked):
        env = {"DEBUGINFOD_URLS": f"{url}/empty {url}/wrong {url}/right/", "no_proxy": "127.0.0.1"}
        heapsnap(*command, env=env, status=2)
        assert not asked
        heapsnap(*command, "--debuginfod", env=env)
    assert frames_and_sizes(tmp_path / "out.hs") == frames_and_sizes(recorded / "whole.hs")


def test_pprofs_export_has_each_frames_module_build_id_and_address(recorded, tmp_path):
    digits = re.search(r"Build ID: (\w+)", run(require("readelf"), "-n", recorded / "app.debug-file").stdout)[1]
    heapsnap("export", "--format=pprof", recorded / "stripped.hs", "-o", tmp_path / "heap.pb.gz")
    raw = pprof("-raw", tmp_path / "heap.pb.gz")
    assert re.search(rf"^1: \S+ {re.escape(str(recorded))}/app {digits}", raw, re.MULTILINE)
    assert re.search(r": (0x\w+) M=1 app\+\1 ", raw)
