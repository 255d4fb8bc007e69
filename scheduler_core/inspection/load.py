"""Requested against allocatable. Amounts are millicores of cpu and whole units of the rest."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from scheduler_core.objects.device_claims import extended_resource_classes
from scheduler_core.objects.devices import DeviceClass
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Column, Mask, Rows
from scheduler_core.state.columns import ALL_ROWS
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.pod_info import PODS, PodInfo

_FIRST = ("cpu", "memory", PODS)


class ResourceLoad(NamedTuple):
    """One resource, summed over some nodes."""

    resource: str
    allocatable: int
    requested: int
    free: int
    """Not requested, on the nodes that are not cordoned."""
    largest_free: int


def loads(state: ClusterState, resources: Iterable[str], rows: Rows = ALL_ROWS) -> list[ResourceLoad]:
    found, is_open = [], uncordoned(state.nodes)[rows]
    for name in resources:
        allocatable, requested = state.nodes.allocatable(name)[rows], requested_of_nodes(state, name)[rows]
        # Summed as Python's integers, which do not overflow.
        free = free_room(allocatable, requested, is_open).tolist()
        totals = sum(allocatable.tolist()), sum(requested.tolist()), sum(free)
        found.append(ResourceLoad(name, *totals, max(free, default=0)))
    return found


def node_loads(state: ClusterState, node: str) -> list[ResourceLoad]:
    """Of every resource that the node offers or its pods request."""
    row = state.nodes.row_of[node]
    names = _in_order(state.nodes.infos[row].allocatable | state.requested_on(node))
    return [each for each in loads(state, names, slice(row, row + 1)) if each.requested or each.allocatable]


def requested_of_nodes(state: ClusterState, resource: str) -> Column:
    """Per node. Where devices stand in for an extended resource, nothing is requested of the node itself."""
    requested = state.columns.requested(resource)
    if state.catalog.has(DeviceClass) and resource in extended_resource_classes(state.catalog):
        return np.where(state.nodes.allocatable(resource) > 0, requested, 0)
    return requested


def free_room(allocatable: Column, requested: Column, is_open: Mask) -> Column:
    """Per node, what is not requested. A cordoned node has none."""
    free: Column = np.maximum(allocatable - requested, 0) * is_open
    return free


def requested_share(state: ClusterState, resource: str, rows: Rows = ALL_ROWS, full: float = 1) -> Column:
    """Per node, requested over allocatable, or 0 if it has none. `full=100` gives exact per cents."""
    allocatable, requested = state.nodes.allocatable(resource)[rows], state.columns.requested(resource)[rows]
    return np.where(allocatable > 0, float(full) * requested / np.maximum(allocatable, 1), 0)


def offered_resources(state: ClusterState) -> list[str]:
    """All that some node offers."""
    offered = (name for info in state.nodes.infos for name, amount in info.allocatable.items() if amount)
    return state.nodes.stable_memo.get("offered resources", lambda: _in_order(offered))


def placed_pods(state: ClusterState) -> Iterator[PodInfo]:
    """The pods that take room, node by node."""
    return (info for name in state.nodes.names for info in state.node_pods(name).pods)


def uncordoned(table: NodeTable) -> Mask:
    return table.memo.get(
        "uncordoned", lambda: np.array([not each.node.spec.unschedulable for each in table.infos], np.bool_)
    )


def _in_order(resources: Iterable[str]) -> list[str]:
    return [*_FIRST, *sorted(set(resources).difference(_FIRST))]
