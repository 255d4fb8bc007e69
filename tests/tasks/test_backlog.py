"""What a backlog costs the service, in attempts, events and writes to a managed cluster."""

from collections import Counter
from datetime import timedelta

import pytest
from django.db import connection
from django.db.models import Sum
from django.test.utils import CaptureQueriesContext

from scheduler_core.scheduling.loop import MAX_RECOUNTED
from scheduler_core.store import history, leases
from tasks.scheduling import driver
from tests.support.builders import node, pod
from tests.tasks.test_live import Followed, ours

WAITING = MAX_RECOUNTED + 20
FLUSH_SECONDS = timedelta(minutes=6).total_seconds()
IMAGES = [{"names": ["app:1"], "sizeBytes": 10**9}]


def full_node(name="n1", **status):
    made = node(name, "4100m", labels=status.pop("labels", None))
    return made | {"status": made["status"] | status}


def tried(cluster):
    """Every attempt that was made, folded or not."""
    return cluster.tallies.aggregate(total=Sum("value"))["total"]


@pytest.fixture
def backlog(box, drain, later):
    box.apply(full_node(), pod("old", cpu="4"), pod("small", cpu="100m"))
    box.apply(*(pod(f"big-{index}", cpu="4") for index in range(WAITING)))
    drain()
    later(20)
    return box


def test_changes_that_let_no_pod_in_cost_no_attempt(backlog, later):
    before = tried(backlog.cluster), backlog.cluster.events.count()
    backlog.finish("default/small")
    backlog.apply(full_node(labels={"team": "a"}))
    backlog.apply(full_node(labels={"team": "a"}, images=IMAGES))
    later(20)
    assert (tried(backlog.cluster), backlog.cluster.events.count()) == before


def test_room_for_one_pod_costs_one_attempt(backlog, later):
    before = tried(backlog.cluster)
    backlog.finish("default/old")
    later(20)
    assert (tried(backlog.cluster) - before, backlog.states()["big-0"]) == (1, "bound")
    assert backlog.cluster.pods.filter(state="unschedulable").count() == WAITING - 1


def test_a_successor_wakes_the_equals_that_were_still_to_take_freed_room(backlog, drain, monkeypatch):
    monkeypatch.setattr(driver, "BATCH_PODS", 1)
    drain.worker.close()
    backlog.apply(node("n2", "12"))
    doomed = driver.SchedulingDriver(leases.SCHEDULERS.acquire(backlog.id, "test"))
    assert doomed.run_cycle()
    doomed.close()
    assert Counter(backlog.nodes().values())["n2"] == 1
    drain()
    assert Counter(backlog.nodes().values())["n2"] == 3


def test_a_pod_that_is_made_anew_on_its_node_frees_what_it_held(box, drain):
    listening = [{"name": "main", "image": "app:1", "ports": [{"containerPort": 80, "hostPort": 80}]}]
    box.apply(node("n1"), pod("old", nodeName="n1", containers=listening), pod("new", containers=listening))
    drain()
    assert box.states()["new"] == "unschedulable"
    box.apply(pod("old", nodeName="n1"))
    drain()
    assert box.states()["new"] == "bound"


def test_a_pod_that_fits_costs_the_queries_that_it_does_without_a_backlog(box, drain, later):
    def queries(name):
        box.apply(pod(name, cpu="10m"))
        with CaptureQueriesContext(connection) as made:
            drain()
        assert box.states()[name] == "bound"
        box.finish(f"default/{name}")
        return len(made), sum(len(each["sql"] or "") for each in made) // 1000

    box.apply(full_node(), pod("old", cpu="4"))
    queries("new-0")
    count, kilobytes = queries("new-1")
    box.apply(*(pod(f"big-{index}", cpu="4") for index in range(WAITING)))
    queries("new-2")
    before = tried(box.cluster)
    assert queries("new-3") == (count, pytest.approx(kilobytes, abs=1))
    assert tried(box.cluster) == before + 1


def test_retries_are_folded_and_leave_the_history_of_placed_pods(backlog, later):
    cluster, before = backlog.cluster, tried(backlog.cluster)
    for _ in range(5):
        later(FLUSH_SECONDS)
    history.trim(backlog.id, keep=WAITING + 2)
    assert tried(cluster) == before + 5
    assert cluster.attempts.get(pod="default/big-0").number == 6
    assert cluster.events.get(pod="default/big-0").count == 6
    assert cluster.attempts.filter(outcome="scheduled").count() == 2
    assert cluster.events.filter(reason="Scheduled").count() == 2


def test_a_managed_cluster_gets_no_write_for_each_waiting_pod(drain, later):
    real = Followed("stowage")
    real.sees(full_node(), pod("old", cpu="4", nodeName="n1"))
    real.sees(*(ours(f"big-{index}", cpu="4") for index in range(WAITING)))
    later(20)
    writes = real.cluster.writes
    assert writes.filter(action="event").count() == writes.filter(action="status").count() == WAITING
    writes.all().delete()

    real.sees(full_node(labels={"team": "a"}))
    real.sees(full_node(labels={"team": "a"}, images=IMAGES))
    later(20)
    assert not writes.exists()

    real.sees(full_node("n2"), pod("other", cpu="4", nodeName="n2"))
    later(FLUSH_SECONDS)
    assert list(writes.values_list("action", "subject")) == [("status", "default/big-0")]

    real.sees(node("tainted", "8", taints=[{"key": "reserved", "effect": "NoSchedule"}]))
    later(20)
    assert list(writes.filter(action="event").values_list("subject", flat=True)) == ["default/big-0"]
    assert writes.filter(action="status", detail__message__icontains="taint").count() == WAITING
