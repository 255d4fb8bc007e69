"""Reading pools and devices out of ResourceSlices."""

from collections.abc import Iterable, Iterator, Sequence

from scheduler_core.objects.devices import Device, DeviceId, ResourceSlice
from scheduler_core.objects.grouping import grouped


def newest_generation(pool: Sequence[ResourceSlice]) -> list[ResourceSlice]:
    """Of one pool's slices, those that count."""
    generation = max(each.spec.pool.generation for each in pool)
    return [each for each in pool if each.spec.pool.generation == generation]


def newest_pools(slices: Iterable[ResourceSlice]) -> list[list[ResourceSlice]]:
    pools = grouped(((each.spec.driver, each.spec.pool.name), each) for each in slices)
    return list(map(newest_generation, pools.values()))


def devices_in(slices: Iterable[ResourceSlice]) -> Iterator[tuple[DeviceId, Device]]:
    for spec in (each.spec for each in slices):
        for device in spec.devices:
            yield DeviceId(spec.driver, spec.pool.name, device.name), device
