"""Kueue's quota: what each ClusterQueue uses of each flavor, and how much more its cohort can give it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.kueue import ClusterQueue, Cohort, LocalQueue, ResourceFlavor, ResourceGroup
from scheduler_core.objects.quantity import Quantity, milli, scheduler_units
from scheduler_core.state.jobs import QuotaCharge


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
    cohorts = {
        each.name: QuotaNode(each.name, _limits(each.spec.resource_groups)) for each in catalog.all(Cohort)
    }
    queues = {
        each.name: QuotaNode(each.name, _limits(each.spec.resource_groups))
        for each in catalog.all(ClusterQueue)
    }
    links = [(cohorts[each.name], each.parent) for each in catalog.all(Cohort)]
    for holder, name in [*links, *((queues[each.name], each.parent) for each in catalog.all(ClusterQueue))]:
        if name:
            parent = cohorts.setdefault(name, QuotaNode(name))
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
            labels = (self._catalog.get(ResourceFlavor, line.flavor) or ResourceFlavor()).spec.node_labels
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
