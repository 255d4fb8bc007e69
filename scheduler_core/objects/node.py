"""Nodes."""

from typing import ClassVar, Literal

from msgspec.structs import replace

from scheduler_core.objects.meta import ClusterScopedObject, Condition, Model
from scheduler_core.objects.quantity import ResourceList

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION = "failure-domain.beta.kubernetes.io/region"


class Taint(Model):
    """An entry of a node's `spec.taints`."""

    key: str
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    value: str = ""

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
"""The taint that the node controller keeps on a node for as long as it is cordoned."""


class NodeSpec(Model):
    """The `spec` of a Node."""

    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class Image(Model):
    """A container image that a node already has."""

    names: tuple[str, ...] = ()
    size_bytes: int = 0


class NodeSystemInfo(Model):
    """A node's `status.nodeInfo`."""

    kubelet_version: str = ""


class NodeStatus(Model):
    """The `status` of a Node."""

    capacity: ResourceList = {}
    allocatable: ResourceList = {}
    images: tuple[Image, ...] = ()
    conditions: tuple[Condition, ...] = ()
    node_info: NodeSystemInfo = NodeSystemInfo()
    declared_features: tuple[str, ...] = ()


class Node(ClusterScopedObject):
    """A machine that pods can be placed on."""

    api_version: ClassVar[str] = "v1"

    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

    @property
    def zone(self) -> str:
        return self.metadata.labels.get(ZONE) or self.metadata.labels.get(BETA_ZONE, "")

    @property
    def is_sized(self) -> bool:
        """False for a manifest that only changes a node's labels, taints or cordon."""
        return bool(self.status.capacity or self.status.allocatable)

    @property
    def ready(self) -> bool:
        """A node without a Ready condition counts as ready: a hand-written manifest has none."""
        return not any(each.type == "Ready" and each.status != "True" for each in self.status.conditions)


def cordoned(node: Node) -> Node:
    """The node as `kubectl cordon` leaves it, with the taint that follows."""
    taints = (*uncordoned(node).spec.taints, CORDON)
    return replace(node, spec=NodeSpec(unschedulable=True, taints=taints))


def uncordoned(node: Node) -> Node:
    """The node as `kubectl uncordon` leaves it, without the cordon's taint."""
    taints = tuple(
        each for each in node.spec.taints if (each.key, each.effect) != (CORDON.key, CORDON.effect)
    )
    return replace(node, spec=NodeSpec(unschedulable=False, taints=taints))
