"""Lays out rows of figures beside the place that they belong to, for every text report."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile

from heapsnap.analysis.blame import Blame, Row, Site
from heapsnap.analysis.code_kinds import CodeKind, code_kind_of, starts_rust_code
from heapsnap.analysis.growth import Growth
from heapsnap.analysis.names import RUST_HASH, VAGUE_FILES, bare_function
from heapsnap.model import Frame, Profile
from heapsnap.reports.style import Style, sparkline
from heapsnap.text import ELLIPSIS, fit, format_bytes, format_share, printable, width_of

Entry = tuple[Sequence[str], Site]  # figures, and where they come from

_SHORT_PATH, _SHORT_NAME = 28, 16
_SOURCE_COLUMNS = 32
_MAX_FRAMES = 24


def size_lines(rows: Iterable[Row], total_bytes: int, profile: Profile, style: Style) -> list[str]:
    """Rows as in "111.0 MiB  44%  etl.py:12  totals = m.groupby(...)"."""
    entries = [((format_bytes(row.size_bytes), format_share(row.size_bytes, total_bytes)), row.site) for row in rows]
    return table_lines(entries, profile, style)


def growth_lines(blame: Blame, found: Sequence[Growth], profile: Profile, style: Style) -> list[str]:
    """Rows as in "+2.8 MiB  ▁▂▃▄▅▆▇█  cache.py:9  seen[key] = row"."""
    entries = [
        ((format_bytes(growth.growth_bytes, signed=True), sparkline(growth.shape)), blame.site(growth.group))
        for growth in found
    ]
    return table_lines(entries, profile, style)


def table_lines(entries: Sequence[Entry], profile: Profile, style: Style, headings: Sequence[str] = ()) -> list[str]:
    """Aligns the entries within the style's width. `headings` names each figure, and then the site."""
    if not entries:
        return []
    cells = [figures for figures, _ in entries] + ([headings[:-1]] if headings else [])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    prefixes = ["".join(f"  {cell:>{width}}" for cell, width in zip(row, widths, strict=True)) + "  " for row in cells]
    room = max(style.width - len(prefixes[0]), 1)
    sites = [site for _, site in entries]
    paths = short_paths((site.file or site.module for site in sites), profile.directory)
    sources = [_source(site, profile) for site in sites]
    source_width = max(map(width_of, sources))  # one for all rows, so that a function reads the same in each
    labels = [
        _label(site, paths, room, source_width if source and not site.under else len(source), style.full_names)
        for site, source in zip(sites, sources, strict=True)
    ]
    # Sources line up, but not behind a label so long that little of them would be left.
    ends = [width_of(label) for label, source in zip(labels, sources, strict=True) if source]
    column = max((end for end in ends if room - 2 - end >= min(source_width, _SOURCE_COLUMNS)), default=0)
    lines = [style.faint(fit(prefixes[-1] + headings[-1], style.width))] if headings else []
    for prefix, site, label, source in zip(prefixes, sites, labels, sources, strict=False):
        padding = max(column - width_of(label), 0) + 2
        left = room - width_of(label) - padding
        shown = source if style.full_names else fit(source, left) if left >= 8 else ""
        if len(prefix) >= style.width - 1 and not style.full_names:
            prefix = fit(prefix.lstrip(), style.width - 2) + " "
        lines.append(prefix + style.place(label) + (" " * padding + shown if shown else ""))
        lines += traceback_lines(site.traceback, profile, style, min(len(prefix), 6))
    return lines


def site_label(site: Site, profile: Profile, width: int = 60) -> str:
    """A short printable name, as in "etl.py:12 in load"."""
    return _label(site, short_paths([site.file or site.module], profile.directory), width, 0, False)


def place_label(site: Site, profile: Profile) -> str:
    """As `site_label`, but only "etl.py:12" where there is a line."""
    return site_label(site._replace(function="") if site.line else site, profile)


def traceback_lines(traceback: Sequence[Frame], profile: Profile, style: Style, indent: int) -> list[str]:
    """Innermost first."""
    frames = _without_start_up(traceback)
    shown = frames if style.full_names else frames[:_MAX_FRAMES]
    paths = short_paths((frame.file or frame.module for frame in shown), profile.directory)
    texts = [_label(_frame_site(frame), paths, style.width - indent, 0, style.full_names) for frame in shown]
    if len(shown) < len(frames):
        texts.append(f"and {len(frames) - len(shown)} more callers")
    return [" " * indent + style.faint(text) for text in texts]


def call_chain(traceback: Sequence[Frame], profile: Profile) -> list[str]:
    """Short names for a stack's frames, innermost first, as in "grow (buf.c:8)"."""
    frames = _without_start_up(traceback)[:_MAX_FRAMES]
    paths = short_paths((frame.file for frame in frames), profile.directory)
    return [
        short_function(frame.name, 30) + (f" ({printable(paths[frame.file])}:{frame.line})" if frame.file else "")
        for frame in frames
    ]


def short_function(function: str, width: int) -> str:
    """Drops parameters and template arguments, then outer scopes, until the name fits."""
    name = printable(re.sub(RUST_HASH, "", function) if "::h" in function else function)
    if width_of(name) > min(width, 40) and ("::" in name or name.endswith((")", ">"))):
        name = bare_function(name)
    while width_of(name) > width and (scope := re.match(r"(?:…::)?\w+::(?=.*::)", name)):
        name = "…::" + name[scope.end() :]
    if width_of(name) > width and re.fullmatch(r".+(?:::|\.)\w+", name):
        name = re.split(r"::|\.", name)[-1]
    return fit(name, width)


def short_paths(paths: Iterable[str], directory: str) -> dict[str, str]:
    """The shortest name for each path that a reader can find and that no other of them shares."""
    names = {path: _short_path(path, directory) for path in paths}
    while True:
        owners: dict[str, list[str]] = {}
        for path, name in names.items():
            owners.setdefault(name, []).append(path)
        clashing = [path for group in owners.values() if len(group) > 1 for path in group if names[path] != path]
        if not clashing:
            return names
        for path in clashing:
            names[path] = "/".join(path.split("/")[-names[path].count("/") - 2 :])


def _short_path(path: str, directory: str) -> str:
    _, is_installed, inside = path.rpartition("-packages/")
    if not is_installed and "/python" in path:
        inside = re.sub(r".*/lib(?:64)?/python\d\.\d+t?/", "", path)
    # A C library's sources are named from the folder that it was built in, which the reader does not have.
    is_from_elsewhere = not path.startswith("/") and path.endswith((".c", ".h", ".S"))
    inside = inside.removeprefix(f"{directory}/" if directory else "")
    if not inside.startswith("/") and len(inside) <= _SHORT_PATH and not is_from_elsewhere:
        return inside
    if inside.endswith(".so") and "-" in inside:
        inside = re.sub(r"-[0-9a-f]{16}\.so$", ".so", inside)  # Rust's hash
    parts = inside.split("/")
    kept = parts[-2:] if parts[-1] in VAGUE_FILES else parts[-1:]
    return "/".join([parts[0], ELLIPSIS, *kept] if is_installed and len(parts) > len(kept) + 1 else kept)


def _label(site: Site, paths: dict[str, str], width: int, source_width: int, full_names: bool) -> str:
    path = site.file or site.module
    place = printable(path if full_names else paths[path]) + (f":{site.line}" if site.line else "")
    function = "" if site.function in ("<module>", "???") and site.line else site.function
    if site.is_nameless:
        place = ""
    if full_names:
        name = printable(function)
    else:
        place = fit(place, max(width // 2, width - 30) if function else width, keep_end=True)
        room = width - (width_of(place) + 4 if place else 0)
        # The source says more than the function's name, so it gets the larger part.
        if source_width:
            room = min(room, max(room - source_width - 2, room // 3, min(room // 2, _SHORT_NAME)))
        name = short_function(function, room) if room >= min(len(function), 8) or not place else ""
    if not (name and place):
        return name or place
    return f"{place} in {name}" if site.file else f"{name} in {place}"


def _source(site: Site, profile: Profile) -> str:
    if site.under:
        return f"under {place_label(site.under, profile)}"
    return printable(profile.sources.get((site.file, site.line), "").strip())


def _frame_site(frame: Frame) -> Site:
    return Site(frame.name, frame.file, frame.line, "" if frame.file else frame.module)


def _without_start_up(traceback: Sequence[Frame]) -> list[Frame]:
    """Innermost first."""
    frames = takewhile(lambda frame: not starts_rust_code(frame), reversed(traceback))
    return [
        frame
        for frame in frames
        if not frame.module or frame.function == "main" or code_kind_of(frame) != CodeKind.ENTRY
    ]
