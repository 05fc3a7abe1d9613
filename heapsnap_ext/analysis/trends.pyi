from array import array

from heapsnap_ext.model.usage import Usage

LAST_MOMENT: int

class GroupClimb:
    """Bytes that a group gained step by step, and kept until the end or until its final fall."""

    group: int
    size_bytes: int  # without steps that dwarf the others
    first_moment: int
    last_moment: int
    goes_on: bool  # it had not slowed to a stop
    is_freed: bool  # the final fall took most of it
    shape: tuple[int, ...]  # the group's bytes at a few evenly spaced moments before such a fall

def find_climbs(
    changes: list[Usage], moments: list[int], groups: array[int], group_limit: int, min_bytes: int
) -> list[GroupClimb]:
    """Each change first shows at its moment, from 1 to `LAST_MOMENT`. Group 0 is left out."""
