"""Named snapshots for whatever is tracing. Programs leave these calls in, so this file imports next to nothing."""

from collections.abc import Callable

from heapsnap_ext.api.annotate import request_snapshot
from heapsnap_ext.base.unrecorded import unrecorded

_MOST_LABEL_CHARACTERS = 1024

listeners: list[Callable[[str], object]] = []  # tracers that the core does not serve


@unrecorded
def snapshot(label: str = "snapshot") -> None:
    """Puts a named snapshot into the profile of `heapsnap run` and of a running `Tracer`. Otherwise it does nothing."""
    encoded = encode_label(label) or b"snapshot"
    request_snapshot(encoded)
    for listener in listeners:
        listener(decode_label(encoded))


def encode_label(label: str) -> bytes:
    if not isinstance(label, str):
        raise TypeError(f"a snapshot's label must be a str, not {type(label).__name__}")
    label = label[:_MOST_LABEL_CHARACTERS].replace("\0", " ")
    try:
        return label.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return label.encode(errors="replace")


def decode_label(label: bytes) -> str:
    return label.decode(errors="surrogateescape")
