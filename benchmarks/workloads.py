"""The standard workloads: a cluster as it stands, and the pods to place on it."""

import random
from copy import deepcopy
from typing import Any, NamedTuple

from benchmarks import devices
from scheduler_core.objects.grouping import grouped
from tests.support.builders import HOSTNAME, ZONE, node, pod, priority_class
from tests.support.fleet import ZONES, fleet

Json = dict[str, Any]

NAMES = ["basic", "distinct", "spread", "anti-affinity", "deployments", "preemption", "fleet"]
DEVICE_WORKLOADS = {"device-templates": devices.from_templates, "device-claims": devices.with_own_claims}
NAMES += DEVICE_WORKLOADS
_DEPLOYMENT_RULES = ["plain", "spread", "anti-affinity", "soft-anti-affinity", "selector"]
_REPLICAS = 20


class Workload(NamedTuple):
    cluster: list[Json]
    pending: list[Json]
    preempts: bool
    claims: tuple[Json, ...] = ()
    """The claims and claim templates that are submitted with the pending pods."""


def standard(name: str, node_count: int | None = None, pod_count: int = 2000) -> Workload:
    """At the size of its target. Preemption and devices get a quarter of the pods: kube-scheduler is slow."""
    nodes = node_count or (1000 if name in ("fleet", *DEVICE_WORKLOADS) else 5000)
    return build(name, nodes, pod_count // 4 if name in ("preemption", *DEVICE_WORKLOADS) else pod_count)


def build(name: str, node_count: int, pod_count: int) -> Workload:
    dice = random.Random(1)
    if name == "fleet":
        return _fleet(node_count, pod_count, dice)
    if name in DEVICE_WORKLOADS:
        claims, pending = DEVICE_WORKLOADS[name](pod_count, dice)
        return Workload(devices.cluster(node_count, dice), pending, False, tuple(claims))
    full = name == "preemption"
    nodes = [_node(index) for index in range(node_count)]
    running = [
        _pod(
            f"running-{index}-{slot}",
            f"old-{dice.randrange(200)}",
            4000 if full else dice.randrange(100, 3000, 50),
            dice.randrange(128, 8192, 128),
            nodeName=each["metadata"]["name"],
        )
        for index, each in enumerate(nodes)
        for slot in range(4 if full else 2)
    ]
    pending = [_pending(name, index, pod_count, dice) for index in range(pod_count)]
    return Workload([priority_class("high", 1000), *nodes, *running], pending, full)


def _node(index: int) -> Json:
    labels = {"disk": "ssd" if index % 3 else "hdd"}
    return node(f"node-{index:05}", cpu="16", memory="64Gi", zone=f"zone-{index % 5}", labels=labels)


def _pod(name: str, app: str, millicores: int, mebibytes: int, **spec: Any) -> Json:
    return pod(name, labels={"app": app}, cpu=f"{millicores}m", memory=f"{mebibytes}Mi", **spec)


def _pending(workload: str, index: int, count: int, dice: random.Random) -> Json:
    name = f"new-{index}"
    if workload == "distinct":
        return _pod(name, f"app-{index}", dice.randint(50, 4000), dice.randint(64, 16384))
    if workload == "deployments":
        group = dice.randrange(max(count // _REPLICAS, 1))
        rules = _rules(_DEPLOYMENT_RULES[group % len(_DEPLOYMENT_RULES)], f"app-{group}")
        return _pod(name, f"app-{group}", 100 + 7 * group, 256 + 16 * group, **rules)
    if workload == "preemption":
        return _pod(name, "app", 7000, 512, priorityClassName="high")
    return _pod(name, "app", 500, 512, **_rules(workload, "app"))


def _rules(kind: str, app: str) -> Json:
    selector = {"labelSelector": {"matchLabels": {"app": app}}}
    spread = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **selector}
    apart = {"topologyKey": HOSTNAME, **selector}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}
    preferred = {
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 50, "podAffinityTerm": apart}]
    }
    rules: dict[str, Json] = {
        "spread": {"topologySpreadConstraints": [spread]},
        "anti-affinity": {"affinity": {"podAntiAffinity": required}},
        "soft-anti-affinity": {"affinity": {"podAntiAffinity": preferred}},
        "selector": {"nodeSelector": {"disk": "ssd"}},
    }
    return rules.get(kind, {})


def _fleet(node_count: int, pod_count: int, dice: random.Random) -> Workload:
    """The fleet without its pending pods. Workloads drawn at random each double their replicas."""
    cluster = [each for each in fleet(node_count, 1) if each["kind"] != "Pod" or "nodeName" in each["spec"]]
    named = {(each["kind"], each["metadata"]["name"]): each for each in cluster}
    pods = (each for each in cluster if each["kind"] == "Pod")
    replicas = grouped((each["metadata"]["ownerReferences"][0]["name"], each) for each in pods)
    owners = [name for name in replicas if ("DaemonSet", name) not in named]
    dice.shuffle(owners)
    pending = []
    for running in [each for name in owners for each in replicas[name]][:pod_count]:
        new = _renamed(running)
        del new["status"], new["spec"]["nodeName"]
        for volume in new["spec"].get("volumes", ()):
            source = volume["persistentVolumeClaim"]
            claim, disk = _claim_like(named["PersistentVolumeClaim", source["claimName"]], named)
            source["claimName"] = claim["metadata"]["name"]
            cluster += [claim, disk]
        pending.append(new)
    return Workload(cluster, pending, False)


def _claim_like(model: Json, named: dict[tuple[str, str], Json]) -> tuple[Json, Json]:
    """A new claim, and the volume that it is bound to. That is in the next zone, so that spreads can hold."""
    claim, disk = _renamed(model), _renamed(named["PersistentVolume", model["spec"]["volumeName"]])
    claim["spec"]["volumeName"] = disk["spec"]["csi"]["volumeHandle"] = disk["metadata"]["name"]
    disk["spec"]["claimRef"] = {key: claim["metadata"][key] for key in ("namespace", "name")}
    zones = disk["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"][0]["matchExpressions"][0]["values"]
    zones[0] = ZONES[(ZONES.index(zones[0]) + 1) % len(ZONES)]
    return claim, disk


def _renamed(obj: Json) -> Json:
    new = deepcopy(obj)
    new["metadata"]["name"] += "-new"
    del new["metadata"]["uid"], new["metadata"]["creationTimestamp"]
    return new
