"""The demo has what a real cluster has, so a page that holds on it has met those things."""

import pytest

from scheduler_core.objects.node import CORDON, HOSTNAME, REGION, ZONE, Node, Taint
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.policy import SYSTEM_PRIORITIES
from scheduler_core.objects.quantity import milli
from scheduler_core.store import warm
from scheduler_core.store.models import Cluster
from web.startup import load_demo

pytestmark = pytest.mark.django_db

NOT_READY = Taint("node.kubernetes.io/not-ready", "NoExecute")
KUBELET_LABELS = {
    HOSTNAME,
    ZONE,
    REGION,
    "kubernetes.io/os",
    "kubernetes.io/arch",
    "node.kubernetes.io/instance-type",
}


def test_the_demos_nodes_and_pods_are_as_a_real_cluster_reports_them(drain):
    load_demo()
    drain()
    catalog = warm.catalog(Cluster.objects.get())
    nodes, placed = catalog.all(Node), [pod for pod in catalog.all(Pod) if pod.spec.node_name]

    assert [node.name for node in nodes if node.spec.unschedulable and CORDON in node.spec.taints] == [
        "node-c3"
    ]
    for node in nodes:
        status = node.status
        assert node.metadata.labels.keys() >= KUBELET_LABELS
        assert [each.type for each in status.conditions if each.status == "True"] == ["Ready"]
        for resource in ("cpu", "memory", "ephemeral-storage"):
            assert milli(status.allocatable[resource]) < milli(status.capacity[resource])

    system = [pod for pod in placed if pod.namespace == "kube-system"]
    assert {pod.priority for pod in system} == set(SYSTEM_PRIORITIES.values())
    assert {pod.metadata.controller.kind for pod in system} == {"DaemonSet", "ReplicaSet"}
    assert {pod.spec.node_name for pod in system} == {node.name for node in nodes}
    for pod in placed:
        assert pod.status.start_time, pod.key
        assert any(each.covers(NOT_READY) for each in pod.spec.tolerations), pod.key
        assert pod.status.condition("Ready").status == "True", pod.key
