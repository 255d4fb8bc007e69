"""Each node's latency and hops to sets of peers, and the score that follows from them.

The distances depend only on the graph, so replicas share them. Each is worked out per site and then spread
over the nodes, so many peers cost little more than one.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scheduler_core.network.graph import Graph
from scheduler_core.network.rules import TermMatch
from scheduler_core.network.trees import NO_LINK
from scheduler_core.plugins.network_topology.args import ScoreWeights
from scheduler_core.state.arrays import Floats, Ints

NOBODY = -1
SCALE = 1_000_000
"""The cost of a node that is the worst by every measure."""

_SITES_WATCHED = 4

Pull = tuple[int, bool, tuple[int, ...]]
"""A weight, whether only the nearest counts, and the rows of the pods."""


def too_far_from(graph: Graph, limits: Mapping[int, float]) -> Ints:
    """Per node, the row of a peer that is beyond its limit, or NOBODY."""
    culprits, slack = _least(graph, {row: -limit for row, limit in limits.items()}, -1)
    blamed = np.where(graph.uplink_latency > slack[graph.site_of], culprits[graph.site_of], NOBODY)
    for row in limits:
        if blamed[row] == row:
            late = (peer for peer, limit in limits.items() if graph.latency_between(peer, row) > limit)
            blamed[row] = next(late, NOBODY)
    return blamed


class NearestPeers(NamedTuple):
    """For each node, the nearest of some peers and the latency to it."""

    peer: Ints
    latency: Floats


def nearest(graph: Graph, rows: tuple[int, ...]) -> NearestPeers:
    def find() -> NearestPeers:
        peers, latency = _least(graph, dict.fromkeys(rows, 0), 1)
        found = NearestPeers(peers[graph.site_of], latency[graph.site_of] + graph.uplink_latency)
        found.peer[list(rows)], found.latency[list(rows)] = rows, 0
        return found

    return graph.memo.get(("nearest", rows), find)


def _least(graph: Graph, offsets: Mapping[int, float], sign: int) -> tuple[Ints, Floats]:
    """Per site, the peer for which sign * (latency + offset) is least, and that amount."""
    best: dict[int, tuple[float, int]] = {}
    for row, offset in offsets.items():
        site, own = graph.site_of.item(row), (sign * (graph.uplink_latency.item(row) + offset), row)
        best[site] = min(own, best.get(site, own))
    peers = np.full(graph.core.site_count, next(iter(offsets)))
    least = np.full(graph.core.site_count, np.inf)
    for base, row in best.values():
        amounts = base + sign * graph.tree(row).latency
        np.putmask(peers, amounts < least, row)
        np.minimum(least, amounts, out=least)
    return peers, least


def slowest_links(graph: Graph, blamed: Ints) -> Ints:
    """Per node, the slowest link of its path to the blamed peer; NO_LINK without a path."""
    links = np.full(graph.size, NO_LINK)
    for peer in np.flatnonzero(np.bincount(blamed + 1)[1:]).tolist():
        tree, rows = graph.tree(peer), np.flatnonzero(blamed == peer)
        sites = graph.site_of[rows]
        slowest = tree.slowest[sites]
        for other in (graph.uplink[peer], graph.uplink[rows]):
            slower = (graph.latency[other] > graph.latency[slowest]) | (slowest == NO_LINK)
            slowest = np.where(slower, other, slowest)
        links[rows] = np.where(tree.latency[sites] < np.inf, slowest, NO_LINK)
    return links


def weighted_distance(graph: Graph, weights: Mapping[int, float]) -> tuple[Floats, Floats]:
    """Per node, the weighted sums of its latency and of its hops to these rows."""
    rows, amounts = np.array(list(weights)), np.array(list(weights.values()))
    sites: dict[int, list[float]] = {}
    for row, weight in weights.items():
        sites.setdefault(graph.site_of.item(row), [row, 0])[1] += weight
    inner = sum(weight * graph.tree(int(row)).costs for row, weight in sites.values())
    columns = []
    for per_site, own in zip(np.asarray(inner), (graph.uplink_latency, graph.uplink_hops), strict=True):
        column = (per_site + own[rows] @ amounts)[graph.site_of] + own * amounts.sum()
        # A peer on the node itself is reached without the two uplinks.
        column[rows] -= 2 * own[rows] * amounts
        columns.append(column)
    return columns[0], columns[1]


def nearest_distance(graph: Graph, rows: tuple[int, ...]) -> tuple[Floats, Floats]:
    """Per node, its latency and its hops to the nearest of these rows."""
    peers = _least(graph, dict.fromkeys(rows, 0), 1)[0]
    inner = np.zeros((2, graph.core.site_count))
    for peer in np.unique(peers).tolist():
        own = np.array([[graph.uplink_latency[peer]], [graph.uplink_hops[peer]]])
        np.copyto(inner, graph.tree(peer).costs + own, where=peers == peer)
    latency = inner[0][graph.site_of] + graph.uplink_latency
    hops = inner[1][graph.site_of] + graph.uplink_hops
    latency[list(rows)] = hops[list(rows)] = 0
    return latency, hops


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
