"""A node's taints follow its cordon and its conditions, however the node is changed."""

import time

import pytest

from api.changes import merge_patch
from scheduler_core.objects.node import CORDON, Node
from scheduler_core.planning.scenarios.model import parse_scenario
from tests.controllers.sandbox import Sandbox, stored
from tests.oracle.controlplane import ControlPlane
from tests.support.asking import answer
from tests.support.builders import node, pod, resource
from tests.support.callers import new_cluster
from tests.support.fix_checks import asked, keeps_promise

GPU = {"key": "gpu", "effect": "PreferNoSchedule"}
TAINT = {"key": CORDON.key, "effect": "NoSchedule", "timeAdded": "2025-01-01T00:00:00Z"}
CORDONED = stored(node("n1", unschedulable=True, taints=[GPU, TAINT]))


def conditions(**statuses):
    return {"status": {"conditions": [{"type": name, "status": each} for name, each in statuses.items()]}}


STEPS = [
    ({"spec": {"unschedulable": True}}, {"unschedulable"}),
    ({"spec": {"taints": []}}, {"unschedulable"}),
    ({"spec": {"unschedulable": False}}, set()),
    ({"spec": {"taints": [TAINT]}}, set()),
    (conditions(Ready="False", DiskPressure="True"), {"not-ready", "disk-pressure"}),
    ({"spec": {"taints": []}}, {"not-ready", "disk-pressure"}),
    (conditions(Ready="Unknown", MemoryPressure="True"), {"unreachable", "memory-pressure"}),
    (conditions(PIDPressure="True", NetworkUnavailable="True"), {"pid-pressure", "network-unavailable"}),
    (conditions(Ready="True"), set()),
]


def no_schedule(manifest):
    taints = manifest.get("spec", {}).get("taints", ())
    return {each["key"].partition("/")[2] for each in taints if each["effect"] == "NoSchedule"}


@pytest.mark.django_db
def test_taints_follow_each_patch():
    prod = new_cluster("prod", stored(node("n1")))
    replies = [prod.patch("nodes/n1/", change) for change, _ in STEPS]
    assert [no_schedule(each["manifest"]) for each in replies] == [taints for _, taints in STEPS]
    assert replies[1]["warnings"] == [f"Node n1: keeps the taint {CORDON.key} while it is cordoned"]
    assert "cordon it instead" in replies[3]["warnings"][0]
    assert not replies[0]["warnings"] + replies[2]["warnings"] + replies[4]["warnings"]


@pytest.mark.tools
def test_the_real_controller_sets_the_same_taints():
    with ControlPlane() as plane, plane.controller_manager(["node-lifecycle-controller"]):
        client = plane.client()
        client.create(manifest := node("n1"))
        for change, taints in STEPS:
            client.patch(manifest, change, "/status" if "status" in change else "")
            deadline = time.monotonic() + 30
            while (real := no_schedule(client.get(manifest))) != taints and time.monotonic() < deadline:
                time.sleep(0.05)
            assert real == taints, change


def test_a_node_that_is_ready_again_loses_both_of_its_taints():
    sick = [{"key": "node.kubernetes.io/unreachable", "effect": each} for each in ("NoSchedule", "NoExecute")]
    down = merge_patch(stored(node("n1", taints=[GPU, *sick])), conditions(Ready="Unknown"))
    sandbox = Sandbox(down)
    sandbox.apply(merge_patch(down, conditions(Ready="True")))
    assert [each.key for each in sandbox.only(Node).spec.taints] == ["gpu"]


@pytest.mark.parametrize("form", [dict, stored])
def test_the_same_input_twice_changes_nothing(form):
    for manifest in (node("n1", unschedulable=True), node("n1", taints=[TAINT])):
        assert not Sandbox(form(manifest)).apply(form(manifest)).changes


@pytest.mark.parametrize(
    "uncordon",
    [
        resource("v1", "Node", "n1", spec={"unschedulable": False}),
        merge_patch(CORDONED, {"spec": {"unschedulable": None}}),
        node("n1", taints=[GPU, TAINT]),
    ],
)
def test_a_manifest_or_a_scenario_uncordons_and_cordons(uncordon):
    sandbox = Sandbox(CORDONED)
    closed = sandbox.only(Node).spec
    sandbox.apply(uncordon)
    assert [each.key for each in sandbox.only(Node).spec.taints] == ["gpu"]
    sandbox.apply(resource("v1", "Node", "n1", spec={"unschedulable": True}))
    assert sandbox.only(Node).spec == closed
    placements = answer([CORDONED], [pod("p")], scenario=parse_scenario([{"apply": uncordon}]))["placements"]
    assert placements[0]["node"] == "n1"


def test_the_fix_that_uncordons_holds():
    fixes = asked([CORDONED], [pod("p")], fixes=True)["placements"][0]["fixes"]
    (fix,) = (each for each in fixes if each["kinds"] == ["uncordon"])
    assert keeps_promise([CORDONED], pod("p"), fix)
