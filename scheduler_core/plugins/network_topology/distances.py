"""Columns of latency and hops to sets of nodes. They depend on the graph alone, so replicas share them.

Each is worked out per site and only then spread over the nodes, so many peers cost little more than one.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from scheduler_core.network.graph import Graph
from scheduler_core.network.trees import NO_LINK, Floats
from scheduler_core.state.arrays import Ints

NOBODY = -1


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
    latency, hops = (
        inner[0][graph.site_of] + graph.uplink_latency,
        inner[1][graph.site_of] + graph.uplink_hops,
    )
    latency[list(rows)] = hops[list(rows)] = 0
    return latency, hops
