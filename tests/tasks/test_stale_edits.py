"""An edit that names the revision that its author saw."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from api import changes
from scheduler_core.controllers import Plan
from scheduler_core.manifests import read_manifests
from scheduler_core.objects.meta import Ref
from scheduler_core.store import log
from scheduler_core.store.models import Cluster
from tasks import clusters
from tasks.clusters import ChangedError, Seen
from tests.support.builders import deployment, node, pod, priority_class
from tests.support.sandbox import Stored

pytestmark = pytest.mark.django_db

N1, WEB, HIGH = Ref("Node", "n1"), Ref("Deployment", "default/web"), Ref("PriorityClass", "high")


@pytest.fixture
def stored():
    stored = Stored("prod")
    stored.apply(node("n1"), node("n2"), deployment("web", 2), priority_class("high", 9))
    return stored


def refusal(stored, seen):
    try:
        clusters.edit(stored.cluster, lambda catalog, now: Plan(), seen=seen)
    except ChangedError as error:
        return str(error)
    return None


def test_a_change_is_named_with_its_field_and_both_values(stored):
    stored.apply(deployment("web", 3))
    assert refusal(stored, Seen(1, [N1, WEB])) == (
        "Deployment default/web: was changed after revision 1: spec.replicas is 3 (was 2)"
    )
    assert refusal(stored, Seen(2, [N1, WEB])) is None


def test_a_change_to_a_field_that_is_not_stored_counts(stored):
    manifest = deployment("web", 2)
    manifest["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "A", "value": "1"}]
    stored.apply(manifest)
    assert "its pod template differs" in refusal(stored, Seen(1, [WEB]))


def test_an_object_that_is_yet_to_be_made_does_not_need_the_whole_log(stored, monkeypatch):
    stored.apply(node("n3"))
    monkeypatch.delattr("scheduler_core.store.log.payloads_back_from")
    assert refusal(stored, Seen(1, [Ref("Deployment", "default/new")])) is None


def test_deletion_and_creation_are_changes(stored):
    stored.delete(*HIGH)
    assert refusal(stored, Seen(1, [HIGH])) == "PriorityClass high: was deleted after revision 1"
    assert refusal(stored, Seen(2, [HIGH])) is None
    stored.apply(priority_class("high", 9))
    assert "was deleted and created again" in refusal(stored, Seen(1, [HIGH]))
    assert "was created after revision 2" in refusal(stored, Seen(2, [HIGH]))
    assert "has no revision 9" in refusal(stored, Seen(9, [HIGH]))


def test_what_controllers_and_the_scheduler_do_is_no_change(later, stored):
    later(0)
    stored.apply(deployment("web", 2, cpu="500m"))
    seen = Seen(stored.cluster.revision, [N1, WEB])
    for _ in range(6):  # The rollout's steps.
        later(60)
    assert stored.cluster.other_objects.get(kind="Deployment").revision > seen.revision
    assert refusal(stored, seen._replace(everything=True)) is None
    changes.patch(stored.cluster, N1, {"status": {"conditions": [{"type": "Ready", "status": "True"}]}})
    stored.apply(pod("other"))
    assert refusal(stored, seen) is None
    assert "prod was edited after revision" in refusal(stored, seen._replace(everything=True))


def test_the_config_counts_only_for_an_edit_that_sets_it(stored):
    clusters.set_config(stored.cluster, {"percentageOfNodesToScore": 50})
    assert refusal(stored, Seen(1, [WEB])) is None
    config = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    with pytest.raises(ChangedError, match=r"revision 2: percentageOfNodesToScore is 50 \(was not set\)"):
        clusters.apply(stored.cluster, read_manifests([config], "test"), seen=Seen(1))
    assert Cluster.objects.get().config == {"percentageOfNodesToScore": 50}


def test_a_compacted_log_still_guards(stored, drain):
    changes.patch(stored.cluster, N1, {"metadata": {"labels": {"disk": "ssd"}}})
    drain()
    cluster = Cluster.objects.get()
    log.checkpoint(cluster, 1)
    log.compact(cluster, timezone.now())
    changes.patch(stored.cluster, N1, {"metadata": {"labels": {"disk": "hdd"}}})
    assert "no longer kept" in refusal(stored, Seen(1, [N1]))
    assert refusal(stored, Seen(1, [HIGH])) is None
    assert 'labels.disk is "hdd" (was "ssd")' in refusal(stored, Seen(cluster.revision, [N1]))


def test_many_objects_take_no_more_queries_than_one(stored):
    names = [f"node-{number}" for number in range(30)]
    stored.apply(*map(node, names))
    stored.apply(*(node(name, cpu="8") for name in names))
    counts = []
    for some in (names[:1], names):
        with CaptureQueriesContext(connection) as queries:
            message = refusal(stored, Seen(2, [Ref("Node", name) for name in some]))
        counts.append(len(queries))
        stored.apply(pod(f"after-{len(some)}"))
    assert counts[0] == counts[1]
    assert message.endswith("10 more were changed")
