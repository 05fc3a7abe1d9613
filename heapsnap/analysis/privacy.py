"""Keeps secrets out of the text that a profile takes from a program: its source lines and its arguments."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from heapsnap.model import Profile

MASK = "***"
# A part of a name that says it holds a secret: `DB_PASSWORD`, `apiKey` or `--auth-token`, but not `monkey` or `tokens`.
_SECRET_WORD = (
    r"(?i:pass(?:word|wd|phrase)|secret|credential|authorization)|(?i:token)(?![a-z])|TOKEN"
    r"|(?:(?<![a-zA-Z])(?i:key|pass|pwd)|(?<=[a-z])Key|(?i:(?:api|access|private|auth|license)key))(?![a-zA-Z])"
)
_NAME = rf"(?:{_SECRET_WORD})[\w.-]{{0,60}}"
_LITERAL = r"""(?P<quote>["']{3}|["'`])(?P<text>(?:\\.|(?!(?P=quote)).)*)(?P<end>(?P=quote)|$)"""
_URL_CREDENTIALS = r"(?<=://)([^\s/:@]{0,200}:)?[^\s/]{1,500}(?=@)"
# In a shell's words, a connection string or a header: `password=x`, `--token x`, `Authorization: Bearer x`.
_SETTING = (
    rf"""(?P<name>{_NAME}["']?(?:\s*=\s*|: +(?:(?:Bearer|Basic|Token) +)?|(?<=["']):)"""
    rf"""|(?<!\S)--?[\w.-]{{0,60}}?{_NAME} +(?!-))"""
    r"""(?:"[^"]*"|'[^']*'|[^\s"']+)"""
)
# In code: a secret's name and what leads to its value, as in `"KEY": b"x"`, `key: str = "x"` or `#define KEY "x"`.
_ASSIGNS = rf"""{_NAME}(?:["']\s*,|["']?[\]\[\d)]*\s*(?::[\w\[\]|& ]{{0,40}})?(?:=>|[:=]=?|\(|(?<=\s)))"""
_LEAST_LATER_LITERAL = 8  # a shorter one further along the line is a separator or a field's name


def mask_code(line: str) -> str:
    """A line of source, without the literals that a secret's name is given."""
    if "://" not in line and not re.search(_SECRET_WORD, line):
        return line
    assigned = re.search(rf"""{_NAME}["']?\]?\s*(?::[\w\[\]|& ]{{0,40}})?[:=](?!=)""", line)

    def mask_literal(match: re.Match[str]) -> str:
        is_value = re.search(rf"{_ASSIGNS}\s*[a-zA-Z]{{0,2}}\Z", line[: match.start()])
        is_later = assigned and assigned.end() <= match.start() and len(match["text"]) >= _LEAST_LATER_LITERAL
        text = MASK if match["text"] and (is_value or is_later) else mask_text(match["text"])
        return f"{match['quote']}{text}{match['end']}"

    line = re.sub(_LITERAL, mask_literal, line)
    line = re.sub(rf"({_NAME}\s*[:=]\s*)(?:0x)?[0-9a-fA-F_]*\d{{4}}\w*", rf"\1{MASK}", line)
    return re.sub(r"(?:^|\s)(?:#|//|/\*).*", lambda comment: mask_text(comment[0]), line)


def mask_text(text: str) -> str:
    text = re.sub(_URL_CREDENTIALS, lambda match: f"{match[1] or ''}{MASK}", text)
    return re.sub(_SETTING, lambda match: f"{match['name']}{MASK}", text)


def mask_arguments(words: Sequence[str]) -> tuple[str, ...]:
    if not re.search(f"://|{_SECRET_WORD}", " ".join(words)):
        return tuple(words)
    masked = []
    for before, word in zip(("", *words), words, strict=False):
        if re.fullmatch(rf"--?[\w.-]*?{_NAME}", before) and not word.startswith("--"):
            masked.append(MASK)
        elif setting := re.match(rf"[\w.-]*?{_NAME}=", word):  # its value may have spaces
            masked.append(setting[0] + MASK)
        else:
            masked.append(mask_text(word))
    return tuple(masked)


def shareable(profile: Profile, *, keeps_source: bool = True) -> Profile:
    """With its secrets masked or, without `keeps_source`, with no source text and no arguments at all."""
    processes = []
    for process in profile.processes:
        command = mask_arguments(process.command if keeps_source else process.command[:1])
        processes.append(process if command == process.command else replace(process, command=command))
    sources = {place: mask_code(text) for place, text in profile.sources.items()} if keeps_source else {}
    return replace(profile, processes=tuple(processes), sources=sources, options=mask_arguments(profile.options))
