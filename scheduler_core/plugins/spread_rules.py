"""Which spread constraints apply to a pod, and how the matching pods are spread under each."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.pod import Pod, SpreadConstraint
from scheduler_core.objects.policy import Service
from scheduler_core.objects.selectors import EVERYTHING, NOTHING, Requirement, Selector, SelectorIndex
from scheduler_core.objects.workloads import ReplicaSet, ReplicationController, StatefulSet
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Ints, Mask, lowest_of
from scheduler_core.state.index_entries import PodsMatching
from scheduler_core.state.nodes import BLOCKING_EFFECTS, NodeTable
from scheduler_core.state.pod_info import PodInfo

HARD, SOFT = "DoNotSchedule", "ScheduleAnyway"

_CONTROLLERS: dict[tuple[str, str], type[ReplicaSet | ReplicationController | StatefulSet]] = {
    (kind.api_version, kind.kind): kind for kind in (ReplicaSet, ReplicationController, StatefulSet)
}
_UNBOUNDED = 2**31 - 1


class ResolvedConstraint(NamedTuple):
    """A spread constraint with the selector that it has for one pod."""

    constraint: SpreadConstraint
    selector: Selector


def own_rules(pod: Pod, action: str) -> list[ResolvedConstraint]:
    labels = pod.metadata.labels
    rules = []
    for constraint in pod.spec.topology_spread_constraints:
        if constraint.when_unsatisfiable == action:
            selector = Selector.of(constraint.label_selector)
            if constraint.label_selector is not None and constraint.match_label_keys:
                keys = [key for key in constraint.match_label_keys if key in labels]
                selector = selector.narrowed(Requirement(key, "In", (labels[key],)) for key in keys)
            rules.append(ResolvedConstraint(constraint, selector))
    return rules


def rules_of(
    catalog: Catalog, pod: Pod, action: str, defaults: Sequence[SpreadConstraint]
) -> list[ResolvedConstraint]:
    """The pod's own constraints if it has any, or else the defaults over its Services and controller."""
    if pod.spec.topology_spread_constraints:
        return own_rules(pod, action)
    if not (pod.metadata.owner_references or catalog.has(Service)):
        return []
    constraints = [each for each in defaults if each.when_unsatisfiable == action]
    selector = _default_selector(catalog, pod) if constraints else EVERYTHING
    return [] if selector == EVERYTHING else [ResolvedConstraint(each, selector) for each in constraints]


def _default_selector(catalog: Catalog, pod: Pod) -> Selector:
    labels = _service_labels(catalog, pod) if catalog.has(Service) else {}
    owner = pod.metadata.controller
    kind = owner and _CONTROLLERS.get((owner.api_version, owner.kind))
    controller = catalog.get(kind, f"{pod.namespace}/{owner.name}") if owner and kind else None
    if isinstance(controller, ReplicationController):
        return Selector.of_labels(labels | controller.spec.selector)
    selector = Selector.of_labels(labels) if labels else EVERYTHING
    if isinstance(controller, ReplicaSet | StatefulSet) and controller.spec.selector is not None:
        return selector.narrowed(Selector.of(controller.spec.selector).requirements)
    return selector


def _service_labels(catalog: Catalog, pod: Pod) -> dict[str, str]:
    def index() -> SelectorIndex[dict[str, str]]:
        selectors = filter(None, (each.spec.selector for each in catalog.all(Service, namespace)))
        return SelectorIndex((namespace, Selector.of_labels(each), each) for each in selectors)

    namespace = pod.namespace
    services = catalog.derived(("services", namespace), (Service,), index)
    matching = services.matching(namespace, pod.metadata.labels)
    return {key: value for selector in matching for key, value in selector.items()}


class EligibleNodes:
    """The nodes and domains over which one constraint counts. It depends on nodes only."""

    def __init__(
        self, table: NodeTable, pod: PodInfo, constraint: SpreadConstraint, keys: Sequence[str]
    ) -> None:
        self.nodes: Mask = np.ones(table.size, np.bool_)
        for key in keys:
            self.nodes &= table.domains(key).present
        if constraint.node_affinity_policy == "Honor":
            self.nodes &= table.allowed_for(pod.shape)
        if constraint.node_taints_policy == "Honor":
            self.nodes &= table.untolerated(pod.shape.spec.tolerations, BLOCKING_EFFECTS) == 0
        self.everywhere = bool(self.nodes.all())
        self.domains: Ints = np.flatnonzero(table.domains(constraint.topology_key).totals(self.nodes))


class Spread:
    """The pods that one constraint counts, per node and per domain. Only nodes with all `keys` count."""

    def __init__(
        self, state: ClusterState, pod: PodInfo, rule: ResolvedConstraint, keys: tuple[str, ...]
    ) -> None:
        table, (constraint, selector) = state.nodes, rule
        self.constraint = constraint
        self.selector = selector
        self.domains = table.domains(constraint.topology_key)
        policies = (
            constraint.node_affinity_policy == "Honor" and pod.shape.node_rules,
            constraint.node_taints_policy == "Honor" and pod.shape.toleration_key,
        )
        memo = table.memo if constraint.node_taints_policy == "Honor" else table.stable_memo
        self.reach = memo.get(
            ("reach", constraint.topology_key, keys, policies),
            lambda: EligibleNodes(table, pod, constraint, keys),
        )
        self.namespace = pod.identity.namespace
        self.query = _counted_by(self.namespace, selector)
        self.per_node = state.columns.count(self.query)

    @cached_property
    def per_domain(self) -> Ints:
        return self.domains.totals(
            self.per_node if self.reach.everywhere else self.per_node * self.reach.nodes
        )

    @property
    def enough_domains(self) -> bool:
        return len(self.reach.domains) >= (self.constraint.min_domains or 1)

    def minimum(self, per_domain: Ints) -> int:
        return int(lowest_of(per_domain[self.reach.domains])) if self.enough_domains else 0

    def skew(self, per_domain: Ints) -> int:
        return int(per_domain[self.reach.domains].max(initial=0)) - self.minimum(per_domain)

    def minimum_of_others(self) -> Ints:
        """Per domain, the lowest count among the other domains."""
        counts = self.per_domain[self.reach.domains]
        result = np.full(len(self.per_domain), counts.min())
        result[self.reach.domains[counts.argmin()]] = (
            np.partition(counts, 1)[1] if len(counts) > 1 else _UNBOUNDED
        )
        return result


@lru_cache(maxsize=16384)
def _counted_by(namespace: str, selector: Selector) -> PodsMatching:
    """Upstream counts no pod for an empty selector."""
    return PodsMatching.within(
        namespace, NOTHING if selector == EVERYTHING else selector, with_terminating=False
    )


def spreads(
    state: ClusterState, pod: PodInfo, rules: Sequence[ResolvedConstraint], strict: bool = True
) -> list[Spread]:
    keys = tuple(rule.constraint.topology_key for rule in rules) if strict else ()
    return [Spread(state, pod, rule, keys) for rule in rules]
