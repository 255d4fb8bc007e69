"""A small cloud cluster on a real control plane, whose own controllers and scheduler make and place its pods.

| Pending | Why |
|---|---|
| analytics/reports, 2 | Their pool's only node is cordoned. |
| analytics/export-N, 7 | Each lacks a claim of its own. |
| shop/thumbnailer, 4 | No node has its label. |
| shop/cache, 1 | Every zone has a replica already. |
| shop/sales-report | It needs more memory than a node has. |
| shop/schema-migration | It is gated. |
| ml/tuner | It names a scheduler that does not run. |
| ml/notebook, 2 | After `preempt`: the training job has their GPUs. |
"""

import json
import os
import subprocess
from collections import Counter
from contextlib import ExitStack, contextmanager

from tests.oracle.controlplane import binary_folder
from tests.oracle.operations.cluster import CONTROLLER_FLAGS, CONTROLLERS, SCHEDULER_CONFIG
from tests.oracle.operations.kubelet import Kubelet
from tests.oracle.operations.outcomes import condition, is_terminating
from tests.support.builders import (
    HOSTNAME,
    ZONE,
    deployment,
    pod,
    pod_affinity,
    priority_class,
    resource,
    spread,
)
from tests.support.real_cluster import RealCluster
from tests.support.service import until

POOL, GPU, DRIVER = "eks.amazonaws.com/nodegroup", "nvidia.com/gpu", "ebs.csi.aws.com"
ZONES = ["us-east-1a", "us-east-1b", "us-east-1c"]
CORDONED, GPU_NODE = "ip-10-0-2-40.ec2.internal", "ip-10-0-0-50.ec2.internal"
PATIENCE_SECONDS = 120
_NEEDS_A_GPU = {"cpu": "1", "tolerations": [{"key": GPU, "operator": "Exists"}]}
_DISK = {"accessModes": ["ReadWriteOnce"], "storageClassName": "gp3"}


def cloud_node(name, zone, pool="general", extra=None, **spec):
    """As the kubelet of an m6i.xlarge reports itself."""
    labels = {
        HOSTNAME: name,
        ZONE: zone,
        POOL: pool,
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": "m6i.xlarge",
        "topology.kubernetes.io/region": "us-east-1",
    }
    shared = {"hugepages-2Mi": "0", "pods": "58", **(extra or {})}
    pressures = ("MemoryPressure", "DiskPressure", "PIDPressure")
    status = {
        "capacity": {"cpu": "4", "memory": "16069020Ki", "ephemeral-storage": "83873772Ki", **shared},
        "allocatable": {"cpu": "3920m", "memory": "15052188Ki", "ephemeral-storage": "76224326324", **shared},
        "conditions": [
            *({"type": each, "status": "False"} for each in pressures),
            {"type": "Ready", "status": "True", "reason": "KubeletReady"},
        ],
        "nodeInfo": {"kubeletVersion": "v1.34.1-eks-113cf36"},
    }
    annotations = {"volumes.kubernetes.io/controller-managed-attach-detach": "true"}
    return resource("v1", "Node", name, None, labels, annotations, spec=spec, status=status)


def _workload(kind, name, namespace, body, **spec):
    made = deployment(name, 1, namespace, **spec)
    del made["spec"]["replicas"]
    return made | {"kind": kind, "spec": made["spec"] | body}


def _job(name, namespace, **spec):
    template = deployment(name, 1, restartPolicy="Never", **spec)["spec"]["template"]
    return resource("batch/v1", "Job", name, namespace, spec={"template": template})


def _infrastructure():
    yield from (resource("v1", "Namespace", name) for name in ("shop", "analytics", "ml"))
    yield from (priority_class("production", 1000), priority_class("training", 500))
    yield resource("storage.k8s.io/v1", "CSIDriver", DRIVER, spec={})
    yield resource("storage.k8s.io/v1", "StorageClass", "gp3", provisioner=DRIVER)
    for index, zone in enumerate(ZONES):
        yield from (cloud_node(f"ip-10-0-{index}-{host}.ec2.internal", zone) for host in (10, 20))
        term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
        volume = _DISK | {
            "capacity": {"storage": "10Gi"},
            "csi": {"driver": DRIVER, "volumeHandle": f"vol-{index}"},
            "claimRef": {"namespace": "shop", "name": f"data-db-{index}"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        }
        yield resource("v1", "PersistentVolume", f"shop-data-db-{index}", spec=volume)
    yield cloud_node(CORDONED, ZONES[2], "reports")
    yield cloud_node(GPU_NODE, ZONES[0], "gpu", {GPU: "2"}, taints=[{"key": GPU, "effect": "NoSchedule"}])


def _running():
    everywhere = {"tolerations": [{"operator": "Exists"}], "priorityClassName": "system-node-critical"}
    yield _workload("DaemonSet", "kube-proxy", "kube-system", {}, cpu="100m", memory="64Mi", **everywhere)
    critical = {"priorityClassName": "system-cluster-critical"}
    yield deployment("coredns", 2, "kube-system", cpu="100m", memory="70Mi", **critical)
    production = {"priorityClassName": "production"}
    yield deployment("web", 6, "shop", topologySpreadConstraints=[spread(ZONE, {"app": "web"})], **production)
    selector = {"app": "web"}
    yield resource("v1", "Service", "web", "shop", spec={"selector": selector, "ports": [{"port": 80}]})
    budget = {"maxUnavailable": 1, "selector": {"matchLabels": selector}}
    yield resource("policy/v1", "PodDisruptionBudget", "web", "shop", spec=budget)
    claim = {"metadata": {"name": "data"}, "spec": _DISK | {"resources": {"requests": {"storage": "10Gi"}}}}
    body = {"replicas": 3, "podManagementPolicy": "Parallel", "volumeClaimTemplates": [claim]}
    yield _workload("StatefulSet", "db", "shop", body, cpu="500m", memory="4Gi", **production)
    apart = pod_affinity("podAntiAffinity", ZONE, {"app": "cache"})
    yield deployment("cache", 4, "shop", cpu="250m", memory="2Gi", affinity=apart)
    yield _job("migrate", "shop", cpu="100m")  # The stand-in kubelet lets it succeed.
    yield deployment("notebook", 2, "ml", extra={GPU: "1"}, **_NEEDS_A_GPU)


def _stuck():
    def alone(name, namespace, **spec):
        return pod(name, namespace, {"app": name}, **spec)

    yield deployment("reports", 2, "analytics", nodeSelector={POOL: "reports"})
    for index in range(7):
        volume = {"name": "scratch", "persistentVolumeClaim": {"claimName": f"scratch-{index}"}}
        yield alone(f"export-{index}", "analytics", cpu="100m", volumes=[volume])
    yield deployment("thumbnailer", 4, "shop", cpu="200m", nodeSelector={"kubernetes.io/arch": "arm64"})
    yield alone("sales-report", "shop", memory="48Gi")
    yield alone("schema-migration", "shop", schedulingGates=[{"name": "example.com/approval"}])
    yield alone("tuner", "ml", cpu="100m", schedulerName="gang-scheduler")


def progress_of(manifest):
    """Its phase, or for a pod without a node, what its scheduler has said."""
    if is_terminating(manifest):
        return "Terminating"
    if not manifest["spec"].get("nodeName"):
        return "Refused" if condition(manifest, "PodScheduled") == "False" else "Untried"
    return manifest["status"]["phase"]


class ShopCluster(RealCluster):
    """It is at rest when the `with` block begins."""

    def __enter__(self):
        super().__enter__()
        try:
            # deploy/ is here for its roles. Its Deployments would get pods that no kubelet can run.
            self.kubectl("delete", "deployments", "--all", "--namespace=stowage")
            self.create(*_infrastructure())
            self._stack.enter_context(self.scheduler(SCHEDULER_CONFIG, "--secure-port=0"))
            controllers = [f"{name}-controller" for name in CONTROLLERS]
            self._stack.enter_context(self.controller_manager(controllers, *CONTROLLER_FLAGS))
            self._kubelet = self._stack.enter_context(ExitStack())
            self._kubelet.enter_context(Kubelet(self).running())
            self.kubectl("cordon", CORDONED)
            self.create(*_running(), *_stuck())
            self.wait_for_pods(Running=24, Succeeded=1, Refused=16, Untried=1)
            budget = "poddisruptionbudget/web", "shop"
            until(lambda: self.item(*budget)["status"]["disruptionsAllowed"], PATIENCE_SECONDS, pause=0.2)
            until(lambda: self.item(f"node/{CORDONED}")["spec"].get("taints"), PATIENCE_SECONDS, pause=0.2)
        except BaseException:
            self.__exit__()
            raise
        return self

    def preempt(self):
        self.create(_job("train", "ml", extra={GPU: "2"}, priorityClassName="training", **_NEEDS_A_GPU))
        self.wait_for_pods(Running=23, Succeeded=1, Refused=18, Untried=1)

    def wait_for_pods(self, **counts):
        def differences():
            found = Counter(map(progress_of, self.items("pods")))
            return (found - Counter(counts)) + (Counter(counts) - found)

        try:
            until(lambda: not differences(), PATIENCE_SECONDS, pause=0.2)
        except AssertionError as error:
            raise AssertionError(f"Too many or too few pods are: {differences()}") from error

    def items(self, plural):
        return self.api.call("GET", f"/api/v1/{plural}")["items"]

    def item(self, name, namespace="default"):
        return json.loads(self.kubectl("get", name, f"--namespace={namespace}", "--output=json"))

    def dump(self, command, folder):
        """Runs a shell command that writes cluster.json, with a kubectl that reaches only this cluster."""
        path, kubeconfig = f"{binary_folder()}:{os.environ['PATH']}", str(self.folder / "kubeconfig")
        environment = {"PATH": path, "HOME": str(self.folder), "KUBECONFIG": kubeconfig}
        subprocess.run(["sh", "-c", command], cwd=folder, env=environment, check=True)
        return folder / "cluster.json"

    @contextmanager
    def api_server_down(self):
        self._kubelet.close()
        with super().api_server_down():
            yield
        self._kubelet.enter_context(Kubelet(self).running())
