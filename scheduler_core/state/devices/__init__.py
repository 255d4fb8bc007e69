"""The devices of Dynamic Resource Allocation: what slices offer, what each node reaches, and who holds it."""

from scheduler_core.state.devices.allocated import AllocatedDevices, DeviceHolder
from scheduler_core.state.devices.inventory import DeviceInventory, DevicePool, OfferedDevice, inventory
from scheduler_core.state.devices.node_devices import DeviceUsage, NodeDevices
from scheduler_core.state.devices.table import DeviceTable

__all__ = [
    "AllocatedDevices",
    "DeviceHolder",
    "DeviceInventory",
    "DevicePool",
    "DeviceTable",
    "DeviceUsage",
    "NodeDevices",
    "OfferedDevice",
    "inventory",
]
