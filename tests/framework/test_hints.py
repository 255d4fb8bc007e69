"""Which changes wake a pod that a plugin rejected."""

import pytest

from scheduler_core.engine import make_scheduler
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.kinds import from_stored
from tests.support.asking import state_of
from tests.support.builders import HOSTNAME, ZONE, node, pod, pod_affinity, resource, spread

WEB = {"app": "web"}
TAINTED = node("n", taints=[{"key": "gpu", "effect": "NoSchedule"}])
LABELLED = node("n", labels={"rack": "7"})
PULLED = node("n") | {"status": node("n")["status"] | {"images": [{"names": ["web:2"], "sizeBytes": 9}]}}
PLACED, PLACED_WEB = pod("old", nodeName="n"), pod("old", labels=WEB, nodeName="n")
GUARD = pod("old", nodeName="n", affinity=pod_affinity("podAntiAffinity", HOSTNAME, WEB))
SPREADING = pod("p", topologySpreadConstraints=[spread(ZONE, WEB)])
FOLLOWER = pod("p", affinity=pod_affinity("podAffinity", ZONE, WEB))
CLAIMING = pod("p", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "mine"}}])


def claim(name):
    return resource("v1", "PersistentVolumeClaim", name, "default")


def with_port(manifest, port):
    container = manifest["spec"]["containers"][0] | {"ports": [{"containerPort": port, "hostPort": port}]}
    return manifest | {"spec": manifest["spec"] | {"containers": [container]}}


CASES = {
    "a pod leaves": ("NodeResourcesFit", pod("p"), PLACED, None, True),
    "a pod finishes": ("NodeResourcesFit", pod("p"), PLACED, PLACED | {"status": {"phase": "Failed"}}, True),
    "a pod shrinks": ("NodeResourcesFit", pod("p"), PLACED, pod("old", cpu="1m", nodeName="n"), True),
    "a pod starts": ("NodeResourcesFit", pod("p"), PLACED, PLACED | {"status": {"phase": "Running"}}, False),
    "a pod arrives": ("NodeResourcesFit", pod("p"), None, PLACED, False),
    "a pending pod goes": ("NodeResourcesFit", pod("p"), pod("old"), None, False),
    "a large node comes": ("NodeResourcesFit", pod("p", cpu="4"), None, node("n"), True),
    "a small node comes": ("NodeResourcesFit", pod("p", cpu="5"), None, node("n"), False),
    "a node grows": ("NodeResourcesFit", pod("p", cpu="4"), node("n", cpu="2"), node("n"), True),
    "a node gets a label": ("NodeResourcesFit", pod("p"), node("n"), LABELLED, False),
    "a node pulls an image": ("NodeResourcesFit", pod("p"), node("n"), PULLED, False),
    "a gang's node pulls an image": ("Coscheduling", pod("p"), node("n"), PULLED, False),
    "a claim's node pulls an image": ("VolumeBinding", CLAIMING, node("n"), PULLED, False),
    "a port's node gets a label": ("NodePorts", with_port(pod("p"), 80), node("n"), LABELLED, False),
    "a GPU's node gets a label": ("GPUDevices", pod("p"), node("n"), LABELLED, False),
    "a spread's key is set": ("PodTopologySpread", SPREADING, node("n"), node("n", zone="a"), True),
    "no key of a spread is set": ("PodTopologySpread", SPREADING, node("n"), LABELLED, False),
    "an affinity's key is set": ("InterPodAffinity", FOLLOWER, node("n"), node("n", zone="a"), True),
    "no key of an affinity is set": ("InterPodAffinity", FOLLOWER, node("n"), LABELLED, False),
    "uncordon": ("NodeUnschedulable", pod("p"), node("n", unschedulable=True), node("n"), True),
    "cordon": ("NodeUnschedulable", pod("p"), node("n"), node("n", unschedulable=True), False),
    "untaint": ("TaintToleration", pod("p"), TAINTED, node("n"), True),
    "a tainted node comes": ("TaintToleration", pod("p"), None, TAINTED, False),
    "relabel to match": (
        "NodeAffinity",
        pod("p", nodeSelector={ZONE: "a"}),
        node("n"),
        node("n", zone="a"),
        True,
    ),
    "relabel otherwise": (
        "NodeAffinity",
        pod("p", nodeSelector={ZONE: "a"}),
        node("n"),
        node("n", zone="b"),
        False,
    ),
    "the port frees": ("NodePorts", with_port(pod("p"), 80), with_port(PLACED, 80), None, True),
    "another port frees": ("NodePorts", with_port(pod("p"), 80), with_port(PLACED, 81), None, False),
    "a fellow arrives": ("PodTopologySpread", SPREADING, None, PLACED_WEB, True),
    "a stranger arrives": ("PodTopologySpread", SPREADING, None, PLACED, False),
    "its target arrives": ("InterPodAffinity", FOLLOWER, None, PLACED_WEB, True),
    "no target arrives": ("InterPodAffinity", FOLLOWER, None, PLACED, False),
    "its repeller leaves": ("InterPodAffinity", pod("p", labels=WEB), GUARD, None, True),
    "another's repeller leaves": ("InterPodAffinity", pod("p"), GUARD, None, False),
    "its claim comes": ("VolumeBinding", CLAIMING, None, claim("mine"), True),
    "another claim comes": ("VolumeBinding", CLAIMING, None, claim("other"), False),
}


@pytest.mark.parametrize(("plugin", "waiting", "old", "new", "wakes"), CASES.values(), ids=CASES)
def test_a_pod_wakes_only_on_a_change_that_could_help(plugin, waiting, old, new, wakes):
    change = Change(*(each and from_stored(each["kind"], each) for each in (old, new)))
    scheduler, state = make_scheduler(), state_of([node("n")])
    state.apply([change] if new else [])
    helps = scheduler.could_help(state, from_stored("Pod", waiting), [plugin], change)
    assert (scheduler.listens([plugin], change) and helps) is wakes


@pytest.mark.parametrize(
    ("spec", "others", "wakes"),
    [
        ({"cpu": "2"}, [], False),
        ({"cpu": "1"}, [], True),
        ({"cpu": "2", "priority": 1}, [], True),
        ({"cpu": "2", "priority": 1, "preemptionPolicy": "Never"}, [], False),
        ({"cpu": "5", "priority": 1}, [], False),
        ({"cpu": "1"}, [pod("nominee", cpu="1", status={"nominatedNodeName": "n"})], False),
        ({"cpu": "2", "status": {"nominatedNodeName": "n"}}, [], True),
    ],
)
def test_a_pod_that_leaves_wakes_only_those_that_its_node_has_room_for(spec, others, wakes):
    state = state_of([node("n", cpu="4"), pod("stays", cpu="3", nodeName="n"), *others])
    waiting, left = from_stored("Pod", pod("p", **spec)), Change(from_stored("Pod", PLACED), None)
    assert make_scheduler().could_help(state, waiting, ["NodeResourcesFit"], left) is wakes


def test_a_pod_also_waits_for_what_keeps_it_from_preempting():
    guard = pod("guard", cpu="0", priority=9, nodeName="n", affinity=GUARD["spec"]["affinity"])
    state = state_of([node("n", cpu="4"), pod("victim", cpu="4", nodeName="n")])
    state.put(from_stored("Pod", guard))
    decision = make_scheduler().decide(state, from_stored("Pod", pod("p", labels=WEB, priority=1)))
    assert (decision.rejected_by, decision.blocked_by) == ({"NodeResourcesFit"}, {"InterPodAffinity"})
