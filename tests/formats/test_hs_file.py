"""The .hs file keeps everything, and a bad one gets one sentence."""

import dataclasses
import json
import os
import zipfile
from pathlib import Path

import pytest
import zstandard
from profiles import everything, heap_of, many_processes, many_stacks, profile_of
from support import heapsnap

from heapsnap.errors import HeapsnapError
from heapsnap.formats import MAX_FILE_BYTES, hs, load
from heapsnap.model import Frame, Process, Profile, Snapshot, StackTable
from heapsnap.model.stacks import MAX_DEPTH

SAMPLES = Path(__file__).parents[1] / "samples"


def plain(value):
    """The same, made of values that compare by content."""
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, StackTable):
        return value.frames, value.parents, value.frame_ids, value.label_sets, value.twins
    return [*map(plain, value)] if type(value) is tuple else value


@pytest.fixture
def path(tmp_path):
    hs.save(everything(), tmp_path / "a.hs")
    return tmp_path / "a.hs"


def rewrite(path, member, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members[member] = change(members[member])
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def refusal(path):
    with pytest.raises(HeapsnapError) as caught:
        load(path)
    return str(caught.value)


def test_every_field_comes_back(path):
    assert plain(load(path)) == plain(everything())


def test_the_round_trip_sets_every_field():
    profile = everything()
    snapshots = [snapshot for process in profile.processes for snapshot in process.snapshots]
    for kind, values in ((Profile, [profile]), (Process, profile.processes), (Snapshot, snapshots)):
        for field in dataclasses.fields(kind):
            default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
            assert any(getattr(value, field.name) != default for value in values), field.name


def test_a_snapshot_whose_base_was_dropped_keeps_its_tree(tmp_path):
    profile = profile_of({"a": 1}, {"a": 1, "b": 2}, {"a": 1, "b": 2, "c": 3})
    process = profile.processes[0]
    thinned = dataclasses.replace(process, snapshots=process.snapshots[::2])
    hs.save(dataclasses.replace(profile, processes=(thinned,)), tmp_path / "a.hs")
    assert heap_of(load(tmp_path / "a.hs").end) == {"a": 1, "b": 2, "c": 3}


def test_large_profiles_come_back(tmp_path):
    hs.save(many_stacks(), tmp_path / "stacks.hs")
    peak = load(tmp_path / "stacks.hs").peak
    assert (peak.usage.total_bytes, peak.extra_bytes, len(peak.usage)) == (26_214_400, 5_242_880, 262_144)
    hs.save(many_processes(), tmp_path / "processes.hs")
    assert heap_of(load(tmp_path / "processes.hs").end) == {"main;read": 500, "main;leak": 20_000}


def test_a_file_cut_anywhere_says_so(path):
    whole = path.read_bytes()
    for length in range(1, len(whole)):
        path.write_bytes(whole[:length])
        assert "is cut short" in refusal(path), length


def test_a_changed_byte_is_noticed_or_harmless(path):
    whole, expected, noticed = path.read_bytes(), plain(everything()), 0
    for offset in range(len(whole)):
        path.write_bytes(whole[:offset] + bytes([whole[offset] ^ 0x41]) + whole[offset + 1 :])
        try:
            assert plain(load(path)) == expected, offset
        except HeapsnapError:
            noticed += 1
    assert noticed > len(whole) / 2


def test_an_index_out_of_range_is_damage(path):
    rewrite(path, "row-stacks.steps.zst", lambda data: zstandard.compress(b"\xff" * len(zstandard.decompress(data))))
    assert "is damaged" in refusal(path)


def test_a_newer_version_asks_for_an_upgrade(path):
    rewrite(path, "heapsnap.json", lambda _: json.dumps({"format": "heapsnap", "version": 3}))
    assert "version 3, from a newer heapsnap" in refusal(path)


def test_limits_are_checked_before_the_work(path):
    claims_a_terabyte = b"\x28\xb5\x2f\xfd\xe0" + (1 << 40).to_bytes(8, "little") + b"\x01\x00\x00"
    rewrite(path, "row-bytes.i64.zst", lambda _: claims_a_terabyte)
    assert "unpacks to more than the 4 GiB" in refusal(path)
    os.truncate(path, MAX_FILE_BYTES + 1)
    assert "larger than the 2 GiB" in refusal(path)
    hs.save(profile_of({(Frame("f"),) * (MAX_DEPTH + 1): 1}), path)
    assert "deeper than the 65,536 frames" in refusal(path)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("missing.hs", "does not exist"),
        ("empty.hs", "is empty"),
        ("Main.hs", "is neither a heapsnap profile nor a Massif file"),
        ("other.zip", "is neither a heapsnap profile nor a Massif file"),
        ("/dev/zero", "is neither a heapsnap profile nor a Massif file"),
        (".", "is a directory"),
    ],
)
def test_what_is_no_profile_gets_one_sentence(tmp_path, name, cause):
    (tmp_path / "empty.hs").touch()
    (tmp_path / "Main.hs").write_text('main = putStrLn "hello"\n')
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as archive:
        archive.writestr("a.txt", "text")
    result = heapsnap("print", name, cwd=tmp_path, status=2)
    assert cause in result.stderr and result.stderr.count("\n") == 1 and not result.stdout


def test_a_profile_can_come_through_a_pipe(path):
    piped = heapsnap("export", "/dev/stdin", input=path.read_bytes(), text=False)
    assert piped.stdout == heapsnap("export", path, text=False).stdout != b""
