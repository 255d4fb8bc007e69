import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from django.db import connections

from scheduler_core.manifests import read_manifests
from scheduler_core.objects.errors import InputError
from scheduler_core.state import ClusterState
from scheduler_core.store import log, warm, writing
from scheduler_core.store.models import Cluster, LogEntry, Pod
from tasks import clusters
from tasks.binding.driver import bind_due
from tasks.chores import surviving_database_errors
from tasks.scheduling import driver
from tests.support.builders import deployment, node, pod, priority_class, resource
from tests.support.sandbox import Stored


@pytest.mark.parametrize("name", ["", "Prod", "a/b", "-a", "a" * 64, "a\n"])
def test_a_bad_name_is_refused(db, name):
    with pytest.raises(InputError, match="name: use up to 63"):
        clusters.create(name)


def test_a_name_can_be_changed_but_not_shared(box):
    other = clusters.create("other")
    for claim in (lambda: clusters.create("box"), lambda: clusters.rename(other, "box")):
        with pytest.raises(clusters.NameTakenError):
            claim()
    clusters.rename(other, "third")
    assert [each.name for each in Cluster.objects.all()] == ["box", "third"]


def test_objects_get_their_columns(box):
    ends = [{"node": "n1"}, {"switch": "rack"}]
    link = resource(
        "stowage.dev/v1alpha1",
        "TopologyLink",
        "up",
        spec={"ends": ends, "latency": "20us", "bandwidth": "25G"},
    )
    box.apply(
        node("n1", zone="a"), link, priority_class("high", 7), pod("a", cpu="250m", priorityClassName="high")
    )
    assert box.cluster.nodes.values_list("zone", "cpu", "memory").get() == ("a", 4000, 8 * 2**30)
    assert box.cluster.pods.values_list("priority", "requests").get() == (7, {"cpu": 250, "memory": 2**30})
    assert box.cluster.topology_links.values_list("source", "target").get() == ("node/n1", "switch/rack")
    assert box.cluster.priority_classes.get(name="high").manifest["value"] == 7


def test_odd_text_is_stored_exactly(box):
    annotations = {"stowage.dev/note": "\\u0000, %s, ' and \u2603"}
    box.apply(pod("a", annotations=annotations))
    assert box.pod("a").manifest["metadata"]["annotations"] == annotations


def test_a_bundle_is_applied_whole_or_not_at_all(box):
    with pytest.raises(InputError, match="missing"):
        box.apply(node("n1"), pod("a", priorityClassName="missing"))
    assert (box.cluster.nodes.count(), box.cluster.log.count()) == (0, 0)


def test_applying_the_same_again_raises_no_revision_and_unbinds_nothing(box, drain):
    manifests = node("n1"), pod("a"), deployment("web", 2)
    box.apply(*manifests)
    drain()
    revision = Cluster.objects.get().revision
    assert box.apply(*manifests).revision == revision
    assert set(box.states().values()) == {"bound"}


def test_pruning_removes_rows_and_queue_entries(box):
    box.apply(node("n1"), node("n2"), pod("a"), pod("b"))
    box.apply(node("n1"), pod("b"), prune=True)
    assert (box.states(), box.cluster.nodes.get().name) == ({"b": "active"}, "n1")


def test_a_fork_keeps_the_order_of_pending_pods_and_goes_its_own_way(box, drain):
    box.apply(pod("z", cpu="3"), pod("a", cpu="3"))
    fork = clusters.fork(box.cluster, "fork")
    clusters.apply(fork, read_manifests([node("n1")], "test"))
    drain()
    assert dict(fork.pods.values_list("name", "node")) == {"z": "n1", "a": ""}
    assert box.nodes() == {"z": "", "a": ""}


def test_deleting_a_cluster_leaves_nothing(db, drain):
    doomed = Stored("doomed")
    doomed.apply(node("n1"), pod("a"))
    drain()
    clusters.delete(doomed.cluster)
    assert (Pod.objects.count(), LogEntry.objects.count()) == (0, 0)
    with pytest.raises(Cluster.DoesNotExist):
        doomed.apply(pod("b"))


@pytest.mark.django_db(transaction=True)
def test_concurrent_writers_take_turns():
    shared = Stored("shared")

    def write(writer):
        try:
            return [shared.apply(pod(f"p{writer}-{index}")).revision for index in range(8)]
        finally:
            connections.close_all()

    with ThreadPoolExecutor(6) as pool:
        revisions = [revision for each in pool.map(write, range(6)) for revision in each]
    assert sorted(revisions) == list(range(1, 49))
    shared.check()


@pytest.mark.tools
@pytest.mark.django_db(transaction=True)
def test_postgresql_takes_the_lock_from_a_frozen_worker(monkeypatch):
    monkeypatch.setattr(writing, "_pulse", lambda *_: None)
    shared = Stored("shared")

    def write():
        try:
            return shared.apply(pod("a")).revision
        finally:
            connections.close_all()

    revisions = []
    with (
        ThreadPoolExecutor(1) as pool,
        surviving_database_errors(),
        writing.locked(shared.id, stall_seconds=0.2) as frozen,
    ):
        revisions.append(pool.submit(write).result(timeout=10))
        writing.commit(frozen, [], config={"stale": True})
    assert (revisions, Cluster.objects.get().config) == ([1], None)


@pytest.mark.tools
@pytest.mark.django_db(transaction=True)
def test_postgresql_leaves_the_lock_with_a_worker_that_is_only_slow():
    with writing.locked(Stored("shared").id, stall_seconds=1) as cluster:
        time.sleep(1.5)
        writing.commit(cluster, [], config={"slow": True})
    assert Cluster.objects.get().config == {"slow": True}


@pytest.mark.parametrize("seed", range(3))
def test_any_mix_of_changes_and_cycles_keeps_memory_and_database_alike(
    box, moody, drain, later, monkeypatch, seed
):
    rng = random.Random(seed)
    monkeypatch.setattr(driver, "BATCH_PODS", 3)
    classes = [{}, {"priorityClassName": "high"}, {"terminationGracePeriodSeconds": 0}]
    classes += [{"labels": {"permit": mood}} for mood in ("wait", "reject")]
    edits = [
        lambda: box.apply(node(f"n{rng.randrange(3)}")),
        lambda: box.apply(pod(f"p{rng.randrange(12)}", cpu=str(rng.randint(1, 3)), **rng.choice(classes))),
        lambda: box.apply(deployment("web", rng.randrange(6))),
        lambda: box.delete("Pod", f"default/p{rng.randrange(12)}"),
        lambda: box.finish(f"default/p{rng.randrange(12)}"),
        lambda: box.delete("Node", f"n{rng.randrange(6)}"),
    ]
    cycles = [
        lambda: drain.worker.schedule(box.id),
        lambda: bind_due(box.id),
        lambda: later(1, False),
        drain.worker.close,
    ]
    box.apply(priority_class("high", 10))
    for _ in range(80):
        with suppress(InputError):
            rng.choice([*edits, *edits[:3], *cycles, cycles[0]])()
    box.apply(
        *(node(row.name, labels={"mood": "good"}) for row in box.cluster.nodes.all()), node("n9", cpu="0")
    )
    for _ in range(3):
        later(11)
    cached = warm.snapshot(box.cluster)
    drain.worker.schedule(box.id)
    owned, fresh = (
        drain.worker._slots[box.id].driver.cache.state,
        ClusterState(log.rebuild(box.id, cached.revision)[0]),
    )
    assert list(owned.catalog) == list(fresh.catalog)
    for row in box.cluster.nodes.all():
        assert (
            owned.requested_on(row.name)
            == cached.state.requested_on(row.name)
            == fresh.requested_on(row.name)
        )
        assert fresh.requested_on(row.name).get("cpu", 0) <= row.cpu
    with clusters.scheduler_for(box.cluster) as scheduler:
        waiting = [each for each in fresh.catalog if each.kind == "Pod" and each.pending]
        assert {scheduler.decide(fresh, each).outcome for each in waiting} <= {"unschedulable"}
