from datetime import timedelta

import pytest
from django.db import OperationalError
from django.utils import timezone

from scheduler_core.store import leases
from scheduler_core.store.models import Lease, Worker
from tasks import clusters, upkeep
from tasks.scheduling import driver, worker
from tasks.scheduling.worker import SchedulingWorker
from tests.support.builders import node, pod
from tests.support.moody import CONFIG
from tests.support.sandbox import Stored


def expire(box):
    Lease.objects.filter(pk=box.id).update(expires_at=timezone.now() - timedelta(seconds=1))


def test_a_live_lease_keeps_other_workers_out(box, drain):
    box.apply(node("n1"))
    drain()
    box.apply(pod("a"))
    SchedulingWorker("other").schedule(box.id)
    assert (box.states(), leases.holder(box.id)) == ({"a": "active"}, "test")


def test_a_lease_that_ran_out_unclaimed_is_simply_renewed(box, drain):
    box.apply(node("n1"))
    drain()
    expire(box)
    drain.worker.renew()
    assert (leases.holder(box.id), Lease.objects.get().fence) == ("test", 1)


def test_a_batch_under_an_old_fence_is_not_committed(box, drain, moody):
    box.apply(node("n1"), pod("a"))
    moody.interruptions["pre-filter"] = lambda: (expire(box), leases.SCHEDULERS.acquire(box.id, "other"))
    drain.worker.schedule(box.id)
    assert (box.states(), box.cluster.attempts.count()) == ({"a": "active"}, 0)
    SchedulingWorker("other").schedule(box.id)
    assert box.states() == {"a": "binding"}


def test_a_successor_keeps_the_queue_and_retries_nothing(box, drain):
    box.apply(node("n1"), pod("a"), pod("large", cpu="9"), pod("gated", schedulingGates=[{"name": "g"}]))
    drain()
    before = list(box.cluster.queue_entries.order_by("pod").values())
    drain.worker.close()
    SchedulingWorker("other").schedule(box.id)
    assert list(box.cluster.queue_entries.order_by("pod").values()) == before
    assert (box.cluster.attempts.count(), leases.holder(box.id)) == (2, "other")


def test_a_successor_replays_the_events_that_nobody_heard(box, drain):
    box.apply(node("n1"), pod("large", cpu="9"), pod("huge", cpu="90"))
    drain()
    drain.worker.close()
    box.apply(node("n2", cpu="10"))
    assert upkeep.to_schedule() == [box.id]
    SchedulingWorker("other").schedule(box.id)
    assert (box.nodes(), box.entry("huge").attempts) == ({"large": "n2", "huge": ""}, 1)


@pytest.mark.parametrize(
    ("meddle", "expected"),
    [
        (lambda box: box.delete("Node", "large"), {"a": "small"}),
        (
            lambda box: box.apply(pod("squatter", cpu="16", nodeName="large")),
            {"a": "small", "squatter": "large"},
        ),
        (lambda box: box.delete("Pod", "default/a"), {}),
    ],
    ids=["node_deleted", "room_taken", "pod_deleted"],
)
def test_a_stale_batch_is_planned_again(box, drain, moody, meddle, expected):
    box.apply(node("small", cpu="2"), node("large", cpu="16"), pod("a"))
    moody.interruptions["pre-filter"] = lambda: meddle(box)
    drain()
    assert (moody.reserved[0], box.nodes()) == (("a", "large"), expected)
    assert box.cluster.attempts.count() == ("a" in expected)


def test_new_pending_pods_do_not_spoil_a_batch(box, drain, moody):
    box.apply(node("n1"), pod("a"))
    moody.interruptions["pre-filter"] = lambda: box.apply(pod("b"))
    drain()
    assert moody.reserved == [("a", "n1"), ("b", "n1")]
    assert box.states() == {"a": "bound", "b": "bound"}


def test_a_node_that_arrives_during_a_failing_attempt_is_not_missed(box, drain, moody):
    box.apply(node("n1"), pod("large", cpu="9"))
    moody.interruptions["pre-filter"] = lambda: box.apply(node("n2", cpu="10"))
    drain()
    assert box.nodes() == {"large": "n2"}


def test_a_failed_commit_leaves_no_trace(box, drain, monkeypatch):
    def lost_connection(*_):
        raise OperationalError

    box.apply(node("n1"), pod("a", cpu="4"))
    monkeypatch.setattr(worker, "REST_SECONDS", 0)
    with monkeypatch.context() as broken:
        broken.setattr(driver.queueing, "save", lost_connection)
        with pytest.raises(OperationalError):
            drain()
    assert box.states() == {"a": "active"}
    drain()
    assert (box.states(), box.cluster.attempts.count()) == ({"a": "bound"}, 1)


def test_an_idle_cluster_is_given_up_under_the_memory_budget(box, drain, settings):
    settings.WARM_BUDGET_BYTES = 1
    other = Stored("other")
    for each in (box, other):
        each.apply(node("n1"))
        drain()
    assert (leases.holder(box.id), leases.holder(other.id)) == (None, "test")
    box.apply(pod("a"))
    drain()
    assert box.states() == {"a": "bound"}


def test_a_cluster_deleted_during_a_cycle_is_let_go(box, drain, moody):
    doomed = Stored("doomed")
    clusters.set_config(doomed.cluster, CONFIG)
    doomed.apply(node("n1"), pod("a"))
    moody.interruptions["pre-filter"] = lambda: clusters.delete(doomed.cluster)
    drain()
    drain.worker.renew()
    assert (drain.worker.clusters, [each.pk for each in Lease.objects.all()]) == ({box.id}, [box.id])


def test_a_new_cluster_is_offered_to_the_worker_with_the_fewest(box):
    for name, role in (("busy", "scheduling"), ("binder", "binding"), ("idle", "scheduling")):
        Worker.objects.create(name=name, roles=[role], seen_at=timezone.now())
    Worker.objects.create(name="dead", roles=["scheduling"], seen_at=timezone.now() - timedelta(hours=1))
    leases.SCHEDULERS.acquire(box.id, "busy")
    assert leases.least_loaded("scheduling") == "idle"
