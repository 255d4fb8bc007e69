"""A victim's replacement is recorded when it is made, and a guess is called a guess."""

from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.utils import timezone

from api import queries
from scheduler_core.store import history
from scheduler_core.store.models import Cluster, Departure, Pod, Preemption, QueueEntry
from tests.api.graphql.asking import Asker
from tests.support.builders import controlled_by, deployment, node, pod, priority_class
from tests.support.callers import new_cluster, with_token
from tests.support.jobs import cluster_queue, flavor, kueue_job
from tests.web.dashboard.test_causes import counted, mirror, with_claim
from tests.web.dashboard.visiting import Visitor

pytestmark = pytest.mark.django_db

UPGRADE = import_module("scheduler_core.store.migrations.0014_older_causes_and_victims")


def full_cluster(drain, kind="Deployment", grace=0):
    low = deployment("low", 3, cpu="4", terminationGracePeriodSeconds=grace) | {"kind": kind}
    low["spec"] |= {"podManagementPolicy": "Parallel"} if kind == "StatefulSet" else {}
    prod = new_cluster("prod", *(node(f"n{index}") for index in range(3)), priority_class("high", 9), low)
    drain()
    return prod


def preempt(prod, drain, name):
    """Returns the keys of the workload's pods that this made."""
    made = Pod.objects.filter(name__startswith="low-").values_list("key", flat=True)
    before = set(made.all())
    prod.apply(pod(name, cpu="4", priorityClassName="high"))
    drain()
    return list(set(made.all()) - before)


def recorded():
    records = queries.with_departures(Preemption.objects.order_by("id"))
    return [(row.replacement, row.guessed) for each in records for row in each.departures]


@pytest.mark.parametrize("grace", [0, 30])
def test_each_record_names_the_pod_that_was_made_for_its_victim_and_never_changes(drain, grace):
    prod = full_cluster(drain, grace=grace)
    made = [key for name in ("a", "b", "c") for key in preempt(prod, drain, name)]
    assert recorded() == [(key, False) for key in made]

    prod.delete(f"pods/{made[0]}/")
    prod.apply(deployment("low", 6, cpu="4", terminationGracePeriodSeconds=grace))
    drain()
    assert recorded() == [(key, False) for key in made]
    first = Visitor().read(f"preemptions/{Preemption.objects.earliest('id').pk}/")
    assert f"Replaced by {made[0]} , which is gone too" in first
    newest = prod.get("preemptions/")["results"][0]
    assert newest["replacements"] == [
        {"victim": newest["victims"][0], "replacement": made[2], "guessed": False}
    ]
    assert prod.get(f"preemptions/{newest['id']}/") == newest
    assert len(prod.get("preemptions/?since=2020-01-01 14:30:05 UTC")["results"]) == 3
    fields = "preemptions { results { replacements { guessed replacement { key } } } }"
    assert Asker(with_token("viewer"))(fields)["preemptions"][0] == {
        "replacements": [{"guessed": False, "replacement": {"key": made[2]}}]
    }


def test_a_stateful_pod_is_replaced_by_its_namesake(drain):
    preempt(full_cluster(drain, "StatefulSet"), drain, "a")
    assert recorded() == [(Preemption.objects.get().victims[0], False)]


def test_a_victim_s_record_outlasts_any_number_of_other_departures(drain):
    prod = full_cluster(drain)
    [made] = preempt(prod, drain, "a")
    prod.apply(deployment("low", 0, cpu="4", terminationGracePeriodSeconds=0))
    history.trim(Cluster.objects.get().pk, keep=1)
    assert (recorded(), Departure.objects.count()) == ([(made, False)], 2)


def replica(name, evicted=False, **spec):
    why = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    manifest = pod(name, cpu="4", status={"conditions": [why] * evicted}, **spec)
    manifest["metadata"] |= {"deletionTimestamp": "2030-01-01T00:00:00Z"} if evicted else {}
    return controlled_by(manifest, "apps/v1", "ReplicaSet", "web-1")


def test_on_a_mirror_a_replacement_is_a_guess_and_names_no_pod_twice():
    real = mirror(node("n1"), node("n2"), replica("web-a", nodeName="n1"), replica("web-b", nodeName="n2"))
    for victim, on in (("web-a", "n1"), ("web-b", "n2")):
        real.sees(pod(f"for-{on}", cpu="4", priority=9))
        real.sees(replica(victim, evicted=True, nodeName=on))
        real.sees(pod(f"for-{on}", cpu="4", priority=9, status={"nominatedNodeName": on}))
    for name in ("web-c", "web-d", "web-scaled-up"):
        real.sees(replica(name))
    assert recorded() == [("default/web-c", True), ("default/web-d", True)]
    assert "a guess Probably replaced by default/web-d" in Visitor(cluster="real").read("preemptions/")


def test_a_pod_that_comes_long_after_is_not_taken_for_a_replacement():
    real = mirror(node("n1"), replica("web-a", nodeName="n1"))
    real.sees(replica("web-a", evicted=True, nodeName="n1"))
    Departure.objects.update(created_at=timezone.now() - timedelta(hours=1))
    real.sees(replica("web-b"))
    assert Departure.objects.get().replacement == ""


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_the_upgrade_guesses_once_for_old_records_and_names_no_pod_twice(drain, kind):
    prod = full_cluster(drain, kind)
    for name in ("a", "b", "c"):
        preempt(prod, drain, name)
    made = [key for key, _ in recorded()]
    assert len(set(filter(None, made))) == 3
    Departure.objects.all().delete()
    UPGRADE._add_departures(apps, None)
    assert sorted(recorded()) == sorted((key, True) for key in made)


def test_the_upgrade_groups_the_pods_that_were_pending_as_new_ones_are(drain):
    jobs = [kueue_job(f"job-{index}", "team", cpu="2") for index in range(3)]
    pods = [with_claim("a"), with_claim("b"), pod("big", cpu="9"), pod("lost", schedulerName="nobody")]
    new_cluster("prod", node("n1"), flavor("plain"), *cluster_queue("team", "2"), *jobs, *pods)
    drain()
    expected = counted()
    for model in (Pod, QueueEntry):
        model.objects.update(cause="")
    UPGRADE._set_causes(apps, None)
    assert counted() == expected
    assert len(expected) == 4


def test_the_timeline_follows_the_namespace_of_the_preemptor_or_of_a_victim(drain):
    prod = full_cluster(drain)
    prod.apply(pod("urgent", "shop", cpu="4", priorityClassName="high"))
    drain()
    for namespace, is_listed in {"shop": True, "default": True, "fault": False}.items():
        assert ("took room on" in Visitor().read("preemptions/", ns=namespace)) == is_listed
