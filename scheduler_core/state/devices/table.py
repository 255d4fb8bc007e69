"""Every node's devices and their usage, in the rows of the node table."""

from collections.abc import Callable, Hashable, Iterable
from copy import copy
from typing import Self

from scheduler_core.objects.grouping import grouped
from scheduler_core.state.arrays import Ints, Memo, numbered
from scheduler_core.state.devices.allocated import AllocatedDevices, PoolId
from scheduler_core.state.devices.inventory import DeviceInventory
from scheduler_core.state.devices.node_devices import NodeDevices, node_devices
from scheduler_core.state.nodes import NodeTable

_MAX_KEPT = 1024


class DeviceTable:
    """Holds for one inventory and one set of nodes. Its state tells it when allocations change."""

    def __init__(self, inventory: DeviceInventory, table: NodeTable, allocated: AllocatedDevices) -> None:
        self._inventory, self._table_memo, self._names = inventory, table.stable_memo, table.names
        nodes = (info.node for info in table.infos)
        self.nodes = [node_devices(inventory.pools_at(each), inventory.release, each) for each in nodes]
        self.usage = [each.usage(allocated) for each in self.nodes]
        self.memo = Memo(_MAX_KEPT)
        """For values that do not depend on usage. Forks share it."""
        self.token = object()
        """Cached columns are filed under this. A new one drops them all."""
        self._rows = grouped((pool.id, row) for row, each in enumerate(self.nodes) for pool in each.searched)

    def describes(self, inventory: DeviceInventory, table: NodeTable) -> bool:
        return inventory is self._inventory and table.stable_memo is self._table_memo

    def fork(self) -> Self:
        fork = copy(self)
        fork.usage = list(self.usage)
        return fork

    def follow(self, pools: Iterable[PoolId], allocated: AllocatedDevices) -> list[str]:
        """Takes note of changed allocations. Returns the nodes for which cached columns are out of date."""
        rows = {row for pool in pools for row in self._rows.get(pool, ())}
        for row in rows:
            self.usage[row] = self.nodes[row].usage(allocated)
        if len(rows) <= len(self.nodes) // 4 + 1:
            return [self._names[row] for row in rows]
        self.token = object()
        return []

    def column(self, key: Hashable, describe: Callable[[NodeDevices], Hashable]) -> Ints:
        """Per node, a number that is equal where `describe` gives equal values."""
        return self.memo.get(("column", key), lambda: numbered(map(describe, self.nodes))[1])
