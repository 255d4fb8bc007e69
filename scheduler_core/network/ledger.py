"""The bandwidth that pairs of placed pods hold.

It follows from the objects alone, whatever the order in which they came, so every fork and process agrees.
The rules say which pairs hold how much. The record on the later pod says along which path, and for
`match: Any` with which peer. Without a record that still holds, the choice depends on no other pair.
"""

from collections.abc import Iterable
from copy import copy
from functools import partial
from typing import NamedTuple, Self
from zlib import crc32

import numpy as np
from rpds import HashTrieMap

from scheduler_core.network.app_groups import AppGroups
from scheduler_core.network.elements import NetworkAssumptions
from scheduler_core.network.graph import Graph, graph_of
from scheduler_core.network.rules import PlacedPod, TermFinder
from scheduler_core.network.trees import Route
from scheduler_core.objects.network_annotations import HeldPath, path_record
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Floats
from scheduler_core.state.index_entries import NetworkTerm
from scheduler_core.state.pod_info import PodInfo

_MAX_UNSETTLED = 20_000


class Flow(NamedTuple):
    """The bandwidth that one pair of pods holds, in both directions of each link on its route."""

    source: str
    target: str
    bandwidth_bps: int
    route: Route
    recorded: bool
    """Whether this is the path that was reserved, and not one worked out since."""


_NO_FLOWS: "HashTrieMap[str, Flow]" = HashTrieMap()


def ledger_of(state: ClusterState, assumptions: NetworkAssumptions, without: str = "") -> "BandwidthLedger":
    """The state's ledger, valid until the state changes. The pod `without` is treated as not placed."""
    ledger = state.derived_index(BandwidthLedger, assumptions)
    ledger.settle(state, without)
    return ledger


class BandwidthLedger:
    """An index of the bandwidth that placed pods hold, by link and by pair. `settle` brings it up to date."""

    graph: Graph
    free: Floats
    """Per link. Negative where a link has been narrowed or must carry another's paths."""
    used: Floats
    """Per link, the share that is held, up to 1."""

    def __init__(self, assumptions: NetworkAssumptions) -> None:
        self.setting = assumptions
        self._basis: tuple[Graph, AppGroups] | None = None
        self._flows: HashTrieMap[str, HashTrieMap[str, Flow]] = HashTrieMap()
        self._unsettled: set[str] = set()
        self.version = object()

    def follow(self, pod: PodInfo) -> None:
        if self._basis:
            self._unsettled.add(pod.key)
            if len(self._unsettled) > _MAX_UNSETTLED:
                self._basis = None

    def fork(self, state: ClusterState) -> Self:
        self.settle(state)
        fork = copy(self)
        fork.free, fork.used, fork._unsettled = self.free.copy(), self.used.copy(), set()
        return fork

    @property
    def in_use(self) -> bool:
        return bool(self._flows)

    def flows_of(self, key: str) -> "HashTrieMap[str, Flow]":
        """One pod's flows, by the other pod's key."""
        return self._flows.get(key, _NO_FLOWS)

    def flows(self) -> list[Flow]:
        return sorted(
            flow for key, each in self._flows.items() for flow in each.values() if flow.source == key
        )

    def awaits_only(self, key: str) -> bool:
        """Whether no other pod has come, gone or changed since it was settled."""
        return self._basis is not None and self._unsettled <= {key}

    def settle(self, state: ClusterState, without: str = "") -> None:
        rules, graph = TermFinder(state), graph_of(state, self.setting)
        if self._basis != (graph, rules.groups):
            self._basis, self.graph = (graph, rules.groups), graph
            self._flows = HashTrieMap()
            self.free, self.used = graph.capacity.copy(), np.zeros_like(graph.capacity)
            self._unsettled = {each.key for each in rules.with_terms()}
        keys, self._unsettled = self._unsettled, set()
        if without and (keys or without in self._flows):
            keys.add(without)
            self._unsettled.add(without)
        self.version = object() if keys - {without} else self.version
        if keys:
            self._revise(_FlowCalculator(rules, graph, without), keys)

    def take_record(self, key: str, flows: Iterable[Flow]) -> None:
        """Saves reading back the record that Reserve has just written for a pod that held nothing."""
        self._unsettled.discard(key)
        self.version = object()
        for flow in flows:
            self._enter(flow, 1)

    def _revise(self, calculator: "_FlowCalculator", keys: set[str]) -> None:
        has_terms = TermFinder.in_use(calculator.rules.state)
        pods = [pod for key in keys if (pod := calculator.find(key))] if has_terms else []
        # A pod without a record holds bandwidth to its nearest peer, which may now be another.
        choosers = {other for key in keys for other, flow in self.flows_of(key).items() if not flow.recorded}
        choosers.update(each.key for pod in pods for each in calculator.who_might_choose(pod))
        pods += [pod for key in choosers - keys if (pod := calculator.find(key)) and calculator.choices(pod)]
        for key in keys.union(pod.key for pod in pods):
            for flow in self.flows_of(key).values():
                self._enter(flow, -1)
        for pod in pods:
            for flow in calculator.flows(pod, self.flows_of(pod.key)):
                self._enter(flow, 1)

    def _enter(self, flow: Flow, sign: int) -> None:
        for link in flow.route:
            free = self.free[link] = self.free.item(link) - sign * flow.bandwidth_bps
            capacity = self.graph.capacity.item(link)
            self.used[link] = (capacity - free) / max(capacity, capacity - free, 1)
        for key, other in ((flow.source, flow.target), (flow.target, flow.source)):
            own = self.flows_of(key).insert(other, flow) if sign > 0 else self.flows_of(key).discard(other)
            self._flows = self._flows.insert(key, own) if own else self._flows.discard(key)


class _FlowCalculator:
    """Works out each pair's flow from the pods' terms and path records."""

    def __init__(self, rules: TermFinder, graph: Graph, without: str) -> None:
        self.rules = rules
        self._graph = graph
        self._without = without
        self._choices: dict[str, dict[str, int]] = {}

    def find(self, key: str) -> PlacedPod | None:
        return self.rules.placed(key) if key != self._without else None

    def flows(self, pod: PlacedPod, known: "HashTrieMap[str, Flow]") -> list[Flow]:
        pairs: dict[str, tuple[PlacedPod, list[NetworkTerm]]] = {}
        for term, others, _ in self.rules.term_matches(pod.info):
            for other in others if term.min_bandwidth_bps else ():
                if other.key not in (pod.key, self._without) and other.key not in known:
                    pairs.setdefault(other.key, (other, []))[1].append(term)
        flows = (self._flow(min(pod, other), max(pod, other), terms) for other, terms in pairs.values())
        return [each for each in flows if each]

    def who_might_choose(self, pod: PlacedPod) -> list[PlacedPod]:
        if path_record(pod.info.pod):
            return []
        return [
            other
            for term, others, own in self.rules.term_matches(pod.info)
            if not own and term.any_peer and term.min_bandwidth_bps
            for other in others
        ]

    def choices(self, pod: PlacedPod) -> dict[str, int]:
        """The bandwidth that a pod with no path record holds for its `Any` terms, by chosen peer."""
        if pod.key not in self._choices:
            chosen = self._choices[pod.key] = {}
            for term in () if path_record(pod.info.pod) else self.rules.terms_of(pod.info):
                if term.any_peer and term.min_bandwidth_bps and (peer := self._nearest(pod, term)):
                    chosen[peer] = max(chosen.get(peer, 0), term.min_bandwidth_bps)
        return self._choices[pod.key]

    def _nearest(self, pod: PlacedPod, term: NetworkTerm) -> str | None:
        peers = [
            (self._graph.latency_between(pod.row, each.row), each.row != pod.row, each.key)
            for each in self.rules.matching(term.peers)
            if each.key not in (pod.key, self._without) and not path_record(each.info.pod)
        ]
        return min(peers)[2] if peers else None

    def _flow(self, one: PlacedPod, other: PlacedPod, terms: list[NetworkTerm]) -> Flow | None:
        if (held := _held(one, other)) is None and (held := _held(other, one)):
            one, other = other, one
        amount = max((term.min_bandwidth_bps for term in terms if not term.any_peer), default=0)
        if held:
            amount = max(amount, min(held.bandwidth, max(term.min_bandwidth_bps for term in terms)))
        elif any(term.any_peer for term in terms):
            amount = max(amount, self.choices(one).get(other.key, 0), self.choices(other).get(one.key, 0))
        if not amount:
            return None
        graph = self._graph
        if held and all(name in graph.link_numbers for name in held.links):
            route = tuple(graph.link_numbers[name] for name in held.links)
            if graph.is_route(one.row, other.row, route):
                return Flow(one.key, other.key, amount, route, True)
        salt = crc32(f"{one.key} {other.key}".encode())
        hashed = graph.route(one.row, other.row, partial(_hashed_width, graph, salt))
        return Flow(one.key, other.key, amount, hashed or (), False)


def _held(pod: PlacedPod, peer: PlacedPod) -> HeldPath | None:
    record, other = path_record(pod.info.pod), peer.info.pod
    held = record.peers.get(peer.key) if record else None
    return held if held and held.uid == other.metadata.uid and held.node == other.spec.node_name else None


def _hashed_width(graph: Graph, salt: int, number: int) -> float:
    """A link's width with a small hashed offset, which spreads pairs over equal paths as switches do."""
    link = graph.links[number]
    # A CRC is linear, so without the multiplication every pair would rank the links in few orders.
    lot = crc32(link.name.encode(), salt) * 0x9E3779B1 % 2**32
    return link.bandwidth_bps + lot / 2**33
