"""Edits to what a pod's claims ask for, and to the claims, templates and classes that it is missing."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice, product

from scheduler_core.framework.plugin import Plugin
from scheduler_core.manifests.device_versions import WRITTEN_AS
from scheduler_core.manifests.schema import nearest
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.device_claims import ClaimEntry, entries_of
from scheduler_core.objects.devices import (
    CelSelector,
    DeviceClaim,
    DeviceClass,
    DeviceClassSpec,
    DeviceConstraint,
    DeviceRequest,
    DeviceSelector,
    DeviceTaint,
    ExactRequest,
    ResourceClaim,
    ResourceClaimSpec,
    ResourceClaimTemplate,
    ResourceClaimTemplateSpec,
    ResourceSlice,
    expressions_of,
)
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.meta import KubeObject, ObjectMeta, with_annotation
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import milli
from scheduler_core.planning.causes import FilterFailures
from scheduler_core.planning.device_causes import DeviceFailures, request_of
from scheduler_core.planning.fixes.claim_copies import ClaimChange, Claimed, point_at
from scheduler_core.planning.fixes.edits import Edit, EditKind, Edits, EditTrial
from scheduler_core.planning.fixes.room import cut_to, quantity_of
from scheduler_core.planning.missing_claims import names_of
from scheduler_core.planning.question import Manifest, OneManifest, distinct, to_json
from scheduler_core.planning.scenarios.model import Step
from scheduler_core.plugins.dynamic_resources.diagnosis import Shortfall

_COMBINATIONS = 8


class ClaimEditor:
    """Finds edits to one pod's claims. All are to what it named at first, so that one copy takes them all."""

    def __init__(self, unedited: EditTrial | None) -> None:
        entries = entries_of(unedited.state.catalog, unedited.pod) if unedited else ()
        self._originals = {each.entry.name: each.named for each in entries}

    def asking_less(self, obstacles: FilterFailures, plugin: Plugin, row: int) -> Iterator[Edits]:
        """The ways to meet every request on one node. Any one entry of a `firstAvailable` will do."""
        if (devices := obstacles.devices) is None:
            return
        entries = entries_of(obstacles.cycle.state.catalog, obstacles.cycle.pod)
        by_claim = {each.claim.key: each for each in entries if each.claim}
        ways: list[list[Edit]] = [
            [self._unshared(entry)]
            for claim in devices.plan.claims
            if (outside := devices.plan.out_of_reach(claim)) is not None and outside[row]
            if (entry := by_claim[claim.key]).named
        ]
        for found in grouped(((each.claim, request_of(each)), each) for each in devices.at(row)).values():
            if (owner := by_claim.get(found[0].claim)) is None:
                ways.append(list(_fewer_extended(obstacles, found[0])))
            else:
                ways.append(list(chain(*(self._edits_for(owner, each, devices, row) for each in found))))
        yield from islice(product(*ways), _COMBINATIONS)

    def _edits_for(
        self, entry: ClaimEntry, short: Shortfall, devices: DeviceFailures, row: int
    ) -> Iterator[Edit]:
        if entry.named is None:
            return
        request = _RequestEditor(entry.entry.name, self._original(entry), short.request)
        if short.obstacle == "constraint":
            constraint = entry.spec.devices.constraints[short.index]
            change = ClaimChange(
                entry.entry.name, self._original(entry), partial(_drop_constraint, constraint)
            )
            yield Edit(EditKind.DEVICE_CONSTRAINT, f"drop the constraint {constraint}", claim=change)
        if short.obstacle == "selector":
            yield request.without_selector(short.subject)
        if short.obstacle == "class":
            wider = _wider_classes(devices.cycle.state.catalog, short.device_class)
            yield from (request.with_class(each, EditKind.DEVICE_SELECTOR) for each in wider)
        offered = devices.plan.devices.nodes[row].devices
        if short.obstacle == "taint":
            taints = (taint for each in offered for taint in each.device.taints)
            yield from (request.tolerating(each) for each in distinct(taints) if str(each) == short.subject)
        if short.obstacle in ("capacity", "in-use") and (room := _capacity_left(devices, row, short)):
            yield request.with_capacity(room)
        # The search does not tell how many would do beside a constraint or other requests.
        is_joint = short.obstacle in ("constraint", "together")
        counts = (short.needed - 1, short.needed // 2, 1) if is_joint else (short.left,)
        yield from (request.with_count(each) for each in distinct(counts) if 0 < each < short.needed)

    def _original(self, entry: ClaimEntry) -> Claimed:
        original = self._originals.get(entry.entry.name) or entry.named
        assert original
        return original

    def _unshared(self, entry: ClaimEntry) -> Edit:
        change = ClaimChange(entry.entry.name, self._original(entry), lambda _: None)
        return Edit(EditKind.CLAIM, f"leave {entry.label} for other devices", claim=change, drastic=True)

    def without_a_selector(self, trial: EditTrial) -> Iterator[Edit]:
        """For a selector that ends in an error, which leaves no node to learn from."""
        for entry in (each for each in entries_of(trial.state.catalog, trial.pod) if each.named):
            for name, spec in entry.spec.alternatives:
                request = _RequestEditor(entry.entry.name, self._original(entry), name)
                yield from map(request.without_selector, expressions_of(spec.selectors))

    def missing(self, trial: EditTrial) -> Edits:
        """Edits that supply the claims, templates and classes without which no node is considered."""
        catalog, edits = trial.state.catalog, list[Edit]()
        for entry in entries_of(catalog, trial.pod):
            if entry.named is None:
                edits += () if entry.claim else islice(_for_missing_claim(catalog, trial.pod, entry), 1)
            elif entry.named.metadata.deletion_timestamp:
                edits.append(self._unshared(entry))
            elif entry.open_requests:
                for name, spec in entry.spec.alternatives:
                    if catalog.get(DeviceClass, spec.device_class_name) is None:
                        request = _RequestEditor(entry.entry.name, self._original(entry), name)
                        edits += islice(_for_missing_class(catalog, spec.device_class_name, request), 1)
        return tuple(distinct(edits))


class _RequestEditor:
    """Edits to one request, or to one entry of its `firstAvailable`."""

    def __init__(self, entry: str, original: Claimed, name: str) -> None:
        self._entry, self._original, self.name = entry, original, name
        spec = original.spec if isinstance(original, ResourceClaim) else original.spec.spec
        self._spec = dict(spec.alternatives).get(name, ExactRequest())

    def with_count(self, count: int) -> Edit:
        takes_all = self._spec.takes_all

        def change(request: Manifest) -> None:
            request.update({"allocationMode": "ExactCount"} if takes_all else {}, count=count)

        before = "all" if takes_all else self._spec.count
        summary = f"ask for {count} device{'s' * (count > 1)} instead of {before} in request {self.name}"
        return Edit(
            EditKind.DEVICE_COUNT,
            summary,
            claim=self._change(change),
            amount=count + 1,
            resized=self.with_count,
        )

    def with_capacity(self, amounts: dict[str, str]) -> Edit:
        asked = self._spec.capacity.requests
        words = " and ".join(f"{each} {name} instead of {asked[name]}" for name, each in amounts.items())
        change = self._change(lambda request: request["capacity"]["requests"].update(amounts))
        return Edit(EditKind.DEVICE_CAPACITY, f"ask for {words} in request {self.name}", claim=change)

    def without_selector(self, expression: str) -> Edit:
        change = self._change(
            lambda request: request["selectors"].remove({"cel": {"expression": expression}})
        )
        summary = f"drop the selector {' '.join(expression.split())} from request {self.name}"
        return Edit(EditKind.DEVICE_SELECTOR, summary, claim=change)

    def tolerating(self, taint: DeviceTaint) -> Edit:
        match = {"operator": "Equal", "value": taint.value} if taint.value else {"operator": "Exists"}
        toleration = {"key": taint.key, **match, "effect": taint.effect}
        change = self._change(lambda request: request.setdefault("tolerations", []).append(toleration))
        summary = f"tolerate the device taint {taint} in request {self.name}"
        # A driver taints a device that it finds faulty.
        return Edit(EditKind.DEVICE_TOLERATION, summary, claim=change, drastic=True)

    def with_class(self, name: str, kind: EditKind = EditKind.CLAIM) -> Edit:
        change = self._change(lambda request: request.update(deviceClassName=name))
        summary = f"ask for class {name} instead of {self._spec.device_class_name} in request {self.name}"
        return Edit(kind, summary, claim=change)

    def _change(self, change: Callable[[Manifest], object]) -> ClaimChange:
        name, _, alternative = self.name.partition("/")

        def in_devices(devices: Manifest) -> None:
            [request] = (each for each in devices["requests"] if each["name"] == name)
            listed = {each["name"]: each for each in request.get("firstAvailable", ())}
            change(listed[alternative] if alternative else request["exactly"])

        return ClaimChange(self._entry, self._original, in_devices)


def _wider_classes(catalog: Catalog, name: str) -> list[str]:
    """Those that have some of this class's selectors, and no others."""
    selectors = {each.name: set(expressions_of(each.spec.selectors)) for each in catalog.all(DeviceClass)}
    return [other for other, each in selectors.items() if each and each < selectors[name]]


def _drop_constraint(constraint: DeviceConstraint, devices: Manifest) -> None:
    devices["constraints"].remove(to_json(constraint))


def _capacity_left(devices: DeviceFailures, row: int, short: Shortfall) -> dict[str, str]:
    """Of the capacities that a request asks too much of, the most that enough devices have left."""
    node, allocated, room = devices.plan.devices.nodes[row], devices.cycle.state.allocated, {}
    wanted = devices.plan.wanted_at(row)
    [request] = (
        e for e in wanted.alternatives if (wanted.claims[e.claim].key, e.name) == (short.claim, short.request)
    )
    selected = node.selected(request.selectors).matching
    offered = [each for position, each in enumerate(node.devices) if selected >> position & 1]
    for name, asked in request.spec.capacity.requests.items():
        left = []
        for id_, device, _ in (each for each in offered if name in each.device.capacity):
            shares = [each.result for each in allocated.holders(id_) if not each.result.admin_access]
            if device.allow_multiple_allocations or not shares:
                used = sum(milli(each.consumed_capacity.get(name, "0")) for each in shares)
                left.append(milli(device.capacity[name].value) - used)
        most = sorted(left)[-short.needed] if len(left) >= short.needed else 0
        if 1000 <= most < milli(asked):
            room[name] = quantity_of("memory", most // 1000)
    return room


def _fewer_extended(obstacles: FilterFailures, short: Shortfall) -> Iterator[Edit]:
    """The scheduler makes this claim itself, from the pod's requests."""
    shape = obstacles.cycle.info.shape
    for resource, device_class in obstacles.backed.items():
        if (
            device_class == short.device_class
            and short.left
            and (edit := cut_to(shape, {resource: short.left}))
        ):
            yield edit


def _for_missing_claim(catalog: Catalog, pod: Pod, missing: ClaimEntry) -> Iterator[Edit]:
    """The likeliest comes first."""
    kind, name = missing.kind, missing.name

    def naming(other_kind: type[Claimed], other: str) -> Edit:
        summary = f"name {other_kind.kind} {other} instead of {kind.kind} {name}"
        return Edit(EditKind.CLAIM, summary, partial(point_at, missing.entry.name, other_kind, other))

    def creating(spec: ResourceClaimSpec, words: str) -> Edit:
        metadata = ObjectMeta(name=name, namespace=pod.namespace)
        template = ResourceClaimTemplate(metadata, ResourceClaimTemplateSpec(spec=spec))
        return _creating(ResourceClaim(metadata, spec) if kind is ResourceClaim else template, words)

    sibling = ResourceClaimTemplate if kind is ResourceClaim else ResourceClaim
    if name in names_of(catalog, sibling, pod.namespace):
        yield naming(sibling, name)
    if meant := nearest(name, names_of(catalog, kind, pod.namespace)):
        yield naming(kind, meant)
    for other in (each for each in catalog.all(kind) if each.name == name):
        spec = other.spec if isinstance(other, ResourceClaim) else other.spec.spec
        yield creating(spec, f"like the one in namespace {other.namespace}")
    if guess := _likeliest_class(catalog, name, missing.entry.name):
        request = DeviceRequest("device", ExactRequest(device_class_name=guess))
        yield creating(ResourceClaimSpec(DeviceClaim((request,))), f"for 1 device of class {guess}")


def _likeliest_class(catalog: Catalog, *names: str) -> str | None:
    """The class whose name begins with a word of these names, such as gpu, or else the only one."""
    classes, words = names_of(catalog, DeviceClass), {word for each in names for word in each.split("-")}
    alike = [each for each in classes if each.partition(".")[0] in words]
    return alike[0] if alike else classes[0] if len(classes) == 1 else None


def _for_missing_class(catalog: Catalog, name: str, request: _RequestEditor) -> Iterator[Edit]:
    """The likeliest comes first."""
    drivers = sorted({each.spec.driver for each in catalog.all(ResourceSlice)})

    def creating(driver: str) -> Edit:
        spec = DeviceClassSpec((DeviceSelector(CelSelector(f'device.driver == "{driver}"')),))
        return _creating(DeviceClass(ObjectMeta(name=name), spec), f"for the devices of driver {driver}")

    if name in drivers:
        yield creating(name)
    hints = re.split(r"[./]", f"{name}/{request.name}")
    if meant := nearest(name, names_of(catalog, DeviceClass)) or _likeliest_class(catalog, *hints):
        yield request.with_class(meant)
    if driver := nearest(name, drivers) or (drivers[0] if len(drivers) == 1 else None):
        yield creating(driver)


def _creating(obj: KubeObject, words: str) -> Edit:
    step = Step(apply=OneManifest.of(with_annotation(obj, WRITTEN_AS, "")))
    return Edit(EditKind.CLAIM, f"create {obj.kind} {obj.name} {words}", steps=(step,))
