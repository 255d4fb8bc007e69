"""Which claims hold which devices."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from rpds import HashTrieMap

from scheduler_core.objects.devices import AllocatedDevice, DeviceId, ResourceClaim

PoolId = tuple[str, str]
"""A driver, and the name of one of its pools."""


class DeviceHolder(NamedTuple):
    """A claim's hold on one device."""

    claim: str
    """The claim's key. Its `status.reservedFor` names the pods."""
    result: AllocatedDevice


PoolHolders = Mapping[str, tuple[DeviceHolder, ...]]
"""By device name."""


class AllocatedDevices:
    """The allocations of all claims, by device. It never changes, so forks share it."""

    def __init__(self, claims: Iterable[ResourceClaim] = ()) -> None:
        pools: dict[PoolId, dict[str, tuple[DeviceHolder, ...]]] = {}
        for claim in claims:
            for result in claim.devices:
                pool = pools.setdefault((result.driver, result.pool), {})
                pool[result.device] = (*pool.get(result.device, ()), DeviceHolder(claim.key, result))
        self._pools: HashTrieMap[PoolId, PoolHolders] = HashTrieMap(pools)

    def holders(self, device: DeviceId) -> tuple[DeviceHolder, ...]:
        """Several claims hold a device if it is shared, or if some have admin access."""
        return self.in_pool((device.driver, device.pool)).get(device.name, ())

    def in_pool(self, pool: PoolId) -> PoolHolders:
        return self._pools.get(pool) or {}

    def changed(
        self, claim: str, old: tuple[AllocatedDevice, ...], new: tuple[AllocatedDevice, ...]
    ) -> tuple["AllocatedDevices", list[PoolId]]:
        """A copy in which a claim has other devices, and the pools in which that changes something."""
        pools = {(each.driver, each.pool): dict(self.in_pool(each.id[:2])) for each in (*old, *new)}
        for result in old:
            pool = pools[result.driver, result.pool]
            if others := tuple(each for each in pool.pop(result.device, ()) if each.claim != claim):
                pool[result.device] = others
        for result in new:
            pool = pools[result.driver, result.pool]
            pool[result.device] = (*pool.get(result.device, ()), DeviceHolder(claim, result))
        other = AllocatedDevices()
        other._pools = self._pools
        for name, pool in pools.items():
            other._pools = other._pools.insert(name, pool) if pool else other._pools.discard(name)
        return other, list(pools)
