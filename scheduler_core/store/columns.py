"""The row that stands for each kind of object."""

import msgspec

from scheduler_core.objects.kinds import to_manifest
from scheduler_core.objects.links import LinkEnd, TopologyLink
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.policy import PriorityClass
from scheduler_core.objects.quantity import milli, scheduler_units
from scheduler_core.objects.requests import pod_requests
from scheduler_core.store.bulk import Row


def row_of(obj: KubeObject, cluster_id: int, revision: int) -> Row:
    return {
        "cluster_id": cluster_id,
        "key": obj.key,
        "name": obj.name,
        "labels": obj.metadata.labels,
        "document": msgspec.json.encode(to_manifest(obj)).decode(),
        "revision": revision,
        **_own_columns(obj),
    }


def _own_columns(obj: KubeObject) -> Row:
    match obj:
        case Pod():
            requests = pod_requests(obj.spec, obj.status)
            return {
                "namespace": obj.namespace,
                "uid": obj.metadata.uid,
                "node": obj.spec.node_name,
                "nominated_node": obj.status.nominated_node_name,
                "terminating": obj.terminating,
                "priority": obj.priority,
                "cpu": requests.get("cpu", 0),
                "memory": requests.get("memory", 0),
                "requests": requests,
                "owner": owner_column(obj),
            }
        case Node(status=status):
            amounts = {name: scheduler_units(name, milli(each)) for name, each in status.allocatable.items()}
            return {
                "zone": obj.zone,
                "unschedulable": obj.spec.unschedulable,
                "kubelet_version": status.node_info.kubelet_version,
                "cpu": amounts.get("cpu", 0),
                "memory": amounts.get("memory", 0),
                "allocatable": amounts,
            }
        case PriorityClass():
            return {name: getattr(obj, name) for name in ("value", "global_default", "preemption_policy")}
        case TopologyLink(spec=spec):
            source, target = map(_end, spec.ends)
            return {"source": source, "target": target, "latency": spec.latency, "bandwidth": spec.bandwidth}
    return {"kind": obj.kind_id, "namespace": obj.namespace}


def owner_column(pod: Pod) -> str:
    return f"{owner.kind}/{owner.name}" if (owner := pod.metadata.controller) else ""


def _end(end: LinkEnd) -> str:
    if end.label:
        return f"label/{end.label}={end.value}"
    return f"node/{end.node}" if end.node else f"switch/{end.switch}"
