"""The heap over time as a picture."""

from __future__ import annotations

import io
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from heapsnap.analysis.blame import Blame
from heapsnap.errors import HeapsnapError
from heapsnap.model import Process, Profile
from heapsnap.reports.bands import (
    TIME_NAMES,
    Band,
    bands_caveat,
    heap_bands,
    needs_own_scale,
    resident_line,
    times_by_unit,
)
from heapsnap.reports.caveats import caveats
from heapsnap.reports.processes import headline
from heapsnap.reports.style import Style
from heapsnap.text import fit, format_bytes, printable

_INK, _FAINT = "#1c2128", "#59636e"
_SETTINGS: dict[str, Any] = {
    "text.parse_math": False,  # a name with dollar signs stays as it is
    "svg.fonttype": "none",
    "svg.hashsalt": "heapsnap",
    "pdf.fonttype": 42,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _FAINT,
    "axes.axisbelow": True,
    "axes.labelcolor": _FAINT,
    "xtick.color": _FAINT,
    "ytick.color": _FAINT,
    "grid.color": "#e4e7eb",
}
_BYTE_UNITS = tuple((1024.0**power, name) for power, name in enumerate(("B", "KiB", "MiB", "GiB", "TiB", "PiB")))
_UNITS = {
    "B": _BYTE_UNITS,
    "ms": ((1, "ms"), (1e3, "s"), (6e4, "min"), (3.6e6, "h")),
    "i": ((1, ""), (1e3, "k"), (1e6, "M"), (1e9, "G"), (1e12, "T")),
}
_MAX_NOTE_LINES = 4
_LABEL_SPACING = 0.018  # of the time axis


def chart(
    profile: Profile,
    process: Process | None = None,
    *,
    image_format: str = "svg",
    time_unit: str | None = None,
    focus: Sequence[str] = (),
    hide: Sequence[str] = (),
) -> bytes:
    """An SVG, PNG or PDF file of one process, or by default of the whole run. `time_unit` is "B", "ms" or "i"."""
    process = process or profile.combined
    times = times_by_unit(profile, process)
    time_unit = time_unit or next(iter(times))
    if time_unit not in times:
        raise HeapsnapError(f"The profile has no time in {time_unit}; it has {' and '.join(times)}.")
    bands = heap_bands(profile, process, Blame(profile.stacks, focus=focus, hide=hide), label_width=44)
    image = io.BytesIO()
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = _draw(profile, process, bands, time_unit, times[time_unit], focus)
        figure.savefig(image, format=image_format, dpi=130)
    return image.getvalue()


def _draw(
    profile: Profile, process: Process, bands: list[Band], time_unit: str, times: list[float], focus: Sequence[str]
) -> Figure:
    figure = Figure(figsize=(10, 6.2), layout="constrained")
    resident_name, resident = resident_line(profile, process, times)
    if resident and needs_own_scale(max(size_bytes for _, size_bytes in resident), process):
        axes, resident_axes = figure.subplots(2, sharex=True, height_ratios=(4, 1))
        _scale_bytes(resident_axes, resident_name, max(size_bytes for _, size_bytes in resident), ticks=2)
    else:
        axes = resident_axes = figure.subplots()
    highest = [process.peak.heap_bytes, *(snapshot.heap_bytes for snapshot in process.snapshots)]
    if focus:
        highest = [*map(sum, zip(*(band.sizes_bytes for band in bands), strict=True))]
    if resident_axes is axes and not focus:
        highest += [size_bytes for _, size_bytes in resident]
    _scale_bytes(axes, "live pages" if profile.pages_as_heap else "live heap", max(highest, default=0), ticks=6)

    start, span = times[0], times[-1] - times[0] or 1
    resident_axes.set_xlim(start, start + 1.005 * span)
    resident_axes.set_xlabel(TIME_NAMES[time_unit])
    _round_ticks(resident_axes.xaxis, start, start + span, _UNITS[time_unit], 8)

    peak_number = process.snapshots.index(process.peak)
    legend: list[tuple[Any, str]] = []
    if bands:
        layers = axes.stackplot(
            times, [band.sizes_bytes for band in bands], colors=[band.colour for band in bands], lw=0
        )
        legend += [
            (layer, f"{band.label}  ({format_bytes(band.sizes_bytes[peak_number])})")
            for layer, band in zip(layers, bands, strict=True)
        ]
        peak_bytes = sum(band.sizes_bytes[peak_number] for band in bands) if focus else process.peak.heap_bytes
        on_left = times[peak_number] > start + span / 2
        _mark_peak(axes, process, times[peak_number], peak_bytes, max(highest, default=0), on_left=on_left)
    else:
        text = "Nothing in focus was live." if process.peak.heap_bytes else "No heap memory was recorded."
        axes.set_axis_off()
        axes.text(0.5, 0.5, text, transform=axes.transAxes, ha="center", color=_FAINT)
    if resident and not (focus and resident_axes is axes):
        (line,) = resident_axes.plot(*zip(*resident, strict=True), color=_INK, linestyle="--", linewidth=1.2)
        legend += [(line, resident_name)] if resident_axes is axes else []
    _mark_named_snapshots(axes, process, times, span)

    title = headline(profile, process, Style(width=90))
    figure.suptitle(title, x=0.01, ha="left", fontweight="bold", color=_INK)
    notes = [f"Only stacks within {printable(' or '.join(focus))}."] if focus else []
    notes += [*caveats(profile, process), *bands_caveat(process)]
    axes.set_title(textwrap.fill(" ".join(notes), 140, max_lines=_MAX_NOTE_LINES), loc="left", size=8, color=_FAINT)
    if legend:
        handles, labels = zip(*legend, strict=True)
        # A leading space keeps matplotlib from hiding a name that starts with an underscore.
        spaced = [f" {label}" for label in labels]
        heading = "Sites, and their size at the peak"
        figure.legend(
            handles, spaced, loc="outside lower left", ncols=2, frameon=False, title=heading, alignment="left"
        )
    return figure


def _scale_bytes(axes: Axes, name: str, highest_bytes: int, ticks: int) -> None:
    top = 1.12 * max(highest_bytes, 8)
    axes.set_ylim(0, top)
    axes.set_ylabel(name)
    axes.grid(axis="y")
    _round_ticks(axes.yaxis, 0, top, _BYTE_UNITS, ticks)


def _round_ticks(axis: Axis, low: float, high: float, units: Sequence[tuple[float, str]], count: int) -> None:
    """Ticks at round numbers of the largest unit that suits the axis."""
    factor, name = next((unit for unit in reversed(units) if high >= 2 * unit[0]), units[0])
    locator = MaxNLocator(count, steps=[1, 2, 5, 10], integer=factor == 1 and name != "ms")
    ticks = [tick * factor for tick in locator.tick_values(low / factor, high / factor)]
    axis.set_ticks([tick for tick in ticks if low <= tick <= high])
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value / factor:g} {name}" if value else "0"))


def _mark_peak(axes: Axes, process: Process, time: float, size_bytes: int, top_bytes: int, *, on_left: bool) -> None:
    """The label stands above all that is drawn, so that no line crosses it."""
    axes.vlines(time, size_bytes, top_bytes, colors=_FAINT, linewidth=0.6)
    axes.plot([time], [size_bytes], "o", color=_INK, markersize=6, markeredgecolor="white", clip_on=False, zorder=5)
    axes.annotate(
        f"peak {format_bytes(size_bytes)}{' (sampled)' if process.peak_is_sampled else ''}",
        (time, top_bytes),
        (-6 if on_left else 6, 7),
        textcoords="offset points",
        ha="right" if on_left else "left",
        fontweight="bold",
        color=_INK,
        bbox={"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1},
        zorder=5,
    )


def _mark_named_snapshots(axes: Axes, process: Process, times: list[float], span: float) -> None:
    """Every one gets a line, and those that have room get their name."""
    named = [(time, each.label) for time, each in zip(times, process.snapshots, strict=True) if each.label]
    across = axes.get_xaxis_transform()
    axes.vlines([time for time, _ in named], 0, 1, transform=across, colors=_INK, linestyles=":", linewidth=0.8)
    free_from = times[0]
    for time, label in named:
        if time >= free_from:
            axes.annotate(
                fit(printable(label), 30),
                (max(time, times[0] + _LABEL_SPACING * span), 0.02),
                (-2, 0),
                xycoords=across,
                textcoords="offset points",
                rotation=90,
                ha="right",
                va="bottom",
                size=8,
                bbox={"facecolor": "white", "alpha": 0.85, "linewidth": 0, "pad": 1},
            )
            free_from = max(time, times[0] + _LABEL_SPACING * span) + _LABEL_SPACING * span
