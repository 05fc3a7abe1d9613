"""What limits a profile's figures. Every report says it."""

from __future__ import annotations

from heapsnap.model import Process, Profile
from heapsnap.reports.style import Style
from heapsnap.text import fit, format_bytes, printable, width_of


def caveats(profile: Profile, process: Process) -> list[str]:
    """Printable sentences."""
    notes = [*process.notes]
    if profile.sample_bytes:
        notes.insert(0, f"Figures are estimates, from one allocation sampled per {format_bytes(profile.sample_bytes)}.")
    return [*map(printable, notes)]


def caveat_lines(profile: Profile, process: Process, style: Style) -> list[str]:
    return note_lines(caveats(profile, process), style)


def note_lines(notes: list[str], style: Style) -> list[str]:
    return [line for note in notes for line in wrap(f"Note: {note}", style.width)]


def wrap(text: str, width: int) -> list[str]:
    """Breaks printable text at spaces, and indents all lines but the first."""
    first, *words = text.split(" ")
    lines = [first]
    for word in words:
        if width_of(lines[-1]) + 1 + width_of(word) <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(f"  {word}")
    return [fit(line, width) for line in lines]
