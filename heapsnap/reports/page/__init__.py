"""The report as one HTML file that works offline."""

from __future__ import annotations

import hashlib
import html
from base64 import b64encode
from collections.abc import Sequence
from importlib.resources import files
from string import Template

from heapsnap.model import Process, Profile
from heapsnap.reports.page.data import page_data
from heapsnap.reports.page.figures import Baseline
from heapsnap.reports.processes import command_text

_SCRIPTS = (
    "basics.js",
    "profile.js",
    "search.js",
    "address.js",
    "timeline.js",
    "trees.js",
    "flame.js",
    "table.js",
    "shown.js",
    "main.js",
)


def page(
    profile: Profile,
    process: Process | None = None,
    *,
    focus: Sequence[str] = (),
    hide: Sequence[str] = (),
    baseline: Baseline | None = None,
) -> bytes:
    """The page opens on `process`, or by default on the whole run."""
    folder = files(__name__)
    script = "\n".join((folder / name).read_text("utf-8") for name in _SCRIPTS)
    text = Template((folder / "page.html").read_text("utf-8")).substitute(
        title=html.escape(command_text(profile.processes[0], 80)),
        style=(folder / "page.css").read_text("utf-8"),
        data=b64encode(page_data(profile, process or profile.combined, focus, hide, baseline)).decode(),
        script=script,
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return text.encode()
