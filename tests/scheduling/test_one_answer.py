"""Every question places pods through the loop, so a Permit plugin has the same effect on all of them."""

from dataclasses import replace

import pytest

from scheduler_core.engine import make_scheduler
from scheduler_core.objects.meta import with_annotation
from scheduler_core.objects.pod import Pod
from scheduler_core.planning import registry
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.diagnosis import diagnose
from scheduler_core.planning.question import read_request
from scheduler_core.sdk import Plugin, Refused, Wait
from tests.planning.clusters import budget, running
from tests.support.asking import NOW, admitted, enabled, profile, state_of
from tests.support.builders import ZONE, deployment, node, pod, pod_affinity, priority_class, spread
from tests.support.jobs import (
    cluster_queue,
    flavor,
    gang,
    kueue_job,
    volcano_deployment,
    volcano_job,
    volcano_queue,
)

NODES = [node("n1"), node("n2")]


class Refuser(Plugin):
    name = "Refuser"
    says = "0/1 nodes are available: 1 frozen."

    def permit(self, reservation, cluster):
        raise Refused("frozen")


class Staller(Plugin):
    name = "Staller"
    says = "0/1 nodes are available: 1 rejected due to timeout after waiting 20s at plugin Staller."

    def permit(self, reservation, cluster):
        return Wait(20)


class Scribbler(Plugin):
    name = "Scribbler"
    says = Staller.says.replace("Staller", name)

    def permit(self, reservation, cluster):
        pod = cluster.get(Pod, reservation.pod)
        cluster.put(with_annotation(pod, "asked", pod.metadata.annotations.get("asked", "") + "."))
        return Wait(20)


@pytest.fixture(params=[Refuser, Staller, Scribbler])
def plugin(request):
    return request.param


def context_with(plugin, state):
    config = profile(multiPoint=enabled(plugin.name)) if plugin else None
    return QuestionContext(state, make_scheduler(config, plugins=[plugin] if plugin else []), NOW)


def ask(name, state, plugin=None, **request):
    question = registry.get(name)
    return question.ask(context_with(plugin, state), read_request(question.request, request))


@pytest.mark.parametrize(
    "manifests",
    [[pod("a"), pod("b")], gang("g", 2), [volcano_job("v", 2)], [kueue_job("k", "q", 2)]],
    ids=["alone", "gang", "volcano", "kueue"],
)
def test_no_pod_is_scheduled_alone_or_in_a_job(plugin, manifests):
    state = state_of([*NODES, flavor("plain"), *cluster_queue("q", 8)])
    assert ask("what-if", state, manifests=manifests).ok
    placements = ask("what-if", state, plugin, manifests=manifests).placements
    assert [(each.outcome, plugin.says in each.message) for each in placements] == [
        ("unschedulable", True)
    ] * 2


def test_rebalancing_plans_no_move_that_a_drain_would_not_make(plugin):
    state = running(node("n1"), deployment("web", 1))
    state.put(admitted(state, node("n2")))
    assert len(ask("rebalance", state, goal="empty", nodes=["n1"]).moves) == 1
    plan = ask("rebalance", state, plugin, goal="empty", nodes=["n1"])
    [drained] = ask("what-if", state, plugin, scenario=[{"drain": {"node": "n1"}}]).placements
    assert (plan.moves, drained.outcome, drained.message) == ([], "unschedulable", plugin.says)
    assert plugin.says in plan.unresolved[0].obstacle


def test_capacity_counts_none_and_describe_gives_the_reason(plugin):
    state = state_of([*NODES, pod("a")])
    assert ask("capacity", state, plugin, manifests=[pod("b")]).count == 0
    diagnosis = diagnose(context_with(plugin, state), state.get(Pod, "default/a"))
    assert (diagnosis.outcome, diagnosis.cause) == ("unschedulable", plugin.says)


def test_a_replacement_that_waits_at_permit_is_not_ready_for_a_rollout_or_a_budget():
    state = running(node("n1", cpu="8"), deployment("web", 4), budget("web", maxUnavailable=1))
    [rollout] = ask("what-if", state, Staller, manifests=[deployment("web", 4, cpu="500m")]).rollouts
    assert (rollout.outcome, rollout.updated, rollout.old) == ("hangs", 0, 3)
    scenario = [{"addNodes": {"like": "n1"}}, {"drain": {"node": "n1"}}]
    assert len(ask("what-if", state, Staller, scenario=scenario).blocked) == 3


def test_a_pod_is_tried_again_once_the_pod_that_it_needs_is_placed():
    beside = pod_affinity("podAffinity", "kubernetes.io/hostname", {"app": "db"})
    result = ask(
        "what-if", state_of(NODES), manifests=[pod("web", affinity=beside), pod("db", labels={"app": "db"})]
    )
    web, db = result.placements
    assert (result.ok, web.pod, web.node, web.message, web.diagnosis) == (
        True,
        "default/web",
        db.node,
        "",
        None,
    )


def test_a_pod_that_a_victims_replacement_evicts_is_not_reported_as_scheduled():
    classes = [priority_class("middle", 5), priority_class("high", 9)]
    state = running(node("n1"), *classes, deployment("web", 1, cpu="4", priorityClassName="middle"))
    urgent = pod("urgent", cpu="4", priorityClassName="high", nodeSelector={"kubernetes.io/hostname": "n1"})
    placements = ask("what-if", state, manifests=[node("n2"), urgent, pod("small")]).placements
    assert [(each.outcome, each.node) for each in placements] == [
        ("preempts", "n1"),
        ("unschedulable", None),
        ("preempts", "n2"),
    ]
    assert placements[1].message.startswith("Preempted by pod default/web-")


@pytest.mark.parametrize("queued", [False, True])
def test_evicting_pods_that_come_straight_back_to_their_node_places_nothing(queued):
    """A template with a nodeName makes its replacements on the same node."""
    spec = {"nodeName": "n1", "cpu": "2"}
    hog = volcano_deployment("hog", 2, "b", **spec) if queued else deployment("hog", 2, **spec)
    state = state_of([node("n1"), priority_class("high", 9), volcano_queue("a"), volcano_queue("b"), hog])
    urgent = (
        volcano_job("urgent", 1, "2", queue="a")
        if queued
        else pod("urgent", cpu="2", priorityClassName="high")
    )
    [placement] = ask("what-if", state, manifests=[urgent]).placements
    assert (placement.outcome, placement.node, len(placement.victims)) == ("unschedulable", None, 1)


@pytest.mark.parametrize("each", [False, True])
def test_a_gang_that_timed_out_is_not_placed_again_for_the_sake_of_its_spare_member(each):
    result = ask("what-if", state_of([node("n1", cpu="2")]), Staller, manifests=gang("g", 3, 2), each=each)
    assert [one.outcome for one in result.placements] == ["unschedulable"] * 3
    assert result.placements[0].message == Staller.says


def test_a_question_can_be_stopped_between_the_cycles_of_one_pod():
    calls = []
    context = replace(context_with(Staller, state_of(NODES)), progress=lambda *figures: calls.append(figures))
    question = registry.get("what-if")
    question.ask(context, read_request(question.request, {"manifests": [pod("a")], "each": True}))
    assert calls.count((0, 1)) >= 3


@pytest.mark.parametrize("minimum", [1, 2])
@pytest.mark.parametrize("how", ["together", "each", "beside a rollout", "displaced"])
def test_an_eviction_by_a_member_that_was_pending_already_is_part_of_the_answer(minimum, how):
    group, pending, new = gang("g", 2, minimum, priorityClassName="high")
    cluster = [node("n1"), priority_class("high", 9), deployment("web", 1, cpu="0")]
    cluster += [pod("database", cpu="4", nodeName="n1"), gang("g", 1)[0]]
    request = {"manifests": [new], "each": how == "each"}
    if how == "beside a rollout":
        request["manifests"].append(deployment("web", 1, cpu="0", memory="2Gi"))
    elif how == "displaced":
        workers = deployment("workers", 1, priorityClassName="high")
        workers["spec"]["template"]["metadata"]["labels"] |= new["metadata"]["labels"]
        cluster += [node("n2", cpu="1"), workers]
        request = {"scenario": [{"drain": {"node": "n2"}}]}
    state = running(*cluster)
    for each in (group, pending) if minimum > 1 else (pending,):
        state.put(admitted(state, each))
    result = ask("what-if", state, **request)
    assert [(each.pod, each.victims) for each in result.placements if each.victims] == [
        ("default/g-0", ("default/database",))
    ]
    assert not result.ok


def test_a_member_evicts_again_when_the_one_before_it_has_changed_where_it_fits():
    nodes = [node("a1", zone="a"), node("a2", zone="a"), node("b1", zone="b")]
    hogs = [pod(f"on-{name}", cpu="4", nodeName=name) for name in ("a1", "a2")]
    hogs.append(pod("on-b1", cpu="4", nodeName="b1", priorityClassName="middle"))
    state = state_of([*nodes, priority_class("middle", 5), priority_class("high", 9), *hogs])
    apart = [spread(ZONE, {"scheduling.x-k8s.io/pod-group": "g"})]
    members = gang("g", 2, 1, cpu="4", priorityClassName="high", topologySpreadConstraints=apart)
    placements = ask("what-if", state, manifests=members).placements
    assert [(each.outcome, each.node[0]) for each in placements] == [("preempts", "a"), ("preempts", "b")]
