"""The kinds of Dynamic Resource Allocation.

An object from a cluster is refused only for a figure that cannot be read. Where releases differ in a limit,
the widest holds.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from functools import lru_cache
from typing import Any

from scheduler_core.cel import SelectorError, UnsupportedSelectorError, compile_selector
from scheduler_core.cel.estimate import likely_refusal
from scheduler_core.manifests.schema import did_you_mean
from scheduler_core.manifests.source import Path, Report, printable
from scheduler_core.manifests.validation import basics
from scheduler_core.manifests.validation.basics import with_paths
from scheduler_core.objects import devices
from scheduler_core.objects.limits import MAX_CLAIM_CONSUMERS, MAX_RULES
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.quantity import MAX_INT64, milli
from scheduler_core.objects.releases import NEWEST, Release
from scheduler_core.objects.requests import is_extended
from scheduler_core.objects.selectors import NodeSelector

_WIDEST = Release(NEWEST)
"""The cluster is not known while a file is read. Admission compiles selectors again, for its release."""
_MAX_DEVICES = 128
_MAX_ENTRIES = 32
_IDENTIFIER = re.compile(r"[A-Za-z_]\w{0,31}", re.ASCII)
_NUMBER = r"(?:0|[1-9]\d*)"
_PRERELEASE = rf"(?:{_NUMBER}|\d*[A-Za-z-][A-Za-z\d-]*)"
_SEMVER = re.compile(
    rf"{_NUMBER}(?:\.{_NUMBER}){{2}}(?:-{_PRERELEASE}(?:\.{_PRERELEASE})*)?"
    r"(?:\+[A-Za-z\d-]+(?:\.[A-Za-z\d-]+)*)?",
    re.ASCII,
)


def check_device_object(obj: KubeObject, report: Report) -> None:
    before = report.refusals
    for path, quantity in _quantities(obj):
        basics.check_figure(milli, quantity, path, report)
    if report.stored or report.refusals > before:
        return
    for path, fault in selector_faults(obj, _WIDEST):
        report.refuse(path, fault)
    match obj:
        case devices.DeviceClass():
            _check_class(obj.spec, report)
        case devices.ResourceSlice():
            _check_slice(obj.spec, report)
        case devices.DeviceTaintRule():
            _check_rule(obj.spec, report)
        case devices.ResourceClaim():
            _check_claim(obj.spec.devices, ("spec", "devices"), report)
            _check_claim_status(obj, report)
        case devices.ResourceClaimTemplate():
            basics.check_labels(obj.spec.metadata.labels, ("spec", "metadata", "labels"), report)
            basics.check_annotations(
                obj.spec.metadata.annotations, ("spec", "metadata", "annotations"), report
            )
            _check_claim(obj.spec.spec.devices, ("spec", "spec", "devices"), report)


def requests_in(obj: KubeObject) -> Iterator[tuple[Path, devices.ExactRequest]]:
    """Each `exactly` and each entry of a `firstAvailable`, in a claim or a template."""
    if isinstance(obj, devices.ResourceClaim):
        yield from _alternatives(obj.spec.devices, ("spec", "devices"))
    elif isinstance(obj, devices.ResourceClaimTemplate):
        yield from _alternatives(obj.spec.spec.devices, ("spec", "spec", "devices"))


def _alternatives(claim: devices.DeviceClaim, path: Path) -> Iterator[tuple[Path, devices.ExactRequest]]:
    for at, request in with_paths(claim.requests, (*path, "requests")):
        if request.exactly:
            yield (*at, "exactly"), request.exactly
        yield from with_paths(request.first_available, (*at, "firstAvailable"))


def selector_faults(obj: KubeObject, release: Release) -> Iterator[tuple[Path, str]]:
    """The CEL expressions that this release's API server would refuse, each with the reason."""
    for path, expression in _expressions(obj):
        try:
            compile_selector(expression, release)
        except UnsupportedSelectorError:
            pass  # An answer that needs it is unknown.
        except SelectorError as error:
            yield path, printable(" ".join(str(error).split()), 300)


def selector_doubts(obj: KubeObject, release: Release) -> Iterator[tuple[Path, str]]:
    """The CEL expressions that compile, and that this release's API server is likely to refuse even so."""
    for path, expression in _expressions(obj):
        with suppress(SelectorError):
            compile_selector(expression, release)
            if reason := likely_refusal(expression, release):
                yield path, reason


def _expressions(obj: KubeObject) -> Iterator[tuple[Path, str]]:
    lists = [(path, request.selectors) for path, request in requests_in(obj)]
    if isinstance(obj, devices.DeviceClass):
        lists.append((("spec",), obj.spec.selectors))
    elif isinstance(obj, devices.DeviceTaintRule) and obj.spec.device_selector:
        lists.append((("spec", "deviceSelector"), obj.spec.device_selector.selectors))
    for path, selectors in lists:
        for at, each in with_paths(selectors, (*path, "selectors")):
            if each.cel and each.cel.expression:
                yield (*at, "cel", "expression"), each.cel.expression


def _quantities(obj: KubeObject) -> Iterator[tuple[Path, str | None]]:
    for path, request in requests_in(obj):
        for name, each in request.capacity.requests.items():
            yield (*path, "capacity", "requests", name), each
    if isinstance(obj, devices.ResourceClaim):
        for path, result in with_paths(obj.devices, ("status", "allocation", "devices", "results")):
            yield from (
                ((*path, "consumedCapacity", name), each) for name, each in result.consumed_capacity.items()
            )
    elif isinstance(obj, devices.ResourceSlice):
        yield from _counter_values(obj.spec.shared_counters, ("spec", "sharedCounters"))
        for path, device in with_paths(obj.spec.devices, ("spec", "devices")):
            yield from _counter_values(device.consumes_counters, (*path, "consumesCounters"))
            for name, capacity in device.capacity.items():
                yield (*path, "capacity", name, "value"), capacity.value
                if policy := capacity.request_policy:
                    yield from _policy_values(policy, (*path, "capacity", name, "requestPolicy"))


def _counter_values(sets: Iterable[Any], path: Path) -> Iterator[tuple[Path, str]]:
    for at, each in with_paths(sets, path):
        yield from (((*at, "counters", name, "value"), one.value) for name, one in each.counters.items())


def _policy_values(policy: devices.CapacityPolicy, path: Path) -> Iterator[tuple[Path, str | None]]:
    yield (*path, "default"), policy.default
    yield from with_paths(policy.valid_values, (*path, "validValues"))
    for name in ("min", "max", "step") if policy.valid_range else ():
        yield (*path, "validRange", name), getattr(policy.valid_range, name)


def _check_size(entries: Sized, most: int, path: Path, report: Report) -> None:
    if len(entries) > most:
        report.refuse(path, f"has {len(entries):,} entries, and may have {most} at most")


def _check_dns_label(text: str, path: Path, report: Report) -> None:
    if not basics.is_dns_label(text):
        rule = "lower-case letters, digits and '-', with a letter or digit at each end, 63 at most"
        report.refuse(path, f"`{printable(text)}` is not a valid name: use {rule}" if text else "is required")


def _check_named(entries: Sequence[Any], most: int, path: Path, report: Report) -> None:
    _check_size(entries, most, path, report)
    seen = set()
    for at, each in with_paths(entries, path):
        _check_dns_label(each.name, (*at, "name"), report)
        if each.name in seen:
            report.refuse((*at, "name"), f"`{printable(each.name)}` is the name of an earlier entry")
        seen.add(each.name)


def _is_driver(text: str) -> bool:
    return len(text) <= 63 and basics.is_name(text.lower())


def _check_driver(text: str, path: Path, report: Report) -> None:
    if not _is_driver(text):
        report.refuse(path, "must be a DNS name of 63 characters at most" if text else "is required")


def _check_pool(text: str, path: Path, report: Report) -> None:
    if len(text) > basics.MAX_NAME or not all(map(basics.is_name, text.split("/"))):
        report.refuse(
            path, "must be DNS names joined by '/', 253 characters at most" if text else "is required"
        )


@lru_cache(maxsize=4096)
def _is_attribute_name(text: str) -> bool:
    domain, slash, name = text.rpartition("/")
    return _IDENTIFIER.fullmatch(name) is not None and (not slash or _is_driver(domain))


def _check_attribute_name(text: str, path: Path, report: Report) -> None:
    if not _is_attribute_name(text):
        rule = "use letters, digits and '_', 32 at most, after an optional domain such as example.com/"
        report.refuse(path, f"`{printable(text)}` is not a valid name: {rule}")


def _check_selectors(selectors: Sequence[devices.DeviceSelector], path: Path, report: Report) -> None:
    _check_size(selectors, _MAX_ENTRIES, (*path, "selectors"), report)
    for at, each in with_paths(selectors, (*path, "selectors")):
        if not (each.cel and each.cel.expression):
            report.refuse((*at, "cel", "expression"), "is required")


def _check_class(spec: devices.DeviceClassSpec, report: Report) -> None:
    _check_selectors(spec.selectors, ("spec",), report)
    name = spec.extended_resource_name
    if name and not (is_extended(name) and basics.is_label_key(f"requests.{name}")):
        report.refuse(
            ("spec", "extendedResourceName"), "must be an extended resource, such as example.com/gpu"
        )


def _check_taint(taint: devices.DeviceTaint, path: Path, report: Report) -> None:
    basics.check_label_key(taint.key, (*path, "key"), report)
    basics.check_label_value(taint.value, (*path, "value"), report)
    basics.check_choice(taint.effect, (*devices.BLOCKING_TAINT_EFFECTS, "None"), (*path, "effect"), report)


def _check_rule(spec: devices.DeviceTaintRuleSpec, report: Report) -> None:
    _check_taint(spec.taint, ("spec", "taint"), report)
    if chosen := spec.device_selector:
        at = ("spec", "deviceSelector")
        _check_selectors(chosen.selectors, at, report)
        checks: dict[str, tuple[str, Callable[[str, Path, Report], None]]] = {
            "deviceClassName": (chosen.device_class_name, basics.check_name),
            "driver": (chosen.driver, _check_driver),
            "pool": (chosen.pool, _check_pool),
            "device": (chosen.device, _check_dns_label),
        }
        for field, (text, check) in checks.items():
            if text:
                check(text, (*at, field), report)


def _check_slice(spec: devices.ResourceSliceSpec, report: Report) -> None:
    _check_driver(spec.driver, ("spec", "driver"), report)
    _check_pool(spec.pool.name, ("spec", "pool", "name"), report)
    basics.check_range(spec.pool.generation, ("spec", "pool", "generation"), report, 0, MAX_INT64)
    if not 0 < spec.pool.resource_slice_count <= MAX_INT64:
        report.refuse(("spec", "pool", "resourceSliceCount"), "is required: how many slices the pool has")
    if _reach(spec, ("spec",), report) + spec.per_device_node_selection != 1:
        report.refuse(
            ("spec",), "needs exactly one of nodeName, nodeSelector, allNodes and perDeviceNodeSelection"
        )
    _check_named(spec.shared_counters, _MAX_ENTRIES, ("spec", "sharedCounters"), report)
    for path, each in with_paths(spec.shared_counters, ("spec", "sharedCounters")):
        _check_counters(each.counters, path, report)
    _check_named(spec.devices, _MAX_DEVICES, ("spec", "devices"), report)
    for path, device in with_paths(spec.devices, ("spec", "devices")):
        _check_device(device, path, report)
        if _reach(device, path, report) != spec.per_device_node_selection:
            if spec.per_device_node_selection:
                report.refuse(path, "needs exactly one of nodeName, nodeSelector and allNodes")
            else:
                report.refuse(path, "may choose its nodes only if the slice has perDeviceNodeSelection")


def _reach(offer: devices.ResourceSliceSpec | devices.Device, path: Path, report: Report) -> int:
    """Checks the fields that choose nodes, and returns how many are set."""
    if offer.node_name:
        basics.check_name(offer.node_name, (*path, "nodeName"), report)
    _check_one_term(offer.node_selector, (*path, "nodeSelector"), report)
    return bool(offer.node_name) + (offer.node_selector is not None) + offer.all_nodes


def _check_one_term(selector: NodeSelector | None, path: Path, report: Report) -> None:
    basics.check_node_selector(selector, path, report)
    if selector:
        _check_size(selector.node_selector_terms, 1, (*path, "nodeSelectorTerms"), report)


def _check_counters(counters: Mapping[str, devices.DeviceCounter], path: Path, report: Report) -> None:
    if not counters:
        report.refuse((*path, "counters"), "is required")
    _check_size(counters, _MAX_ENTRIES, (*path, "counters"), report)
    for name in counters:
        _check_dns_label(name, (*path, "counters", name), report)


def _check_device(device: devices.Device, path: Path, report: Report) -> None:
    if len(device.attributes) + len(device.capacity) > _MAX_ENTRIES:
        report.refuse(path, f"may have {_MAX_ENTRIES} attributes and capacities at most")
    for name, attribute in device.attributes.items():
        _check_attribute_name(name, (*path, "attributes", name), report)
        _check_attribute(attribute, (*path, "attributes", name), report)
    for name, capacity in device.capacity.items():
        _check_attribute_name(name, (*path, "capacity", name), report)
        if capacity.request_policy and (
            fault := _policy_fault(device, capacity.request_policy, capacity.value)
        ):
            report.refuse((*path, "capacity", name, "requestPolicy"), fault)
    _check_size(device.taints, 16, (*path, "taints"), report)
    for at, taint in with_paths(device.taints, (*path, "taints")):
        _check_taint(taint, at, report)
    if len({each.counter_set for each in device.consumes_counters}) < len(device.consumes_counters):
        report.refuse((*path, "consumesCounters"), "names a counter set twice")
    for at, each in with_paths(device.consumes_counters, (*path, "consumesCounters")):
        _check_dns_label(each.counter_set, (*at, "counterSet"), report)
        _check_counters(each.counters, at, report)
    conditions = {
        "bindingConditions": device.binding_conditions,
        "bindingFailureConditions": device.binding_failure_conditions,
    }
    for field, names in conditions.items():
        _check_size(names, 4, (*path, field), report)
        if not names and any(conditions.values()):
            report.refuse(
                (*path, field), "is required, as bindingConditions and bindingFailureConditions go together"
            )
        for at, name in with_paths(names, (*path, field)):
            basics.check_label_key(name, at, report)


def _check_attribute(attribute: devices.DeviceAttribute, path: Path, report: Report) -> None:
    number, version = attribute.number, attribute.version
    if [number, attribute.flag, attribute.string, version].count(None) != 3:
        report.refuse(path, "needs exactly one of int, bool, string and version")
    elif len((attribute.string or version or "").encode()) > 64:
        report.refuse(path, "is longer than 64 bytes")
    elif version is not None and not _SEMVER.fullmatch(version):
        report.refuse((*path, "version"), "must be a semantic version with three numbers, such as 12.4.0")
    basics.check_range(number, (*path, "int"), report, -MAX_INT64 - 1, MAX_INT64)


def _policy_fault(device: devices.Device, policy: devices.CapacityPolicy, capacity: str) -> str:
    values, span = [milli(each) for each in policy.valid_values], policy.valid_range
    if not device.allow_multiple_allocations:
        return "needs allowMultipleAllocations on its device"
    if values and span:
        return "may have validValues or validRange, but not both"
    if policy.default is None:
        return "needs a default" if values or span else ""
    default, whole = milli(policy.default), milli(capacity)
    if values and (values != sorted(set(values)) or len(values) > 10):
        return "may have 10 validValues at most, in ascending order"
    if values and (values[-1] > whole or default not in values):
        return "must have its default among the validValues, and none of them above the capacity"
    return _range_fault(span, default, whole) if span else ""


def _range_fault(span: devices.CapacityRange, default: int, whole: int) -> str:
    if span.min is None:
        return "needs validRange.min"
    low, high = milli(span.min), whole if span.max is None else milli(span.max)
    if not (low <= default and low <= high <= whole and (span.max is None or default <= high)):
        return "must have its default within the validRange, and that within the capacity"
    if span.step is None:
        return ""
    step = milli(span.step)
    if not step or low + step > whole or (default - low) % step or (span.max and (high - low) % step):
        return "must have a step that leads from min to the default and to max, within the capacity"
    return ""


def _request_names(claim: devices.DeviceClaim) -> set[str]:
    return {name for each in claim.requests for name in (each.name, *dict(each.alternatives))}


def _check_claim(claim: devices.DeviceClaim, path: Path, report: Report) -> None:
    _check_named(claim.requests, _MAX_ENTRIES, (*path, "requests"), report)
    for at, request in with_paths(claim.requests, (*path, "requests")):
        if (request.exactly is None) == (not request.first_available):
            report.refuse(at, "needs either exactly or firstAvailable")
        _check_named(request.first_available, 8, (*at, "firstAvailable"), report)
    for at, each in _alternatives(claim, path):
        _check_request(each, at, report)
    _check_size(claim.constraints, _MAX_ENTRIES, (*path, "constraints"), report)
    names = _request_names(claim)
    for at, constraint in with_paths(claim.constraints, (*path, "constraints")):
        _check_constraint(constraint, names, at, report)


def _check_request(request: devices.ExactRequest, path: Path, report: Report) -> None:
    basics.check_name(request.device_class_name, (*path, "deviceClassName"), report)
    basics.check_range(request.count, (*path, "count"), report, 1, MAX_INT64)
    _check_selectors(request.selectors, path, report)
    if request.admin_access and path[-1] != "exactly":
        report.refuse((*path, "adminAccess"), "cannot be asked for in firstAvailable")
    for name in request.capacity.requests:
        _check_attribute_name(name, (*path, "capacity", "requests", name), report)
    _check_size(request.tolerations, MAX_RULES, (*path, "tolerations"), report)
    for at, each in with_paths(request.tolerations, (*path, "tolerations")):
        if each.key:
            basics.check_label_key(each.key, (*at, "key"), report)
        if each.operator == "Exists" and each.value:
            report.refuse((*at, "value"), "must be empty when the operator is Exists")
        basics.check_label_value(each.value, (*at, "value"), report)
        basics.check_choice(
            each.effect, ("", *devices.BLOCKING_TAINT_EFFECTS, "None"), (*at, "effect"), report
        )
        basics.check_range(each.toleration_seconds, (*at, "tolerationSeconds"), report, -MAX_INT64, MAX_INT64)


def _check_constraint(rule: devices.DeviceConstraint, names: set[str], path: Path, report: Report) -> None:
    if len(set(rule.requests)) < len(rule.requests):
        report.refuse((*path, "requests"), "names a request twice")
    for at, name in with_paths(rule.requests, (*path, "requests")):
        _check_request_name(name, names, at, report)
    if not (attribute := rule.match_attribute or rule.distinct_attribute):
        return report.refuse(path, "needs matchAttribute or distinctAttribute")
    at = (*path, "matchAttribute" if rule.match_attribute else "distinctAttribute")
    if "/" not in attribute:
        return report.refuse(at, f"needs its domain, as in gpu.example.com/{printable(attribute)}")
    return _check_attribute_name(attribute, at, report)


def _check_request_name(name: str, names: set[str], path: Path, report: Report) -> None:
    if name not in names:
        hint = did_you_mean(name, sorted(names)[: _MAX_ENTRIES * 9])
        report.refuse(path, f"`{printable(name)}` is not a request of this claim{printable(hint)}")


def _check_claim_status(claim: devices.ResourceClaim, report: Report) -> None:
    """A manifest with a status describes devices that are in use already."""
    status, path = claim.status, ("status", "allocation", "devices", "results")
    _check_size(status.reserved_for, MAX_CLAIM_CONSUMERS, ("status", "reservedFor"), report)
    if status.allocation is None:
        if status.reserved_for:
            report.refuse(("status", "reservedFor"), "needs status.allocation")
        return
    basics.check_node_selector(
        status.allocation.node_selector, ("status", "allocation", "nodeSelector"), report
    )
    basics.check_time(
        status.allocation.allocation_timestamp, ("status", "allocation", "allocationTimestamp"), report
    )
    _check_size(claim.devices, _MAX_ENTRIES, path, report)
    names = _request_names(claim.spec.devices)
    for at, each in with_paths(claim.devices, path):
        _check_request_name(each.request, names, (*at, "request"), report)
        _check_driver(each.driver, (*at, "driver"), report)
        _check_pool(each.pool, (*at, "pool"), report)
        _check_dns_label(each.device, (*at, "device"), report)
