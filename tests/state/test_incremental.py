"""A state that has followed any sequence of changes answers as one built from scratch."""

import random

import msgspec
import pytest

from scheduler_core.engine import make_scheduler
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.kinds import from_stored
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.state import ClusterState, arrays, columns
from tests.support.asking import profile
from tests.support.builders import HOSTNAME, ZONE, node, pod, pod_affinity, resource, spread

APPS = ["web", "db", "etl"]


class World(random.Random):
    def node(self):
        taints = [{"key": "spot", "effect": self.choice(["NoSchedule", "PreferNoSchedule"])}]
        spec = self.choice([{}, {}, {}, {"taints": taints}, {"unschedulable": True}])
        return node(
            f"n{self.randrange(12)}", cpu=self.choice("468"), zone=self.choice(["a", "b", "c", None]), **spec
        )

    def pod(self, name, **spec):
        app, other, key = self.choice(APPS), {"app": self.choice(APPS)}, self.choice([ZONE, HOSTNAME])
        side, weight = self.choice(["podAffinity", "podAntiAffinity"]), self.choice([None, 10, 50])
        spec |= self.choice(
            [
                {},
                {},
                {"topologySpreadConstraints": [spread(key, {"app": app}, hard=self.random() < 0.6)]},
                {"affinity": pod_affinity(side, key, other, weight)},
                {
                    "affinity": pod_affinity(
                        side, key, other, weight, namespaceSelector={"matchLabels": {"t": "x"}}
                    )
                },
                {"volumes": [{"name": "v", "awsElasticBlockStore": {"volumeID": self.choice("xy")}}]},
            ]
        )
        namespace, priority = self.choice(["default", "shop"]), self.choice([0, 10, 100])
        manifest = pod(name, namespace, {"app": app}, cpu=self.choice("123"), priority=priority, **spec)
        if self.random() < 0.15:
            manifest["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
        return manifest

    def resident(self):
        manifest, place = self.pod(f"p{self.randrange(30)}"), f"n{self.randrange(13)}"
        if self.random() < 0.1:
            return manifest | {"status": {"nominatedNodeName": place}}
        manifest["spec"]["nodeName"] = place
        if self.random() < 0.1:
            manifest["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
        started = f"2026-01-01T00:{self.randrange(60):02}:00Z"
        return manifest | {
            "status": {"phase": self.choice(["Running"] * 9 + ["Succeeded"]), "startTime": started}
        }

    def other(self):
        selector = {"matchLabels": {"app": self.choice(APPS)}}
        status = {"disruptionsAllowed": self.randrange(2)}
        return self.choice(
            [
                resource(
                    "policy/v1",
                    "PodDisruptionBudget",
                    "b",
                    "shop",
                    spec={"selector": selector},
                    status=status,
                ),
                resource("v1", "Service", "s", "default", spec={"selector": selector["matchLabels"]}),
                resource("v1", "Namespace", "shop", labels={"t": self.choice("xy")}),
            ]
        )

    def change(self, state):
        objects = list(state.catalog)
        if objects and self.random() < 0.15:
            state.delete(self.choice(objects).ref)
        else:
            state.put(typed(self.choices([self.resident, self.node, self.other], [14, 1, 1])[0]()))


def typed(manifest):
    return from_stored(manifest["kind"], manifest)


def verdicts(state, probes):
    scheduler, results = make_scheduler(), []
    for probe in probes:
        decision = scheduler.decide(state, probe)
        assert decision.outcome != "error", decision.message
        explanation, report = decision.explanation(), msgspec.to_builtins(decision.preemption)
        results.append(
            (decision.outcome, decision.node, decision.message, report, explanation and explanation.nodes())
        )
    return results


def rebuilt(state):
    return ClusterState(Catalog(list(state.catalog)))


def populated(world):
    manifests = [world.node() for _ in range(20)] + [world.resident() for _ in range(40)]
    return ClusterState(Catalog(map(typed, manifests))), [typed(world.pod(f"probe-{i}")) for i in range(8)]


@pytest.mark.parametrize("seed", range(10))
def test_a_warm_state_answers_as_a_fresh_one_after_any_changes(seed):
    world = World(seed)
    state, probes = populated(world)
    for _ in range(20):
        for _ in range(world.choice([1, 1, 2, 5])):
            world.change(state)
        fresh = rebuilt(state)
        assert verdicts(state, probes) == verdicts(fresh, probes)
        assert [state.requested_on(each.name) for each in state.catalog.all(Node)] == [
            fresh.requested_on(name) for name in fresh.nodes.names
        ]


@pytest.mark.parametrize("seed", range(3))
def test_caches_that_overflow_change_no_answer(seed, monkeypatch):
    world = World(seed)
    monkeypatch.setattr(columns, "cache_capacity", lambda _: 3)
    monkeypatch.setattr(columns, "_JOURNAL_LENGTH", 4)
    state, probes = populated(world)
    for _ in range(12):
        world.change(state)
        state.nodes.memo = arrays.Memo(3)
        assert verdicts(state, probes) == verdicts(rebuilt(state), probes)


@pytest.mark.parametrize("seed", range(4))
def test_a_fork_and_its_base_never_see_each_others_changes(seed):
    world = World(seed)
    base, probes = populated(world)
    verdicts(base, probes)
    fork = base.fork()
    for _ in range(6):
        for changing, still in ((fork, base), (base, fork)):
            before = verdicts(still, probes), list(still.catalog)
            for _ in range(3):
                world.change(changing)
            assert verdicts(changing, probes) == verdicts(rebuilt(changing), probes)
            assert (verdicts(still, probes), list(still.catalog)) == before


def test_pods_of_a_node_that_returns_take_room_again():
    state = ClusterState(Catalog(map(typed, [node("n", cpu="2"), pod("old", cpu="2", nodeName="n")])))
    machine, probe = state.get(Node, "n"), typed(pod("new"))
    state.delete(machine.ref)
    assert make_scheduler().decide(state, probe).message == "no nodes available to schedule pods"
    state.put(machine)
    assert make_scheduler().decide(state, probe).outcome == "unschedulable"
    state.delete(state.get(Pod, "default/old").ref)
    assert make_scheduler().decide(state, probe).node == "n"


@pytest.mark.parametrize("strategy", ["LeastAllocated", "MostAllocated"])
def test_a_run_of_replicas_scores_as_if_each_were_the_first(strategy):
    world = World(strategy)
    scheduler = make_scheduler(profile({"NodeResourcesFit": {"scoringStrategy": {"type": strategy}}}))
    state = ClusterState(Catalog(typed(node(f"n{i}", cpu=world.choice("3468"))) for i in range(40)))
    for index in range(220):
        replica = typed(pod(f"replica-{index}", cpu=world.choice(["700m"] * 19 + ["2"])))
        warm = scheduler.decide(state, replica)
        assert warm.explanation().nodes() == scheduler.decide(rebuilt(state), replica).explanation().nodes()
        # Once as a question places it, or twice as a sandbox places and then starts it.
        for _ in range(world.choice([1, 1, 2]) if warm.node else 0):
            state.put(replica.on_node(warm.node))
        if world.random() < 0.05:
            state.delete(world.choice(state.catalog.all(Pod)).ref)
