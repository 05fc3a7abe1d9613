"""pprof, speedscope and JSON exports carry the profile's numbers, as the real tools read them."""

import json
import os
import pty
import re
from collections import Counter
from pathlib import Path

import jsonschema
import pytest
from profiles import ProfileBuilder, empty_profile, many_stacks, profile_of
from support import heapsnap, pprof, require

from heapsnap.formats import hs
from heapsnap.model import Frame

HOSTILE = '</script>"\\\n\x1b[31m\udcff'
PEAK = {"main app.c:3;load app.c:12": (5 << 32, 3), "main app.c:4;keep app.c:20": (300, 2), (): 7}
END = {"main app.c:4;keep app.c:20": (900, 6), (Frame(HOSTILE, HOSTILE, 1),): 1}


@pytest.fixture
def export(tmp_path):
    def export(profile, format_name, *options):
        hs.save(profile, tmp_path / "out.hs")
        heapsnap("export", f"--format={format_name}", "-o", "exported", *options, cwd=tmp_path)
        return tmp_path / "exported"

    return export


def flat_and_cumulative(listing):
    return {name: (int(a), int(b)) for a, b, name in re.findall(r"^ *(\d+)B? .*% +(\d+)B? +\S+% +(.+)$", listing, re.M)}


def test_pprof_reads_all_four_sample_types(export):
    path = export(profile_of({}, PEAK, END), "pprof")
    top = ["-top", "-nodefraction=0", "-lines"]
    assert flat_and_cumulative(pprof(*top, "-unit=B", path)) == {
        "load app.c:12": (5 << 32, 5 << 32),
        "main app.c:3": (0, 5 << 32),
        "keep app.c:20": (300, 300),
        "main app.c:4": (0, 300),
        "[unknown]": (7, 7),
    }
    for sample_type, expected in ("inuse_objects", 2), ("alloc_objects", 6), ("alloc_space", 900):
        listing = pprof(*top, "-unit=B", f"-sample_index={sample_type}", path)
        assert flat_and_cumulative(listing)["keep app.c:20"][0] == expected
        assert "\x1b" not in listing


def test_pprof_reads_many_stacks_and_an_empty_profile(export):
    listing = pprof("-top", "-unit=B", export(many_stacks(12, 3), "pprof"))
    assert flat_and_cumulative(listing)["leaf"] == (409_600, 409_600)
    assert "of 0 total" in pprof("-top", export(empty_profile(), "pprof"))


def test_pprof_is_not_written_to_a_terminal(tmp_path):
    hs.save(empty_profile(), tmp_path / "out.hs")
    screen, terminal = pty.openpty()
    assert "-o heap.pb.gz" in heapsnap("export", "--format=pprof", cwd=tmp_path, stdout=terminal, status=2).stderr
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize("profile", [profile_of({}, PEAK, END), empty_profile()])
@pytest.mark.parametrize("at", ["peak", "end"])
def test_speedscope_follows_its_schema(export, profile, at):
    package = Path(require("speedscope")).resolve().parents[1]
    schema = json.loads((package / "dist/release/file-format-schema.json").read_text())
    jsonschema.validate(json.loads(export(profile, "speedscope", f"--at={at}").read_text()), schema)


def test_speedscope_joins_calls_on_one_line(export):
    calls = {(Frame("main", "app.c", 3, "app", address), Frame("load", "app.c", 9)): 10 for address in (1, 2)}
    document = json.loads(export(profile_of({**calls, (): 7}), "speedscope").read_text())
    (samples,), frames = document["profiles"], document["shared"]["frames"]
    stacks = [[(frames[index]["name"], frames[index].get("line")) for index in stack] for stack in samples["samples"]]
    assert stacks == [[("[unknown]", None)], [("main", 3), ("load", 9)]]
    assert (samples["weights"], samples["endValue"], samples["unit"]) == ([7, 20], 27, "bytes")


def heap_in(document):
    heap = Counter()
    for row in document["stacks"]:
        heap[";".join(document["frames"][index]["function"] for index in row["frames"])] += row["size_bytes"]
    return heap


def test_json_has_the_timeline_and_the_chosen_snapshot(export):
    document = json.loads(export(profile_of({}, PEAK, END, labels={2: "done"}), "json", "--at=done").read_text())
    assert heap_in(document) == {"main;keep": 900, HOSTILE.replace("\udcff", "\\xff"): 1}
    assert [snapshot["heap_bytes"] for snapshot in document["timeline"]] == [0, (5 << 32) + 307, 901]
    assert (document["snapshot"]["label"], document["process"]) == ("done", 0)
    assert document["processes"][0]["ending"] == {"kind": "exited", "code": 0}


def test_json_sums_processes_unless_one_is_picked(export):
    builder = ProfileBuilder()
    builder.process({}, {"parent": 10}, {"parent": 10}, at_ms=[0, 1, 9])
    builder.process({}, {"child": 50}, {}, at_ms=[2, 3, 4])
    assert heap_in(json.loads(export(builder.profile(), "json").read_text())) == {"parent": 10, "child": 50}
    assert heap_in(json.loads(export(builder.profile(), "json", "--process=101").read_text())) == {"child": 50}


def test_json_of_many_stacks_and_of_none(export):
    assert len(json.loads(export(many_stacks(13, 3), "json").read_text())["stacks"]) == 8192
    assert json.loads(export(empty_profile(), "json").read_text())["stacks"] == []
