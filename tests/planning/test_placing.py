import json
import random
from collections import Counter

import pytest

from scheduler_core.engine import make_scheduler
from scheduler_core.manifests import read_manifests
from scheduler_core.planning.question import to_json
from tests.support.asking import NOW, answer, state_of, what_if
from tests.support.builders import ZONE, deployment, node, pod, priority_class, spread


def outcomes(result):
    return [(each["pod"].partition("/")[2], each["outcome"]) for each in result["placements"]]


def test_pods_go_by_priority_then_as_given_and_each_sees_those_before():
    pods = [pod("z", cpu="2"), pod("a", cpu="2"), pod("vip", cpu="2", priorityClassName="high")]
    result = answer([node("n"), priority_class("high", 9)], pods)
    assert outcomes(result) == [("vip", "scheduled"), ("z", "scheduled"), ("a", "unschedulable")]
    assert result["summary"] == {"scheduled": 2, "preempts": 0, "unschedulable": 1}


def test_each_tries_every_pod_against_the_unchanged_cluster():
    assert answer([node("n")], [pod(name, cpu="4") for name in "abc"], each=True)["summary"]["scheduled"] == 3


def test_a_question_leaves_the_state_alone():
    state = state_of([node("n"), priority_class("high", 9), pod("old", cpu="4", nodeName="n")])
    before = list(state.catalog)
    assert outcomes(answer(state, [pod("p", priorityClassName="high")])) == [("p", "preempts")]
    assert (list(state.catalog), state.requested_on("n")["cpu"]) == (before, 4000)


def test_pods_pending_in_the_cluster_take_no_room_and_can_be_asked_about():
    cluster = [node("n"), pod("waiting", cpu="4")]
    assert outcomes(answer(cluster, [pod("p", cpu="4")])) == [("p", "scheduled")]
    assert (
        outcomes(answer(cluster, None))
        == outcomes(answer(cluster, cluster[1:]))
        == [("waiting", "scheduled")]
    )


def test_a_gated_pod_is_not_tried():
    result = answer([node("n")], [pod("p", schedulingGates=[{"name": "example.com/quota"}])])
    assert (outcomes(result), result["summary"]["gated"]) == ([("p", "gated")], 1)


def test_a_deployment_with_a_hard_spread_lands_evenly():
    cluster = [
        node(f"{zone}{i}", zone=zone)
        for zone, count in {"a": 5, "b": 1, "c": 2}.items()
        for i in range(count)
    ]
    web = deployment("web", 9, topologySpreadConstraints=[spread(ZONE, {"app": "web"})])
    assert Counter(each["node"][0] for each in answer(cluster, [web])["placements"]) == {
        "a": 3,
        "b": 3,
        "c": 3,
    }


def test_placements_depend_on_the_seed_and_on_neither_node_order_nor_explaining():
    cluster, pods = [node(f"n{i}") for i in range(30)], [pod(f"p{i}") for i in range(20)]

    def nodes(cluster, **options):
        return [each["node"] for each in answer(cluster, pods, **options)["placements"]]

    assert (
        nodes(cluster) == nodes(random.Random(1).sample(cluster, 30), explain=True) != nodes(cluster, seed=1)
    )


def test_the_streamed_answer_is_the_answer():
    bundle = read_manifests([pod(f"p{i}", cpu="3") for i in range(70)], "question")
    result = what_if(
        state_of(node(f"n{i}") for i in range(60)), bundle, make_scheduler(), now=NOW, explain=True
    )
    chunks = list(result.json_chunks())
    assert len(chunks) > 1
    assert json.loads(b"".join(chunks)) == to_json(result)


def at_version(version):
    manifest = node("n")
    manifest["status"]["nodeInfo"] = {"kubeletVersion": version}
    return manifest


KARPENTER_NODE = node("n", labels={"karpenter.sh/nodepool": "default"})
AUTOSCALER = pod("autoscaler", "kube-system", {"app": "cluster-autoscaler"}, nodeName="n")


@pytest.mark.parametrize(
    ("cluster", "subject", "words"),
    [
        ([KARPENTER_NODE], pod("p", cpu="9"), "Karpenter, which may yet add a node"),
        ([node("n"), AUTOSCALER], pod("p", cpu="9"), "the cluster autoscaler, which may yet add a node"),
    ],
)
def test_what_is_not_modelled_gets_a_warning(cluster, subject, words):
    assert sum(words in warning for warning in answer(cluster, [subject])["warnings"]) == 1


@pytest.mark.parametrize("cluster", [[at_version("v1.34.1")], [KARPENTER_NODE]])
def test_a_pod_that_fits_on_a_current_cluster_gets_no_warning(cluster):
    assert answer(cluster, [pod("p")])["warnings"] == []
