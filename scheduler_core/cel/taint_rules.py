"""Putting the taints of DeviceTaintRules on the devices that they select."""

from contextlib import suppress

from msgspec.structs import replace

from scheduler_core.cel import SelectorError, compile_selector
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.devices import (
    Device,
    DeviceClass,
    DeviceTaintRule,
    ResourceSlice,
    TaintedDevices,
    expressions_of,
)
from scheduler_core.objects.releases import Release


def taint_rule_gate(release: Release) -> str:
    return "DRADeviceTaintRules" if release.has("DRATaintRulesOwnGate") else "DRADeviceTaints"


def with_taint_rules(slices: list[ResourceSlice], catalog: Catalog, release: Release) -> list[ResourceSlice]:
    """A slice that no rule selects stays the same object."""
    for rule in catalog.all(DeviceTaintRule) if release.has(taint_rule_gate(release)) else ():
        # The API's documentation says that no selector means no device, but the scheduler taints them all.
        wanted = rule.spec.device_selector or TaintedDevices()
        device_class = catalog.get(DeviceClass, wanted.device_class_name)
        if device_class or not wanted.device_class_name:
            selectors = (*(device_class.spec.selectors if device_class else ()), *wanted.selectors)
            slices = [_tainted(each, rule, replace(wanted, selectors=selectors), release) for each in slices]
    return slices


def _tainted(
    one: ResourceSlice, rule: DeviceTaintRule, wanted: TaintedDevices, release: Release
) -> ResourceSlice:
    spec = one.spec
    if wanted.driver not in ("", spec.driver) or wanted.pool not in ("", spec.pool.name):
        return one
    devices = tuple(
        replace(each, taints=(*each.taints, rule.spec.taint))
        if _selects(wanted, spec.driver, each, release)
        else each
        for each in spec.devices
    )
    return one if devices == spec.devices else replace(one, spec=replace(spec, devices=devices))


def _selects(wanted: TaintedDevices, driver: str, device: Device, release: Release) -> bool:
    with suppress(SelectorError):
        selectors = (compile_selector(each, release) for each in expressions_of(wanted.selectors))
        return wanted.device in ("", device.name) and all(each.matches(driver, device) for each in selectors)
    return False
