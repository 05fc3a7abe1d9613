"""The summary is made of sections that share one screen."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from heapsnap.reports.caveats import wrap
from heapsnap.reports.style import Style
from heapsnap.text import fit, width_of


class Section(NamedTuple):
    lines: list[str]
    essential: int  # so many lines come before any other section's further ones
    is_minor: bool = False  # it may give way to sections on more memory


def titled(heading: str, lines: Sequence[str], style: Style, essential: int = 1) -> Section:
    """`essential` does not count the heading."""
    return Section([style.strong(fit(heading, style.width)), *lines], 1 + essential)


def sentence(text: str, style: Style) -> Section:
    lines = wrap(text, style.width)
    return Section(lines, len(lines))


def remark(first: str, style: Style, more: Sequence[str] = (), separator: str = ", ") -> str:
    """A line under a row, with as many whole parts of `more` as fit."""
    text = f"    {first}"
    for part in more:
        if width_of(text + separator + part) > style.width:
            break
        text += separator + part
    return style.faint(fit(text, style.width))


def share_lines(sections: Sequence[Section], budget: int) -> list[str]:
    """Gives each section its essential lines, in order, and what is left to all in turn."""
    counts = []
    for lines, essential, _ in sections:
        wanted = min(essential, len(lines))
        counts.append(wanted if wanted <= budget else 0)
        budget -= counts[-1]
    for _ in range(max((len(section.lines) for section in sections), default=0)):
        for index, section in enumerate(sections):
            if budget > 0 and 0 < counts[index] < len(section.lines):
                counts[index] += 1
                budget -= 1
    return [line for section, count in zip(sections, counts, strict=True) for line in section.lines[:count]]
