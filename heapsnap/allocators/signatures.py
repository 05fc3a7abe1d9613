"""The notation that says what an allocator's function does: `arena_alloc(pool, size)`."""

import re
from enum import IntEnum
from typing import NamedTuple

from heapsnap.errors import HeapsnapError

PARAMETERS = ("block", "size", "count", "out", "pool")  # in the order of `struct entry`
_OTHER_PARAMETERS = ("kept", "text", "_")
_MOST_PARAMETERS = 6  # those in registers
_SIGNATURE = re.compile(r"[\s,;]*([\w:.$]+)\s*\(([^()]*)\)[\s,;]*")
_EXAMPLE = "'arena_alloc(pool, size) arena_free(pool, block)'"


class Role(IntEnum):
    """As `enum role` in the core's plan.h. Functions are patched in this order, so that no free is missed."""

    FREES = 0
    CLEARS = 1
    RESIZES = 2
    RESIZES_IN_PLACE = 3
    ALLOCATES = 4
    COPIES_TEXT = 5


class Signature(NamedTuple):
    name: str
    parameters: tuple[str, ...]
    role: Role

    def position(self, parameter: str) -> int | None:
        names = ["block" if name == "kept" else name for name in self.parameters]
        return names.index(parameter) if parameter in names else None

    @property
    def makes_blocks(self) -> bool:
        return self.role >= Role.RESIZES


_ROLES = {
    frozenset(names.split()): role
    for role, choices in {
        Role.FREES: ["block"],
        Role.CLEARS: [""],
        Role.RESIZES: ["block size", "block count size"],
        Role.RESIZES_IN_PLACE: ["kept size"],
        Role.ALLOCATES: ["size", "count size", "out size", "out count size"],
        Role.COPIES_TEXT: ["text"],
    }.items()
    for names in choices
}


def parse(text: str) -> list[Signature]:
    if _SIGNATURE.sub("", text):
        raise HeapsnapError(f"--allocator takes functions with their parameters, such as {_EXAMPLE}, not {text!r}.")
    signatures = [_signature(name, listed) for name, listed in _SIGNATURE.findall(text)]
    if not any(signature.makes_blocks for signature in signatures):
        raise HeapsnapError(f"--allocator needs a function that has a size, as in {_EXAMPLE}.")
    return signatures


def _signature(name: str, listed: str) -> Signature:
    parameters = tuple(listed.replace(",", " ").split())
    if unknown := [each for each in parameters if each not in PARAMETERS + _OTHER_PARAMETERS]:
        raise HeapsnapError(
            f"--allocator does not know the parameter {unknown[0]!r} of {name}; "
            "use size, count, block, pool, out or text, and _ for any other."
        )
    if len(parameters) > _MOST_PARAMETERS:
        raise HeapsnapError(f"--allocator reads only the first {_MOST_PARAMETERS} parameters; shorten {name}'s list.")
    named = [each for each in parameters if each != "_"]
    role = _ROLES.get(frozenset(named) - {"pool"})
    if role is None or len(set(named)) < len(named):
        raise HeapsnapError(
            f"--allocator cannot tell what {name}({listed}) does: give a size for one that allocates, "
            "a block for one that frees, and both for one that resizes."
        )
    return Signature(name, parameters, role)
