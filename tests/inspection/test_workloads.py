import pytest

from scheduler_core.inspection.workloads import WorkloadIndex
from scheduler_core.manifests import read_manifests
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.pod import Pod
from tests.support.builders import controlled_by, deployment, pod, pod_spec, resource

APP, REVISION = {"app": "web"}, {"app": "web", "pod-template-hash": "7d4b9c"}
JOB_SPEC = {"template": {"metadata": {"labels": APP}, "spec": pod_spec(restartPolicy="Never")}}
REPLICA_SET = deployment("web", 1) | {"kind": "ReplicaSet", "metadata": {"name": "web-7d4b9c"}}
JOB = resource("batch/v1", "Job", "web-29001", spec=JOB_SPEC)
CRON_JOB = resource("batch/v1", "CronJob", "web", spec={"jobTemplate": {"spec": JOB_SPEC}})


def pod_of(api_version, kind, name, labels=APP):
    return controlled_by(pod("p", labels=labels), api_version, kind, name)


def replica(labels):
    return pod_of("apps/v1", "ReplicaSet", "web-7d4b9c", labels)


def catalog_of(manifests):
    return Catalog(read_manifests(manifests, "cluster").objects)


CASES = {
    "replica_set_of_a_deployment": (
        [replica(APP), controlled_by(REPLICA_SET, "apps/v1", "Deployment", "shop")],
        "Deployment default/shop",
    ),
    "replica_set_of_an_operator": (
        [replica(APP), controlled_by(REPLICA_SET, "argoproj.io/v1alpha1", "Rollout", "web")],
        "Rollout default/web",
    ),
    "replica_set_of_nothing": ([replica(REVISION), REPLICA_SET], "ReplicaSet default/web-7d4b9c"),
    "absent_replica_set_with_a_revision": ([replica(REVISION)], "Deployment default/web"),
    "absent_replica_set_of_a_deployment": ([replica(APP), deployment("web", 1)], "Deployment default/web"),
    "absent_replica_set_without_a_clue": ([replica(APP)], "ReplicaSet default/web-7d4b9c"),
    "job_of_a_cron_job": (
        [pod_of("batch/v1", "Job", "web-29001"), controlled_by(JOB, "batch/v1", "CronJob", "nightly")],
        "CronJob default/nightly",
    ),
    "absent_job_of_a_cron_job": ([pod_of("batch/v1", "Job", "web-29001"), CRON_JOB], "CronJob default/web"),
    "absent_job_alone": ([pod_of("batch/v1", "Job", "web-29001")], "Job default/web-29001"),
    "operator_with_a_built_in_name": (
        [pod_of("apps.kruise.io/v1beta1", "StatefulSet", "db")],
        "StatefulSet.apps.kruise.io default/db",
    ),
    "another_pod": ([pod_of("v1", "Pod", "driver"), pod("driver")], "Pod default/driver"),
}


@pytest.mark.parametrize(("manifests", "name"), CASES.values(), ids=CASES)
def test_a_pod_and_its_workload_lead_to_each_other(manifests, name):
    catalog = catalog_of(manifests)
    workloads, subject = WorkloadIndex(catalog), catalog.get(Pod, "default/p")
    assert workloads.name_of(subject) == name
    assert list(map(str, workloads.all)) == [name]
    assert workloads.pods_named(name) == [subject]


@pytest.mark.parametrize("manifest", [pod("p"), pod_of("v1", "Node", "n1")], ids=["bare", "static"])
def test_some_pods_have_no_workload(manifest):
    catalog = catalog_of([manifest])
    workloads = WorkloadIndex(catalog)
    assert (workloads.name_of(catalog.get(Pod, "default/p")), workloads.all) == ("", [])


def test_a_deployment_does_not_take_a_pod_that_is_only_named_like_its_own():
    workloads = WorkloadIndex(catalog_of([replica({"app": "other"}), deployment("web", 1)]))
    assert workloads.pods_named("Deployment default/web") == []


def test_a_replica_set_of_a_deployment_still_gives_its_own_pods():
    workloads = WorkloadIndex(catalog_of([replica(REVISION)]))
    assert [each.name for each in workloads.pods_named("ReplicaSet default/web-7d4b9c")] == ["p"]


def test_a_volcano_job_is_found_without_its_group_too():
    workloads = WorkloadIndex(catalog_of([pod_of("batch.volcano.sh/v1alpha1", "Job", "train")]))
    for kind in ("Job.batch.volcano.sh", "Job"):
        assert [each.name for each in workloads.pods_named(f"{kind} default/train")] == ["p"]
