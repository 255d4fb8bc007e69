from collections import Counter
from functools import cache
from itertools import combinations, product
from math import inf
from random import Random

import numpy as np
import pytest

from scheduler_core.framework.recording import RecordingCluster
from scheduler_core.network import Network
from scheduler_core.network.elements import NetworkAssumptions
from scheduler_core.network.graph import graph_of
from scheduler_core.plugins.network_topology.distances import nearest_distance, weighted_distance
from scheduler_core.state import ClusterState
from tests.network.brute_force import Guest, Wires, can_place, hard_terms, holds_of
from tests.support.builders import node
from tests.support.networks import G, Site, pinned

SEEDS = range(60)


def random_site(seed):
    rng = Random(seed)
    wires = Wires.random(rng)
    wires.fastest = cache(wires.fastest)
    return rng, wires, Site(*map(node, wires.nodes), *map(wires.manifest, wires.links))


def passing(site, decision):
    return [name for name, ok in zip(site.state.nodes.names, decision.verdicts.passed(), strict=True) if ok]


def fill(rng, wires, site, count):
    """Yields before each pod is placed, on a random node that will have it. Now and then one leaves."""
    placed = []
    for number in range(count):
        guest = Guest(rng, number)
        feasible = passing(site, site.decide(guest.manifest()))
        yield guest, feasible, placed
        if feasible:
            guest.node = rng.choice(feasible)
            site.place(guest.manifest(**pinned(guest.node)))
            placed.append(guest)
        if placed and rng.random() < 0.15:
            site.delete("Pod", placed.pop(rng.randrange(len(placed))).key)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_filter_passes_exactly_the_nodes_that_brute_force_can_use(seed):
    rng, wires, site = random_site(seed)
    for guest, feasible, placed in fill(rng, wires, site, 9):
        holds = holds_of(site.network)
        assert feasible == [each for each in wires.nodes if can_place(wires, guest, each, placed, holds)]
        check_holds(wires, placed, holds)


def check_holds(wires, placed, holds):
    by_key, loads = {each.key: each for each in placed}, Counter()
    for pair, gigabits, names in holds:
        one, other = (by_key[key].node for key in pair)
        assert set(names) in map(set, wires.fastest(one, other)[1])
        loads.update(dict.fromkeys(names, gigabits))
    assert all(load <= wires.links[name][3] for name, load in loads.items())
    for pair in combinations(placed, 2):
        terms = [each for own, peer in (pair, pair[::-1]) for each in hard_terms(own) if each[0] == peer.app]
        held = sum(gigabits for keys, gigabits, _ in holds if keys == {each.key for each in pair})
        assert max((each[2] for each in terms if not each[3]), default=0) <= held
        assert held <= max((each[2] for each in terms), default=0)


@pytest.mark.parametrize("seed", SEEDS[:40])
def test_a_path_is_the_fastest_and_among_equals_the_widest(seed):
    rng, wires, site = random_site(seed)
    list(fill(rng, wires, site, 4))
    network = site.network
    for source, target in product(wires.nodes, repeat=2):
        least, paths = wires.fastest(source, target)
        path = network.path(source, target)
        assert network.latencies(source)[wires.nodes.index(target)] == least * 1000
        assert (path is None) == (least == inf)
        if path and source != target:
            assert tuple(each.name for each in path.links) in paths
            assert path.free_bps == max(min(network.usage(name).free_bps for name in each) for each in paths)
            assert path.bandwidth_bps == min(wires.links[each.name][3] for each in path.links) * G
            assert [{*pair} for pair in zip(path.vertices, path.vertices[1:], strict=False)] == [
                {*each.ends} for each in path.links
            ]


@pytest.mark.parametrize("seed", SEEDS[:30])
def test_the_distances_that_are_scored_are_those_of_the_paths(seed):
    rng, wires, site = random_site(seed)
    graph = graph_of(site.state, NetworkAssumptions())
    weights = {row: rng.randint(1, 9) for row in rng.sample(range(len(wires.nodes)), 2)}
    true = np.array(
        [[wires.fastest(each, wires.nodes[row])[0] * 1000 for row in weights] for each in wires.nodes]
    )
    every, some = np.isfinite(true).all(axis=1), np.isfinite(true).any(axis=1)
    assert (
        weighted_distance(graph, weights)[0][every].tolist() == (true[every] @ [*weights.values()]).tolist()
    )
    assert nearest_distance(graph, tuple(weights))[0][some].tolist() == true[some].min(axis=1).tolist()


@pytest.mark.parametrize("seed", SEEDS[:40])
def test_a_warm_state_holds_what_a_fresh_one_does_and_forks_leave_it_alone(seed):
    rng, wires, site = random_site(seed)
    keys = []
    for number in range(12):
        guest, roll = Guest(rng, number), rng.random()
        if roll < 0.4:
            site.apply(guest.manifest(on=rng.choice(wires.nodes)))
        elif roll < 0.75 and (decision := site.decide(guest.manifest())).node:
            before = site.network.holds()
            site.scheduler.reserve(RecordingCluster(fork := site.state.fork()), decision)
            assert Network(fork).holds() == Network(ClusterState(fork.catalog)).holds()
            assert site.network.holds() == before
            site.scheduler.reserve(RecordingCluster(site.state), decision)
        elif roll < 0.9 and keys:
            site.delete("Pod", keys.pop(rng.randrange(len(keys))))
        else:
            name = rng.choice(list(wires.links))
            wires.links[name] = (*wires.links[name][:2], rng.choice([5, 10, 40]), rng.choice([1, 10]))
            site.apply(wires.manifest(name))
        keys.append(guest.key)
        warm, fresh = site.network, Network(ClusterState(site.state.catalog))
        assert warm.holds() == fresh.holds()
        assert [warm.usage(name) for name in wires.links] == [fresh.usage(name) for name in wires.links]
        assert warm.broken_rules() == fresh.broken_rules()


@pytest.mark.parametrize("seed", SEEDS[:40])
def test_preemption_finds_a_node_exactly_when_emptying_one_is_enough(seed):
    rng, wires, site = random_site(seed)
    *_, (_, _, placed) = fill(rng, wires, site, 8)
    guest, holds = Guest(rng, 99), holds_of(site.network)
    guest.terms.append((rng.choice("xyz"), None, 2, False))
    target = rng.choice(wires.nodes)
    kept = [each for each in placed if each.node != target]
    left = [each for each in holds if each[0] <= {other.key for other in kept}]
    decision = site.decide(guest.manifest(priorityClassName="system-node-critical", **pinned(target)))
    possible = can_place(wires, guest, target, placed, holds) or can_place(wires, guest, target, kept, left)
    assert bool(decision.node) == possible
    for victim in decision.victims:
        site.delete("Pod", victim.key)
    if decision.node:
        site.scheduler.reserve(RecordingCluster(site.state), decision)
        assert all(site.network.usage(name).utilisation <= 1 for name in wires.links)
