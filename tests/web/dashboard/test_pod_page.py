"""A pod's page says yes only if the pod will be scheduled, follows it, and outlives it."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone

from api import queries
from scheduler_core.store.models import Cluster, Connection, Departure, Preemption, Worker
from tests.support.builders import node, pod
from tests.support.callers import new_cluster
from tests.tasks.test_live import Followed
from tests.web.dashboard.test_causes import mirror, refused
from tests.web.dashboard.test_replacements import full_cluster, preempt
from tests.web.dashboard.visiting import Visitor, words

pytestmark = pytest.mark.django_db

ROUTE = "pods/default/p/"
QUEUED = {"labels": {"kueue.x-k8s.io/queue-name": "q"}}


@pytest.fixture(autouse=True)
def worker():
    roles = ["scheduling", "binding", "beat"]
    return Worker.objects.create(name="w", roles=roles, seen_at=timezone.now() + timedelta(minutes=1))


def assert_no_yes(why, cluster="prod"):
    page = Visitor(cluster=cluster).get(ROUTE)
    assert page.context["outlook"].verdict != "yes"
    assert why in page.context["outlook"].headline
    assert "It fits" not in words(page)


def test_a_pod_that_is_next_and_has_room_fits_for_as_long_as_a_worker_runs(worker):
    new_cluster("prod", node("n1"), pod("p"))
    assert "It fits on n1." in Visitor().read(ROUTE)
    worker.delete()
    assert_no_yes("no scheduling worker is running")


@pytest.mark.parametrize(
    ("pods", "why"),
    [
        ([pod("p", schedulerName="nobody")], 'no scheduler is named "nobody"'),
        ([pod("p", schedulerName="nobody", cpu="9")], 'no scheduler is named "nobody"'),
        ([pod("p", schedulingGates=[{"name": "a/b"}])], "scheduling gates: a/b"),
        ([pod("p", **QUEUED)], "LocalQueue default/q does not exist"),
        ([pod("p", labels={"kai.scheduler/queue": "team"})], "is unknown"),
        ([pod("p", status={"phase": "Failed"})], "it has ended"),
        ([pod("first", cpu="4"), pod("p")], "1 pod is ahead of it"),
    ],
)
def test_a_sandbox_gives_no_yes_that_is_not_earned(pods, why):
    prod = new_cluster("prod", node("n1"), *pods)
    assert_no_yes(why)
    assert why in prod.get(f"{ROUTE}describe/")["outlook"]["headline"]


@pytest.mark.parametrize(
    ("manifest", "why"),
    [
        (pod("p"), "It waits for its scheduler"),
        (pod("p", schedulerName="nobody"), "may not exist"),
        (refused("p", "0/1 nodes are available: 1 the moon is wrong."), "has not been able to place it"),
        (pod("p", schedulingGates=[{"name": "kueue.x-k8s.io/admission"}], **QUEUED), "scheduling gates"),
    ],
)
def test_a_mirror_promises_nothing_for_another_scheduler(manifest, why):
    mirror(node("n1"), manifest)
    assert_no_yes(why, "real")


def test_a_managed_cluster_gives_no_yes_while_it_is_paused_or_stale():
    Followed("stowage").sees(node("n1"), pod("p", schedulerName="stowage"), pod("placed", nodeName="n1"))
    Connection.objects.update(synced_at=timezone.now())
    assert "It fits on n1." in Visitor(cluster="real").read(ROUTE)
    Connection.objects.update(paused=True)
    assert_no_yes("the connection is paused", "real")
    Connection.objects.update(paused=False, synced_at=timezone.now() - timedelta(hours=1))
    assert_no_yes("What has become of it is not known", "real")
    assert "When the cluster was last read, it was on n1" in Visitor(cluster="real").read(
        "pods/default/placed/"
    )


def test_the_part_that_refreshes_holds_the_state_and_keeps_the_fixes_while_the_reasons_last(drain):
    def refreshed():
        block = Visitor().get(ROUTE).text.partition('hx-trigger="refresh" hx-select="#live')[2]
        return block, re.findall(r'id="(fixes-\w+)" hx-preserve', block)

    prod = new_cluster("prod", node("n1"), pod("p", cpu="9"))
    drain()
    block, [kept] = refreshed()
    assert "unschedulable" in block
    prod.apply(node("n2"))
    assert refreshed()[1] == [kept]
    prod.apply(node("closed", "16", unschedulable=True))
    assert refreshed()[1] not in ([], [kept])
    prod.apply(node("vast", "16"))
    drain()
    block, fixes = refreshed()
    assert ("It is on" in block, fixes) == (True, [])
    prod.delete(ROUTE)
    assert "It was deleted" in refreshed()[0]


@pytest.mark.parametrize(
    ("grace", "state"), [(0, "gone It was preempted"), (30, "terminating It is leaving")]
)
def test_a_victim_s_page_says_who_preempted_it_and_what_replaced_it(drain, grace, state):
    [made] = preempt(full_cluster(drain, grace=grace), drain, "urgent")
    record = Preemption.objects.get()
    page = Visitor().read(f"pods/{record.victims[0]}/")
    for fact in (state, "by default/urgent", f"Replaced by {made}", record.node):
        assert fact in page


def test_a_gone_pod_is_found_by_part_of_its_name_until_it_is_back(drain):
    prod = full_cluster(drain)
    preempt(prod, drain, "urgent")
    prod.delete("pods/default/urgent/")
    cluster, record = Cluster.objects.get(), Preemption.objects.get()
    found = queries.with_preemptions(cluster, list(queries.gone_pods(cluster, "low", "urg")))
    assert [(each.pod, each.preemption) for each in found] == [
        ("default/urgent", None),
        (record.victims[0], record),
    ]
    prod.apply(pod("urgent"))
    assert not queries.gone_pods(cluster, "urg")


def test_a_pod_that_left_before_departures_were_recorded_is_known_by_its_attempts(drain):
    prod = new_cluster("prod", node("n1"), pod("p"))
    drain()
    prod.delete(ROUTE)
    Departure.objects.all().delete()
    assert "When it left is not on record. What is known of it Ran on n1" in Visitor().read(ROUTE)
    Visitor().get("pods/default/never/", status=404)
