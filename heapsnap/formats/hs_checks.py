"""Checks the types of what a .hs file's JSON holds. Each raises ValueError or TypeError for a wrong one."""

from collections.abc import Sequence
from typing import Any


def fields(entry: Any, types: dict[str, type]) -> dict[str, Any]:
    """These fields of an object. A list is one of strings, and becomes a tuple."""
    values: dict[str, Any] = {}
    for name, kind in types.items():
        value = entry[name]
        require(type(value) is kind and (not isinstance(value, int) or value.bit_length() <= 64))
        values[name] = tuple(list_of(value, str)) if kind is list else value
    return values


def records(rows: Any, *types: type) -> Sequence[Any]:
    """A list of lists that each have these types."""
    require(type(rows) is list)
    if rows:
        for column, kind in zip(zip(*rows, strict=True), types, strict=True):
            list_of(list(column), kind)
    return rows  # type: ignore[no-any-return]


def list_of(values: Any, kind: type) -> list[Any]:
    require(type(values) is list and set(map(type, values)) <= {kind})
    require(kind is not int or max(map(int.bit_length, values), default=0) <= 64)
    return values  # type: ignore[no-any-return]


def require(condition: bool) -> None:
    if not condition:
        raise ValueError("a value has the wrong type or is out of range")
