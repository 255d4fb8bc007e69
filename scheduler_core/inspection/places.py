"""The domains and switches of a cluster, and the nodes in each."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from scheduler_core.network import Link, Network, Vertex
from scheduler_core.objects.caching import cached_property
from scheduler_core.objects.grouping import grouped
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Ints


class NodeSet(NamedTuple):
    """A domain, a switch or a single node, with the rows of its nodes."""

    name: str
    rows: Ints
    tier: int | None = None

    @property
    def label(self) -> str:
        return self.name.partition("=")[0]

    @property
    def value(self) -> str:
        return self.name.partition("=")[2]


class Places:
    """Finds the domains, switches and links of a cluster. Dicts and lists are in name order."""

    def __init__(self, state: ClusterState, network: Network) -> None:
        self._table, self._network = state.nodes, network

    @cached_property
    def links(self) -> list[Link]:
        return sorted(self._network.links)

    def link(self, name: str) -> Link | None:
        at = bisect_left(self.links, name, key=lambda each: each.name)
        return next((each for each in self.links[at : at + 1] if each.name == name), None)

    @cached_property
    def vertices(self) -> frozenset[Vertex]:
        return frozenset(self._network.vertices)

    @cached_property
    def switches(self) -> dict[str, NodeSet]:
        below = {
            name: NodeSet(name, domain.rows, tier.level)
            for tier in self._network.tiers()
            for domain in tier.domains
            for name in domain.name.split("+")
        }
        # Outside the tiers lie the root of a derived graph, and given switches that no node reaches.
        rest = self._table.all_rows[: 0 if self._network.source == "links" else None]
        names = sorted(each.name for each in self.vertices if each.kind == "switch")
        return {name: below.get(name) or NodeSet(name, rest) for name in names}

    @cached_property
    def domains(self) -> dict[str, NodeSet]:
        """Those of the topology labels, and those that links end at."""
        network = self._network
        tiers = network.tiers() if network.source in ("labels", "kueue") else network.label_tiers()
        found = {
            each.name: NodeSet(each.name, each.rows, tier.level) for tier in tiers for each in tier.domains
        }
        for name in {each.name for each in self.vertices if each.kind == "domain"} - found.keys():
            found[name] = self._plain(name) or NodeSet(name, self._table.all_rows[:0])
        return dict(sorted(found.items()))

    def domain(self, name: str) -> NodeSet | None:
        return self.domains.get(name) or self._plain(name)

    def domains_of_label(self, label: str) -> list[str]:
        if known := [name for name, place in self.domains.items() if place.label == label and place.tier]:
            return known
        return sorted(f"{label}={value}" for value in self._table.domains(label).values[1:])

    def domains_around(self, row: int) -> list[NodeSet]:
        """Tightest first."""
        return self._by_row.get(row, [])

    def parent(self, place: NodeSet) -> NodeSet | None:
        """The tightest other domain that holds all of its nodes."""
        around = self.domains_around(int(place.rows[0])) if len(place.rows) else []
        wider = (each for each in around if _width(each) > _width(place))
        return next((each for each in wider if np.isin(place.rows, each.rows).all()), None)

    @cached_property
    def children(self) -> dict[str, list[str]]:
        return grouped(
            (parent.name, name) for name, each in self.domains.items() if (parent := self.parent(each))
        )

    @cached_property
    def _by_row(self) -> dict[int, list[NodeSet]]:
        tightest_first = sorted(self.domains.values(), key=_width)
        return grouped((row, place) for place in tightest_first for row in place.rows.tolist())

    def _plain(self, name: str) -> NodeSet | None:
        label, equals, value = name.partition("=")
        domains = self._table.domains(label)
        if not equals or value not in domains.number_of:
            return None
        return NodeSet(name, np.flatnonzero(domains.of_node == domains.number_of[value]))


def _width(place: NodeSet) -> tuple[int, int, str]:
    return len(place.rows), place.tier or 0, place.name
