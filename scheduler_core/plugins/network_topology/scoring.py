"""How far each node is from the pods that a pod is drawn to. Lower is better."""

from collections.abc import Sequence

import numpy as np

from scheduler_core.network.graph import Graph
from scheduler_core.network.rules import TermMatch
from scheduler_core.network.trees import Floats
from scheduler_core.plugins.network_topology.args import ScoreWeights
from scheduler_core.plugins.network_topology.distances import nearest_distance, weighted_distance

SCALE = 1_000_000
"""The cost of a node that is the worst by every measure."""

_SITES_WATCHED = 4

Pull = tuple[int, bool, tuple[int, ...]]
"""A weight, whether only the nearest counts, and the rows of the pods."""


def pulls_of(term_matches: Sequence[TermMatch], pod: str) -> tuple[Pull, ...]:
    pulls = (
        (term.weight, term.any_peer and own, tuple(each.row for each in others if each.key != pod))
        for term, others, own in term_matches
        if term.weight
    )
    return tuple(each for each in pulls if each[2])


def remoteness(graph: Graph, pulls: tuple[Pull, ...], weights: ScoreWeights, used: Floats | None) -> Floats:
    total = max(weights.latency + weights.distance + weights.utilisation, 1)

    def find() -> tuple[Floats, list[int]]:
        latency, hops = _distances(graph, pulls)
        column = latency * (weights.latency * SCALE / total / max(latency.max(), 1))
        column += hops * (weights.distance * SCALE / total / max(hops.max(), 1))
        return column, _watched(graph, pulls)

    column, watched = graph.memo.get(("remoteness", pulls, weights), find)
    if used is None or not weights.utilisation:
        return column
    return column + _utilisation(graph, watched, used) * (weights.utilisation * SCALE / total)


def _distances(graph: Graph, pulls: tuple[Pull, ...]) -> tuple[Floats, Floats]:
    """A term's weight is shared among its pods, so one with many peers does not drown out the others."""
    shares: dict[int, float] = {}
    parts = []
    for weight, only_nearest, rows in pulls:
        if only_nearest:
            latency, hops = nearest_distance(graph, rows)
            parts.append((weight * latency, weight * hops))
        for row in () if only_nearest else rows:
            shares[row] = shares.get(row, 0) + weight / len(rows)
    if shares:
        parts.append(weighted_distance(graph, shares))
    latency, hops = parts[0]
    for more_latency, more_hops in parts[1:]:
        latency, hops = latency + more_latency, hops + more_hops
    return latency, hops


def _watched(graph: Graph, pulls: tuple[Pull, ...]) -> list[int]:
    """One row for each of the few sites that have the most weight."""
    sites: dict[int, list[float]] = {}
    for weight, _, rows in pulls:
        for row in rows:
            sites.setdefault(graph.site_of.item(row), [0, row])[0] -= weight / len(rows)
    return [int(row) for _, row in sorted(sites.values())[:_SITES_WATCHED]]


def _utilisation(graph: Graph, watched: list[int], used: Floats) -> Floats:
    """Per node, the share held of the fullest link on its way to the watched sites."""
    inner = graph.tree(watched[0]).highest(used)
    for row in watched[1:]:
        np.maximum(inner, graph.tree(row).highest(used), out=inner)
    column: Floats = np.maximum(inner.take(graph.site_of), used.take(graph.uplink))
    if len(watched) == 1:
        column[watched[0]] = 0
    return column
