"""Builds the graph of Python objects that its input describes. Each node has one payload, of its own size."""

import collections
import ctypes
import gc
import json
import sys
import weakref


class Plain:
    pass


class Slotted:
    __slots__ = ("__weakref__", "links", "payload")


def make_payload(size):
    return bytes(size)


def make_node(kind, payload, links):
    if kind in ("Plain", "Slotted"):
        node = globals()[kind]()
        node.payload, node.links = payload, links
        return node
    return {
        "list": lambda: [payload, links],
        "tuple": lambda: (payload, links),
        "dict": lambda: {payload: links},
        "deque": lambda: collections.deque([links, payload]),
        "closure": lambda: lambda: (payload, links),
    }[kind]()


def build(graph):
    links = [[] for _ in graph["nodes"]]
    nodes = [make_node(kind, make_payload(size), links[index]) for index, (kind, size) in enumerate(graph["nodes"])]
    for source, target in graph["edges"]:
        links[source].append(nodes[target])
    for source, target in graph["weak_edges"]:
        links[source].append(weakref.ref(nodes[target]))
    for index in graph["leaked"]:
        ctypes.pythonapi.Py_IncRef(ctypes.c_void_p(id(nodes[index])))
    return [nodes[index] for index in graph["roots"]]


gc.disable()
root0, root1, root2, root3 = build(json.load(sys.stdin))
