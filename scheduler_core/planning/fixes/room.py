"""Edits that make room: smaller requests, a higher priority, moving other pods, more nodes."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from itertools import count
from typing import TypeVar

from scheduler_core.framework.plugin import Plugin
from scheduler_core.inspection.load import placed_pods
from scheduler_core.objects.device_claims import claims_of
from scheduler_core.objects.meta import ObjectMeta
from scheduler_core.objects.pod import Container, PodSpec
from scheduler_core.objects.policy import PriorityClass
from scheduler_core.objects.quantity import from_milli, milli, scheduler_units, whole
from scheduler_core.objects.requests import NATIVE, aggregate
from scheduler_core.planning.causes import FilterFailures
from scheduler_core.planning.caveats import unknowns_about
from scheduler_core.planning.fixes.edits import Edit, EditKind, Edits, EditTrials, dig
from scheduler_core.planning.question import Manifest, OneManifest, some
from scheduler_core.planning.rebalance.making_room import moves_for
from scheduler_core.planning.rebalance.mover import Mover
from scheduler_core.planning.rebalance.reading import read_policy
from scheduler_core.planning.scenarios.model import Step
from scheduler_core.plugins.node_resources_fit import NodeResourcesFit
from scheduler_core.state.pod_info import PODS, PodShape

_BINARY = {"Gi": 2**30, "Mi": 2**20}
_DRASTIC_CUT = 10
"""A request cut to less than one part in this many is hardly the same pod."""
T = TypeVar("T")
Finisher = Callable[[EditTrials, Edits], Edit | None]
"""Finds the one further edit that makes room for the pod, after some others."""

_HIGHEST_USER_PRIORITY = 10**9
_CLASSES_TRIED = 8


def smaller_requests(obstacles: FilterFailures, plugin: Plugin, row: int) -> Iterator[Edits]:
    if not isinstance(plugin, NodeResourcesFit):
        return
    shape = obstacles.cycle.info.shape
    wanted = [each for each in plugin.wanted(shape) if not obstacles.left_to_devices(each[0])[row]]
    free = {name: int(obstacles.free(name)[row]) for name, _ in wanted}
    room = {name: max(free[name], 0) for name, amount in wanted if free[name] < amount}
    if all(obstacles.nodes.allocatable(name)[row] for name in room) and (edit := cut_to(shape, room)):
        yield (edit,)


def cut_to(shape: PodShape, room: Mapping[str, int]) -> Edit | None:
    """An edit that lowers just these requests. With the pod's overhead, they come to `room`."""
    overhead = {name: scheduler_units(name, milli(each)) for name, each in shape.spec.overhead.items()}
    totals = {name: each - overhead.get(name, 0) for name, each in room.items()}
    if PODS in room or min(totals.values()) < 0:
        return None
    return _cut(shape.spec, {name: shape.requests[name] - overhead.get(name, 0) for name in room}, totals)


def _cut(spec: PodSpec, wanted: Mapping[str, int], totals: Mapping[str, int]) -> Edit:
    totals = {name: total - total % _grain(name) for name, total in totals.items()}
    first = next(iter(totals))

    def resized(grains: int) -> Edit:
        total = grains * _grain(first)
        return _cut(spec, wanted, {name: each * total // wanted[first] for name, each in wanted.items()})

    parts = (
        f"{quantity_of(name, total)} {name} instead of {quantity_of(name, wanted[name])}"
        for name, total in totals.items()
    )
    return Edit(
        EditKind.REQUESTS,
        f"request {' and '.join(parts)}",
        partial(_rewrite, spec, totals),
        drastic=any(total * _DRASTIC_CUT < wanted[name] for name, total in totals.items()),
        hollow=any(not total or not _cap(spec, name, total) for name, total in totals.items()),
        amount=wanted[first] // _grain(first),
        resized=resized,
    )


def _rewrite(admitted: PodSpec, totals: Mapping[str, int], manifest: Manifest) -> None:
    """The amounts come from the admitted spec, as limits and LimitRanges stand in for absent requests."""
    spec = manifest["spec"]
    written = {each["name"]: each for each in (*spec["containers"], *spec.get("initContainers", ()))}
    containers = admitted.containers + admitted.init_containers
    injected = {each.name for each in containers} - written.keys()
    for name, total in totals.items():
        if (cap := _cap(admitted, name, total, injected)) <= 0 and injected:
            raise ValueError(f"injected containers take all the {name}")
        for container in containers:
            if container.name in written and _request(container, name) > cap:
                _set(written[container.name], name, cap)
        if name in admitted.resources.requests:
            _set(spec, name, total)


def _cap(spec: PodSpec, name: str, total: int, injected: Collection[str] = ()) -> int:
    """The most that any one container may keep: the largest shrink, and small sidecars stay as they are."""
    grain = _grain(name)

    def kept(container: Container, cap: int) -> int:
        request = _request(container, name)
        return request if container.name in injected else min(request, cap)

    def exceeds(grains: int) -> bool:
        containers, init_containers = (
            [{name: kept(each, grains * grain)} for each in group]
            for group in (spec.containers, spec.init_containers)
        )
        return aggregate(spec, containers, init_containers)[name] > total

    return (bisect_left(range(total // grain + 1), True, key=exceeds) - 1) * grain


def _set(holder: Manifest, name: str, amount: int) -> None:
    resources, quantity = dig(holder, "resources"), quantity_of(name, amount)
    if name in NATIVE or name in resources.get("requests", ()):
        dig(resources, "requests")[name] = quantity
    # Only native resources may have a limit above the request.
    if name not in NATIVE:
        dig(resources, "limits")[name] = quantity


def _request(container: Container, name: str) -> int:
    return scheduler_units(name, milli(container.resources.requests.get(name, "0")))


def _grain(name: str) -> int:
    if name.startswith("hugepages-"):
        try:
            return max(whole(name.removeprefix("hugepages-")), 1)
        except ValueError:
            return 1
    return _BINARY["Mi"] if name in ("memory", "ephemeral-storage") else 1


def quantity_of(name: str, amount: int) -> str:
    if name == "cpu":
        return from_milli(amount)
    for suffix, size in _BINARY.items() if amount and _grain(name) > 1 else ():
        if not amount % size:
            return f"{amount // size}{suffix}"
    return str(amount)


def higher_priority(trials: EditTrials, edits: Edits) -> Edit | None:
    """The lowest class that lets the pod preempt, or else a new one just high enough."""
    if (trial := trials.run(edits)) is None or trial.outcome == "preempts":
        return None
    catalog, pod = trial.state.catalog, trial.pod
    classes = [
        each
        for each in sorted(catalog.all(PriorityClass), key=lambda each: each.value)
        if pod.priority <= each.value <= _HIGHEST_USER_PRIORITY and each.preemption_policy != "Never"
    ]

    def preempts(edit: Edit) -> bool:
        return (tried := trials.run((*edits, edit))) is not None and tried.outcome == "preempts"

    def new_class(value: int) -> Edit:
        names = (f"priority-{value}" + "-new" * repeat for repeat in count())
        name = next(each for each in names if not catalog.get(PriorityClass, each))
        return _with_class(PriorityClass(ObjectMeta(name=name), value), is_new=True)

    if not preempts(new_class(_HIGHEST_USER_PRIORITY)):
        return None
    just_above = {info.priority + 1 for info in placed_pods(trial.state)}
    values = sorted(each for each in just_above if pod.priority <= each <= _HIGHEST_USER_PRIORITY)
    options = [*map(_with_class, _spaced(classes)), *map(new_class, _spaced(values))]
    return next(filter(preempts, options), None)


def moved_pods(trials: EditTrials, edits: Edits) -> Edit | None:
    if (trial := trials.run(edits)) is None:
        return None
    mover = Mover(trial.state, trial.scheduler, trials.context.now)
    relocations = moves_for(mover, trial.pod, read_policy({}))
    if not relocations or not all(trials.is_running(each.pod) for each in relocations):
        return None
    # A scenario would put the pod on another node, and leave it the devices of its old one.
    if any(claims_of(trial.state.catalog, each.pod) for each in relocations):
        return None
    if unknowns_about(trial.state, trial.scheduler, [each.pod for each in relocations]):
        return None
    words = some([f"{each.pod.key} to {each.node}" for each in relocations])
    steps = tuple(Step(apply=OneManifest.of(each.pod.on_node(each.node))) for each in relocations)
    return Edit(EditKind.MOVE, f"move {words}, off {relocations[0].pod.spec.node_name}", steps=steps)


def _spaced(items: list[T]) -> list[T]:
    """The lowest few, and the highest."""
    return items if len(items) <= _CLASSES_TRIED else [*items[: _CLASSES_TRIED - 1], items[-1]]


def _with_class(chosen: PriorityClass, is_new: bool = False) -> Edit:
    def rewrite(manifest: Manifest) -> None:
        spec = manifest["spec"]
        spec["priorityClassName"] = chosen.name
        # Admission fills these in, and refuses any that disagree with the class.
        if "priority" in spec or manifest["metadata"].get("uid"):
            spec["priority"] = chosen.value
        if "preemptionPolicy" in spec:
            spec["preemptionPolicy"] = chosen.preemption_policy

    summary = f"use {'a new ' if is_new else ''}PriorityClass {chosen.name} ({chosen.value})"
    return Edit(EditKind.PRIORITY, summary, rewrite, (Step(apply=OneManifest.of(chosen)),) if is_new else ())
