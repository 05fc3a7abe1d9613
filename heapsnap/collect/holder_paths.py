"""Cuts a scan's tree of paths into holders, and words each as a user would say it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from heapsnap_ext.collect.scan_result import Path, Step

OTHER_HOLDERS = "(many small holders)"
_ROOTS: dict[int, str] = {
    Step.INTERPRETER: "the Python interpreter",
    Step.THREAD: "a thread's stack",
    Step.THREAD_DATA: "a thread's own data",
    Step.OTHER_MEMORY: "memory outside the heap",
    Step.OLDER_MEMORY: "memory that heapsnap did not record",
    Step.GARBAGE: "garbage in cycles, not yet collected",
}
_ATTRIBUTES = (Step.GLOBAL, Step.ATTRIBUTE, Step.MEMBER)
_SUFFIXES: dict[int, str] = {Step.LOCAL: " (local)", Step.CLOSURE: " (closure)", Step.THREAD_LOCAL: " (thread-local)"}
_CACHES = {"functools._lru_cache_wrapper": " (lru_cache)"}
_PLAIN_CONTAINERS = ("dict", "list", "set", "tuple", "cell")
_MANY = 8  # objects at one step, or so many times those of the step before
_LEADING_SHARE, _TRIFLE_SHARE, _PARTLY_SHARED, _WHOLLY_SHARED = 1 / 3, 0.01, 0.1, 0.9


class _Node:
    """The paths that read the same."""

    def __init__(self, parent: _Node | None, step: int, name: str, type_name: str) -> None:
        self.parent, self.step, self.name, self.type = parent, step, name, type_name
        self.blocks = self.size_bytes = self.shared_bytes = self.shared_with = 0
        self.children: dict[tuple[int, str, str], _Node] = {}
        self.holder = self  # where its row starts

    def chain(self) -> list[_Node]:
        """From its root down."""
        return [*self.parent.chain(), self] if self.parent else []

    def largest_child(self) -> _Node | None:
        return max(self.children.values(), key=lambda child: child.size_bytes, default=None)


def holders_of_paths(paths: Sequence[Path], name_of: Callable[[Path], str]) -> list[str]:
    """The holder that each path's own blocks count for. `name_of` gives the text of a step."""
    top = _Node(None, Step.MODULE, "", "")
    nodes = [top]
    for path in paths[1:]:
        parent, name = nodes[path.parent], _ROOTS.get(path.step) or name_of(path)
        if (node := parent.children.get((path.step, name, path.type))) is None:
            node = parent.children[path.step, name, path.type] = _Node(parent, path.step, name, path.type)
        node.shared_with = path.shared_with if path.shared_bytes > node.shared_bytes else node.shared_with
        node.blocks += path.blocks
        node.size_bytes += path.size_bytes
        node.shared_bytes += path.shared_bytes
        nodes.append(node)
    labels = {top: OTHER_HOLDERS}
    for root in top.children.values():
        _cut(root, root)
    for node in nodes:
        if node.holder not in labels:
            labels[node.holder] = _label(node.holder, nodes)
    return [labels[node.holder] for node in nodes]


def _starts_a_row(node: _Node, parent: _Node) -> bool:
    """Names tell holders apart down to the container of the many. Below it, only a further container does."""
    if parent.blocks >= _MANY:
        return (
            node.step != Step.ITEM
            and any(child.blocks >= _MANY * node.blocks for child in node.children.values())
            and node is not parent.largest_child()
        )
    if node.step == Step.BLOCK:
        return node is not parent.largest_child()
    return node.step != Step.ITEM


def _cut(node: _Node, holder: _Node) -> None:
    node.holder = holder
    is_whole = holder.step in (Step.INTERPRETER, Step.GARBAGE)
    for child in node.children.values():
        _cut(child, child if not is_whole and _starts_a_row(child, node) else holder)
    # An object that is next to nothing beside one of its attributes gets no row for itself.
    largest = node.largest_child()
    if node is holder and largest and largest.holder is not node and node.parent and node.parent.parent:
        own_bytes = node.size_bytes - sum(child.size_bytes for child in node.children.values())
        if own_bytes < _TRIFLE_SHARE * largest.size_bytes and all(c.holder is not node for c in node.children.values()):
            node.holder = largest.holder


def _row_below(holder: _Node, node: _Node) -> Iterator[_Node]:
    """The topmost nodes that start other rows."""
    for child in node.children.values():
        yield from _row_below(holder, child) if child.holder is holder else [child]


def _label(holder: _Node, nodes: Sequence[_Node]) -> str:
    others = list(_row_below(holder, holder))
    size_bytes = holder.size_bytes - sum(other.size_bytes for other in others)
    shared_bytes = holder.shared_bytes - sum(other.shared_bytes for other in others)
    last = holder
    while holder.step != Step.INTERPRETER and (
        inner := [child for child in last.children.values() if child.holder is holder]
    ):
        largest = max(inner, key=lambda child: child.size_bytes)
        if largest.size_bytes < _LEADING_SHARE * size_bytes:
            break
        last = largest
    text = _wording(last.chain())
    if last.step in (Step.MODULE, Step.LIBRARY):
        return f"{text} (its smaller globals)"
    other = nodes[last.shared_with or holder.shared_with].chain()
    # Two words of one variable, or two parts of the holder itself, are no two holders.
    if other and shared_bytes >= _PARTLY_SHARED * size_bytes and other[-1].holder is not holder:
        how = "shared" if shared_bytes >= _WHOLLY_SHARED * size_bytes else "partly shared"
        text += f" ({how} with {_wording(other).replace(' → ', ': ')})"
    return text


def _wording(chain: list[_Node]) -> str:
    if chain[0].step == Step.LIBRARY and len(chain) > 1:
        chain = chain[1:]
    steps: list[str] = []
    counted = 1
    is_dotted = chain[0].step == Step.MODULE
    for node in chain:
        is_last = node is chain[-1]
        count = f"{node.blocks:,} " if node.blocks >= (_MANY * counted if counted > 1 else 2) else ""
        is_dotted = is_dotted and (not steps or (node.step in _ATTRIBUTES and not count))
        if node.step == Step.ITEM:
            if node.type in _PLAIN_CONTAINERS and not is_last and (not count or node.type in ("tuple", "cell")):
                continue
            steps.append(count + node.type + " objects" * (node.type == "bytes" and bool(count)))
        elif node.step == Step.BLOCK:
            # A container's table and its nodes often come from one line.
            if not steps[-1].endswith(f"[{node.name}]"):
                steps.append(f"{count}[{node.name}]")
            elif count:
                steps[-1] = f"{count}[{node.name}]"
        elif is_dotted and steps:
            steps[-1] += f".{node.name}" * (node.name != "__func__")  # of a class method or a static one
        else:
            steps.append(count + "." * (node.step in _ATTRIBUTES) + node.name + _SUFFIXES.get(node.step, ""))
        steps[-1] += _CACHES.get(node.type, "")
        if is_last and not is_dotted and node.step > Step.ITEM and node.type != "cell":
            steps.append(node.type)
        counted = node.blocks if count else counted
    return " → ".join(steps)
