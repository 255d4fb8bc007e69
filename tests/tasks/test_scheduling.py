import json
import logging
import random
import socket

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from scheduler_core import controllers
from scheduler_core.engine import make_scheduler
from scheduler_core.manifests import read_manifests
from scheduler_core.objects.errors import InputError
from scheduler_core.objects.pod import RUN_FOR
from scheduler_core.state import ClusterState
from scheduler_core.store import log
from tasks import clusters, health
from tasks.scheduling import driver
from tests.support.asking import what_if
from tests.support.builders import deployment, node, pod, priority_class

CONFIG = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}


def test_a_pod_is_bound_and_leaves_its_attempt_and_event(box, drain):
    box.apply(node("n1"), pod("a"))
    assert box.states() == {"a": "active"}
    drain()
    assert (box.states(), box.nodes()) == ({"a": "bound"}, {"a": "n1"})
    attempt = box.cluster.attempts.get()
    assert (attempt.outcome, attempt.number, attempt.revision, attempt.position) == ("scheduled", 1, 1, 0)
    assert attempt.summary["top"][0]["node"] == "n1"
    assert box.cluster.events.get().message == "Successfully assigned default/a to n1"
    assert health.pod_counts(box.cluster)["bound"] == box.cluster.tallies.get(name="scheduled").value == 1


@pytest.mark.parametrize("batch_size", [7, 1000])
def test_pods_go_where_whatif_puts_them(box, drain, monkeypatch, batch_size):
    monkeypatch.setattr(driver, "BATCH_PODS", batch_size)
    rng = random.Random(batch_size)
    base = [priority_class("high", 10), *(node(f"n{index}", zone="ab"[index % 2]) for index in range(12))]
    classes = [{}, {"priorityClassName": "high"}]
    work = [
        pod(f"p{rng.random():.6f}", cpu=f"{rng.choice([3, 7, 19])}00m", **rng.choice(classes))
        for _ in range(50)
    ]
    work.insert(5, deployment("web", 9, cpu="500m"))
    now = timezone.now()
    state = ClusterState(controllers.load(read_manifests(base, "base"), now=now)[0])
    answer = json.loads(
        b"".join(what_if(state, read_manifests(work, "work"), make_scheduler(), now=now).json_chunks())
    )
    box.apply(*base)
    box.apply(*work)
    drain()
    expected = {each["pod"]: each["node"] or "" for each in answer["placements"]}
    assert dict(box.cluster.pods.values_list("key", "node")) == expected
    assert set(box.states().values()) == {"bound", "unschedulable"}


def test_a_stored_attempt_can_be_replayed_from_the_log(box, drain):
    box.apply(node("n1"), node("n2", cpu="6"), *(pod(f"p{index}") for index in range(5)))
    drain()
    attempt = box.cluster.attempts.get(pod="default/p3")
    state = ClusterState(log.rebuild(box.id, attempt.revision)[0])
    (entry,) = log.entries(box.id, attempt.revision, attempt.revision + 1)
    for _, obj in list(entry.objects())[: attempt.position]:
        state.put(obj)
    waiting = next(each for each in state.catalog if each.key == attempt.pod)
    assert make_scheduler(seed=attempt.seed).decide(state, waiting).summary() == attempt.summary


def test_an_unschedulable_pod_says_why_and_returns_when_room_is_freed(box, drain):
    box.apply(node("n1"), pod("first", cpu="3"), pod("second", cpu="3"))
    drain()
    entry = box.entry("second")
    assert (entry.queue, entry.attempts, entry.rejected_by) == ("unschedulable", 1, ["NodeResourcesFit"])
    assert entry.awaited
    assert box.pod("second").message.startswith("0/1 nodes are available: 1 Insufficient cpu.")
    box.finish("default/first")
    drain()
    assert box.states() == {"first": "finished", "second": "bound"}
    assert box.pod("second").message == ""


def test_pods_that_come_before_any_node_wait_for_one(box, drain):
    box.apply(pod("a"))
    drain()
    assert box.states() == {"a": "unschedulable"}
    box.apply(node("n1"))
    drain()
    assert box.states() == {"a": "bound"}


def test_a_placement_later_in_the_batch_wakes_a_pod_that_failed_earlier(box, drain):
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "db"}}}
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    box.apply(node("n1"), pod("web", affinity=affinity), pod("db", labels={"app": "db"}))
    drain()
    assert box.states() == {"web": "bound", "db": "bound"}


def test_a_pending_pod_whose_priority_is_raised_goes_first(box, drain):
    box.apply(node("n1"), priority_class("high", 10), pod("a", cpu="3"), pod("b", cpu="3"))
    box.apply(pod("b", cpu="3", priorityClassName="high"))
    assert box.entry("b").priority == 10
    drain()
    assert (box.nodes(), box.cluster.preemptions.count()) == ({"a": "", "b": "n1"}, 0)


def test_a_gated_pod_is_tried_once_its_gate_is_removed(box, drain):
    box.apply(node("n1"), pod("a", schedulingGates=[{"name": "quota"}]))
    drain()
    assert (box.states(), box.cluster.attempts.count()) == ({"a": "gated"}, 0)
    assert "scheduling gates" in box.pod("a").message
    box.apply(pod("a"))
    drain()
    assert box.states() == {"a": "bound"}


def test_a_pod_finishes_after_its_duration_and_frees_its_room(box, later):
    timed = pod("timed", cpu="3", annotations={RUN_FOR: "10s"})
    box.apply(node("n1"), timed, pod("next", cpu="3"))
    later(0)
    later(9)
    assert box.states() == {"timed": "bound", "next": "unschedulable"}
    later(2)
    assert box.states() == {"timed": "finished", "next": "bound"}


def test_victims_terminate_the_preemptor_binds_and_the_record_outlives_them(box, later):
    box.apply(node("n1"), priority_class("high", 10), deployment("web", 2, cpu="2"))
    later(0)
    box.apply(pod("urgent", cpu="2", priorityClassName="high"))
    later(0)
    victim = box.cluster.pods.get(terminating=True)
    assert (box.pod("urgent").nominated_node, box.pod("urgent").state) == ("n1", "unschedulable")
    later(3)
    assert (box.pod("urgent").state, box.pod("urgent").nominated_node) == ("bound", "")
    assert sorted(box.cluster.pods.exclude(name="urgent").values_list("state", flat=True)) == [
        "bound",
        "unschedulable",
    ]
    assert box.cluster.events.get(reason="Preempted").pod == victim.key
    box.apply(node("n1"), prune=True)
    record = box.cluster.preemptions.get()
    assert (record.preemptor, record.node, record.victims) == ("default/urgent", "n1", [victim.key])
    assert victim.key in str(record.report)


def test_a_victim_with_no_grace_period_makes_room_at_once(box, later):
    box.apply(node("n1"), priority_class("high", 10), pod("low", cpu="3", terminationGracePeriodSeconds=0))
    later(0)
    box.apply(pod("urgent", cpu="3", priorityClassName="high"))
    later(0)
    assert box.states() == {"urgent": "bound"}


def test_a_config_is_logged_and_a_bad_one_leaves_it_running(box, drain):
    box.apply(node("n1"), pod("a", schedulerName="batch"))
    drain()
    assert 'no profile is named "batch"' in box.pod("a").message
    good = CONFIG | {"profiles": [{"schedulerName": "batch"}]}
    revision = clusters.set_config(box.cluster, good).revision
    with pytest.raises(InputError, match="podInitialBackoffSeconds"):
        clusters.set_config(box.cluster, CONFIG | {"podInitialBackoffSeconds": "soon"})
    box.cluster.refresh_from_db()
    assert (box.cluster.revision, box.cluster.config) == (revision, good)
    assert [log.rebuild(box.id, each)[1] for each in (revision - 1, revision)] == [None, good]


def test_a_new_config_retries_the_pods_that_failed_under_the_old(box, later):
    box.apply(node("n1"), pod("a", schedulerName="batch"))
    later(0)
    clusters.set_config(box.cluster, CONFIG | {"profiles": [{"schedulerName": "batch"}]})
    later(0)
    assert box.states() == {"a": "bound"}


def test_extenders_must_be_on_the_allow_list_when_set_and_when_used(box, drain, settings, server_port):
    prefix = f"http://127.0.0.1:{server_port}/"
    config = CONFIG | {"extenders": [{"urlPrefix": f"{prefix}scheduler", "filterVerb": "filter"}]}
    with pytest.raises(InputError, match="allow-list"):
        clusters.set_config(box.cluster, config)
    settings.ALLOWED_EXTENDERS = [prefix]
    clusters.set_config(box.cluster, config)
    settings.ALLOWED_EXTENDERS = []
    box.apply(node("n1"), pod("a"))
    drain()
    assert box.states() == {"a": "backoff"}
    assert "config cannot be used" in box.pod("a").message


@pytest.fixture
def server_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@pytest.mark.parametrize("stage", ["pre-filter", "reserve"])
def test_a_plugin_that_throws_fails_one_pod_only(box, moody, later, stage):
    box.apply(node("n1"), pod("a"), pod("cursed", labels={stage: "throw"}), pod("b"))
    later(0)
    assert box.states() == {"a": "bound", "cursed": "backoff", "b": "bound"}
    assert "out of sorts" in box.pod("cursed").message
    later(2)
    assert (box.entry("cursed").attempts, box.pod("cursed").node) == (2, "")


def test_each_stage_is_logged_when_asked(box, drain, caplog):
    box.apply(node("n1"), node("n2"), pod("a"))
    with caplog.at_level(logging.DEBUG, "stowage.decisions"):
        drain()
    assert "default/a" in caplog.text
    assert "NodeResourcesFit" in caplog.text
    assert "bound" in caplog.messages[-1]


def test_the_number_of_queries_does_not_grow_with_the_pods(box, drain, monkeypatch):
    monkeypatch.setattr(driver, "BATCH_SECONDS", 60)
    box.apply(node("n1", cpu="100", memory="500Gi"), pod("first"))
    drain()
    counts = []
    for name, replicas in (("few", 2), ("many", 80)):
        with CaptureQueriesContext(connection) as queries:
            box.apply(deployment(name, replicas))
            drain()
        counts.append(len(queries))
    assert counts[0] == counts[1]
    assert set(box.states().values()) == {"bound"}
