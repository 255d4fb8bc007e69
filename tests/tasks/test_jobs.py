"""Gangs, fair shares and quota in real cycles."""

from collections import Counter

import pytest

from tasks.binding.driver import bind_due
from tests.support.builders import node, pod, priority_class
from tests.support.jobs import (
    cluster_queue,
    flavor,
    gang,
    kueue_job,
    volcano_deployment,
    volcano_job,
    volcano_queue,
)

NODES = [node("a"), node("b")]


def bound(box):
    return Counter(name.partition("-")[0] for name, state in box.states().items() if state == "bound")


def slow_gang(action):
    """Its last member does this at Permit."""
    group, *pods = gang("g", 3)
    group["spec"]["scheduleTimeoutSeconds"] = 10
    pods[-1]["metadata"]["labels"] = pods[-1]["metadata"]["labels"] | {"permit": action}
    return [group, *pods]


def test_a_gang_is_reserved_in_one_revision_when_its_last_member_comes(box, drain):
    *first, last = gang("g", 3)
    box.apply(*NODES, *first)
    drain()
    assert box.pod("g-0").message == "PodGroup default/g needs 3 pods at once and has only 2"
    box.apply(last)
    drain.worker.schedule(box.id)
    assert len(set(box.cluster.reservations.values_list("revision", "gang"))) == 1
    assert box.cluster.reservations.count() == 3
    drain()
    assert bound(box) == {"g": 3}


def test_a_refused_gang_holds_no_room_and_wakes_when_there_is_enough(box, drain):
    box.apply(*NODES, *gang("x", 6), *gang("y", 6), pod("small"))
    drain()
    assert bound(box) == {"x": 6, "small": 1}
    box.apply(node("c", cpu="8"))
    drain()
    assert bound(box) == {"x": 6, "y": 6, "small": 1}


def test_members_wait_at_permit_for_each_other(box, moody, later):
    box.apply(node("a"), *slow_gang("wait"))
    later(0)
    assert set(box.states().values()) == {"waiting"}
    assert box.pod("g-0").message == "waiting at Permit for its gang's member default/g-2"
    box.apply(node("a", labels={"mood": "good"}))
    later(1)
    assert bound(box) == {"g": 3}


def test_a_timeout_releases_every_member(box, moody, later):
    box.apply(node("a"), *slow_gang("wait"))
    later(0)
    later(11)
    assert set(box.nodes().values()) == {""}
    assert sorted(key for key, _ in moody.unreserved) == ["default/g-0", "default/g-1", "default/g-2"]
    assert box.pod("g-0").message.startswith("its gang timed out after 10s")


def test_a_member_deleted_before_binding_releases_the_others(box, drain, later):
    box.apply(*NODES, *gang("g", 3))
    drain.worker.schedule(box.id)
    box.delete("Pod", "default/g-0")
    later(0)
    assert box.nodes() == {"g-1": "", "g-2": ""}


def test_a_gang_preempts_waits_for_its_victims_and_lands_whole(box, later):
    old = [pod(f"old-{name}", cpu="4", nodeName=name) for name in "ab"]
    box.apply(*NODES, *old, priority_class("high", 9), *gang("g", 8, priorityClassName="high"))
    later(0)
    assert Counter(
        box.cluster.pods.filter(name__startswith="g-").values_list("nominated_node", flat=True)
    ) == {"a": 4, "b": 4}
    later(60)
    assert bound(box) == {"g": 8}
    assert sorted(box.cluster.preemptions.values_list("victims", flat=True)) == [
        ["default/old-a"],
        ["default/old-b"],
    ]


def test_a_stream_of_small_jobs_does_not_starve_a_large_one(box, later):
    def small(index):
        return pod(f"small-{index}", restartPolicy="Never")

    box.apply(node("a"), *map(small, range(4)))
    later(0)
    box.apply(*gang("large", 4))
    for index in range(4, 14):
        later(20)
        if "large" in bound(box):
            break
        oldest = box.cluster.pods.filter(state="bound").order_by("id").first()
        box.apply(small(index))
        box.finish(oldest.key)
    assert bound(box) == {"large": 4}


def test_a_queue_reclaims_exactly_its_share(box, later):
    queues = [volcano_queue("one", deserved={"cpu": 2}), volcano_queue("two", deserved={"cpu": 6})]
    box.apply(*NODES, *queues, volcano_deployment("first", 8, "one"))
    later(0)
    box.apply(volcano_deployment("second", 8, "two"))
    for _ in range(3):
        later(30)
    assert bound(box) == {"first": 2, "second": 6}
    assert [each["rule"]["code"] for each in box.cluster.preemptions.values_list("report", flat=True)] == [
        "FairShareReclaim"
    ] * 6


def test_a_queue_gets_the_share_that_a_withdrawn_job_waited_for(box, later):
    box.apply(*NODES, volcano_queue("q"), volcano_job("huge", 9, queue="q"), volcano_job("other", 6))
    later(0)
    assert bound(box) == {}
    box.delete("Job.batch.volcano.sh", "default/huge")
    later(30)
    assert bound(box) == {"other": 6}
    assert box.cluster.pods.count() == 6


def test_quota_admits_the_next_job_when_one_ends(box, later):
    box.apply(
        *NODES,
        flavor("plain"),
        *cluster_queue("q", 4),
        kueue_job("first", "q", 3),
        kueue_job("second", "q", 2),
    )
    later(0)
    assert bound(box) == {"first": 3}
    assert (
        "position 1 in ClusterQueue q" in box.cluster.pods.filter(name__startswith="second").first().message
    )
    box.finish(box.cluster.pods.filter(state="bound").first().key)
    later(30)
    assert bound(box) == {"first": 2, "second": 2}


def test_withdrawing_the_head_of_a_strict_queue_lets_the_next_job_in(box, later):
    queue = cluster_queue("q", 4, queueingStrategy="StrictFIFO")
    box.apply(*NODES, flavor("plain"), *queue, kueue_job("head", "q", 5), kueue_job("next", "q"))
    later(0)
    assert bound(box) == {}
    box.delete("Job", "default/head")
    later(30)
    assert bound(box) == {"next": 1}


def test_a_cluster_queue_reclaims_what_it_lent_and_the_borrower_queues_again(box, later):
    queues = [
        *cluster_queue("a", 4, cohortName="ab", preemption={"reclaimWithinCohort": "Any"}),
        *cluster_queue("b", 4, cohortName="ab"),
    ]
    box.apply(*NODES, flavor("plain"), *queues, kueue_job("borrower", "b", 8))
    later(0)
    box.apply(kueue_job("owner", "a", 4))
    for _ in range(3):
        later(30)
    assert bound(box) == {"owner": 4}
    assert (
        "waits at position 1 in ClusterQueue b"
        in box.cluster.pods.filter(name__startswith="borrower").first().message
    )


def test_spare_members_are_not_bound_ahead_of_the_minimum(box, moody, later):
    group, first, *others = gang("g", 4, minimum=3)
    first["metadata"]["labels"] = first["metadata"]["labels"] | {"permit": "wait"}
    box.apply(node("a"), group, first, *others)
    later(0)
    assert set(box.states().values()) == {"waiting"}
    later(31)
    assert set(box.nodes().values()) == {""}


def test_the_minimum_does_not_wait_for_a_spare_member(box, moody, later):
    group, *pods = slow_gang("wait")
    group["spec"]["minMember"] = 2
    box.apply(node("a"), group, *pods)
    later(0)
    assert box.states() == {"g-0": "bound", "g-1": "bound", "g-2": "waiting"}


def test_a_node_deleted_mid_bind_takes_the_spare_members_back_too(box, drain, later):
    box.apply(*(node(name, cpu="1") for name in "abcd"), *gang("g", 4, minimum=3))
    drain.worker.schedule(box.id)
    box.delete("Node", box.pod("g-0").node)
    bind_due(box.id)
    assert set(box.nodes().values()) == {""}
    later(5)
    assert bound(box) == {"g": 3}


@pytest.mark.parametrize("claimed", [False, True])
def test_a_replacement_for_a_member_lost_mid_bind_is_not_bound_alone(box, drain, moody, claimed):
    *first, last = gang("g", 3)
    box.apply(*NODES, *first, last)
    drain.worker.schedule(box.id)
    box.delete("Pod", "default/g-2")

    def replace():
        box.apply(last)
        drain.worker.schedule(box.id)

    if claimed:
        moody.interruptions["unreserve"] = replace
        bind_due(box.id)
    else:
        replace()
    bind_due(box.id)
    assert box.nodes() == {"g-0": "", "g-1": "", "g-2": ""}


def test_a_running_gang_outlives_a_node_and_its_replacements_come_together(box, later):
    group, *pods = gang("g", 4, cpu="2")
    box.apply(*NODES, group, *pods)
    later(0)
    box.delete("Node", "b")
    box.apply(node("c", cpu="2"), *pods)
    later(5)
    assert bound(box) == {"g": 2}
    box.apply(node("d", cpu="2"))
    later(30)
    assert bound(box) == {"g": 4}


def test_a_gang_that_has_quota_wakes_when_an_ordinary_pod_frees_its_room(box, later):
    together = {"kueue.x-k8s.io/podset-required-topology": "kubernetes.io/hostname"}
    box.apply(node("a"), flavor("plain"), *cluster_queue("q", 9), pod("plain", cpu="3", nodeName="a"))
    box.apply(kueue_job("job", "q", 3, annotations=together))
    later(15)
    assert bound(box) == {"plain": 1}
    box.delete("Pod", "default/plain")
    later(15)
    assert bound(box) == {"job": 3}
