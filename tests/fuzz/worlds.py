"""Valid inputs that between them use every reader: a cluster, and a request to put to it."""

import json

from scheduler_core.objects.network_annotations import NETWORK_PATHS
from tests.controllers.sandbox import stored, workload
from tests.support.asking import enabled, profile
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
from tests.support.jobs import (
    KUEUE,
    RACK,
    cluster_queue,
    flavor,
    gang,
    kueue_job,
    volcano_deployment,
    volcano_job,
    volcano_queue,
)
from tests.support.networks import app, link, term

GPU = "nvidia.com/gpu"
WEB = {"app": "web"}
SELECTOR = {"matchLabels": WEB, "matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["db"]}]}
NODE_TERM = {
    "matchExpressions": [{"key": "cores", "operator": "Gt", "values": ["1"]}],
    "matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["n9"]}],
}
NODE_AFFINITY = {
    "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [NODE_TERM]},
    "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 5, "preference": NODE_TERM}],
}
N1 = node("n1", zone="a", labels={"cores": "4", RACK: "r1"})
N2 = node("n2", zone="b", labels={"cores": "4", RACK: "r2"})
HIGH = priority_class("high", 1000)
BUDGET = resource(
    "policy/v1", "PodDisruptionBudget", "web", spec={"minAvailable": "50%", "selector": SELECTOR}
)
SHOP = [N1, N2, deployment("web", 3, nodeName="n1"), pod("waiting", cpu="4")]


def world(cluster, question="what-if", config=None, **request):
    return {"cluster": cluster, "question": question, "config": config, "request": request}


def _pods():
    status = {"phase": "Running", "startTime": "2026-01-01T00:00:00Z"}
    annotations = {"stowage.dev/run-for": "1h", "controller.kubernetes.io/pod-deletion-cost": "1"}
    victim = stored(pod("old", "default", WEB, annotations, status, cpu="3", nodeName="n1", priority=0))
    picky = pod(
        "picky",
        labels=WEB,
        annotations=annotations,
        cpu="2",
        priorityClassName="high",
        affinity={"nodeAffinity": NODE_AFFINITY}
        | pod_affinity("podAntiAffinity", HOSTNAME, WEB, namespaceSelector={})
        | pod_affinity("podAffinity", ZONE, WEB, weight=3),
        topologySpreadConstraints=[spread(ZONE, WEB), spread(HOSTNAME, WEB, hard=False)],
        tolerations=[{"key": "spot", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5}],
        initContainers=[
            {"name": "side", "restartPolicy": "Always", "ports": [{"containerPort": 1, "hostPort": 1}]}
        ],
    )
    tainted = node("n2", zone="b", taints=[{"key": "gpu", "value": "yes", "effect": "NoSchedule"}])
    tainted["status"]["images"] = [{"names": ["app:1"], "sizeBytes": 10**9}]
    return world([N1, tainted, HIGH, BUDGET, victim], manifests=[picky, pod("huge", cpu="9")], fixes=True)


def _workloads():
    small = {"cpu": "100m"}
    limits = [{"type": "Container", "max": {"cpu": "2"}, "maxLimitRequestRatio": {"cpu": "50"}}]
    job = workload("Job", "once", None, small, completions=2, parallelism=2, completionMode="Indexed")
    rolled = deployment("web", 2, **small)
    rolled["spec"]["strategy"] = {"rollingUpdate": {"maxSurge": "25%", "maxUnavailable": 1}}
    policies = [
        resource("v1", "LimitRange", "bounds", spec={"limits": limits}),
        resource("v1", "ResourceQuota", "quota", spec={"hard": {"pods": "3", "requests.cpu": "2"}}),
        resource("node.k8s.io/v1", "RuntimeClass", "vm", handler="vm", overhead={"podFixed": small}),
    ]
    manifests = [
        rolled,
        workload("DaemonSet", "agent", None, small | {"runtimeClassName": "vm"}),
        job,
        resource("batch/v1", "CronJob", "nightly", spec={"jobTemplate": {"spec": job["spec"]}}),
    ]
    return world([N1, *policies, deployment("web", 2, nodeName="n1")], manifests=manifests)


def _storage():
    group = "storage.k8s.io/v1"
    claim = {"storageClassName": "disk", "accessModes": ["ReadWriteOnce"]}
    claim["resources"] = {"requests": {"storage": "1Gi"}}
    volume = {"storageClassName": "disk", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "2Gi"}}
    volume["csi"] = {"driver": "csi.example", "volumeHandle": "h"}
    driver = {"name": "csi.example", "nodeID": "n1", "topologyKeys": [ZONE], "allocatable": {"count": 3}}
    cluster = [
        N1,
        resource(
            group, "StorageClass", "disk", provisioner="csi.example", volumeBindingMode="WaitForFirstConsumer"
        ),
        resource(group, "CSINode", "n1", spec={"drivers": [driver]}),
        resource(group, "CSIDriver", "csi.example", spec={"storageCapacity": True}),
        resource(
            group, "CSIStorageCapacity", "room", storageClassName="disk", capacity="9Gi", nodeTopology={}
        ),
        resource("v1", "PersistentVolume", "pv", labels={ZONE: "a"}, spec=volume),
    ]
    scratch = {"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}}
    templates = [{"metadata": {"name": "data"}, "spec": claim}]
    database = workload(
        "StatefulSet", "db", 1, {"volumes": [scratch]}, volumeClaimTemplates=templates, ordinals={"start": 1}
    )
    return world(cluster, manifests=[database], fixes=True)


def _config():
    shape = [{"utilization": 0, "score": 0}, {"utilization": 100, "score": 10}]
    strategy = {"type": "RequestedToCapacityRatio", "resources": [{"name": "cpu", "weight": 2}]}
    constraint = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "ScheduleAnyway"}
    arguments = {
        "NodeResourcesFit": {"scoringStrategy": strategy | {"requestedToCapacityRatio": {"shape": shape}}},
        "NodeResourcesBalancedAllocation": {"resources": [{"name": "cpu", "weight": 1}]},
        "NodeAffinity": {"addedAffinity": NODE_AFFINITY},
        "PodTopologySpread": {"defaultingType": "List", "defaultConstraints": [constraint]},
        "InterPodAffinity": {"hardPodAffinityWeight": 2},
        "DefaultPreemption": {"minCandidateNodesAbsolute": 1, "preserveTopologySpread": True},
        "VolumeBinding": {"bindTimeoutSeconds": 5},
        "Coscheduling": {"permitWaitingTimeSeconds": 5, "holdAfterSeconds": 5},
        "NetworkTopology": {
            "scoreWeights": {"latency": 5, "distance": 3, "utilisation": 2},
            "levels": [ZONE, RACK],
            "assumed": {"node": {"bandwidth": "100G", "latency": "5us"}},
        },
    }
    config = profile(arguments, score=enabled(ImageLocality=4)) | {
        "percentageOfNodesToScore": 50,
        "podInitialBackoffSeconds": 1,
        "podMaxBackoffSeconds": 10,
        "leaderElection": {"leaseDuration": "15s"},
    }
    near = app("api", term("web", weight=5, minBandwidth="1G"))
    return world([N1, N2], config=config, manifests=[deployment("web", 2), near, *gang("g", 1)])


def _scenario():
    template = {
        "capacity": {"cpu": "8", "memory": "8Gi"},
        "kubeReserved": {"cpu": "1"},
        "labels": {ZONE: "c"},
    }
    changes = [
        {"addNodes": {"like": "n1", "count": 1, "name": "more", "labels": {"a": "b"}}},
        {"addNodes": {"template": template | {"taints": [{"key": "new", "effect": "PreferNoSchedule"}]}}},
        {"scale": {"kind": "Deployment", "name": "api", "replicas": 2}},
        {"drain": {"selector": {ZONE: "b"}}},
        {"apply": HIGH},
        {"fail": {"nodes": ["n1"]}},
        {"delete": {"kind": "Pod", "name": "waiting", "namespace": "default"}},
    ]
    return world([*SHOP, BUDGET, deployment("api", 1)], scenario={"changes": changes})


def _network():
    record = {"uid": "db", "node": "n1", "bandwidth": 10, "links": ["n2-a", "n1-a"]}
    holder = stored(app("api", term("db", minBandwidth="1G"), on="n2", priority=0))
    holder["metadata"]["annotations"][NETWORK_PATHS] = json.dumps(
        {"uid": "api", "node": "n2", "peers": {"default/db": record}}
    )
    links = [link("n1", "a"), link("n2", "a"), link("a", f"{ZONE}=b")]
    rule = term("db", maxLatency="100us", minBandwidth="2G", weight=50, match="Any", namespaces=["default"])
    return world(
        [N1, N2, *links, stored(app("db", on="n1")), holder], manifests=[app("web", rule)], fixes=True
    )


def _tiers():
    def hyper_node(name, tier, kind, **selector):
        spec = {"tier": tier, "members": [{"type": kind, "selector": selector}]}
        return resource("topology.volcano.sh/v1alpha1", "HyperNode", name, spec=spec)

    cluster = [
        N1,
        N2,
        hyper_node("leaf", 1, "Node", regexMatch={"pattern": "^n[12]$"}),
        hyper_node("spine", 2, "HyperNode", exactMatch={"name": "leaf"}),
        resource(KUEUE, "Topology", "racks", spec={"levels": [{"nodeLabel": ZONE}, {"nodeLabel": RACK}]}),
    ]
    manifests = [
        volcano_job("near", 2, networkTopology={"mode": "hard", "highestTierAllowed": 1}),
        *gang("rack", 2, annotations={"stowage.dev/required-topology": RACK}),
    ]
    return world(cluster, manifests=manifests)


def _app_groups():
    def member(name, **spec):
        return pod(
            name,
            labels={"appgroup.diktyo.x-k8s.io": "shop", "appgroup.diktyo.x-k8s.io.workload": name},
            **spec,
        )

    needs = [{"workload": {"selector": "db"}, "minBandwidth": "100Mi", "maxNetworkCost": 10}]
    members = [{"workload": {"selector": "web"}, "dependencies": needs}, {"workload": {"selector": "db"}}]
    origins = [
        {"origin": "a", "costList": [{"destination": "b", "networkCost": 5, "bandwidthCapacity": "1Gi"}]}
    ]
    weights = [{"name": "UserDefined", "topologyList": [{"topologyKey": ZONE, "originList": origins}]}]
    cluster = [
        N1,
        N2,
        resource("appgroup.diktyo.x-k8s.io/v1alpha1", "AppGroup", "shop", spec={"workloads": members}),
        resource(
            "networktopology.diktyo.x-k8s.io/v1alpha1",
            "NetworkTopology",
            "nt-default",
            spec={"weights": weights},
        ),
    ]
    return world(cluster, manifests=[member("web"), member("db")])


def _gangs():
    policy = {"gang": {"minCount": 1}}
    counted = {"kueue.x-k8s.io/pod-group-name": "k", "kueue.x-k8s.io/pod-group-total-count": "1"}
    manifests = [
        *gang("g", 2, priorityClassName="high"),
        resource("scheduling.k8s.io/v1beta1", "PodGroup", "up", spec={"schedulingPolicy": policy}),
        pod("up-0", schedulingGroup={"podGroupName": "up"}),
        resource(
            "scheduling.k8s.io/v1alpha1",
            "Workload",
            "w",
            spec={"podGroups": [{"name": "a", "policy": policy}]},
        ),
        pod("w-0", workloadRef={"name": "w", "podGroup": "a"}),
        pod("k-0", annotations=counted),
    ]
    return world([N1, HIGH, *gang("old", 1, cpu="3", nodeName="n1")], manifests=manifests)


def _volcano():
    queues = [
        volcano_queue("team", capability={"cpu": "4"}),
        volcano_queue("a", weight=2, parent="team", guarantee={"resource": {"cpu": "1"}}),
        volcano_queue("b", parent="team"),
    ]
    spec = {"minMember": 1, "minTaskMember": {"w": 1}, "minResources": {"cpu": "1"}, "queue": "a"}
    manifests = [
        volcano_job("train", 2, queue="a", minAvailable=1),
        resource("scheduling.volcano.sh/v1beta1", "PodGroup", "g", spec=spec),
        pod("g-0", annotations={"scheduling.k8s.io/group-name": "g", "volcano.sh/task-spec": "w"}),
    ]
    return world([N1, *queues, volcano_deployment("hog", 4, "b", nodeName="n1")], manifests=manifests)


def _kueue():
    preemption = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}
    quota = {"nominalQuota": "2", "borrowingLimit": "2", "lendingLimit": "1"}
    admission = {"stowage.dev/admission": json.dumps({"flavors": {"cpu": "plain", "memory": "plain"}})}
    cluster = [
        N1,
        flavor("plain", nodeLabels={ZONE: "a"}, tolerations=[{"key": "spot", "operator": "Exists"}]),
        resource(KUEUE, "Cohort", "all", spec={"parentName": "root"}),
        resource(KUEUE, "WorkloadPriorityClass", "urgent", value=5),
        *cluster_queue("a", quota, cohortName="all", preemption=preemption),
        *cluster_queue("b", "1", cohortName="all"),
        pod("old", "default", {"kueue.x-k8s.io/queue-name": "b"}, admission, cpu="2", nodeName="n1"),
    ]
    urgent = kueue_job("tune", "a", 2, labels={"kueue.x-k8s.io/priority-class": "urgent"})
    return world(cluster, manifests=[urgent, kueue_job("late", "b", 2)])


def _gpus():
    cluster = [
        node("n1", extra={GPU: "3"}, labels={"nvidia.com/gpu.memory": "16000"}),
        node("n2", extra={GPU: "1"}),
        pod("old", annotations={"gpu-fraction": "0.5", "stowage.dev/gpu-devices": "n1:0"}, nodeName="n1"),
    ]
    manifests = [
        pod("part", annotations={"gpu-fraction": "0.25", "gpu-fraction-num-devices": "2"}),
        pod("sized", annotations={"gpu-memory": "4096"}),
        pod("whole", extra={GPU: "1"}),
    ]
    config = profile({"GPUFragmentation": {"threshold": 1}}, score=enabled("GPUPacking", "GPUFragmentation"))
    return world(cluster, config=config, manifests=manifests)


def _policy():
    arguments = {
        "DefaultEvictor": {
            "nodeSelector": "cores in (4),!spot",
            "labelSelector": SELECTOR,
            "priorityThreshold": {"value": 10},
            "minPodAge": "0s",
            "minReplicas": 2,
        },
        "LowNodeUtilization": {
            "thresholds": {"cpu": 20},
            "targetThresholds": {"cpu": 50},
            "numberOfNodes": 0,
            "useDeviationThresholds": False,
            "evictionLimits": {"node": 2},
        },
        "RemoveDuplicates": {"namespaces": {"include": ["default"]}},
        "RemovePodsViolatingTopologySpreadConstraint": {"constraints": ["ScheduleAnyway"]},
    }
    configs = [{"name": name, "args": each} for name, each in arguments.items()]
    profiles = [
        {"name": "even", "pluginConfig": configs, "plugins": {"balance": {"enabled": [*arguments][1:]}}}
    ]
    policy = {"kind": "DeschedulerPolicy", "maxNoOfPodsToEvictPerNode": 5, "profiles": profiles}
    return world(SHOP, "rebalance", goal="balance", policy=policy)


_TYPES = [
    {"like": "n1", "price": 1.5, "max": 3},
    {"template": {"capacity": {"cpu": "8", "memory": "9Gi"}}, "price": 2},
]
_MEMBERS = [{"kind": "Deployment", "name": "web", "replicas": 1}]
_CONTENDERS = [{"name": "a"}, {"name": "b", "config": profile(score=enabled("GPUPacking")), "profile": ""}]
WORLDS = {
    "pods": _pods(),
    "workloads": _workloads(),
    "storage": _storage(),
    "config": _config(),
    "scenario": _scenario(),
    "network": _network(),
    "tiers": _tiers(),
    "app-groups": _app_groups(),
    "gangs": _gangs(),
    "volcano": _volcano(),
    "kueue": _kueue(),
    "gpus": _gpus(),
    "policy": _policy(),
    "capacity": world(
        [N1, N2, deployment("web", 2)],
        "capacity",
        manifests=[deployment("api", 1)],
        workloads=_MEMBERS,
        limit=50,
        atLeast=1,
    ),
    "node-plan": world(SHOP, "node-plan", manifests=[deployment("api", 3, cpu="3")], nodeTypes=_TYPES),
    "outages": world(SHOP, "outages", by="zone", only=["a"]),
    "compare": world(SHOP, "compare", configs=_CONTENDERS, fromScratch=True),
}
