"""Decides which of a module's functions the core patches. An allocator is taken whole or not at all."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from heapsnap.allocators import aarch64, x86_64
from heapsnap.allocators.code import Code, Function, Processor
from heapsnap.allocators.signatures import Role, Signature, parse
from heapsnap.allocators.stubs import RefusedError, Stub, Trait, pack_plan
from heapsnap.allocators.table import ALLOCATORS, Allocator
from heapsnap.symbols.demangle import demangle
from heapsnap.symbols.elf import Elf

_PROCESSORS: dict[int, Processor] = {62: x86_64, 183: aarch64}  # by e_machine
_MOST_MOVED_BYTES = 32
_SYSTEM_MEMORY = {"mmap", "mmap64", "sbrk"}

Entries = dict[Function, Signature]


class Plan(NamedTuple):
    entries: list[bytes]
    refusals: list[str]

    def pack(self) -> bytes:
        return pack_plan(self.entries, self.refusals)


def plan(elf: Elf, named_allocators: Sequence[str]) -> Plan:
    processor = _PROCESSORS.get(elf.header.machine)
    if processor is None:
        return Plan([], ["this processor's code cannot be patched"])
    planner = _Planner(Code(elf, processor))
    for text in named_allocators:
        planner.take_named(parse(text))
    for allocator in ALLOCATORS:
        planner.take_known(allocator)
    return Plan([entry for _, entry in sorted(planner.entries.values())], planner.refusals)


class _Planner:
    def __init__(self, code: Code) -> None:
        self._code = code
        self.entries: dict[int, tuple[Role, bytes]] = {}  # by the function's address
        self.refusals: list[str] = []
        self._refused: set[int] = set()
        self._taken_count = 0

    def take_named(self, signatures: list[Signature]) -> None:
        entries = {function: each for each in signatures for function in self._functions_called(each.name)}
        name = f"--allocator {signatures[0].name}"
        missing = [each.name for each in signatures if each not in entries.values()]
        if entries and missing:
            self.refusals.append(f"{name}: {missing[0]} has no symbol, perhaps because it is inlined")
        elif entries:
            self._take(name, entries, Trait.IS_POOL | Trait.KEEPS_REGISTERS)

    def _functions_called(self, name: str) -> list[Function]:
        last_word = name.rpartition("::")[2]
        return self._code.named.get(name) or [
            function
            for function in self._code.functions
            if last_word in function.name
            and "." not in function.name
            and demangle(function.name).partition("(")[0] == name
        ]

    def take_known(self, allocator: Allocator) -> None:
        code, signatures = self._code, parse(allocator.functions)
        if any(name.endswith(allocator.unless) for name in code.named):
            return
        for prefix in self._prefixes(allocator):
            entries = {function: each for each in signatures for function in code.named.get(prefix + each.name, ())}
            makers = [function for function, signature in entries.items() if signature.makes_blocks]
            if not makers or len(makers) == len(entries):
                continue
            traits = Trait.IS_STANDARD if allocator.is_standard else Trait(0)
            if allocator.is_front or allocator.is_standard:
                imports = {function: code.imports_reached(function) for function in entries}
                if allocator.is_front and self._is_seen_behind(
                    allocator, set().union(*map(imports.__getitem__, makers))
                ):
                    continue
                # A compiler that sees all the code that a call runs may keep values in registers that it leaves alone.
                traits |= Trait(0) if all(imports.values()) else Trait.KEEPS_REGISTERS
            self._take(allocator.name, entries, traits, self._doubt(allocator, entries, prefix))

    def _prefixes(self, allocator: Allocator) -> list[str]:
        found = {"" for mark in allocator.marks if mark in self._code.named}
        for end in (mark[1:] for mark in allocator.marks if mark.startswith("*")):
            found |= {name.removesuffix(end) for name in self._code.named if name.endswith(end)}
        return sorted(prefix for prefix in found if not prefix or prefix.endswith("_"))

    def _is_seen_behind(self, front: Allocator, imports: set[str]) -> bool:
        """Whether the front takes its blocks from an allocator that is counted already."""
        if not front.is_standard and self.entries:
            return True
        counted = {signature.name for allocator in ALLOCATORS for signature in parse(allocator.functions)}
        return bool(imports & counted) and not imports & _SYSTEM_MEMORY

    def _doubt(self, allocator: Allocator, entries: Entries, prefix: str) -> str:
        """Why some of its calls might go unseen. A missed free would show as a leak."""
        code = self._code
        if allocator.is_front:
            callers = code.callers(entries)
            called = {each.makes_blocks for function, each in entries.items() if callers[function.address]}
            return "the function that frees is inlined" if called == {True} else ""
        slow_paths = [function for function in code.functions if function.name.endswith(allocator.slow_paths)]
        for caller in (caller for callers in code.callers(slow_paths).values() for caller in callers):
            if not any(map(_is_part_of_allocator, self._aliases(caller))):
                return f"it is inlined into {demangle(caller.name)[:80]}"
        return ""

    def _aliases(self, function: Function) -> Iterator[str]:
        return (each.name for each in self._code.functions if each.address == function.address)

    def _take(self, name: str, entries: Entries, traits: Trait, doubt: str = "") -> None:
        addresses = {function.address for function in entries}
        if addresses & self._refused:  # under another name
            return
        packed: dict[int, tuple[Role, bytes]] = {}
        for function, signature in entries.items():
            try:
                if not doubt and function.address not in self.entries:
                    entry = self._stub(function).pack(signature, traits, self._taken_count)
                    packed.setdefault(function.address, (signature.role, entry))
            except RefusedError as error:
                doubt = f"{demangle(function.name)} {error}"
        if doubt:
            self.refusals.append(f"{name}: {doubt}")
            self._refused |= addresses
        else:
            self.entries |= packed
            self._taken_count += 1

    def _stub(self, function: Function) -> Stub:
        code = self._code
        start = code.with_padding(function, _MOST_MOVED_BYTES)
        stub = code.processor.make_stub(start, function.address, function.size_bytes)
        if any(function.address < target < stub.site + len(stub.replaced) for target in code.branch_targets(function)):
            raise RefusedError("branches back into its first instructions")
        return stub


def _is_part_of_allocator(name: str) -> bool:
    return name.startswith(("_Zn", "_Zd")) or any(
        word in name.lower() for word in ("mi_", "je_", "alloc", "free", "memalign", "strdup", "strndup", "newimpl")
    )
