"""ResourceQuotas are not enforced, but a pod that one would refuse gets a warning."""

from collections import Counter

from msgspec.structs import replace

from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.pod import Pod, PodSpec
from scheduler_core.objects.policy import ResourceQuota, ScopeRequirement
from scheduler_core.objects.quantity import milli, readable, scheduler_units
from scheduler_core.objects.requests import NATIVE, Amounts, container_limits, container_requests, thousandths
from scheduler_core.objects.selectors import Requirement

_MUST_BE_STATED = ("cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory")


def warn_of_refusals(txn: CatalogTransaction, new_pods: list[Pod]) -> None:
    quotas = txn.all(ResourceQuota) if new_pods else []
    namespaces = {each.namespace for each in quotas}
    waiting = [pod for pod in new_pods if pod.metadata.namespace in namespaces] if quotas else []
    present = txn.by_namespace(Pod, {pod.namespace for pod in waiting})
    keys = {pod.key for pod in waiting}
    for namespace, pods in present.items():
        tallies = [_QuotaUsage(each) for each in quotas if each.namespace == namespace]
        for pod in pods:
            if pod.key not in keys and not pod.finished:
                _charge(tallies, pod.spec)
        for pod in (each for each in waiting if each.metadata.namespace == namespace):
            refusals = [(each.quota, why) for each in tallies if (why := each.refusal(pod.spec))]
            for quota, why in refusals:
                txn.findings.warn(f"{pod.ref}: ResourceQuota {quota.name} would refuse it: {why}", quota.ref)
            if not refusals:
                _charge(tallies, pod.spec)


def tightest(catalog: Catalog, pod: Pod) -> tuple[str, int] | None:
    """The quota that admits the fewest more pods like this one, and how many it admits."""
    tallies = [_QuotaUsage(each) for each in catalog.all(ResourceQuota, pod.namespace)]
    for each in catalog.all(Pod, pod.namespace) if tallies else ():
        if not each.finished:
            _charge(tallies, each.spec)
    rooms = [
        (tally.quota.name, max(milli(hard) - tally.used[name], 0) // amount)
        for tally in tallies
        if tally.covers(pod.spec)
        for name, amount in _usage(pod.spec).items()
        if amount and (hard := tally.quota.spec.hard.get(name))
    ]
    return min(rooms, key=lambda room: room[1], default=None)


class _QuotaUsage:
    """One ResourceQuota, and how much of it is in use."""

    def __init__(self, quota: ResourceQuota) -> None:
        self.quota = quota
        self.used: Counter[str] = Counter()
        spec = quota.spec
        self._scopes = [
            *(ScopeRequirement(each, "Exists") for each in spec.scopes),
            *spec.scope_selector.match_expressions,
        ]

    def covers(self, spec: PodSpec) -> bool:
        return all(_in_scope(each, spec) for each in self._scopes)

    def refusal(self, spec: PodSpec) -> str | None:
        if not self.covers(spec):
            return None
        hard = self.quota.spec.hard
        if unstated := [name for name in _MUST_BE_STATED if name in hard and not _states(spec, name)]:
            return f"every container must set {', '.join(unstated)}"
        for name, amount in _usage(spec).items():
            if amount and name in hard and self.used[name] + amount > milli(hard[name]):
                resource = name.removeprefix("requests.").removeprefix("limits.")
                wanted, used = (
                    readable(resource, scheduler_units(resource, each)) for each in (amount, self.used[name])
                )
                return f"it needs {wanted} of {name}, with {used} of {hard[name]} in use"
        return None


def _charge(tallies: list[_QuotaUsage], spec: PodSpec) -> None:
    usage = _usage(spec)
    for tally in tallies:
        if tally.covers(spec):
            tally.used.update(usage)


def _usage(spec: PodSpec) -> Amounts:
    usage = {"pods": 1000, "count/pods": 1000}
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


def _in_scope(scope: ScopeRequirement, spec: PodSpec) -> bool:
    match scope.scope_name:
        case "Terminating" | "NotTerminating":
            return (spec.active_deadline_seconds is not None) == (scope.scope_name == "Terminating")
        case "BestEffort" | "NotBestEffort":
            usage = _usage(replace(spec, overhead={}))
            return any(usage.get(name) for name in _MUST_BE_STATED) == (scope.scope_name == "NotBestEffort")
        case "PriorityClass":
            return Requirement("", scope.operator, scope.values).accepts(spec.priority_class_name or None)
        case "CrossNamespacePodAffinity":
            return any(each.namespaces or each.namespace_selector for each in spec.affinity.pod_terms)
    return False
