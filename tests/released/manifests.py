"""What the tour asks about: a small cluster that brings out every optional field of the answers."""

import json

from tests.support.builders import (
    HOSTNAME,
    ZONE,
    deployment,
    node,
    pod,
    pod_affinity,
    priority_class,
    resource,
    spread,
)
from tests.support.jobs import cluster_queue, flavor, gang, kueue_job, volcano_job, volcano_queue
from tests.support.networks import link, term

GPU = "nvidia.com/gpu"
QUICK_EXIT = {"terminationGracePeriodSeconds": 0}
ON_GPU_NODE = {"nodeSelector": {"pool": "gpu"}, "tolerations": [{"key": "gpu", "operator": "Exists"}]}
ON_NODE_C = {"nodeSelector": {HOSTNAME: "node-c"}}
ONE_PER_NODE = pod_affinity("podAntiAffinity", HOSTNAME, {"app": "web"})


def budget(app, **spec):
    return resource(
        "policy/v1",
        "PodDisruptionBudget",
        app,
        "default",
        spec={"selector": {"matchLabels": {"app": app}}, **spec},
    )


def replica(app, index, on, **spec):
    """A running pod of a ReplicaSet that the cluster does not have."""
    manifest = pod(f"{app}-{index}", labels={"app": app}, nodeName=on, cpu="500m", memory="256Mi", **spec)
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app, "controller": True}
    manifest["metadata"]["ownerReferences"] = [owner]
    return manifest


def web(replicas=3, cpu="1"):
    return deployment("web", replicas, cpu=cpu, affinity=ONE_PER_NODE)


def training_job():
    job = volcano_job("train", 2, cpu="250m", queue="research", minAvailable=2)
    job["spec"]["tasks"][0]["template"]["spec"] |= ON_NODE_C
    return job


_NEAR_DB = {"stowage.dev/network-affinity": json.dumps([term("db", maxLatency="500us", minBandwidth="1G")])}

CLUSTER = [
    node("node-a", "8", "16Gi", zone="zone-1"),
    node("node-b", "8", "16Gi", zone="zone-1"),
    node("node-c", "8", "16Gi", zone="zone-2"),
    node(
        "node-gpu",
        zone="zone-2",
        labels={"pool": "gpu", f"{GPU}.product": "L4", f"{GPU}.memory": "24000"},
        extra={GPU: "2"},
        taints=[{"key": "gpu", "effect": "NoSchedule"}],
    ),
    *(link(name, "left") for name in ("node-a", "node-b")),
    *(link(name, "right") for name in ("node-c", "node-gpu")),
    link("left", "right"),
    link("node-b", "node-c", latency="2ms"),
    priority_class("urgent", 1000),
    web(),
    budget("web", minAvailable=3),
    replica("db", 0, "node-a"),
    budget("db", maxUnavailable=0),
    *(
        replica("mail", n, "node-a", topologySpreadConstraints=[spread(ZONE, {"app": "mail"})])
        for n in range(4)
    ),
    budget("mail", maxUnavailable=1),
    replica("agent", 0, "node-a", tolerations=[{"operator": "Exists"}]),
    *(replica("cache", n, "node-b") for n in range(2)),
    pod("client", annotations=_NEAR_DB, nodeName="node-c"),
    pod("bare", nodeName="node-a"),
    pod(
        "notebook",
        labels={"app": "notebook"},
        annotations={"gpu-fraction": "0.5"},
        **ON_GPU_NODE,
        **QUICK_EXIT,
    ),
    budget("notebook", maxUnavailable=0),
    pod("huge", cpu="12"),
    pod("gated", schedulingGates=[{"name": "example.com/approval"}]),
    *gang("too-big", 2, cpu="20"),
    volcano_queue("research", weight=1, capability={"cpu": "4"}),
    training_job(),
    flavor("plain"),
    *cluster_queue("reports", {"nominalQuota": "1", "borrowingLimit": "0"}, cohortName="data"),
    kueue_job("daily", "reports", **ON_NODE_C),
    kueue_job("yearly", "reports", pods=3),
    kueue_job("stray", "missing"),
]
"""Each pod has only one place to go, so no answer depends on a tie or on the order of scheduling.

The pod `huge` and the gang `too-big` stay pending, and the job `yearly` waits for quota.
"""

PREEMPTOR = pod("urgent", priorityClassName="urgent", extra={GPU: "2"}, **ON_GPU_NODE)

WORKLOADS = [
    pod("small"),
    pod("too-wide", cpu="9"),
    pod("misspelt", nodeSelector={"pool": "gpus"}),
    pod("held", schedulingGates=[{"name": "example.com/approval"}]),
    PREEMPTOR,
    web(cpu="2"),
]
"""One pod for each outcome, and a rollout that hangs."""

FAILURE = {"changes": [{"fail": {"node": "node-a"}}]}
DRAIN = {"changes": [{"drain": {"node": "node-a"}}]}
NODE_TYPES = [{"name": "large", "price": 2, "template": {"capacity": {"cpu": 10, "memory": "32Gi"}}}]
CARELESS = {
    "apiVersion": "kubescheduler.config.k8s.io/v1",
    "kind": "KubeSchedulerConfiguration",
    "profiles": [{"plugins": {"multiPoint": {"disabled": [{"name": "NodeResourcesFit"}]}}}],
}
PACKING = {
    "apiVersion": "kubescheduler.config.k8s.io/v1",
    "kind": "KubeSchedulerConfiguration",
    "profiles": [
        {
            "pluginConfig": [
                {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
            ]
        }
    ],
}
