"""What the API server does to a manifest of a device kind, which depends on its release and its objects."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import fields, replace

from scheduler_core.cel.taint_rules import taint_rule_gate
from scheduler_core.controllers import naming
from scheduler_core.controllers.transaction import CatalogTransaction, once_per_transaction
from scheduler_core.manifests.source import Path, dotted
from scheduler_core.manifests.validation.devices import requests_in, selector_doubts, selector_faults
from scheduler_core.objects import devices
from scheduler_core.objects.cluster_version import release_of
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.gate_evidence import gates_used
from scheduler_core.objects.meta import K, KubeObject
from scheduler_core.objects.policy import Namespace
from scheduler_core.objects.releases import DEFAULT_RELEASE
from scheduler_core.objects.unknowns import Unknown

_GATED: Mapping[str, Mapping[type, tuple[str, ...]]] = {
    "DRAAdminAccess": {devices.ExactRequest: ("adminAccess",)},
    "DRAConsumableCapacity": {
        devices.Device: ("allowMultipleAllocations",),
        devices.DeviceCapacity: ("requestPolicy",),
        devices.DeviceConstraint: ("distinctAttribute",),
        devices.ExactRequest: ("capacity",),
    },
    "DRADeviceBindingConditions": {
        devices.Device: ("bindsToNode", "bindingConditions", "bindingFailureConditions")
    },
    "DRADeviceTaints": {devices.Device: ("taints",)},
    "DRAExtendedResource": {devices.DeviceClassSpec: ("extendedResourceName",)},
    "DRAPartitionableDevices": {
        devices.Device: ("consumesCounters",),
        devices.ResourceSliceSpec: ("sharedCounters", "perDeviceNodeSelection"),
    },
    "DRAPrioritizedList": {devices.DeviceRequest: ("firstAvailable",)},
}
"""The fields that the API server drops while their gate is off."""
_ESSENTIAL = ("distinctAttribute", "firstAvailable", "perDeviceNodeSelection")
"""What is left without one of these is not valid."""


def admitted(txn: CatalogTransaction, obj: K, old: K | None) -> K:
    """The object as the API server would store it. `old` is the one that it updates. Raises InputError."""
    release = release_of(txn)
    gate = (
        taint_rule_gate(release) if isinstance(obj, devices.DeviceTaintRule) else "DynamicResourceAllocation"
    )
    if not release.has(gate):
        # An earlier Stowage accepted these kinds whatever the cluster served, so it is no error.
        message = f"its kind {release.lacks(gate)}"
        txn.findings.warn(f"{obj.ref}: {message}", message)
        txn.findings.unknowns.append(Unknown("unmodelled-kind", str(obj.ref), message))
        return obj
    in_use = _gates_of(old) if old else ()
    for gate in (each for each in _gates_of(obj) if not release.has(each) and each not in in_use):
        obj = _without_fields_of(txn, obj, gate)
    is_changed = not old or _spec(old) != _spec(obj)
    faults = list(selector_faults(obj, release)) if is_changed else []
    if faults and not any(selector_faults(obj, DEFAULT_RELEASE)):
        for path, why in faults:
            _doubt(txn, obj, path, f"its {why}")
        faults = []
    # Upstream's estimate is followed only roughly, so this is no error.
    for path, why in selector_doubts(obj, release) if is_changed else ():
        _doubt(txn, obj, path, why)
    if old is None and (reason := admin_access_refusal(txn, obj)):
        faults.append((next(_admin_paths(obj)), reason))
    if faults:
        raise InputError(*(Problem(why, object=str(obj.ref), field=dotted(path)) for path, why in faults))
    return _keeping_status(obj, old) if old else obj


def _doubt(txn: CatalogTransaction, obj: KubeObject, path: Path, why: str) -> None:
    """In place of an error, for an estimate, or for what is refused only as the cluster is an older one."""
    message = f"{dotted(path)}: an API server is likely to refuse it, as {why}"
    txn.findings.warn(f"{obj.ref}: {message}", why)
    txn.findings.unknowns.append(Unknown("unmodelled-field", str(obj.ref), message))


def _spec(obj: Any) -> Any:
    return obj.spec


def _gates_of(obj: KubeObject) -> list[str]:
    used = set(gates_used(obj))
    return [gate for gate in _GATED if gate in used]


def _without_fields_of(txn: CatalogTransaction, obj: K, gate: str) -> K:
    dropped: list[Path] = []
    spec, why = _without(_spec(obj), _GATED[gate], ("spec",), dropped), release_of(txn).lacks(gate)
    for path in dropped:
        if path[-1] not in _ESSENTIAL:
            continue
        if not DEFAULT_RELEASE.has(gate) or (gate, False) in release_of(txn).overrides:
            raise InputError(Problem(why, object=str(obj.ref), field=dotted(path)))
        _doubt(txn, obj, path, f"it {why}")
        return obj
    for path in dropped[:1]:
        txn.findings.warn(f"{obj.ref}: {dotted(path)}: is dropped, as it {why}", (obj.kind, gate))
    return replace(obj, spec=spec)


def _without(value: Any, gated: Mapping[type, tuple[str, ...]], path: Path, dropped: list[Path]) -> Any:
    """The value with its gated fields at their defaults. Those that were set are added to `dropped`."""
    if isinstance(value, tuple):
        return tuple(_without(each, gated, (*path, index), dropped) for index, each in enumerate(value))
    if isinstance(value, dict):
        return {name: _without(each, gated, (*path, name), dropped) for name, each in value.items()}
    if not isinstance(value, Struct):
        return value
    kept = {}
    for field in fields(value):
        member, at = getattr(value, field.name), (*path, field.encode_name)
        if field.encode_name not in gated.get(type(value), ()):
            kept[field.name] = _without(member, gated, at, dropped)
        elif member != field.default:
            dropped.append(at)
    return type(value)(**kept)


def _admin_paths(obj: KubeObject) -> Iterator[Path]:
    return ((*path, "adminAccess") for path, request in requests_in(obj) if request.admin_access)


def admin_access_refusal(txn: CatalogTransaction, obj: KubeObject) -> str:
    """Why a claim or a template that asks for admin access may not be created. Empty if it may."""
    if not any(_admin_paths(obj)) or not (release := release_of(txn)).has("DRAAdminAccessNeedsLabel"):
        return ""
    domain = "kubernetes.io" if release.has("DRAAdminAccessLabelRenamed") else "k8s.io"
    label, namespace = f"resource.{domain}/admin-access", txn.get(Namespace, obj.namespace)
    if namespace and namespace.metadata.labels.get(label) == "true":
        return ""
    reason = f"admin access needs the label {label}=true on the namespace {obj.namespace}"
    if namespace or _lists_namespaces(txn):
        return reason
    txn.findings.warn(f"{reason}, which is not in the input; it is taken to have that label")
    return ""


@once_per_transaction
def _lists_namespaces(txn: CatalogTransaction) -> bool:
    return not all(map(naming.made_here, txn.all(Namespace)))


def _keeping_status(obj: K, old: K) -> K:
    """A claim that is applied again keeps its devices. If it is being deleted, that goes on."""
    if not (isinstance(obj, devices.ResourceClaim) and isinstance(old, devices.ResourceClaim)):
        return obj
    before = old.metadata
    own = {key: each for key, each in before.annotations.items() if key.startswith("resource.kubernetes.io/")}
    metadata = replace(
        obj.metadata,
        annotations=own | obj.metadata.annotations,
        deletion_timestamp=before.deletion_timestamp,
        finalizers=before.finalizers,
    )
    is_new = obj.status.allocation not in (None, old.status.allocation)
    return replace(obj, metadata=metadata, status=obj.status if is_new else old.status)
