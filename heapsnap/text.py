"""Numbers and a program's text as people read them, and sizes as people type them."""

import re
import unicodedata

from heapsnap.errors import HeapsnapError

_BINARY_UNITS = ("KiB", "MiB", "GiB", "TiB", "PiB", "EiB")
_SIZE = r"(?i)\s*(\d{1,30})?(?:\.(\d{1,30}))?\s*(?:([kmgtp])(ib|i|b)?|b|bytes?)?\s*"
ELLIPSIS = "…"


def printable(text: str) -> str:
    """Escapes all that a terminal would act on or could not show: controls, direction marks and invalid bytes."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else _escape(character) for character in text)


def _escape(character: str) -> str:
    if "\udc80" <= character <= "\udcff":
        return f"\\x{ord(character) - 0xDC00:02x}"
    return character.encode("unicode_escape").decode("ascii")


def valid_unicode(text: str) -> str:
    """Escapes invalid bytes only, for formats such as JSON that have their own way with controls."""
    return text if text.isascii() else re.sub("[\ud800-\udfff]", lambda match: _escape(match[0]), text)


def spreadsheet_text(text: str) -> str:
    """Printable text that a spreadsheet will not take for a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def width_of(text: str) -> int:
    """The terminal columns that printable text takes."""
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(character) else 2 if unicodedata.east_asian_width(character) in "WF" else 1
        for character in text
    )


def fit(text: str, width: int, *, keep_end: bool = False) -> str:
    """Cuts printable text to at most `width` columns, with an ellipsis where it was cut."""
    if width_of(text) <= width:
        return text
    if keep_end:
        return fit(text[::-1], width)[::-1]
    kept = text[: max(width - 1, 0)]
    while kept and width_of(kept) >= width:
        kept = kept[:-1]
    return kept + ELLIPSIS if width > 0 else ""


def format_bytes(size_bytes: float, *, signed: bool = False) -> str:
    """As in "512 B", "250.3 MiB" and, if signed, "+2.8 MiB"."""
    sign = "-" if size_bytes < 0 else "+" if signed and size_bytes else ""
    amount = abs(size_bytes)
    if amount < 1024:
        return f"{sign}{amount:.0f} B"
    for unit in _BINARY_UNITS:
        amount /= 1024
        if amount < 999.95 or unit == _BINARY_UNITS[-1]:
            break
    return f"{sign}{amount:.1f} {unit}"


def format_count(count: int, *, signed: bool = False) -> str:
    """As in "9,120", "912 k" and "9.1 M"."""
    if signed and count > 0:
        return f"+{format_count(count)}"
    if abs(count) < 100_000:
        return f"{count:,}"
    if abs(count) < 999_500:
        return f"{count / 1e3:.0f} k"
    return f"{count / 1e6:.1f} M" if abs(count) < 999_950_000 else f"{count / 1e9:.1f} G"


def format_amount(amount: int, *, is_count: bool, signed: bool = False) -> str:
    return format_count(amount, signed=signed) if is_count else format_bytes(amount, signed=signed)


def plural(count: int, noun: str) -> str:
    """As in "1 block", "3 processes" and "9.1 M allocations"."""
    return f"{format_count(count)} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def format_duration(elapsed_ns: float) -> str:
    """As in "40 ns", "12 µs", "0.3 ms", "35 ms", "4.1 s", "12 min 5 s" and "3 h 20 min"."""
    if 0 < elapsed_ns < 99_500:
        return f"{elapsed_ns:.0f} ns" if elapsed_ns < 999.5 else f"{elapsed_ns / 1000:.0f} µs"
    milliseconds = elapsed_ns / 1e6
    if milliseconds < 999.5:
        return f"{milliseconds:.{1 if milliseconds < 9.95 else 0}f} ms"
    if milliseconds < 119_950:
        return f"{milliseconds / 1000:.1f} s"
    minutes, seconds = divmod(round(milliseconds / 1000), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours // 24} d {hours % 24} h"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {seconds} s"


def format_share(part: float, whole: float) -> str:
    """As in "44%" and "<1%"; empty for a share of nothing."""
    if whole <= 0:
        return ""
    return "<1%" if 0 < part < whole / 200 else f"{part / whole:.0%}"


def parse_bytes(text: str) -> int:
    """Reads a size as GNU tools do: K, M, G and KiB, MiB, GiB are powers of 1024; kB, MB, GB are powers of 1000."""
    match = re.fullmatch(_SIZE, re.sub(r"(?<=\d)[,_](?=\d{3}(?!\d))", "", text))
    if not match or not (match[1] or match[2]):
        raise HeapsnapError(f"'{printable(text)}' is not a size; write it like 4096, 200M, 1.5GiB or 50 MB.")
    whole, fraction, prefix, suffix = match.groups("")
    unit = (1000 if suffix.lower() == "b" else 1024) ** ("kmgtp".index(prefix.lower()) + 1 if prefix else 0)
    size_bytes: int = int(whole + fraction) * unit // 10 ** len(fraction)
    return size_bytes


def parse_count(text: str) -> int:
    """Reads a count as `format_count` writes it: k, M and G are powers of 1000."""
    match = re.fullmatch(r"(?i)\s*(\d[\d,_]{0,30}(?:\.\d{1,30})?)\s*([kmg]?)\s*", text)
    if not match:
        raise HeapsnapError(f"'{printable(text)}' is not a count; write it like 500000, 500k or 1.5M.")
    return parse_bytes(f"{match[1]}{match[2]}B")
