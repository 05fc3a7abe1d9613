"""Finds out whether a compiler has inlined an allocator, so that a patch would miss calls.

A missed free would show as a leak, which is worse than memory that is known to be unseen.
"""

from collections.abc import Mapping

from heapsnap.allocators.code import Code, Function
from heapsnap.allocators.signatures import Signature
from heapsnap.allocators.table import Allocator

_ALLOCATORS_WORDS = ("mi_", "je_", "alloc", "free", "memalign", "strdup", "strndup", "newimpl")


def inlined_into(code: Code, allocator: Allocator, entries: Mapping[Function, Signature]) -> Function | None:
    """Some function of the program's that has a copy of the allocator's code."""
    if allocator.is_small:
        return _copier_of_free(code, entries)
    slow_paths = [function for name in code.names_ending(allocator.slow_paths) for function in code.named[name]]
    return next(
        (each for each in code.callers(slow_paths) if not any(map(_is_allocators, code.aliases_of(each)))), None
    )


def _is_allocators(function: Function) -> bool:
    return function.name.startswith(("_Zn", "_Zd")) or any(word in function.name.lower() for word in _ALLOCATORS_WORDS)


def _copier_of_free(code: Code, entries: Mapping[Function, Signature]) -> Function | None:
    """A copy uses all the variables and functions that the original does, and does not call it."""
    frees = [function for function, signature in entries.items() if not signature.makes_blocks]
    addresses = {function.address for function in frees}
    own, allocating = set(code.reached_from(entries)), set(code.reached_from(entries.keys() - frees))
    for free in frees:
        used = code.references(free)
        # One that calls nothing, and shares no variable with the allocating side, gives no memory back.
        if used & addresses or not any(address in allocating or code.leads_to_code(address) for address in used):
            continue
        for other in code.neighbours_of(free):
            if other.address not in own and used <= (others := code.references(other)) and not others & addresses:
                return other
    return None
