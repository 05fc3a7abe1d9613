"""Rows for programs: JSON and CSV."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from typing import Literal

from heapsnap.analysis.blame import Site
from heapsnap.model import Profile
from heapsnap.text import spreadsheet_text, valid_unicode

Form = Literal["text", "json", "csv"]
Record = Mapping[str, object]
SITE_FIELDS = ("function", "file", "line", "module", "source", "under")


def site_fields(site: Site, profile: Profile) -> dict[str, object]:
    """What the site lacks is None."""
    source = profile.sources.get((site.file, site.line), "").strip()
    values = (site.function, site.file, site.line, site.module, source, str(site.under or ""))
    return {
        name: (valid_unicode(value) if isinstance(value, str) else value) or None
        for name, value in zip(SITE_FIELDS, values, strict=True)
    }


def as_json(document: Record) -> str:
    import json

    return json.dumps(document)


def as_csv(columns: Sequence[str], records: Sequence[Record]) -> str:
    import csv

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_cell(record[column]) for column in columns] for record in records)
    return text.getvalue().removesuffix("\n")


def _cell(value: object) -> object:
    if isinstance(value, list):
        value = ";".join(value)
    return spreadsheet_text(value) if isinstance(value, str) else value
