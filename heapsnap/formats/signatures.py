"""Tells the readable formats apart by their first bytes."""

import re
from typing import Literal

Kind = Literal["hs", "massif", "other"]
HEAD_BYTES = 4096
HS_FIRST_MEMBER = "heapsnap.json"
_ZIP_NAME_OFFSET = 30
_MASSIF_START = rb"(?i)(?:\xef\xbb\xbf)?(?:\s|#[^\r\n]*+)*+(?:desc:|cmd:|snapshot=)"


def kind_of(head: bytes) -> Kind:
    if head.startswith(b"PK\3\4") and head.startswith(HS_FIRST_MEMBER.encode(), _ZIP_NAME_OFFSET):
        return "hs"
    return "massif" if re.match(_MASSIF_START, head) else "other"
