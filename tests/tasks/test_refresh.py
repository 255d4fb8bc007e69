"""A refresh leaves what a new import of the dump would, and what was made in Stowage."""

import pytest

from scheduler_core.controllers.origin import is_dumped
from scheduler_core.manifests import read_manifests
from scheduler_core.objects.custom import UnlistedKind, UnlistedKindSpec
from scheduler_core.objects.meta import ObjectMeta
from scheduler_core.objects.policy import PodDisruptionBudget
from scheduler_core.objects.storage import PersistentVolume, PersistentVolumeClaim
from scheduler_core.store import warm
from tasks import clusters
from tasks.previews import staging
from tests.support.builders import HOSTNAME, deployment, node, pod, pod_affinity, priority_class, resource
from tests.support.dumps import dumped, namespace
from tests.support.fleet import fleet, manifests
from tests.support.sandbox import Stored

N1, N2 = dumped(node("n1")), dumped(node("n2"))


@pytest.fixture
def box(db):
    return Stored("prod")


def refresh(box, *objects, mode="refresh"):
    preview = staging.apply(staging.preview_import(box.cluster, read_manifests(list(objects), "in"), mode))
    box.check()
    return preview


def names(preview, group):
    return [key for _, _, key in staging.names_in(preview, group)]


def objects(box):
    return {each.ref: each for each in warm.catalog(box.cluster)}


def test_a_used_fleet_becomes_the_newer_dump_and_the_users_own(box, drain):
    old, new, fresh = fleet(3, seed=1), fleet(3, seed=2), Stored("fresh")
    own = [priority_class("mine", 5), node("added", cpu="1"), deployment("mine", 2, "team-0000", cpu="100m")]
    box.apply(*old)
    box.apply(*own)
    for workload in (each for each in manifests(old, bump=True) if "replicas" in each["spec"]):
        if workload["kind"] == "StatefulSet" or workload["metadata"]["name"].startswith("web"):
            box.apply(workload | {"spec": workload["spec"] | {"replicas": 4}})
    drain()
    mine = set(box.cluster.pods.filter(name__startswith="mine").values_list("key", flat=True))
    preview = refresh(box, *new)
    fresh.apply(*new)
    fresh.apply(*own)
    got, wanted = objects(box), objects(fresh)
    for each in (got, wanted):
        each |= {ref: (ref.kind, ref.key[:14]) for ref, obj in each.items() if not is_dumped(obj)}
    assert sorted(map(str, got.values())) == sorted(map(str, wanted.values()))
    assert mine < set(names(preview, "kept"))
    assert names(preview, "lost") == names(preview, "uncovered") == []


def test_the_same_dump_again_changes_nothing(box, drain):
    dump = [each for each in fleet(3) if each.get("status", {}).get("phase") != "Pending"]
    box.apply(*dump)
    box.apply(node("added"), deployment("mine", 2, cpu="100m"))
    drain()
    assert refresh(box, *dump).undo_revision is None


def test_a_replacement_for_a_dumps_pod_goes_even_if_its_owner_was_never_dumped(box):
    owner = dumped(resource("apps/v1", "ReplicaSet", "web", "default"))
    box.apply(N1, dumped(pod("web-a", nodeName="n1"), owner))
    box.delete("Pod", "default/web-a")
    assert len(box.nodes()) == 1
    refresh(box, N1, dumped(pod("other", nodeName="n1")))
    assert box.nodes() == {"other": "n1"}


def test_a_submitted_workload_gives_way_to_the_real_one_of_its_name(box):
    box.apply(N1, deployment("web", 2))
    preview = refresh(box, N1, dumped(deployment("web", 1)), dumped(pod("web-real", nodeName="n1")))
    assert box.nodes() == {"web-real": "n1"}
    assert any("Deployment default/web: was made in Stowage" in each for each in preview.warnings)


PORT = {"containers": [{"name": "main", "image": "app:1", "ports": [{"containerPort": 80, "hostPort": 80}]}]}
APART = {"affinity": pod_affinity("podAntiAffinity", HOSTNAME, {"app": "real"})}


@pytest.mark.parametrize(
    ("spec", "newer", "node_after"),
    [
        ({}, [N1, dumped(pod("real", cpu="3", nodeName="n1"))], "n1"),
        ({}, [N1, dumped(pod("real", cpu="3500m", nodeName="n1"))], ""),
        ({}, [dumped(node("n1", cpu="500m"))], ""),
        ({}, [N2], ""),
        ({}, [dumped(node("n1", taints=[{"key": "a", "effect": "NoExecute"}]))], ""),
        (PORT, [N1, dumped(pod("real", nodeName="n1", **PORT))], ""),
        (APART, [N1, dumped(pod("real", labels={"app": "real"}, nodeName="n1"))], ""),
    ],
    ids=["fits", "room_taken", "node_shrunk", "node_gone", "tainted", "port_taken", "anti_affinity"],
)
def test_a_users_pod_keeps_its_node_only_while_it_fits_there(box, drain, spec, newer, node_after):
    box.apply(N1, pod("mine", **spec))
    drain()
    preview = refresh(box, *newer)
    assert box.nodes()["mine"] == node_after
    assert names(preview, "requeued") == ([] if node_after else ["default/mine"])


def test_a_pending_pod_that_the_sandbox_placed_does_not_overcommit_its_node(box, drain):
    waiting = dumped(pod("waiting", cpu="3"))
    box.apply(N1, waiting)
    drain()
    refresh(box, N1, waiting, dumped(pod("real", cpu="3", nodeName="n1")))
    drain()
    assert box.states() == {"waiting": "unschedulable", "real": "bound"}


NAMESPACES = [namespace(name) for name in ("kube-system", "shop", "blog")]
DNS, CART, POST = (
    dumped(pod(f"in-{each['metadata']['name']}", each["metadata"]["name"], nodeName="n1"))
    for each in NAMESPACES
)
CLASS = dumped(priority_class("high", 9))


@pytest.mark.parametrize(
    ("newer", "mode", "deleted"),
    [
        ([N1], "refresh", ["n2"]),
        ([dumped(pod("new", "shop"))], "refresh", ["shop/in-shop"]),
        ([NAMESPACES[1], CART], "refresh", []),
        ([N1, N2, *NAMESPACES, CART], "refresh", []),
        ([N1, N2, DNS, CART], "refresh", []),
        ([N1, N2, *NAMESPACES, DNS, CART], "refresh", ["blog/in-blog"]),
        ([N1, N2, *NAMESPACES[:2], DNS, CART], "refresh", ["blog", "blog/in-blog"]),
        ([N1, N2, *NAMESPACES, DNS, CART], "refresh-all", ["blog/in-blog", "high"]),
    ],
    ids=[
        *("nodes_only", "one_namespace", "with_its_namespace", "with_all_namespaces", "two_namespaces"),
        *("emptied_namespace", "deleted_namespace", "said_to_be_whole"),
    ],
)
def test_only_the_kinds_and_namespaces_that_a_file_covers_lose_objects(box, newer, mode, deleted):
    box.apply(N1, N2, *NAMESPACES, DNS, CART, POST, CLASS)
    preview = refresh(box, *newer, mode=mode)
    assert names(preview, "deleted") == deleted
    assert ("high" in names(preview, "uncovered")) == (mode == "refresh")


def test_pods_that_a_partial_dump_leaves_do_not_overcommit_a_node(box):
    box.apply(N1, CART, POST)
    refresh(box, dumped(pod("big", "shop", cpu="4", nodeName="n1")))
    assert box.nodes() == {"big": "n1", "in-blog": ""}


def test_a_gap_of_an_earlier_dump_is_closed_and_a_new_gap_deletes_nothing(box):
    def with_gap(*given):
        bundle = read_manifests(list(given), "in")
        bundle.objects.append(UnlistedKind(ObjectMeta(name="pod"), UnlistedKindSpec("Pod")))
        return bundle

    clusters.apply(box.cluster, with_gap(N1, *NAMESPACES, DNS, CART, POST))
    partial = staging.preview_import(box.cluster, with_gap(N1, *NAMESPACES, DNS, CART), "refresh")
    assert names(partial, "deleted") == []
    assert refresh(box, N1, *NAMESPACES, DNS, CART, POST).counts["deleted"] == {"UnlistedKind": 1}


def test_a_dumps_budget_counts_the_users_pods_too(box, drain):
    spec = {"selector": {"matchLabels": {"app": "mine"}}, "minAvailable": 1}
    status = {"currentHealthy": 0, "desiredHealthy": 1, "disruptionsAllowed": 0, "expectedPods": 0}
    budget = dumped(resource("policy/v1", "PodDisruptionBudget", "b", "default", spec=spec, status=status))
    box.apply(N1, budget)
    box.apply(deployment("mine", 2))
    drain()
    refresh(box, N1, budget)
    assert warm.catalog(box.cluster).get(PodDisruptionBudget, "default/b").status.disruptions_allowed == 1


@pytest.mark.parametrize("taken", [False, True])
def test_a_users_claim_keeps_a_dumps_volume_only_while_that_is_free(box, drain, taken):
    disk = {"accessModes": ["ReadWriteOnce"], "storageClassName": "local"}
    local = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
    storage_class = dumped(resource("storage.k8s.io/v1", "StorageClass", "local", **local))

    def volume(phase, **spec):
        spec |= disk | {"capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}}
        return dumped(resource("v1", "PersistentVolume", "disk", spec=spec, status={"phase": phase}))

    request = disk | {"resources": {"requests": {"storage": "1Gi"}}}
    box.apply(N1, storage_class, volume("Available"))
    box.apply(
        resource("v1", "PersistentVolumeClaim", "data", "default", spec=request),
        pod("mine", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]),
    )
    drain()
    newer = volume("Bound", claimRef={"namespace": "shop", "name": "real"}) if taken else volume("Available")
    refresh(box, N1, storage_class, newer)
    drain()
    catalog = warm.catalog(box.cluster)
    assert catalog.get(PersistentVolume, "disk").spec.claim_ref.name == ("real" if taken else "data")
    assert catalog.get(PersistentVolumeClaim, "default/data").bound != taken
    assert box.states() == {"mine": "unschedulable" if taken else "bound"}
