"""Decides which of a module's functions the core patches. An allocator is taken whole or not at all."""

from collections.abc import Sequence

from heapsnap.allocators import aarch64, x86_64
from heapsnap.allocators.code import Code, Function, Processor
from heapsnap.allocators.inlining import inlined_into
from heapsnap.allocators.signatures import Role, Signature, parse
from heapsnap.allocators.stubs import Plan, RefusedError, Shared, Trait
from heapsnap.allocators.table import ALLOCATORS, Allocator
from heapsnap.symbols.demangle import demangle
from heapsnap.symbols.elf import Elf

_PROCESSORS: dict[int, Processor] = {62: x86_64, 183: aarch64}  # by e_machine
_MOST_MOVED_BYTES = 32
_EMPTY_BYTES = 5  # a landing pad and a return
_SYSTEM_MEMORY = {"mmap", "mmap64", "sbrk"}

Entries = dict[Function, Signature]


def plan(elf: Elf, named_allocators: Sequence[str]) -> Plan:
    processor = _PROCESSORS.get(elf.header.machine)
    if processor is None:
        return Plan(refusals=["this processor's code cannot be patched"])
    planner = _Planner(Code(elf, processor))
    for number, text in enumerate(named_allocators):
        planner.take_named(number, parse(text))
    for allocator in ALLOCATORS:
        planner.take_known(allocator)
    return planner.plan


class _Planner:
    def __init__(self, code: Code) -> None:
        self._code = code
        self.plan = Plan()
        self._refused: set[int] = set()
        self._has_known_allocator = False

    def take_named(self, number: int, signatures: list[Signature]) -> None:
        entries = {function: each for each in signatures for function in self._functions_called(each.name)}
        if entries:
            self.plan.named_allocators |= 1 << number
            missing = [each.name for each in signatures if each not in entries.values()]
            doubt = f"{missing[0]} has no symbol, perhaps because it is inlined" if missing else ""
            shared = Shared(Trait.IS_POOL | Trait.KEEPS_REGISTERS, number)
            self._take(f"--allocator {signatures[0].name}", entries, shared, doubt)

    def _functions_called(self, name: str) -> list[Function]:
        """Not the compiler's clones, whose parameters may differ."""
        last_word = name.rpartition("::")[2]
        return self._code.named.get(name) or [
            function
            for function in self._code.functions
            if last_word in function.name
            and "." not in function.name
            and demangle(function.name).partition("(")[0] == name
        ]

    def take_known(self, allocator: Allocator) -> None:
        if self._code.names_ending(allocator.unless):
            return
        for prefix in self._prefixes(allocator):
            entries = self._entries(allocator, prefix)
            makers = [function for function, signature in entries.items() if signature.makes_blocks]
            if not 0 < len(makers) < len(entries) or (allocator.is_front and self._leads_to_counted(allocator, makers)):
                continue
            traits = Trait.IS_STANDARD if allocator.is_standard else Trait(0)
            if allocator.is_small and not all(map(self._calls_another_module, entries)):
                traits |= Trait.KEEPS_REGISTERS
            is_part_of_known = allocator.is_standard and self._has_known_allocator
            copier = None if is_part_of_known else inlined_into(self._code, allocator, entries)
            doubt = f"it is inlined into {demangle(copier.name)[:80]}" if copier else ""
            visitor = self._code.named.get(prefix + allocator.visitor)
            shared = Shared(traits, visitor=visitor[0].address if visitor else 0)
            self._has_known_allocator |= self._take(allocator.name, entries, shared, doubt)

    def _prefixes(self, allocator: Allocator) -> list[str]:
        found = {"" for mark in allocator.marks if mark in self._code.named}
        for end in (mark[1:] for mark in allocator.marks if mark.startswith("*")):
            found |= {name.removesuffix(end) for name in self._code.names_ending([end])}
        return sorted(prefix for prefix in found if not prefix or prefix.endswith("_"))

    def _entries(self, allocator: Allocator, prefix: str) -> Entries:
        entries: Entries = {}
        for signature in parse(allocator.functions):
            name = prefix + signature.name
            parts = self._code.parts_of(name) if signature.parameters == ("block",) else []
            entries |= dict.fromkeys([*self._code.named.get(name, ()), *parts], signature)
        return entries

    def _leads_to_counted(self, front: Allocator, makers: list[Function]) -> bool:
        # Unlike other fronts, the operator new that comes with an allocator need not go through its other functions.
        if self._has_known_allocator and not front.is_standard:
            return True
        counted = {each.name for allocator in ALLOCATORS for each in parse(allocator.functions) if each.makes_blocks}
        reached = set(self._code.reached_from(makers))
        return bool(reached & counted) and not reached & _SYSTEM_MEMORY

    def _calls_another_module(self, function: Function) -> bool:
        return any(isinstance(target, str) for target in self._code.reached_from([function]))

    def _take(self, name: str, entries: Entries, shared: Shared, doubt: str) -> bool:
        addresses = {function.address for function in entries}
        if addresses & self._refused:  # under another name
            return False
        packed: dict[int, tuple[Role, bytes]] = {}
        for function, signature in entries.items():
            try:
                if not doubt and function.address not in self.plan.entries and function.address not in packed:
                    packed[function.address] = signature.role, self._entry(function, signature, shared)
            except RefusedError as error:
                # A free that does nothing gives no memory back, so it may be missed.
                if signature.makes_blocks or function.size_bytes > _EMPTY_BYTES or self._code.references(function):
                    doubt = f"{demangle(function.name)} {error}"
        if doubt:
            self.plan.refusals.append(f"{name}: {doubt}")
            self._refused |= addresses
        else:
            self.plan.entries |= packed
        return not doubt

    def _entry(self, function: Function, signature: Signature, shared: Shared) -> bytes:
        code = self._code
        start = code.with_padding(function, _MOST_MOVED_BYTES)
        stub = code.processor.make_stub(start, function.address, function.size_bytes)
        if any(function.address < target < stub.site + len(stub.replaced) for target in code.branch_targets(function)):
            raise RefusedError("branches back into its first instructions")
        # A compiler that sees all that a call runs may keep values in the registers that it leaves alone.
        if not any(map(code.is_out_of_sight, code.reached_from([function]))):
            shared = shared._replace(traits=shared.traits | Trait.KEEPS_REGISTERS)
        return stub.pack(signature, shared)
