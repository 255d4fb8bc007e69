"""The objects that come with a new node."""

from collections import Counter
from collections.abc import Iterator
from itertools import count, islice

from msgspec.structs import replace

from scheduler_core.controllers import daemons, naming
from scheduler_core.manifests.schema import did_you_mean
from scheduler_core.objects.devices import ResourceSlice
from scheduler_core.objects.links import LinkEnd, TopologyLink
from scheduler_core.objects.meta import KubeObject, Labels, ObjectMeta
from scheduler_core.objects.node import BETA_ZONE, HOSTNAME, ZONE, Node, NodeSpec, NodeStatus, Taint
from scheduler_core.objects.pod import Pod, PodStatus
from scheduler_core.objects.quantity import Quantity, from_milli
from scheduler_core.objects.storage import CSINode
from scheduler_core.objects.workloads import DaemonSet
from scheduler_core.planning.context import existing
from scheduler_core.planning.question import refusal, some
from scheduler_core.planning.scenarios.model import NodeShape, NodeTemplate
from scheduler_core.planning.scenarios.node_devices import DeviceCopier
from scheduler_core.state import ClusterState
from scheduler_core.state.nodes import NodeTable

_PASSING_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "karpenter.sh/disrupted",
)
_WIDER_THAN_A_NODE = ("zone", "region", "rack", "pool")
_ZONAL = ("/zone", "/zone-id", "/region")
_ZONES_NAMED = 6
_PLATFORM_LABELS = ("kubernetes.io/os", "kubernetes.io/arch")
_ENTRIES_PER_OBJECT = 40
_DEFAULT_POD_LIMIT = Quantity("110")


def lasting_taints(node: Node) -> tuple[Taint, ...]:
    """The node's taints, without those that report a passing condition."""
    return tuple(each for each in node.spec.taints if not each.key.startswith(_PASSING_TAINTS))


def zone_labels(table: NodeTable) -> dict[str, Labels]:
    """For each zone, the labels that a cloud provider and its disks' driver give every node there."""

    def shared() -> dict[str, Labels]:
        found: dict[str, Labels] = {}
        for node in (info.node for info in table.infos if info.node.zone):
            own = {key: value for key, value in node.metadata.labels.items() if key.endswith(_ZONAL)}
            found[node.zone] = dict(sorted(found.setdefault(node.zone, own).items() & own.items()))
        return found

    return table.stable_memo.get("zone labels", shared)


def zones_for(table: NodeTable, shape: NodeShape) -> list[str]:
    """Where nodes from a template that names no zone can go, the zone with the fewest nodes first.

    These are the zones that agree with any region that the shape names. Those that have a node in service
    are preferred, but a dead zone is better than none: anti-affinity does not count a node without a zone.
    """
    given = shape.template.labels | shape.labels if shape.template else {}
    if shape.template is None or ZONE in given or BETA_ZONE in given:
        return []
    agreeing = {zone for zone, own in zone_labels(table).items() if own | given == given | own}
    nodes = [info.node for info in table.infos if info.node.zone in agreeing]
    ready = [each for each in nodes if each.ready]
    in_service = [each for each in ready if not each.spec.unschedulable]
    sizes = Counter(each.zone for each in in_service or ready or nodes)
    return sorted(sizes, key=lambda zone: (sizes[zone], zone))


class NodeFactory:
    """Makes healthy, empty nodes of one shape."""

    def __init__(self, state: ClusterState, shape: NodeShape) -> None:
        self._state = state
        self._shape = shape
        self.warnings: list[str] = []
        self._zones = zones_for(state.nodes, shape)
        self._turns: dict[str, int] = {}
        if shape.template is None:
            self._model = existing(state, Node, shape.like, "like")
            csi_node = state.get(CSINode, shape.like)
            self._drivers = csi_node.spec if csi_node else None
        else:
            self._model = self._from_template(shape.template)
            known = Counter(each.spec for each in state.catalog.all(CSINode))
            self._drivers = max(known, key=lambda spec: known[spec], default=None)
        self._devices = DeviceCopier(state.catalog, self._model.name)
        own_end = LinkEnd(node=shape.like)
        self._uplinks = [each for each in state.catalog.all(TopologyLink) if own_end in each.spec.ends]

    def free_names(self, number: int) -> list[str]:
        names = (f"{self._shape.prefix}-{serial}" for serial in count(1))
        return list(islice((name for name in names if not self._state.get(Node, name)), number))

    def objects(self, name: str) -> Iterator[KubeObject]:
        """The node, its CSINode, its ResourceSlices and its links."""
        model = self._model
        # Local storage drivers label a node with its own name too.
        labels = {
            key: name if value == model.name and not key.endswith(_WIDER_THAN_A_NODE) else value
            for key, value in model.metadata.labels.items()
        }
        labels |= self._shape.labels | {HOSTNAME: name}
        if self._shape.template:
            labels = self._zone_labels(name, labels) | labels
        yield Node(
            ObjectMeta(name=name, labels=labels, annotations=model.metadata.annotations),
            NodeSpec(taints=lasting_taints(model)),
            replace(model.status, images=(), conditions=()),
        )
        if self._drivers is not None:
            yield CSINode(ObjectMeta(name=name), self._drivers)
        yield from self._devices.slices(name)
        for link in self._uplinks:
            ends = tuple(
                LinkEnd(node=name) if end.node == self._shape.like else end for end in link.spec.ends
            )
            metadata = ObjectMeta(name=naming.generated_name(f"{name}-link-", link.name))
            yield TopologyLink(metadata, replace(link.spec, ends=ends))

    def weight(self, name: str) -> int:
        """How many objects one new node counts as. Each has its own labels, resources and taints."""
        model = self._model
        labels = len(model.metadata.labels) + len(self._shape.labels)
        entries = labels + len(model.status.allocatable) + len(model.spec.taints)
        objects = [*self.objects(name), *self.stray_daemons(name)]
        entries += sum(len(each.spec.devices) for each in objects if isinstance(each, ResourceSlice))
        return len(objects) + entries // _ENTRIES_PER_OBJECT

    def stray_daemons(self, name: str) -> Iterator[Pod]:
        """Copies of the original's daemon pods, where the dump lacks the DaemonSets that would make them."""
        for info in self._state.node_pods(self._shape.like).pods:
            pod, link = info.pod, info.pod.metadata.controller
            if link and link.kind == DaemonSet.kind and self._lacks(pod.namespace, link.name):
                own_name = naming.generated_name(f"{pod.name}-", name)
                metadata = replace(
                    pod.metadata, name=own_name, uid=naming.uid(own_name), deletion_timestamp=None
                )
                yield Pod(
                    metadata, daemons.pinned(replace(pod.spec, node_name=""), name), PodStatus("Pending")
                )

    def _zone_labels(self, name: str, labels: Labels) -> Labels:
        """Those of the zone that the labels name, or else of each zone in turn."""
        zone = labels.get(ZONE) or labels.get(BETA_ZONE, "")
        if self._zones:
            zone = self._zones[self._turns.setdefault(name, len(self._turns)) % len(self._zones)]
        return {ZONE: zone} | zone_labels(self._state.nodes).get(zone, {}) if zone else {}

    def _zone_warnings(self, labels: Labels) -> Iterator[str]:
        known, zone = zone_labels(self._state.nodes), labels.get(ZONE) or labels.get(BETA_ZONE)
        if self._zones:
            where = some(self._zones, _ZONES_NAMED) + (" in turn" if self._zones[1:] else "")
            yield f"the new nodes name no zone, so they go to {where}; the label {ZONE} chooses one"
        elif known and not zone:
            yield f"the new nodes have no {ZONE} label, so pods that need a zone avoid them"
        elif known and zone and zone not in known:
            yield f"the new nodes are the first in zone {zone}{did_you_mean(zone, known)}"

    def _lacks(self, namespace: str, daemon_set: str) -> bool:
        return self._state.get(DaemonSet, f"{namespace}/{daemon_set}") is None

    def _from_template(self, template: NodeTemplate) -> Node:
        table = self._state.nodes
        labels = {}
        for key in _PLATFORM_LABELS:
            values = Counter(each for info in table.infos if (each := info.node.metadata.labels.get(key)))
            if values:
                labels[key] = values.most_common(1)[0][0]
        labels |= template.labels
        self.warnings += self._zone_warnings(labels | self._shape.labels)
        owners = self._state.catalog.controllers(Pod)
        if any(kind == DaemonSet.kind and self._lacks(namespace, name) for namespace, kind, name in owners):
            self.warnings.append(
                "some daemon pods came without their DaemonSets, so a template's nodes do not get them"
            )
        taints = tuple(Taint(each.key, each.effect, each.value) for each in template.taints)
        if len({(each.key, each.effect) for each in taints}) < len(taints):
            raise refusal("template.taints", "a key and effect are repeated")
        limit = {"pods": _DEFAULT_POD_LIMIT}
        allocatable = {name: from_milli(amount) for name, amount in template.allocatable_milli.items()}
        status = NodeStatus(limit | template.capacity, limit | allocatable)
        return Node(ObjectMeta(name="(template)", labels=labels), NodeSpec(taints=taints), status)
