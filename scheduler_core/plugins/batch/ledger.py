"""Kueue's quota: what each ClusterQueue uses and can borrow, and which flavors have room for a job."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial
from typing import NamedTuple

from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.kueue import ClusterQueue, Cohort, LocalQueue, ResourceFlavor, ResourceGroup
from scheduler_core.objects.membership import admitted
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import Quantity, milli, readable, scheduler_units
from scheduler_core.objects.selectors import Requirement
from scheduler_core.plugins.batch.devices import KueueDevices
from scheduler_core.state.jobs import Demand, QuotaCharge
from scheduler_core.state.pod_info import PODS, PodInfo


class FlavorResource(NamedTuple):
    """One resource of one flavor."""

    flavor: str
    resource: str


Usage = Counter[FlavorResource]


class QuotaLimits(NamedTuple):
    """A nominal quota, with its limits on borrowing and lending."""

    nominal: int = 0
    borrowing: int | None = None
    lending: int | None = None


_NONE = QuotaLimits()


@dataclass(eq=False)
class QuotaNode:
    """A ClusterQueue or a cohort, as a node of the tree that shares quota."""

    name: str
    limits: dict[FlavorResource, QuotaLimits] = field(default_factory=dict)
    parent: "QuotaNode | None" = None
    children: list["QuotaNode"] = field(default_factory=list)
    in_cycle: bool = False

    def lineage(self) -> Iterator["QuotaNode"]:
        holder: QuotaNode | None = self
        while holder:
            yield holder
            holder = holder.parent

    def nominal(self, line: FlavorResource) -> int:
        return self.limits.get(line, _NONE).nominal

    def pooled(self, line: FlavorResource) -> int:
        """Its own quota, and what its children lend."""
        return self.nominal(line) + sum(each.lent(line) for each in self.children)

    def lent(self, line: FlavorResource) -> int:
        pooled, lending = self.pooled(line), self.limits.get(line, _NONE).lending
        return pooled if lending is None else min(pooled, lending)

    def kept(self, line: FlavorResource) -> int:
        """The part that it never lends."""
        lending = self.limits.get(line, _NONE).lending
        return 0 if lending is None else max(self.pooled(line) - lending, 0)


def _limits(groups: tuple[ResourceGroup, ...]) -> dict[FlavorResource, QuotaLimits]:
    def amount(resource: str, quantity: Quantity | None) -> int | None:
        return None if quantity is None else scheduler_units(resource, milli(quantity))

    return {
        FlavorResource(flavor.name, each.name): QuotaLimits(
            amount(each.name, each.nominal_quota) or 0,
            amount(each.name, each.borrowing_limit),
            amount(each.name, each.lending_limit),
        )
        for group in groups
        for flavor in group.flavors
        for each in flavor.resources
    }


def _tree(catalog: Catalog) -> dict[str, QuotaNode]:
    """The ClusterQueues by name. A cohort needs no object of its own."""
    cohorts, queues = dict[str, QuotaNode](), dict[str, QuotaNode]()
    objects: list[Cohort | ClusterQueue] = [*catalog.all(Cohort), *catalog.all(ClusterQueue)]
    for each in objects:
        nodes = cohorts if isinstance(each, Cohort) else queues
        holder = nodes.setdefault(each.name, QuotaNode(each.name))
        holder.limits = _limits(each.spec.resource_groups)
        if each.parent:
            parent = cohorts.setdefault(each.parent, QuotaNode(each.parent))
            if holder in parent.lineage():
                holder.in_cycle = True
            else:
                holder.parent = parent
                parent.children.append(holder)
    return queues


class QuotaLedger:
    """The quota in use in every ClusterQueue."""

    def __init__(self, catalog: Catalog, charged: Mapping[QuotaCharge, int]) -> None:
        self._catalog = catalog
        self.queues = catalog.derived("quota tree", (ClusterQueue, Cohort), partial(_tree, catalog))
        self.usage: dict[str, Usage] = {name: Counter() for name in self.queues}
        self.book(charged, 1)

    def book(self, charged: Mapping[QuotaCharge, int], sign: int) -> None:
        for charge, amount in charged.items():
            if found := self.line_of(charge):
                self.usage[found[0]][found[1]] += sign * amount

    def flavor(self, name: str) -> ResourceFlavor:
        return self._catalog.get(ResourceFlavor, name) or ResourceFlavor()

    def line_of(self, charge: QuotaCharge) -> tuple[str, FlavorResource] | None:
        """The ClusterQueue and the line that a charge falls on."""
        local = self._catalog.get(LocalQueue, charge.local_queue)
        queue = self.queues.get(local.spec.cluster_queue) if local else None
        if queue is None:
            return None
        if isinstance(charge.flavor, str):
            return queue.name, FlavorResource(charge.flavor, charge.resource)
        # Kueue adds its flavor's labels to the nodeSelector, so the flavor with most of them is the one.
        selector, best, most = set(charge.flavor), None, -1
        for line in (each for each in queue.limits if each.resource == charge.resource):
            labels = self.flavor(line.flavor).spec.node_labels
            if len(labels) > most and selector.issuperset(labels.items()):
                best, most = line, len(labels)
        return (queue.name, best) if best else None

    def used(self, holder: QuotaNode, line: FlavorResource) -> int:
        """For a cohort, what its members use beyond the parts that they keep to themselves."""
        if self.queues.get(holder.name) is holder:
            return self.usage[holder.name][line]
        return sum(max(self.used(each, line) - each.kept(line), 0) for each in holder.children)

    def available(self, holder: QuotaNode, line: FlavorResource) -> int:
        used, kept = self.used(holder, line), holder.kept(line)
        if holder.parent is None:
            return holder.pooled(line) - used
        above = self.available(holder.parent, line)
        if (borrowing := holder.limits.get(line, _NONE).borrowing) is not None:
            above = min(above, holder.pooled(line) - kept - max(used - kept, 0) + borrowing)
        return max(kept - used, 0) + above

    def borrows(self, queue: QuotaNode, wanted: Mapping[FlavorResource, int]) -> bool:
        return any(self.used(queue, line) + amount > queue.pooled(line) for line, amount in wanted.items())

    def fits(self, queue: QuotaNode, wanted: Mapping[FlavorResource, int]) -> bool:
        return all(amount <= self.available(queue, line) for line, amount in wanted.items())


class FlavorFit(IntEnum):
    """How a job fits in a flavor's quota. Lower is better."""

    WITHIN_QUOTA = 0
    BY_BORROWING = 1
    BY_PREEMPTING = 2
    NOT_AT_ALL = 3


@dataclass
class FlavorAssignment:
    """The flavors chosen for a job, and the quota that it would use."""

    fit: FlavorFit = FlavorFit.WITHIN_QUOTA
    usage: Usage = field(default_factory=Counter)
    pods: list[Pod] = field(default_factory=list)
    """As admitted."""
    reasons: list[str] = field(default_factory=list)
    """Why each flavor that was tried has no room now."""
    choices: list[str] = field(default_factory=list)
    """The flavors taken from groups that offer others too."""


class FlavorAssigner:
    """Chooses flavors for one job in its ClusterQueue, leaving out those `passed_over`."""

    def __init__(
        self, ledger: QuotaLedger, queue: ClusterQueue, passed_over: Collection[str], devices: KueueDevices
    ) -> None:
        self._devices = devices
        self._ledger = ledger
        self._spec = queue.spec
        self._holder = ledger.queues[queue.name]
        self._passed_over = passed_over

    def assign(self, pods: Sequence[Pod]) -> FlavorAssignment:
        """Identical pods form a set, as Kueue's pod sets do, and share their flavors."""
        sets = grouped((PodInfo(pod).shape, pod) for pod in pods)
        result, by_key = FlavorAssignment(), dict[str, Pod]()
        for alike in sets.values():
            flavors = self._assign_set(alike, result)
            if result.fit is FlavorFit.NOT_AT_ALL:
                return result
            objects = [self._ledger.flavor(name) for name in dict.fromkeys(flavors.values())]
            by_key |= {pod.key: admitted(pod, flavors, objects) for pod in alike}
        result.pods = [by_key[pod.key] for pod in pods]
        return result

    def _assign_set(self, pods: list[Pod], result: FlavorAssignment) -> dict[str, str]:
        demand, flavors = self._devices.demand_of(pods), dict[str, str]()
        covered = {name for group in self._spec.resource_groups for name in group.covered_resources}
        if uncovered := sorted(set(demand) - covered - {PODS}):
            result.fit = FlavorFit.NOT_AT_ALL
            result.reasons.append(f"it has no quota for {', '.join(uncovered)}")
            return {}
        for group in self._spec.resource_groups:
            wanted = Counter({name: demand[name] for name in group.covered_resources if demand[name]})
            if wanted:
                fit, flavor = self._choose(group, pods[0], wanted, result)
                result.fit = max(result.fit, fit)
                result.usage.update({FlavorResource(flavor, name): amount for name, amount in wanted.items()})
                result.choices += [flavor] if len(group.flavors) > 1 else []
                flavors |= dict.fromkeys(wanted, flavor)
        return flavors

    def _choose(
        self, group: ResourceGroup, pod: Pod, wanted: Demand, result: FlavorAssignment
    ) -> tuple[FlavorFit, str]:
        fungibility = self._spec.flavor_fungibility
        stops_at = {
            FlavorFit.WITHIN_QUOTA: True,
            FlavorFit.BY_BORROWING: fungibility.when_can_borrow != "TryNextFlavor",
            FlavorFit.BY_PREEMPTING: fungibility.when_can_preempt != "TryNextFlavor",
        }
        keys = {key for each in group.flavors for key in self._ledger.flavor(each.name).spec.node_labels}
        best = FlavorFit.NOT_AT_ALL, ""
        for name in (each.name for each in group.flavors if each.name not in self._passed_over):
            if mismatch := _mismatch(pod, self._ledger.flavor(name), keys):
                result.reasons.append(f"flavor {name} {mismatch}")
                continue
            lines = {
                FlavorResource(name, each): amount + result.usage[FlavorResource(name, each)]
                for each, amount in wanted.items()
            }
            fit = self._fit(lines)
            result.reasons += self._shortfalls(lines)
            best = (fit, name) if fit < best[0] else best
            if stops_at.get(fit):
                break
        return best

    def _fit(self, lines: dict[FlavorResource, int]) -> FlavorFit:
        ledger, holder, preemption = self._ledger, self._holder, self._spec.preemption
        if ledger.fits(holder, lines):
            return FlavorFit.BY_BORROWING if ledger.borrows(holder, lines) else FlavorFit.WITHIN_QUOTA
        may_preempt = (
            preemption.within_cluster_queue != "Never" or preemption.reclaim_within_cohort != "Never"
        )
        within_nominal = all(
            amount <= max(holder.nominal(line), ledger.available(holder, line))
            for line, amount in lines.items()
        )
        may_borrow = preemption.borrow_within_cohort.policy != "Never"
        if may_preempt and (within_nominal or may_borrow):
            return FlavorFit.BY_PREEMPTING
        return FlavorFit.NOT_AT_ALL

    def _shortfalls(self, lines: dict[FlavorResource, int]) -> Iterator[str]:
        for line, amount in lines.items():
            if amount > (available := max(self._ledger.available(self._holder, line), 0)):
                amounts = amount, available, self._ledger.used(self._holder, line), self._holder.nominal(line)
                needed, free, used, nominal = (readable(line.resource, each) for each in amounts)
                yield (
                    f"it needs {needed} {line.resource} of flavor {line.flavor}, "
                    f"{free} available ({used} in use of a nominal {nominal})"
                )


def _mismatch(pod: Pod, flavor: ResourceFlavor, keys: set[str]) -> str:
    """Only the label keys that the group's flavors use are compared."""
    labels, tolerations = flavor.spec.node_labels, (*pod.spec.tolerations, *flavor.spec.tolerations)
    for taint in flavor.spec.node_taints:
        if taint.effect != "PreferNoSchedule" and not any(each.covers(taint) for each in tolerations):
            return f"has the untolerated taint {taint}"
    required = pod.spec.affinity.node_affinity.required
    by_selector = all(
        labels.get(key) == value for key, value in pod.spec.node_selector.items() if key in keys
    )
    by_affinity = required is None or any(
        all(
            Requirement(each.key, each.operator, each.values).accepts(labels.get(each.key))
            for each in term.match_expressions
            if each.key in keys
        )
        for term in required.node_selector_terms
    )
    return "" if by_selector and by_affinity else "does not match its node affinity"
