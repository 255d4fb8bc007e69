"""The diagnosis of a preemption. The recorded corpus holds its choices to kube-scheduler's."""

import pytest

from tests.support.asking import answer, placement, profile
from tests.support.builders import HOSTNAME, ZONE, node, pod, priority_class, resource, spread

CLASSES = [priority_class("low", 1), priority_class("mid", 5), priority_class("high", 10)]
WEB = {"app": "web"}


def running(name, on, cpu="4", priority="low", minute=0, **rest):
    status = {"phase": "Running", "startTime": f"2026-01-01T00:{minute:02}:00Z"}
    return pod(name, cpu=cpu, nodeName=on, priorityClassName=priority, status=status, **rest)


def urgent(name="urgent", cpu="4", **rest):
    return pod(name, cpu=cpu, priorityClassName="high", **rest)


def budget(allowed):
    spec = {"selector": {"matchLabels": WEB}, "minAvailable": 1}
    return resource(
        "policy/v1",
        "PodDisruptionBudget",
        "web",
        "default",
        spec=spec,
        status={"disruptionsAllowed": allowed},
    )


@pytest.mark.parametrize(
    ("rule", "pods"),
    [
        (
            "FewestBudgetViolations",
            [running("x", "a", labels=WEB), running("y", "b", priority="mid"), budget(0)],
        ),
        ("LowestTopPriority", [running("x", "a", priority="mid"), running("y", "b")]),
        ("LowestPrioritySum", [running("w", "a", "2"), running("x", "a", "2"), running("y", "b")]),
        ("LatestStart", [running("x", "a", minute=1), running("y", "b", minute=2)]),
    ],
)
def test_the_report_names_the_rule_that_picked_the_winner(rule, pods):
    report = placement([*CLASSES, node("a"), node("b"), *pods], urgent())["preemption"]
    assert report["rule"]["code"] == rule
    assert [(each["node"], each["lost_by"]) for each in report["candidates"]] == [("b", ""), ("a", rule)]
    assert [each["pod"] for each in report["victims"]] == ["default/y"]


def test_the_report_says_why_each_other_node_could_not_help():
    zones = {"winner": "a", "small": "a", "equal": "a", "crowded": "b"}
    cluster = [node(name, cpu="2" if name == "small" else "4", zone=zone) for name, zone in zones.items()]
    cluster += [running("x", "winner"), running("y", "equal", priority="high"), running("z", "crowded", "3")]
    cluster += [running("kept", "crowded", "0", "high", labels=WEB)]
    report = placement(
        [*CLASSES, *cluster], urgent(labels=WEB, topologySpreadConstraints=[spread(ZONE, WEB)])
    )
    groups = {each["cause"]: (each["nodes"], each["plugin"]) for each in report["preemption"]["unhelpful"]}
    assert report["preemption"]["rule"]["code"] == "OnlyCandidate"
    assert groups == {
        "unresolvable": (["small"], "NodeResourcesFit"),
        "no-victims": (["equal"], "NodeResourcesFit"),
        "still-unfit": (["crowded"], "PodTopologySpread"),
    }


def test_evicting_one_holder_frees_a_host_port_that_another_still_holds():
    """An oddity of kube-scheduler's, which keeps a node's ports in a set."""
    pods = [running("x", "a", "1"), running("y", "a", "1", "high"), urgent(cpu="1")]
    for each in pods:
        each["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    assert placement([*CLASSES, node("a"), *pods[:2]], pods[2])["victims"] == ["default/x"]


def spread_out():
    """web has one pod on a and two on b. Preemption prefers a, where evicting it raises the skew to 2."""
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "web", "uid": "1", "controller": True}
    rules = {"labels": WEB, "topologySpreadConstraints": [spread(HOSTNAME, WEB)]}
    pods = [running("web-0", "a", minute=9, **rules), running("web-1", "b", "2", **rules)]
    pods += [running("web-2", "b", "2", minute=1, **rules)]
    for each in pods:
        each["metadata"]["ownerReferences"] = [owner]
    return [*CLASSES, node("a"), node("b"), *pods]


def test_the_report_names_the_workload_whose_spread_or_budget_breaks():
    report = placement([*spread_out(), budget(0)], urgent(cpu="2"))["preemption"]
    assert [(each["kind"], each["workload"]) for each in report["breaks"]] == [
        ("budget", "StatefulSet default/web"),
        ("spread", "StatefulSet default/web"),
    ]
    assert "from 1 to 2; maxSkew is 1" in report["breaks"][1]["message"]


def test_preserve_topology_spread_passes_over_a_node_where_a_hard_spread_would_break():
    config = profile({"DefaultPreemption": {"preserveTopologySpread": True}})
    report = placement(spread_out(), urgent(cpu="2"), config=config)["preemption"]
    assert (report["node"], report["breaks"]) == ("b", [])
    assert [(each["cause"], each["nodes"]) for each in report["unhelpful"]] == [("passed-over", ["a"])]
    pinned = placement(spread_out(), urgent(cpu="2", nodeSelector={HOSTNAME: "a"}), config=config)
    assert pinned["outcome"] == "unschedulable"
    assert "1 node(s) had victims whose topology spread would break" in pinned["message"]


def test_preemptors_in_sequence_take_different_victims_and_use_up_the_budget():
    cluster = [*CLASSES, node("a"), node("b"), node("c"), budget(1), running("other", "c", priority="mid")]
    cluster += [running("x", "a", labels=WEB, minute=2), running("y", "b", labels=WEB, minute=1)]
    result = answer(cluster, [urgent("first"), urgent("second")])
    assert [each["victims"] for each in result["placements"]] == [["default/x"], ["default/other"]]


def test_a_nominated_pod_holds_its_room_against_lower_priorities_only():
    nominee = pod("nominee", cpu="4", priorityClassName="mid", status={"nominatedNodeName": "a"})
    cluster = [*CLASSES, node("a"), nominee]
    held = placement(cluster, pod("p", priorityClassName="low"))
    assert held["diagnosis"]["cause"].endswith("Insufficient cpu once nominated default/nominee is counted.")
    assert placement(cluster, urgent())["outcome"] == "scheduled"
