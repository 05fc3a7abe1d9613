"""Says why a program cannot load the core."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from heapsnap_ext.collect import preload_checks as checks

if TYPE_CHECKING:
    from heapsnap.model import Caveat

_MOST_NOTES = 3  # for one reason
_CAUSES = {
    checks.STATIC: "is statically linked",
    checks.SETUID: "is setuid",
    checks.SETGID: "is setgid",
    checks.CAPABILITIES: "has file capabilities",
    checks.PROCESSOR: "is built for 32 bits or another kind of processor",
    checks.C_LIBRARY: "is built for a C library other than glibc",
    checks.OLD_GLIBC: "brings a glibc of its own that is too old for this build of heapsnap",
    checks.SANITIZER: "runs under a sanitizer, which has its own heap",
    checks.OUT_OF_REACH: "runs as a user who cannot read heapsnap's library",
}


def find_program(name: str) -> str | None:
    """As execvp would."""
    paths = [name] if "/" in name else [os.path.join(folder, name) for folder in os.get_exec_path()]
    return next((path for path in paths if os.access(path, os.X_OK) and os.path.isfile(path)), None)


def reason_for(name: str) -> int:
    return checks.of_program(os.fsencode(find_program(name) or ""), os.environb.get(b"LD_PRELOAD", b""))


def warning(reason: int, name: str) -> str:
    """About the program that the user named."""
    rest = ", only that of programs it starts" if reason == checks.STATIC else ""
    return f"{name!r} {_CAUSES[reason]}, so heapsnap cannot see its memory{rest}."


def caveats(noted: Iterable[tuple[int, str]]) -> Iterator[Caveat]:
    """For a profile, from reasons and the programs that met them."""
    from heapsnap.model import Caveat, CaveatKind

    kinds = {checks.NO_FILES: CaveatKind.NO_STATE_FILE, checks.SECCOMP: CaveatKind.SECCOMP}
    by_reason: dict[int, list[str]] = {}
    for reason, name in noted:
        by_reason.setdefault(reason, []).append(name)
    for reason, names in by_reason.items():
        for name in names[:_MOST_NOTES]:
            if reason in kinds:
                yield Caveat(kinds[reason], name)
            elif reason in _CAUSES:
                yield Caveat(CaveatKind.UNRECORDABLE, name, detail=_CAUSES[reason])
