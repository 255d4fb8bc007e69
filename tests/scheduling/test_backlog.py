"""Waking few pods must leave none asleep that could be placed."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from scheduler_core.engine import make_scheduler
from scheduler_core.objects.kinds import from_stored
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.scheduling.loop import SchedulerLoop
from scheduler_core.scheduling.placement import LoopHooks, LoopSettings, Mode
from scheduler_core.sdk import Plugin, Reads, Rejection
from scheduler_core.state import ClusterState
from tests.support.asking import enabled, profile
from tests.support.builders import HOSTNAME, ZONE, node, pod, pod_affinity, spread

START = datetime(2030, 1, 1, tzinfo=UTC)
SCHEDULER = make_scheduler()
TAINT = {"key": "reserved", "effect": "NoSchedule"}


class Cluster(LoopHooks):
    """A loop whose clock never reaches the five-minute flush, so only hints wake pods."""

    def __init__(self, rng=None, scheduler=SCHEDULER):
        self.state, self.rng, self.now, self.revision, self.tried = ClusterState(), rng, START, 0, []
        self.loop = SchedulerLoop(self.state, scheduler, LoopSettings(Mode.SANDBOX), START, hooks=self)

    def should_stop(self, attempts):
        return bool(self.rng) and self.rng.random() < 0.2

    def put(self, *manifests):
        self.observe([self.state.put(from_stored(each["kind"], each)) for each in manifests])

    def delete(self, name):
        self.observe([self.state.delete(self.state.get(Pod, f"default/{name}").ref)])

    def observe(self, changes):
        self.revision += 1
        self.loop.observe(changes, self.now, self.revision)

    def rest(self):
        """Runs until no pod is awake, and returns the names of those that were tried."""
        tried = []
        while (due := self.loop.due_at(self.now)) and due < self.now + timedelta(seconds=12):
            self.now = max(self.now, due)
            cycle = self.loop.plan(self.now)
            if self.rng and self.rng.random() < 0.15:
                self.loop.discard(cycle)
                continue
            self.revision += 1
            self.loop.accept(cycle, self.revision)
            tried += (each.placement.pod.name for each in cycle.attempts)
        return tried

    def pending(self):
        return [each for each in self.state.catalog.all(Pod) if each.pending]


def random_node(rng, name):
    return node(
        name,
        str(rng.choice([4, 4, 6])),
        zone=rng.choice("ab"),
        labels={"disk": rng.choice(["ssd", "hdd"]), "rack": rng.choice("12")},
        taints=[TAINT] * (rng.random() < 0.2),
        unschedulable=rng.random() < 0.1,
    )


def random_template(rng):
    other, key = {"app": rng.choice("xyz")}, rng.choice([HOSTNAME, ZONE, "rack"])
    rules = [
        {},
        {},
        {"nodeSelector": {"disk": "ssd"}},
        {"tolerations": [{"key": "reserved", "operator": "Exists"}]},
        {"affinity": pod_affinity("podAntiAffinity", key, other)},
        {"affinity": pod_affinity("podAffinity", key, other)},
        {"topologySpreadConstraints": [spread(key, other)]},
        {"preemptionPolicy": "Never"},
    ]
    size = {"cpu": str(rng.randint(1, 4)), "priority": rng.choice([0, 0, 1, 2])}
    if rng.random() < 0.2:
        ports, requests = [{"containerPort": 80, "hostPort": 80}], {"requests": {"cpu": size.pop("cpu")}}
        size["containers"] = [{"name": "main", "image": "app:1", "ports": ports, "resources": requests}]
    return size | rng.choice(rules) | rng.choice(rules)


def random_change(rng, cluster, templates, step):
    state, pods = cluster.state, sorted(cluster.state.catalog.all(Pod), key=lambda each: each.key)
    placed = [each for each in pods if not each.pending]
    match rng.choice(["pods", "node", "leave"] * 2 + ["withdraw", "relabel", "shrink", "lose node"]):
        case "pods":
            spec, names = rng.choice(templates), [f"p{step}-{each}" for each in range(rng.randint(1, 4))]
            cluster.put(*(pod(name, labels={"app": rng.choice("xxyz")}, **spec) for name in names))
        case "node":
            cluster.put(random_node(rng, f"n{rng.randrange(4)}"))
        case "lose node" if lost := state.get(Node, f"n{rng.randrange(4)}"):
            cluster.observe([state.delete(lost.ref)])
        case "leave" if placed:
            cluster.delete(rng.choice(placed).name)
        case "withdraw" if pods:
            cluster.delete(rng.choice(pods).name)
        case "relabel" if pods:
            old = rng.choice(pods)
            metadata = replace(old.metadata, labels={"app": rng.choice("xyz")})
            cluster.observe([state.put(replace(old, metadata=metadata))])
        case "shrink" if placed:
            old, small = rng.choice(placed), from_stored("Pod", pod("small", cpu="1"))
            resized = replace(old.spec.containers[0], resources=small.spec.containers[0].resources)
            cluster.observe([state.put(replace(old, spec=replace(old.spec, containers=(resized,))))])


@pytest.mark.parametrize("seed", range(20))
def test_no_pod_that_could_be_placed_is_left_asleep(seed):
    rng = random.Random(seed)
    cluster, templates = Cluster(rng), [random_template(rng) for _ in range(4)]
    cluster.put(*(random_node(rng, f"n{index}") for index in range(3)))
    for step in range(40):
        random_change(rng, cluster, templates, step)
        if rng.random() < 0.6:
            cluster.rest()
            for waiting in cluster.pending():
                assert SCHEDULER.decide(cluster.state, waiting).outcome == "unschedulable", (
                    step,
                    waiting.key,
                )
    assert cluster.now < START + timedelta(minutes=5)


@pytest.fixture
def full():
    """Two nodes with 100m free each once `small` has gone."""
    cluster = Cluster()
    cluster.put(node("n0", "4100m"), node("n1", "4100m"), pod("small", cpu="100m", nodeName="n0"))
    cluster.put(*(pod(f"old{index}", cpu="4", nodeName=f"n{index}") for index in range(2)))
    return cluster


def test_equal_pods_take_freed_room_in_their_order_and_ahead_of_lower_priorities(full):
    high = {"cpu": "2", "priority": 1, "preemptionPolicy": "Never"}
    full.put(pod("low", cpu="2"), *(pod(f"p{index}", **high) for index in range(9)))
    full.rest()
    full.now += timedelta(minutes=6)
    assert full.rest() == ["p0", "low"]
    full.now += timedelta(seconds=20)
    full.delete("old0")
    assert full.rest() == ["p0", "p1"]


def test_pods_of_many_sizes_are_not_tried_once_the_room_is_taken(full):
    full.put(*(pod(f"p{index}", cpu=f"{3000 + index}m") for index in range(50)))
    full.rest()
    full.delete("small")
    assert full.rest() == []
    full.delete("old0")
    assert full.rest() == ["p0"]


def test_labels_that_no_rejecting_plugin_reads_do_not_tell_pods_apart(full):
    full.put(*(pod(f"p{index}", cpu="4", labels={"job": str(index)}) for index in range(50)))
    full.rest()
    full.now += timedelta(minutes=6)
    assert full.rest() == ["p0"]


def test_a_flush_of_many_shapes_lets_a_new_pod_in_between(full, monkeypatch):
    monkeypatch.setattr("scheduler_core.scheduling.queue.FLUSHED_AT_ONCE", 5)
    full.put(*(pod(f"p{index}", cpu=f"{3000 + index}m") for index in range(50)))
    full.rest()
    full.now += timedelta(minutes=6)
    full.put(pod("new", cpu="10m"))
    tried = full.rest()
    assert (tried.index("new"), len(tried)) == (5, 51)


def test_equals_take_their_leaders_new_reasons_untried(full):
    full.put(*(pod(f"p{index}", cpu="4", nodeSelector={"disk": "ssd"}) for index in range(9)))
    full.rest()
    full.put(node("n0", "4100m", labels={"disk": "ssd"}))
    assert full.rest() == ["p0"]
    assert Counter("Insufficient cpu" in each.message for each in full.loop.queue) == {True: 9}
    full.delete("old0")
    assert full.rest() == ["p0"]
    assert len(full.pending()) == 8


def test_a_leader_that_is_deleted_while_its_cycle_is_stored_leaves_no_entry_behind():
    cluster = Cluster()
    cluster.put(node("n0", "4"), pod("old", cpu="4", nodeName="n0"), pod("a", cpu="3"), pod("b", cpu="3500m"))
    cluster.rest()
    cluster.now += timedelta(seconds=20)
    cluster.delete("old")
    cycle = cluster.loop.plan(cluster.now)
    cluster.delete("b")
    cluster.put(pod("b", cpu="3500m"))
    cluster.loop.accept(cycle, cluster.revision + 1)
    assert cluster.rest() == ["b"]


class Ticket(Plugin):
    """Its filter reads only nodes, but its PreFilter reads an annotation that its signature leaves out."""

    name = "Ticket"
    reads = Reads.NODES

    def pre_filter(self, cycle):
        called = {each.metadata.labels.get("ticket") for each in cycle.state.catalog.all(Node)}
        is_called = cycle.pod.metadata.annotations["ticket"] in called
        return None if is_called else Rejection.of("NotCalled", "its ticket is not called", unresolvable=True)

    def filter(self, cycle, nodes):
        return None


def test_a_plugins_signature_does_not_speak_for_its_pre_filter():
    cluster = Cluster(scheduler=make_scheduler(profile(multiPoint=enabled("Ticket")), plugins=[Ticket]))
    cluster.put(node("n"), *(pod(name, annotations={"ticket": name}) for name in "ab"))
    cluster.rest()
    cluster.put(node("n", labels={"ticket": "b"}))
    cluster.rest()
    assert [each.name for each in cluster.pending()] == ["a"]
