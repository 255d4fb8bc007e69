"""The ResourceQuota admission plugin. Usage is counted from the objects, not read from a quota's status."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import cast

from scheduler_core.controllers.optional_plugins import is_best_effort
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.cluster_version import release_of
from scheduler_core.objects.device_claims import extended_resource_classes, is_extended_claim
from scheduler_core.objects.devices import DeviceClass, ResourceClaim, ResourceClaimTemplate
from scheduler_core.objects.limits import MAX_CLAIM_DEVICES
from scheduler_core.objects.meta import KubeObject, Ref, api_group, plural_of
from scheduler_core.objects.pod import Pod, PodSpec, is_active
from scheduler_core.objects.policy import LimitRange, ResourceQuota, ScopeRequirement, Service
from scheduler_core.objects.quantity import milli, readable, scheduler_units
from scheduler_core.objects.requests import NATIVE, Amounts, container_limits, container_requests, thousandths
from scheduler_core.objects.selectors import Requirement
from scheduler_core.objects.storage import PersistentVolumeClaim
from scheduler_core.objects.workloads import WORKLOAD_KINDS

_MUST_BE_STATED = ("cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory")
_ONE = 1000
_MAX_SHAPES = 2048
_PER_CLASS = ".deviceclass.resource.k8s.io/devices"
_EXTENDED_FEATURES = ("DRAExtendedResource", "DRAQuotaCountsExtendedResources")

_Charge = dict[tuple[str, str], int]
"""Thousandths, by the name of a quota and of a resource that it limits."""


def _count_name(kind: type[KubeObject]) -> str:
    return f"count/{plural_of(kind.kind)}.{api_group(kind.api_version)}".removesuffix(".")


_COUNTED: tuple[type[KubeObject], ...] = (
    Pod,
    PersistentVolumeClaim,
    ResourceClaim,
    ResourceClaimTemplate,
    Service,
    *WORKLOAD_KINDS,
)
_COUNT_NAMES = {kind: _count_name(kind) for kind in _COUNTED}


class QuotaExceededError(Exception):
    """A ResourceQuota refuses a new object. A controller tries again when something changes."""

    def __init__(self, refused: KubeObject, message: str) -> None:
        super().__init__(message)
        self.refused = refused
        self.message = message


def check(txn: CatalogTransaction, obj: KubeObject) -> None:
    """Raises QuotaExceededError if a quota has no room for an object that is about to be created."""
    limited = txn.pace != "additive" and type(obj) in _COUNT_NAMES
    if limited and (reason := _out_of_range(txn, obj) or ledger_of(txn, obj.namespace).refusal(obj)):
        raise QuotaExceededError(obj, reason)


def limits_claims(txn: CatalogTransaction, namespace: str) -> bool:
    """Whether a quota there counts ResourceClaims or their devices."""
    return txn.has(ResourceQuota) and ResourceClaim in _QuotaMeter.of(txn, namespace).kinds


def _out_of_range(txn: CatalogTransaction, claim: KubeObject) -> str:
    """A LimitRange refuses a claim in the same way as a quota does: its controller tries again."""
    if not isinstance(claim, PersistentVolumeClaim):
        return ""
    size = claim.requested_millibytes
    if (old := txn.get(PersistentVolumeClaim, claim.key)) and old.requested_millibytes == size:
        return ""
    for each in txn.all(LimitRange, claim.namespace):
        for item in (item for item in each.spec.limits if item.type == claim.kind):
            if "storage" in item.min and size < milli(item.min["storage"]):
                return f"LimitRange {each.name} allows no claim below {item.min['storage']}"
            if "storage" in item.max and size > milli(item.max["storage"]):
                return f"LimitRange {each.name} allows no claim above {item.max['storage']}"
    return ""


def ledger_of(txn: CatalogTransaction, namespace: str) -> "ResourceQuotaLedger":
    """The namespace's ledger, which follows the transaction's edits from now on."""
    if (ledger := txn.memo.get((ResourceQuotaLedger, namespace))) is None:
        ledger = txn.memo[ResourceQuotaLedger, namespace] = ResourceQuotaLedger(txn, namespace)
        if ledger.quotas:
            txn.watchers[namespace] = ledger
    return cast(ResourceQuotaLedger, ledger)


class _QuotaMeter:
    """What a namespace's ResourceQuotas charge for an object."""

    def __init__(self, quotas: Iterable[ResourceQuota], extended: Mapping[str, str]) -> None:
        """`extended` gives the DeviceClass of each extended resource whose quota counts claims too."""
        self.quotas = {each.name: each for each in quotas}
        limited = {name for each in self.quotas.values() for name in each.spec.hard}
        self._extended = {
            key: each for name, each in extended.items() if (key := f"requests.{name}") in limited
        }
        if self._extended or any(name.endswith(_PER_CLASS) for name in limited):
            limited.add(_COUNT_NAMES[ResourceClaim])
        self.kinds = tuple(
            kind
            for kind, count_name in (_COUNT_NAMES.items() if limited else ())
            if kind in (Pod, PersistentVolumeClaim) or limited & {count_name, count_name.partition("/")[2]}
        )
        self._by_shape: dict[Hashable, tuple[PodSpec, _Charge]] = {}

    @staticmethod
    def of(txn: CatalogTransaction, namespace: str) -> "_QuotaMeter":
        """The same object while the quotas stay, so that the catalog keeps its totals."""

        def build() -> _QuotaMeter:
            extended = extended_resource_classes(Catalog(txn.all(DeviceClass))) if by_class else {}
            return _QuotaMeter(txn.all(ResourceQuota, namespace), extended)

        edited = txn.edits_in(ResourceQuota, namespace)
        if not (edited or txn.base.all(ResourceQuota, namespace)):
            return _UNMETERED
        by_class = txn.has(DeviceClass) and all(map(release_of(txn).has, _EXTENDED_FEATURES))
        if edited or (by_class and any(txn.edited(DeviceClass))):
            return build()
        kinds = (ResourceQuota, DeviceClass)
        return txn.base.derived((_QuotaMeter, namespace, by_class), kinds, build, reads_status=False)

    def charge(self, obj: KubeObject | None) -> _Charge:
        if obj is None or type(obj) not in self.kinds:
            return {}
        if not (isinstance(obj, Pod) and is_active(obj)):
            return self._counted(obj)
        # Replicas share these parts. The spec is held as well, so that their ids are not reused.
        spec = obj.spec
        parts = (spec.containers, spec.init_containers, spec.resources, spec.affinity, spec.overhead or None)
        shape = (*map(id, parts), spec.priority_class_name, spec.active_deadline_seconds)
        if (known := self._by_shape.get(shape)) is None:
            if len(self._by_shape) >= _MAX_SHAPES:
                self._by_shape.clear()
            known = self._by_shape[shape] = spec, self._counted(obj)
        return known[1]

    def _counted(self, obj: KubeObject) -> _Charge:
        usage = _usage_of(obj)
        # A pod that asks for an extended resource has been charged for that already.
        if isinstance(obj, ResourceClaim) and not is_extended_claim(obj):
            usage |= {name: usage.get(each + _PER_CLASS, 0) for name, each in self._extended.items()}
        return {
            (quota.name, name): amount
            for quota in self.quotas.values()
            if _covers(quota, obj)
            for name, amount in usage.items()
            if amount and name in quota.spec.hard
        }


_UNMETERED = _QuotaMeter((), {})


class ResourceQuotaLedger:
    """How much of each of a namespace's ResourceQuotas is in use, with a transaction's edits."""

    def __init__(self, txn: CatalogTransaction, namespace: str) -> None:
        meter = _QuotaMeter.of(txn, namespace)
        self.quotas = meter.quotas
        self._base, self._charge = txn.base, meter.charge
        self._used: Counter[tuple[str, str]] = txn.base.totals(namespace, meter) if meter.kinds else Counter()
        self._edited: dict[Ref, _Charge] = {}
        for kind in meter.kinds:
            for key, obj in txn.edits_in(kind, namespace).items():
                self.track(Ref(kind.kind_id, key), obj)

    def track(self, ref: Ref, obj: KubeObject | None) -> None:
        """Notes an object as it now is, or that it is gone."""
        if (before := self._paid(ref)) != (after := self._charge(obj)):
            self._used.subtract(before)
            self._used.update(after)
        self._edited[ref] = after

    def _paid(self, ref: Ref) -> _Charge:
        return self._edited[ref] if ref in self._edited else self._charge(self._base.find(ref))

    def refusal(self, obj: KubeObject) -> str:
        """Why the object may not be created. Empty if it may."""
        for quota in self.quotas.values():
            if isinstance(obj, Pod) and _covers(quota, obj):
                hard = quota.spec.hard
                if unstated := [
                    name for name in _MUST_BE_STATED if name in hard and not _states(obj.spec, name)
                ]:
                    return f"ResourceQuota {quota.name} requires every container to set {', '.join(unstated)}"
        # A claim that grows needs room only for the difference.
        paid = self._paid(obj.ref) if isinstance(obj, PersistentVolumeClaim) else {}
        for (quota_name, name), whole in self._charge(obj).items() if self.quotas else ():
            limit, used = self.quotas[quota_name].spec.hard[name], self._used[quota_name, name]
            amount = whole - paid.get((quota_name, name), 0)
            if amount > 0 and used + amount > milli(limit):
                what = f"a {'larger' if paid else 'new'} {obj.kind}"
                return (
                    f"ResourceQuota {quota_name} is exceeded: {what} needs "
                    f"{_in_words(name, amount)} of {name}, with {_in_words(name, used)} of {limit} in use"
                )
        return ""

    def room(self, objects: Iterable[tuple[KubeObject, int]]) -> tuple[int, str] | None:
        """How many more sets of these objects, each with its count, are admitted, and what limits that."""
        needed: Counter[tuple[str, str]] = Counter()
        for obj, count in objects:
            if reason := self.refusal(obj):
                return 0, reason
            needed.update({entry: amount * count for entry, amount in self._charge(obj).items()})
        rooms = (
            (
                (milli(self.quotas[quota].spec.hard[name]) - self._used[quota, name]) // amount,
                f"ResourceQuota {quota} has no more {name}",
            )
            for (quota, name), amount in needed.items()
        )
        return min(rooms, default=None)


def _in_words(name: str, thousandths: int) -> str:
    resource = name.rpartition("requests.")[2].removeprefix("limits.")
    resource = "ephemeral-storage" if resource == "storage" else resource
    return readable(resource, scheduler_units(resource, thousandths))


def _devices_of(claim: ResourceClaim) -> Amounts:
    """Of a request's alternatives, the largest of each class counts. `All` counts as a claim's limit."""
    usage: Counter[str] = Counter()
    for request in claim.spec.devices.requests:
        most: Counter[str] = Counter()
        for _, each in request.alternatives:
            count = MAX_CLAIM_DEVICES if each.takes_all else each.count
            most |= Counter({each.device_class_name + _PER_CLASS: count * _ONE})
        usage += most
    return dict(usage)


def _usage_of(obj: KubeObject) -> Amounts:
    if isinstance(obj, ResourceClaim):
        return _devices_of(obj) | {_COUNT_NAMES[ResourceClaim]: _ONE}
    count_name = _COUNT_NAMES.get(type(obj))
    # A terminating object is gone in a moment, and whoever was refused tries again.
    if count_name is None or obj.metadata.deletion_timestamp:
        return {}
    if isinstance(obj, Pod):
        return {count_name: _ONE} if obj.finished else _usage(obj.spec) | {count_name: _ONE, "pods": _ONE}
    usage = {count_name.partition("/")[2]: _ONE}
    if isinstance(obj, PersistentVolumeClaim):
        usage["requests.storage"] = obj.requested_millibytes
        usage |= {f"{obj.storage_class}.storageclass.storage.k8s.io/{name}": usage[name] for name in usage}
    return usage | {count_name: _ONE}


def _covers(quota: ResourceQuota, obj: KubeObject) -> bool:
    spec = quota.spec
    scopes = [
        *(ScopeRequirement(each, "Exists") for each in spec.scopes),
        *spec.scope_selector.match_expressions,
    ]
    return all(_in_scope(each, obj) for each in scopes)


def _usage(spec: PodSpec) -> Amounts:
    usage = {}
    requests = Counter(container_requests(spec) | thousandths(spec.resources.requests))
    overhead = thousandths(spec.overhead)
    requests.update(overhead)
    for name, amount in requests.items():
        usage[f"requests.{name}"] = amount
        if name in NATIVE or name.startswith("hugepages-"):
            usage[name] = amount
    for name, amount in (container_limits(spec) | thousandths(spec.resources.limits)).items():
        if name in NATIVE:
            usage[f"limits.{name}"] = amount + overhead.get(name, 0)
    return usage


def _states(spec: PodSpec, name: str) -> bool:
    if spec.resources.requests or spec.resources.limits:
        return True
    side, _, resource = name.rpartition(".")
    return all(
        resource in (each.resources.limits if side == "limits" else each.resources.requests)
        for each in spec.containers + spec.init_containers
    )


def _in_scope(scope: ScopeRequirement, obj: KubeObject) -> bool:
    if isinstance(obj, PersistentVolumeClaim) and scope.scope_name == "VolumeAttributesClass":
        return Requirement("", scope.operator, scope.values).accepts(
            obj.spec.volume_attributes_class_name or None
        )
    if not isinstance(obj, Pod):
        return False
    spec = obj.spec
    match scope.scope_name:
        case "Terminating" | "NotTerminating":
            return (spec.active_deadline_seconds is not None) == (scope.scope_name == "Terminating")
        case "BestEffort" | "NotBestEffort":
            return is_best_effort(spec) == (scope.scope_name == "BestEffort")
        case "PriorityClass":
            return Requirement("", scope.operator, scope.values).accepts(spec.priority_class_name or None)
        case "CrossNamespacePodAffinity":
            return any(each.namespaces or each.namespace_selector for each in spec.affinity.pod_terms)
    return False
