"""Consumable capacity: how much of a device a request takes."""

from collections.abc import Mapping

from scheduler_core.objects.devices import CapacityPolicy, CapacityRequirements, Device, DeviceCapacity
from scheduler_core.objects.quantity import Quantity, milli, whole


def consumption(wanted: CapacityRequirements, device: Device) -> dict[str, int] | None:
    """In thousandths, for each of the device's capacities. None if even the idle device cannot serve."""
    if not wanted.requests.keys() <= device.capacity.keys():
        return None
    amounts = {}
    for name, capacity in device.capacity.items():
        amount = _amount(wanted.requests.get(name), capacity)
        if amount is None or amount > milli(capacity.value):
            return None
        amounts[name] = amount
    return amounts


def has_room(wanted: CapacityRequirements, device: Device, given: Mapping[str, int]) -> bool:
    """Whether a shared device can give this share beside what it has given out."""
    amounts = consumption(wanted, device) or {}
    return all(
        given.get(name, 0) + each <= milli(device.capacity[name].value) for name, each in amounts.items()
    )


def _amount(request: Quantity | None, capacity: DeviceCapacity) -> int | None:
    """The request, rounded up to what the policy allows. None if it is more than that."""
    policy = capacity.request_policy or CapacityPolicy()
    if request is None:
        return milli(policy.default or capacity.value)
    amount, limits = milli(request), policy.valid_range
    if policy.valid_values:
        return next((each for each in map(milli, policy.valid_values) if each >= amount), None)
    if limits is None or limits.min is None:
        return amount
    if amount < milli(limits.min):
        amount = milli(limits.min)
    elif limits.step and (step := whole(limits.step)):
        amount = (whole(request) + (whole(limits.min) - whole(request)) % step) * 1000
    return None if limits.max and amount > milli(limits.max) else amount
