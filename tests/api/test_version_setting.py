"""A stored cluster's version: its setting, and every part of the service that follows it."""

from contextlib import ExitStack
from importlib import import_module

import pytest
from django.apps import apps

from scheduler_core.manifests import read_manifests
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.cluster_version import KubernetesVersion, version_of
from scheduler_core.objects.releases import DEFAULT_RELEASE
from scheduler_core.store import warm, writing
from scheduler_core.store.models import Cluster, SavedHeadroom
from scheduler_core.store.versions import stored_version
from tasks import schedulers
from tasks.analyses import headroom, running
from tasks.live.mirror import Mirror
from tasks.live.self_check import SelfCheck
from tasks.previews import staging
from tests.planning.test_cluster_version import BALLAST
from tests.support import devices
from tests.support.builders import deployment, node, pod
from tests.support.callers import Caller, new_cluster, with_token
from tests.support.dumps import dumped
from tests.support.versions import NAMED_TAINT, kubectl_version, node_at, tainted_node
from tests.tasks.test_live import Followed
from tests.web.dashboard.visiting import Visitor

pytestmark = pytest.mark.usefixtures("db", "no_progress_reports")

LARGE = pod("large", resources={"requests": {"cpu": "9"}})
"""Before 1.34 the API server drops a pod's own resources, and so it fits."""


def followed(cluster):
    reply, row = cluster.get("version/"), Cluster.objects.get()
    assert stored_version(row) == version_of(warm.catalog(row))
    return reply["kubernetes_version"], reply["source"]


def imported(mode, *objects):
    staging.apply(staging.preview_import(Cluster.objects.get(), read_manifests(list(objects), "in"), mode))


def test_the_scheduling_worker_and_replays_follow_a_change_of_version(drain):
    prod = new_cluster("prod", tainted_node("v1.33.4"), pod("p"))
    drain()
    assert NAMED_TAINT in prod.get("pods/default/p/")["message"]
    prod.put("version/", {"kubernetes_version": "v1.36.1"})
    prod.apply(pod("q"))
    drain()
    assert "taint(s)" in prod.get("pods/default/q/")["message"]
    assert all(prod.get(f"attempts/{each}/replay/")["exact"] for each in prod.column("attempts/", "id"))
    prod.delete("version/")
    assert followed(prod) == ("1.33", "kubelet")
    assert prod.post("what-if/?revision=3", pod("r"))["kubernetes_version"] == "1.36"


def test_a_cluster_takes_its_version_when_it_is_made_or_patched_but_not_from_a_round_trip():
    root = Caller(with_token("operator"))
    assert (
        root.post("clusters/", {"name": "prod", "kubernetes_version": 1.35}, 201)["kubernetes_version"]
        == "1.35"
    )
    prod = root.cluster("prod")
    prod.patch("", {"kubernetes_version": None})
    prod.put("", prod.get())
    assert followed(prod) == ("1.34", "default")
    assert prod.patch("", {"kubernetes_version": "1.33"})["kubernetes_version"] == "1.33"


def test_a_bad_setting_is_refused_and_the_old_one_stays():
    prod = new_cluster("prod", node("a"))
    shape = [{"utilization": 0, "score": 0}, {"utilization": 100, "score": 10}]
    config = {"profiles": [{"pluginConfig": [{"name": "VolumeBinding", "args": {"shape": shape}}]}]}
    prod.put("config/", config, 400)
    prod.put("version/", {"feature_gates": {"StorageCapacityScoring": True}})
    prod.put("config/", config)
    assert "scheduler config cannot be used" in str(prod.put("version/", {"kubernetes_version": "1.35"}, 400))
    assert "expected a version" in str(prod.put("version/", {"kubernetes_version": "new"}, 400))
    assert "not a feature gate" in str(prod.put("version/", {"feature_gates": {"Warp": True}}, 400))
    assert "not a feature gate" in str(prod.post("analyses/outages/", {"featureGates": "Warp=true"}, 400))
    assert prod.get("version/")["feature_gates"] == {"StorageCapacityScoring": True}


@pytest.mark.parametrize("mode", ["refresh", "refresh-all", "prune"])
def test_a_newer_dump_keeps_the_setting_and_replaces_what_the_older_showed(mode):
    gpus = map(dumped, (devices.device_class(), devices.gpu_slice("a")))
    prod = new_cluster("prod", dumped(node_at("a", "v1.32.3")), kubectl_version("v1.33.1"), *gpus)
    assert prod.get("version/")["feature_gates"] == {"DynamicResourceAllocation": True}
    prod.put("version/", {"feature_gates": {"PodLevelResources": True}})
    imported(mode, dumped(node_at("a", "v1.33.1")))
    assert followed(prod) == ("1.33", "api-server")
    # Only a plain refresh keeps the slices, which the dump does not cover.
    inferred = {"DynamicResourceAllocation": True} if mode == "refresh" else {}
    assert prod.get("version/")["feature_gates"] == {"PodLevelResources": True} | inferred
    imported(mode, dumped(node_at("a", "v1.35.0")))
    assert followed(prod) == ("1.35", "kubelet")


def test_nodes_that_an_earlier_release_stored_tell_the_version_once_migrated():
    prod = new_cluster("prod", node_at("a", "v1.33.1"), node("b"))
    Cluster.objects.get().nodes.update(kubelet_version="")
    import_module("scheduler_core.store.migrations.0019_kubelet_versions")._copy_versions(apps, None)
    assert followed(prod) == ("1.33", "kubelet")


def test_the_fields_that_an_earlier_release_stored_still_count_once_migrated():
    whole = {"containers": [{"name": "main", "image": "app:1"}], "resources": {"requests": {"cpu": "3"}}}
    prod, plain = (
        new_cluster("prod", node("a"), pod("big", **whole)),
        new_cluster("plain", node("a"), pod("p")),
    )
    for each in Cluster.objects.all():
        old = read_manifests([node_at("a", "v1.33.1")], "").objects
        writing.commit(each, [Change(None, *old), *(Change(one, None) for one in _records(each))])
    revision = plain.get("version/")["revision"]
    import_module("scheduler_core.store.migrations.0020_gates_in_use")._record_evidence(apps, None)
    assert prod.get("version/")["feature_gates"] == {"PodLevelResources": True}
    assert version_of(warm.catalog(Cluster.objects.get(name="prod"))).release.has("PodLevelResources")
    assert plain.get("version/")["revision"] == revision


def _records(cluster):
    return warm.catalog(cluster).all(KubernetesVersion)


def test_a_mirror_takes_a_setting_and_keeps_it():
    real = Followed()
    real.sees(node_at("a", "v1.33.1"))
    caller = Caller(with_token("operator")).cluster("real")
    caller.put("version/", {"kubernetes_version": "1.35"})
    real.sees(node_at("b", "v1.34.1"))
    assert followed(caller) == ("1.35", "setting")


@pytest.mark.parametrize(("kubelet", "verdict"), [("v1.36.1", "agreed"), ("v1.34.1", "disagreed")])
def test_the_self_check_judges_by_the_clusters_version(kubelet, verdict):
    real = Followed()
    with ExitStack() as closing:

        def rebuild(release):
            return closing.enter_context(schedulers.build(None, 0, release=release))

        real.mirror = Mirror(real.lease, SelfCheck(rebuild(DEFAULT_RELEASE), ["default-scheduler"], rebuild))
        nodes = (node_at(name, kubelet, cpu="16", memory="16Gi") for name in ("even", "skewed"))
        real.sees(*nodes, *BALLAST, pod("new", cpu="100m", memory="2Gi"))
        real.sees(pod("new", cpu="100m", memory="2Gi", nodeName="skewed"))
    assert real.cluster.checks.get().verdict == verdict


def test_jobs_saved_questions_and_graphql_take_a_version(drain):
    prod = new_cluster("prod", node("a"))
    job = prod.post("analyses/compare/", {"kubernetesVersions": ["1.33", "1.34"], "manifests": [LARGE]}, 202)
    running.run_next()
    assert [each["placed"] for each in prod.get(f"analyses/{job['id']}/")["result"]["configs"]] == [1, 0]
    prod.put("headroom/large/", {"manifests": [LARGE], "kubernetesVersion": "1.33"}, 201)
    headroom.refresh_next()
    assert SavedHeadroom.objects.get().count == 4
    query = """{cluster(name: "prod") {kubernetesVersion
        askOutages(kubernetesVersion: "1.33", featureGates: "PodLevelResources=true") {kubernetesVersion}}}"""
    assert Caller(prod.client, "/").post("graphql/", {"query": query})["data"]["cluster"] == {
        "kubernetesVersion": "1.34",
        "askOutages": {"kubernetesVersion": "1.33"},
    }


def test_submitting_an_answer_of_another_version_sets_that_version(drain):
    prod = new_cluster("prod", node("a"))
    job = prod.post(
        "analyses/what-if/", {"manifests": [deployment("web", 1)], "kubernetesVersion": "1.33"}, 202
    )
    running.run_next()
    assert "version to Kubernetes 1.33" in Visitor().read(f"results/{job['id']}/")
    prod.post(f"analyses/{job['id']}/apply/", {})
    assert followed(prod) == ("1.33", "setting")
    assert prod.column("objects/?kind=KubernetesVersion") == ["cluster"]


def test_the_set_up_page_shows_and_sets_the_version():
    prod, visitor = new_cluster("prod", node_at("a", "v1.33.4-eks-abc")), Visitor()
    assert "The newest kubelet runs v1.33.4-eks-abc" in visitor.read("setup/version/")
    assert "came in 1.34" in visitor.post("setup/version/", gates="DRAConsumableCapacity=true").text
    visitor.submit("setup/version/", version="1.35", gates="DRAConsumableCapacity=true")
    assert "Kubernetes 1.35" in visitor.get("placements/").text
    assert prod.get("version/")["setting"]["feature_gates"] == {"DRAConsumableCapacity": True}
