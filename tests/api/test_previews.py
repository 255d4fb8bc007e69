"""Previews of imports, refreshing from a newer dump, and going back to a revision."""

import zlib
from datetime import timedelta

import pytest
from django.utils import timezone

from scheduler_core.store import log
from scheduler_core.store.models import Checkpoint, Cluster, Preview
from tasks import clusters, upkeep
from tests.support.builders import deployment, listing, node, pod, priority_class, resource
from tests.support.callers import new_cluster
from tests.support.dumps import dumped, namespace

SYSTEM = [namespace("kube-system"), namespace("default"), dumped(pod("dns", "kube-system", nodeName="n1"))]
OLD = [*SYSTEM, dumped(node("n1")), dumped(node("n2")), dumped(pod("old", cpu="3", nodeName="n1"))]
NEW = [*SYSTEM, dumped(node("n1")), dumped(pod("new", cpu="3", nodeName="n1"))]
LINKS = "source,target,latency,bandwidth\nn1,n2,1ms,10G\n"
CONFIG = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}


@pytest.fixture
def prod(db):
    return new_cluster("prod", *OLD)


def preview(cluster, *objects, query=""):
    return cluster.post(f"imports/{query}", listing(*objects), 201)


def apply(cluster, shown, status=200):
    return cluster.post(f"previews/{shown['id']}/apply/", "", status)


def documents(name="prod"):
    cluster = Cluster.objects.get(name=name)
    return list(log.rebuild(cluster.pk, cluster.revision)[0]), cluster.config


def test_a_newer_dump_is_previewed_as_a_refresh_and_then_does_just_that(prod):
    prod.apply(priority_class("mine", 5))
    prod.post("objects/", LINKS)
    shown = preview(prod, *NEW)
    assert (shown["mode"], shown["created"], shown["updated"]) == ("refresh", {"Pod": 1}, {})
    assert (shown["deleted"], shown["kept"]) == (
        {"Node": 1, "Pod": 1},
        {"PriorityClass": 1, "TopologyLink": 1},
    )
    assert prod.column(f"previews/{shown['id']}/objects/?group=deleted", "key") == ["n2", "default/old"]
    assert prod.get()["revision"] == 3
    done = apply(prod, shown)
    assert (done["applied_revision"], done["undo_revision"]) == (4, 3)
    assert [(row["name"], row["requested"]["cpu"]) for row in prod.get("nodes/")["results"]] == [("n1", 4000)]
    assert (prod.column("priority-classes/"), prod.get("topology-links/")["count"]) == (["mine"], 1)
    assert apply(prod, shown) == done


def test_a_table_of_links_deletes_nothing_unless_asked_and_shown(prod):
    prod.apply(priority_class("mine", 5))
    shown = prod.post("imports/", LINKS, 201)
    assert (shown["mode"], shown["deleted"]) == ("add", {})
    again = f"previews/{shown['id']}/again/"
    assert "nothing to refresh from" in prod.post(again, {"mode": "refresh-all"}, 400)["detail"]
    pruning = prod.post(f"previews/{preview(prod, node('n9'))['id']}/again/", {"mode": "prune"}, 201)
    assert (pruning["deleted"]["Node"], pruning["lost"]) == (2, {"PriorityClass": 1})
    assert prod.column("nodes/") == ["n1", "n2"]


def test_a_few_exported_objects_are_not_taken_for_a_newer_dump(prod):
    prod.apply(dumped(node("n3")))
    assert preview(prod, dumped(node("n1")))["mode"] == "add"
    assert preview(prod, dumped(node("n1")), dumped(pod("only", "shop")))["mode"] == "refresh"


@pytest.mark.parametrize(
    ("change", "status"),
    [
        (lambda prod: prod.apply(dumped(pod("later", nodeName="n2"))), 409),
        (lambda prod: prod.patch("nodes/n1/", {"spec": {"unschedulable": True}}), 409),
        (lambda prod: prod.patch("nodes/n2/", {"metadata": {"labels": {"mine": "yes"}}}), 409),
        (lambda prod: prod.apply(priority_class("mine", 5)), 200),
    ],
    ids=["more_would_go", "an_edit_would_be_undone", "a_deleted_one_was_edited", "unrelated"],
)
def test_applying_is_refused_once_the_plan_is_another(prod, change, status):
    shown = preview(prod, *NEW)
    change(prod)
    apply(prod, shown, status)
    assert ("n2" in prod.column("nodes/")) == (status == 409)


def test_a_preview_holds_no_secret_and_is_dropped_after_an_hour(prod):
    web = deployment("web", 1)
    web["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "KEY", "value": "hunter2"}]
    shown = preview(prod, web, resource("v1", "Secret", "s", "default", stringData={"key": "hunter2"}))
    stored = zlib.decompress(Preview.objects.get().bundle)
    assert (b"web" in stored, b"hunter2" in stored) == (True, False)
    extender = {"urlPrefix": "https://127.0.0.1:1", "tlsConfig": {"keyData": "aHVudGVyMg=="}}
    prod.post("imports/", CONFIG | {"extenders": [extender]}, 400)
    Preview.objects.update(created_at=timezone.now() - timedelta(minutes=61))
    apply(prod, shown, 404)
    upkeep.tidy()
    assert not Preview.objects.exists()


def test_an_import_is_undone_as_a_new_revision_that_says_what_is_lost(prod, drain):
    prod.apply(pod("waits", cpu="9"), pod("runs"))
    drain()
    before = documents()
    done = apply(prod, preview(prod, *NEW, CONFIG | {"percentageOfNodesToScore": 50}))
    prod.apply(priority_class("later", 5))
    drain()
    shown = prod.post("restores/", {"revision": done["undo_revision"]}, 201)
    assert (shown["lost"], shown["changes_config"]) == ({"PriorityClass": 1}, True)
    assert apply(prod, shown)["applied_revision"] == shown["revision"] + 1
    drain()
    assert documents() == before
    assert prod.column("queue/", "pod") == ["default/waits"]


def test_a_restore_is_refused_on_a_live_cluster_and_beyond_the_history(prod):
    clusters.create("live", kind="mirror")
    for route, body in (("restores/", {"revision": 0}), ("imports/", listing(*NEW))):
        assert "follows a real cluster" in prod.cluster("live").post(route, body, 409)["detail"]
    assert "no revision 9" in prod.post("restores/", {"revision": 9}, 400)["detail"]
    prod.apply(node("n3"))
    shown, cluster = prod.post("restores/", {"revision": 1}, 201), Cluster.objects.get(name="prod")
    log.checkpoint(cluster, 1)
    cluster.log.all().delete()
    assert Checkpoint.objects.exists()
    assert "no longer kept" in prod.post("restores/", {"revision": 1}, 410)["detail"]
    assert "no longer kept" in apply(prod, shown, 410)["detail"]


def test_a_renamed_copy_of_a_dumps_object_is_made_here_and_outlasts_a_refresh(prod):
    web = dumped(deployment("web", 1))
    prod.apply(web)
    prod.apply(
        *(each | {"metadata": each["metadata"] | {"name": "copy"}} for each in (web, dumped(node("n2"))))
    )
    kept = preview(prod, *NEW, web)["kept"]
    assert kept == {"Deployment": 1, "Node": 1, "Pod": 1, "ReplicaSet": 1}
