"""Lays a network out as a tree: flat while its leaves can be read at a glance, and otherwise round.

Above _SINGLE_NODES, nodes that hang from the same switches are folded into one vertex.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import pairwise
from math import cos, degrees, pi, sin

from scheduler_core.network import Network
from scheduler_core.network.elements import Link, NetworkPath, Vertex
from scheduler_core.objects.links import readable_bandwidth, readable_latency
from scheduler_core.planning.question import Json

MAX_VERTICES = 1500
_SINGLE_NODES = 80
_FLAT_LEAVES = 40
_HEIGHT, _COLUMN = 540, 190


@dataclass(eq=False)
class _Point:
    kind: str
    name: str
    members: list[str] = field(default_factory=list)
    """The nodes that it stands for."""
    level: int = -1
    children: list["_Point"] = field(default_factory=list)
    slot: float = 0


class NetworkPicture:
    def __init__(self, network: Network, opened: str, picked: Collection[str]) -> None:
        """`opened` is a node whose fold is drawn node by node. Those `picked` are never folded."""
        self._network = network
        self._joins = self._all_joins()
        self._point_of = self._folded(opened, picked)
        self._points = {point: number for number, point in enumerate(dict.fromkeys(self._point_of.values()))}
        self._edges: defaultdict[tuple[_Point, _Point], list[Link]] = defaultdict(list)
        for (one, other), link in self._joins:
            self._edges[self._ends(one, other)] += [link] if link else []

    def as_json(self, path: NetworkPath | None, lit: Collection[str]) -> Json:
        """`lit` has the nodes to stand out, beside those of the path."""
        if len(self._points) > MAX_VERTICES:
            return {}
        leaves = self._arrange()
        top, is_round = max(point.level for point in self._points), leaves > _FLAT_LEAVES
        walk = path.vertices if path else []
        route = {self._ends(*pair) for pair in pairwise(walk)}
        on_route = {self._point_of[each] for each in walk}
        vertices = [
            {
                "kind": point.kind,
                "name": point.name,
                "first": point.members[0] if point.members else None,
                "leaf": not point.level,
                "lit": point in on_route or any(name in lit for name in point.members),
                **(_round(point, top, leaves) if is_round else _flat(point, top, leaves)),
            }
            for point in self._points
        ]
        edges = [
            {"ends": [self._points[end] for end in ends], "route": ends in route, **self._described(links)}
            for ends, links in self._edges.items()
        ]
        return {"round": is_round, "vertices": vertices, "edges": edges}

    def _all_joins(self) -> list[tuple[tuple[Vertex, Vertex], Link | None]]:
        """The links. A domain at the end of a TopologyLink is also joined to each of its nodes."""
        network = self._network
        joins: list[tuple[tuple[Vertex, Vertex], Link | None]] = [(link.ends, link) for link in network.links]
        for vertex in network.vertices if network.source == "links" else ():
            if vertex.kind == "domain":
                joins += (((Vertex("node", name), vertex), None) for name in network.members(vertex))
        return joins

    def _folded(self, opened: str, picked: Collection[str]) -> dict[Vertex, _Point]:
        neighbours: defaultdict[Vertex, set[Vertex]] = defaultdict(set)
        for (one, other), _ in self._joins:
            neighbours[one].add(other)
            neighbours[other].add(one)
        vertices = self._network.vertices
        nodes = [vertex for vertex in vertices if vertex.kind == "node"]
        alike: defaultdict[frozenset[Vertex], list[Vertex]] = defaultdict(list)
        for node in nodes:
            if len(nodes) > _SINGLE_NODES and node.name not in picked:
                alike[frozenset(neighbours[node])].append(node)
        point_of: dict[Vertex, _Point] = {}
        for fold in alike.values():
            start = next((index for index, node in enumerate(fold) if node.name == opened), len(fold))
            for part in (fold[:start], fold[start + _SINGLE_NODES :]):
                if len(part) > 1:
                    point = _Point("fold", f"{len(part):,} nodes", [node.name for node in part])
                    point_of |= dict.fromkeys(part, point)
        return {
            each: point_of.get(each) or _Point(each.kind, each.name, [each.name] * (each.kind == "node"))
            for each in vertices
        }

    def _ends(self, one: Vertex, other: Vertex) -> tuple[_Point, _Point]:
        first, second = sorted((self._point_of[one], self._point_of[other]), key=self._points.__getitem__)
        return first, second

    def _arrange(self) -> int:
        """Gives each point its level, the distance from the nodes, and its slot. Returns how many leaves."""
        around: defaultdict[_Point, list[_Point]] = defaultdict(list)
        for one, other in self._edges:
            around[one].append(other)
            around[other].append(one)
        roots: list[_Point] = []
        layer, level = [point for point in self._points if point.members], 0
        for point in layer:
            point.level = 0
        while layer:
            above: dict[_Point, None] = {}
            for point in layer:
                parents = sorted(
                    (each for each in around[point] if each.level < 0), key=lambda each: each.name
                )
                above |= dict.fromkeys(parents)
                # The one with the fewest children adopts it, which spreads a fabric's spines over its leaves.
                adopter = min(parents, key=lambda each: len(each.children), default=None)
                (adopter.children if adopter else roots).append(point)
            layer, level = list(above), level + 1
            for point in layer:
                point.level = level
        for point in (each for each in self._points if each.level < 0):
            point.level = 1
            roots.append(point)
        return _give_slots(roots)

    def _described(self, links: list[Link]) -> Json:
        if not links:
            return {"member": True}
        busiest = max((self._network.usage(link.name) for link in links), key=lambda usage: usage.utilisation)
        link = busiest.link
        title = link.name if len(links) == 1 else f"{len(links):,} links; the busiest is {link.name}"
        held = f"{readable_bandwidth(busiest.held_bps)} of {readable_bandwidth(link.bandwidth_bps)} reserved"
        return {
            "share": busiest.utilisation,
            "assumed": link.assumed,
            "tip": [title, held, f"{readable_latency(link.latency_ns)} latency", "Assumed" * link.assumed],
        }


def _give_slots(roots: list[_Point]) -> int:
    """Leaves take the slots in turn, and a parent the middle of its children."""
    order, stack = [], sorted(roots, key=lambda point: point.name)
    while stack:
        order.append(point := stack.pop())
        stack += sorted(point.children, key=lambda each: each.name)
    leaves = 0
    for point in reversed(order):
        if point.children:
            slots = [child.slot for child in point.children]
            point.slot = (min(slots) + max(slots)) / 2
        else:
            point.slot, leaves = leaves, leaves + 1
    return leaves


def _flat(point: _Point, top: int, leaves: int) -> Json:
    row = min(max(_HEIGHT // leaves, 20), 48)
    return {"x": (top - point.level) * _COLUMN, "y": point.slot * row, "angle": 0}


def _round(point: _Point, top: int, leaves: int) -> Json:
    angle = 2 * pi * point.slot / leaves
    radius = max(leaves * 16 / (2 * pi), _COLUMN) * (top - point.level + 0.1) / (top + 0.1)
    return {
        "x": round(radius * cos(angle), 1),
        "y": round(radius * sin(angle), 1),
        "angle": round(degrees(angle)),
    }
