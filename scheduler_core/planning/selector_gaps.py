"""The device selectors that Stowage cannot evaluate, though Kubernetes may."""

from collections.abc import Iterable, Iterator
from functools import partial

from scheduler_core.cel import SelectorError, UnsupportedSelectorError, compile_selector
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.cluster_version import release_of
from scheduler_core.objects.device_claims import entries_of
from scheduler_core.objects.devices import (
    DeviceClass,
    DeviceTaintRule,
    ExactRequest,
    ResourceSlice,
    TaintedDevices,
    expressions_of,
)
from scheduler_core.objects.interrupts import interruptible
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.question import distinct
from scheduler_core.plugins.dynamic_resources.extended import backed_by_devices
from scheduler_core.state.devices import inventory


def unsupported_selectors(catalog: Catalog, pods: Iterable[Pod]) -> Iterator[str]:
    """A message for each such selector that bears on these pods."""
    for each in _expressions(catalog, pods):
        key = "unsupported selector", each, release_of(catalog)
        if why := catalog.derived(key, (ResourceSlice,), partial(_unsupported, catalog, each)):
            yield f"Stowage cannot evaluate the selector `{each}`, as {why}; write it in another way"


def _expressions(catalog: Catalog, pods: Iterable[Pod]) -> list[str]:
    """The selectors that decide the pods' devices: their own, their classes' and the taint rules'."""
    requests: dict[int, ExactRequest] = {}
    names: set[str] = set()
    for pod in interruptible(pods):
        requests |= {id(each): each for one in entries_of(catalog, pod) for each in one.open_requests}
        names.update(backed_by_devices(catalog, pod).values())
    rules = [each.spec.device_selector for each in catalog.all(DeviceTaintRule) if requests or names]
    wanted: list[ExactRequest | TaintedDevices] = [*requests.values(), *filter(None, rules)]
    named = distinct((each.device_class_name for each in wanted), sorted(names))
    classes = (catalog.get(DeviceClass, name) for name in named)
    selectors = [each.selectors for each in wanted] + [each.spec.selectors for each in classes if each]
    return distinct(*map(expressions_of, selectors))


def _unsupported(catalog: Catalog, expression: str) -> str:
    """Why Stowage fails on an expression that Kubernetes may not fail on. Otherwise empty."""
    try:
        selector = compile_selector(expression, release_of(catalog))
        for name, device, _ in interruptible(
            each for pool in inventory(catalog).pools for each in pool.devices
        ):
            try:
                selector.matches(name.driver, device)
            except UnsupportedSelectorError:
                raise
            except SelectorError:
                continue
    except SelectorError as error:
        return str(error) if isinstance(error, UnsupportedSelectorError) else ""
    return ""
