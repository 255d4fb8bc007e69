"""Extended resources that a DeviceClass provides, on the nodes where no device plugin does."""

from collections.abc import Mapping

import numpy as np

from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.device_claims import extended_resource_classes
from scheduler_core.objects.devices import DeviceClass
from scheduler_core.objects.releases import Release
from scheduler_core.objects.requests import Amounts
from scheduler_core.state.arrays import Mask
from scheduler_core.state.nodes import NodeTable


def backed_by_devices(catalog: Catalog, release: Release, requests: Amounts) -> Mapping[str, str]:
    """Of these requests, those that a DeviceClass can serve, each with the name of that class."""
    if not (release.has("DRAExtendedResource") and catalog.has(DeviceClass)):
        return {}
    classes = extended_resource_classes(catalog)
    return {name: classes[name] for name, amount in requests.items() if amount and name in classes}


def left_to_devices(table: NodeTable, release: Release, resource: str) -> Mask:
    """The nodes on which DynamicResources, and not NodeResourcesFit, checks such a resource."""
    if release.has("ZeroAllocatableUsesDevices"):
        none: Mask = table.allocatable(resource) <= 0
        return none
    return table.stable_memo.get(
        ("not listed", resource),
        lambda: np.array([resource not in info.allocatable for info in table.infos], np.bool_),
    )
