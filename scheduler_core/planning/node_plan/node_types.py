"""The types of node that a plan may add."""

from collections.abc import Sequence
from math import isfinite
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from scheduler_core.objects.node import HOSTNAME, ZONE, Node
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.out_of_service import OutOfService
from scheduler_core.planning.question import some
from scheduler_core.planning.scenarios.model import MAX_NEW_NODES, NodeShape
from scheduler_core.planning.scenarios.new_nodes import lasting_taints, zones_for
from scheduler_core.planning.scenarios.node_devices import device_fingerprint, reaching_labels
from scheduler_core.planning.suitability import CONTROL_PLANE
from scheduler_core.plugins.dynamic_resources.extended import classes_asked
from scheduler_core.state import ClusterState
from scheduler_core.state.nodes import NodeInfo, NodeTable

MAX_TYPES = 48
MAX_PRICE = 10**12
_MEMORY_GRAIN = 2**28


class CandidateNodeType(NodeShape):
    """A type of node that a plan may add, with its price and the most that may be added."""

    price: float | None = None
    """In any unit, the same for all types."""
    max: Annotated[int, Meta(ge=0, le=MAX_NEW_NODES)] = MAX_NEW_NODES

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.price is not None and not (isfinite(self.price) and 0 < self.price <= MAX_PRICE):
            raise ValueError("price: must be above 0, and at most 1e12")


def default_types(
    state: ClusterState, closed: OutOfService, pods: Sequence[Pod], warnings: list[str]
) -> list[CandidateNodeType]:
    """One for each kind of node that the pods could tell apart, the commonest first."""
    table, catalog = state.nodes, state.catalog
    read = {ZONE, *(key for pod in pods for key in _labels_read(pod))}
    claiming = any(classes_asked(catalog, pod) for pod in pods)
    keys = sorted((read | (reaching_labels(catalog) if claiming else set())) - {HOSTNAME})
    groups: dict[object, list[str]] = {}
    for node in [each for each in closed.models if not _runs_control_plane(each)] or closed.models:
        labels = tuple(node.metadata.labels.get(key) for key in keys)
        hardware = (
            hardware_of(table.infos[table.row_of[node.name]]),
            device_fingerprint(catalog, node.name) if claiming else None,
        )
        groups.setdefault((hardware, labels), []).append(node.name)
    if len(groups) > MAX_TYPES:
        warnings.append(f"only the {MAX_TYPES} commonest of {len(groups):,} kinds of node were tried")
    if table.size and not groups:
        warnings.append("every node is in what has failed, so there is none to copy; give node types")
    commonest = sorted(groups.values(), key=len, reverse=True)[:MAX_TYPES]
    return [CandidateNodeType(like=names[0]) for names in commonest]


def in_each_zone(
    table: NodeTable, node_type: CandidateNodeType, warnings: list[str]
) -> list[CandidateNodeType]:
    """A template that names no zone becomes one type for each zone. They share its `max`."""
    if not (zones := zones_for(table, node_type)):
        return [node_type]
    is_limited = node_type.max < MAX_NEW_NODES
    shared = ", which share its max evenly" if is_limited and zones[1:] else ""
    name = f"the type {node_type.name}" if node_type.name else "a new size"
    warnings.append(f"{name} names no zone, so it is tried in {some(zones, 6)}{shared}")
    return [
        replace(
            node_type,
            labels=node_type.labels | {ZONE: zone},
            max=len(range(turn, node_type.max, len(zones))) if is_limited else node_type.max,
        )
        for turn, zone in enumerate(zones)
    ]


def _runs_control_plane(node: Node) -> bool:
    return any(each.key in CONTROL_PLANE for each in node.spec.taints)


def hardware_of(info: NodeInfo) -> tuple[object, ...]:
    """Equal for nodes of one model, whose memory often differs by a few pages."""
    amounts = {
        name: round(amount / _MEMORY_GRAIN) if name in ("memory", "ephemeral-storage") else amount
        for name, amount in info.allocatable.items()
    }
    return tuple(sorted(amounts.items())), frozenset(lasting_taints(info.node))


def _labels_read(pod: Pod) -> list[str]:
    spec, required = pod.spec, pod.spec.affinity.node_affinity.required
    terms = required.node_selector_terms if required else ()
    return [
        *spec.node_selector,
        *(each.key for term in terms for each in term.match_expressions),
        *(each.topology_key for each in spec.topology_spread_constraints),
        *(each.topology_key for each in spec.affinity.pod_terms),
    ]
