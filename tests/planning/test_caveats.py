import pytest

from scheduler_core.engine import make_scheduler
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.caveats import unknowns_about
from tests.planning.clusters import daemon_set
from tests.support.asking import answer, state_of
from tests.support.builders import node, pod, resource
from tests.support.jobs import cluster_queue, flavor, gang, kueue_job

SLICES = "kueue.x-k8s.io/podset-slice-required-topology"
QUEUE = [flavor("plain"), *cluster_queue("default", 2)]


def unknowns(*manifests):
    state = state_of([node("n"), *QUEUE, *manifests])
    return unknowns_about(state, make_scheduler(), list(state.catalog.all(Pod)))


@pytest.mark.parametrize(
    ("manifest", "word"),
    [
        (pod("p", schedulerName="yunikorn"), "Scheduler"),
        (pod("p", labels={"kai.scheduler/queue": "team"}), "kai.scheduler/queue"),
        (kueue_job("j", "default", 2, annotations={SLICES: "rack"}), SLICES),
        (
            resource("batch/v1", "Job", "j", "default", spec=kueue_job("j", "")["spec"] | {"suspend": False}),
            "LocalQueue",
        ),
    ],
)
def test_what_may_hold_a_pod_back_is_one_unknown_that_says_what_to_accept(manifest, word):
    [unknown] = unknowns(manifest)
    assert f"accept {word}" in unknown.message
    assert unknown.is_accepted([word])


def test_the_schedulers_that_are_modelled_are_not_unknown():
    pods = [pod(name, schedulerName=name) for name in ("default-scheduler", "volcano", "stowage")]
    assert unknowns(*pods, *gang("g", 2, schedulerName="scheduler-plugins-scheduler")) == []


@pytest.mark.parametrize(
    "manifest",
    [
        daemon_set("agent", cpu="9"),
        pod("p", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]),
        kueue_job("j", "default", 3),
    ],
)
def test_no_autoscaler_is_promised_to_a_pod_that_no_new_node_helps(manifest):
    result = answer([node("n", labels={"karpenter.sh/nodepool": "default"}), *QUEUE], [manifest])
    assert (result["ok"], result["warnings"]) == (False, [])
