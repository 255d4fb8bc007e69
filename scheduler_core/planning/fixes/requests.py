"""The largest requests that fit a node."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from functools import partial

from scheduler_core.framework.plugin import Plugin
from scheduler_core.objects.pod import PodSpec
from scheduler_core.objects.quantity import from_milli, milli, scheduler_units, whole
from scheduler_core.objects.requests import NATIVE, aggregate
from scheduler_core.planning.fixes.model import Edit, EditKind, Edits
from scheduler_core.planning.fixes.patches import dig
from scheduler_core.planning.obstacles import FilterFailures
from scheduler_core.planning.question import Manifest
from scheduler_core.plugins.node_resources_fit import NodeResourcesFit
from scheduler_core.state.pod_info import PODS

_BINARY = {"Gi": 2**30, "Mi": 2**20}
_DRASTIC_CUT = 10
"""A request cut to less than one part in this many is hardly the same pod."""


def smaller_requests(obstacles: FilterFailures, plugin: Plugin, row: int) -> Iterator[Edits]:
    if not isinstance(plugin, NodeResourcesFit):
        return
    shape = obstacles.cycle.info.shape
    free = {name: int(obstacles.free(name)[row]) for name, _ in plugin.wanted(shape)}
    room = {name: max(free[name], 0) for name, amount in plugin.wanted(shape) if free[name] < amount}
    if PODS not in room:
        overhead = {name: _units(name, each) for name, each in shape.spec.overhead.items()}
        wanted = {name: shape.requests[name] - overhead.get(name, 0) for name in room}
        totals = {name: each - overhead.get(name, 0) for name, each in room.items()}
        if min(totals.values()) >= 0:
            yield (_cut(shape.spec, wanted, totals),)


def _cut(spec: PodSpec, wanted: Mapping[str, int], totals: Mapping[str, int]) -> Edit:
    totals = {name: total - total % _grain(name) for name, total in totals.items()}
    first = next(iter(totals))

    def resized(grains: int) -> Edit:
        total = grains * _grain(first)
        return _cut(spec, wanted, {name: each * total // wanted[first] for name, each in wanted.items()})

    parts = (
        f"{_quantity(name, total) if total else 'no'} {name} instead of {_quantity(name, wanted[name])}"
        for name, total in totals.items()
    )
    return Edit(
        EditKind.REQUESTS,
        f"request {' and '.join(parts)}",
        partial(_rewrite, spec, totals),
        drastic=any(total * _DRASTIC_CUT < wanted[name] for name, total in totals.items()),
        amount=wanted[first] // _grain(first),
        resized=resized,
    )


def _rewrite(admitted: PodSpec, totals: Mapping[str, int], manifest: Manifest) -> None:
    """The amounts come from the admitted spec, as limits and LimitRanges stand in for absent requests."""
    spec = manifest["spec"]
    for name, total in totals.items():
        cap = _cap(admitted, name, total)
        for field, containers in (
            ("containers", admitted.containers),
            ("initContainers", admitted.init_containers),
        ):
            for container, written in zip(containers, spec.get(field, ()), strict=True):
                if _units(name, container.resources.requests.get(name, "0")) > cap:
                    _set(written, name, cap)
        if name in admitted.resources.requests:
            _set(spec, name, total)


def _cap(spec: PodSpec, name: str, total: int) -> int:
    """The most that any one container may keep: the largest shrink, and small sidecars stay as they are."""
    grain = _grain(name)

    def exceeds(grains: int) -> bool:
        containers, init_containers = (
            [
                {name: min(_units(name, each.resources.requests.get(name, "0")), grains * grain)}
                for each in group
            ]
            for group in (spec.containers, spec.init_containers)
        )
        return aggregate(spec, containers, init_containers)[name] > total

    return (bisect_left(range(total // grain + 1), True, key=exceeds) - 1) * grain


def _set(holder: Manifest, name: str, amount: int) -> None:
    resources, quantity = dig(holder, "resources"), _quantity(name, amount)
    if name in NATIVE or name in resources.get("requests", ()):
        dig(resources, "requests")[name] = quantity
    # Only native resources may have a limit above the request.
    if name not in NATIVE:
        dig(resources, "limits")[name] = quantity


def _units(name: str, quantity: str) -> int:
    return scheduler_units(name, milli(quantity))


def _grain(name: str) -> int:
    if name.startswith("hugepages-"):
        try:
            return max(whole(name.removeprefix("hugepages-")), 1)
        except ValueError:
            return 1
    return _BINARY["Mi"] if name in ("memory", "ephemeral-storage") else 1


def _quantity(name: str, amount: int) -> str:
    if name == "cpu":
        return from_milli(amount)
    for suffix, size in _BINARY.items() if amount and _grain(name) > 1 else ():
        if not amount % size:
            return f"{amount // size}{suffix}"
    return str(amount)
