"""The row that stands for each kind of object."""

from collections.abc import Callable
from typing import Any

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
        **_OWN_COLUMNS.get(type(obj), _other)(obj),
    }


def _node(node: Node) -> Row:
    allocatable = {name: scheduler_units(name, milli(each)) for name, each in node.status.allocatable.items()}
    return {
        "zone": node.zone,
        "unschedulable": node.spec.unschedulable,
        "cpu": allocatable.get("cpu", 0),
        "memory": allocatable.get("memory", 0),
        "allocatable": allocatable,
    }


def owner_column(pod: Pod) -> str:
    return f"{owner.kind}/{owner.name}" if (owner := pod.metadata.controller) else ""


def _pod(pod: Pod) -> Row:
    requests = pod_requests(pod.spec, pod.status)
    return {
        "namespace": pod.namespace,
        "uid": pod.metadata.uid,
        "node": pod.spec.node_name,
        "nominated_node": pod.status.nominated_node_name,
        "terminating": pod.terminating,
        "priority": pod.priority,
        "cpu": requests.get("cpu", 0),
        "memory": requests.get("memory", 0),
        "requests": requests,
        "owner": owner_column(pod),
    }


def _priority_class(priority: PriorityClass) -> Row:
    return {
        "value": priority.value,
        "global_default": priority.global_default,
        "preemption_policy": priority.preemption_policy,
    }


def _link(link: TopologyLink) -> Row:
    source, target = map(_end, link.spec.ends)
    return {
        "source": source,
        "target": target,
        "latency": link.spec.latency,
        "bandwidth": link.spec.bandwidth,
    }


def _end(end: LinkEnd) -> str:
    if end.label:
        return f"label/{end.label}={end.value}"
    return f"node/{end.node}" if end.node else f"switch/{end.switch}"


def _other(obj: KubeObject) -> Row:
    return {"kind": obj.kind_id, "namespace": obj.namespace}


_OWN_COLUMNS: dict[type[KubeObject], Callable[[Any], Row]] = {
    Node: _node,
    Pod: _pod,
    PriorityClass: _priority_class,
    TopologyLink: _link,
}
