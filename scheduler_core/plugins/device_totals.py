"""What the resource scores count for an extended resource that a DeviceClass provides."""

from collections.abc import Mapping, Sequence

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.objects.devices import DeviceClass, expressions_of
from scheduler_core.plugins.dynamic_resources.extended import backed_resources
from scheduler_core.plugins.scoring_strategies import AllocatableColumn, DeviceTotals, ResourceWeight
from scheduler_core.state.devices.node_devices import NodeDevices


def scored_by_devices(cycle: Cycle, resources: Sequence[ResourceWeight]) -> Mapping[str, str]:
    """Of these resources, those of the pod that are scored by counting devices, each with its class."""
    release = cycle.profile.release
    backed = backed_resources(cycle.state.catalog, cycle.info, release)
    if not (backed and release.has("ExtendedResourcesScoreDevices")):
        return {}
    return {each.name: backed[each.name] for each in resources if each.name in backed}


def device_totals(cycle: Cycle, resources: Sequence[ResourceWeight]) -> dict[str, DeviceTotals]:
    return {name: _totals(cycle, name, kind) for name, kind in scored_by_devices(cycle, resources).items()}


def _totals(cycle: Cycle, resource: str, class_name: str) -> DeviceTotals:
    """The class's devices on the nodes that report none of the resource, and else the nodes' own figures."""
    state, device_class = cycle.state, cycle.state.get(DeviceClass, class_name)
    expressions = expressions_of(device_class.spec.selectors) if device_class else ()

    def of_class(node: NodeDevices) -> int:
        matching, failing = node.selected(expressions)
        return 0 if failing & node.in_reach else matching & node.in_reach

    devices = state.devices(cycle.profile.release)
    members = devices.memo.get(("of class", *expressions), lambda: list(map(of_class, devices.nodes)))
    offered = np.array([each.bit_count() for each in members], np.int64)
    allocated = np.array(
        [(own & each.in_use).bit_count() for own, each in zip(members, devices.usage, strict=True)], np.int64
    )
    reported = cycle.table.allocatable(resource)
    return DeviceTotals(
        AllocatableColumn(np.where(reported == 0, offered, reported)),
        np.where(reported == 0, allocated, state.columns.requested(resource)),
    )
