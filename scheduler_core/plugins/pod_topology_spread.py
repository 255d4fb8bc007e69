from math import log
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.events import (
    Event,
    changed_labels,
    is_node_report,
    only_status_changed,
    pods_in,
)
from scheduler_core.framework.plugin import MAX_SCORE, SKIP, Args, Plugin, Rejection, Skip
from scheduler_core.manifests.validation.basics import is_label_key
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.gated_fields import as_scheduled
from scheduler_core.objects.limits import MAX_RULES
from scheduler_core.objects.node import HOSTNAME, ZONE, Node
from scheduler_core.objects.pod import Pod, PodSpec, SpreadConstraint
from scheduler_core.objects.policy import Service
from scheduler_core.plugins.spread_rules import HARD, SOFT, ResolvedConstraint, Spread, rules_of, spreads
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Column, Ints, Mask, highest_of, lowest_of
from scheduler_core.state.index_entries import PodsMatching
from scheduler_core.state.view import NodeView

SYSTEM_DEFAULTS = (
    SpreadConstraint(3, HOSTNAME, "ScheduleAnyway"),
    SpreadConstraint(5, ZONE, "ScheduleAnyway"),
)

_MESSAGE = "node(s) didn't match pod topology spread constraints"
_MISSING_LABEL, _TOO_SKEWED = 1, 2
_IGNORED = -1


class PodTopologySpreadArgs(Args):
    """PodTopologySpread's arguments."""

    defaulting_type: Literal["", "System", "List"] = "System"
    default_constraints: Annotated[tuple[SpreadConstraint, ...], Meta(max_length=MAX_RULES)] = ()

    def __post_init__(self) -> None:
        constraints = self.default_constraints
        if constraints and self.defaulting_type != "List":
            raise ValueError("defaultingType must be List when there are defaultConstraints")
        if any(each.max_skew <= 0 or not is_label_key(each.topology_key) for each in constraints):
            raise ValueError("defaultConstraints: each needs a valid topologyKey and a maxSkew above 0")
        if any(max(each.max_skew, abs(each.min_domains or 0)) >= 2**31 for each in constraints):
            raise ValueError("defaultConstraints: a maxSkew or minDomains is out of range")
        if any(each.label_selector is not None for each in constraints):
            raise ValueError(
                "defaultConstraints: labelSelector is not allowed, as it is deduced for each pod"
            )
        if len({(each.topology_key, each.when_unsatisfiable) for each in constraints}) < len(constraints):
            raise ValueError(
                "defaultConstraints: a pair of topologyKey and whenUnsatisfiable is listed twice"
            )

    @property
    def defaults(self) -> tuple[SpreadConstraint, ...]:
        return self.default_constraints if self.defaulting_type == "List" else SYSTEM_DEFAULTS


class PodTopologySpread(Plugin):
    """Keeps matching pods evenly spread over zones, hosts or any other label."""

    name = "PodTopologySpread"
    args_type = PodTopologySpreadArgs
    args: PodTopologySpreadArgs
    rejections = (
        Rejection.of("SpreadLabelMissing", f"{_MESSAGE} (missing required label)", unresolvable=True),
        Rejection.of("SpreadSkew", _MESSAGE, unresolvable=False),
    )
    needs = {
        "preFilter": 'reading "PreFilterPodTopologySpread" from cycleState: not found',
        "preScore": 'error reading "PreScorePodTopologySpread" from cycleState: not found',
    }
    treats_replicas_alike = True
    wakes_on = Event.ANY & ~Event.STORAGE
    awaits = "a matching pod arrives or leaves, or the nodes of a domain change"

    def __init__(self, args: PodTopologySpreadArgs) -> None:
        super().__init__(args)
        written = PodSpec(topology_spread_constraints=args.defaults)
        self._defaults = as_scheduled(written, self.framework_handle.release).topology_spread_constraints

    def is_settled(self, cycle: Cycle) -> bool:
        return self.name not in cycle.notes and self.name not in cycle.score_notes

    def pre_filter(self, cycle: Cycle) -> Skip | None:
        rules = self._rules(cycle, HARD)
        if not rules:
            return SKIP
        cycle.notes[self.name] = spreads(cycle.state, cycle.info, rules)
        return None

    def filter(self, cycle: Cycle, nodes: NodeView) -> Column:
        if len(hard := cycle.notes[self.name]) == 1 and hard[0].domains.everywhere:
            return _too_skewed(cycle, hard[0], nodes) * np.uint8(_TOO_SKEWED)
        codes = np.zeros(len(nodes), np.uint8)
        # In reverse, so that the first constraint to fail sets the code.
        for spread in reversed(hard):
            np.putmask(codes, _too_skewed(cycle, spread, nodes), _TOO_SKEWED)
            if not spread.domains.everywhere:
                np.putmask(codes, ~nodes.take(spread.domains.present), _MISSING_LABEL)
        return codes

    def details(self, cycle: Cycle, row: int, code: int) -> list[str]:
        details = []
        for spread in cycle.notes[self.name]:
            key, domain = spread.constraint.topology_key, spread.domains.of_node[row]
            if not domain:
                details.append(f"spreads by {key}, and the node has no such label")
            elif _too_skewed(cycle, spread, NodeView(cycle.state, np.array([row])))[0]:
                count = spread.per_domain[domain] + spread.selector.matches(cycle.pod.metadata.labels)
                least = f"the emptiest domain's {spread.minimum(spread.per_domain)}"
                if not spread.enough_domains:
                    least = (
                        f"0, as there are fewer than minDomains {spread.constraint.min_domains or 1} domains"
                    )
                details.append(
                    f"{key}={spread.domains.values[domain]} would hold {count} of {spread.selector} "
                    f"against {least}; maxSkew is {spread.constraint.max_skew}"
                )
        return details

    def pre_score(self, cycle: Cycle, nodes: NodeView) -> Skip | None:
        rules = self._rules(cycle, SOFT)
        if not rules:
            return SKIP
        cycle.score_notes[self.name] = spreads(cycle.state, cycle.info, rules, self._is_strict(cycle.pod))
        return None

    def score(self, cycle: Cycle, nodes: NodeView) -> Ints:
        all_spreads: list[Spread] = cycle.score_notes[self.name]
        counted = None  # None while that is every node.
        for spread in all_spreads if self._is_strict(cycle.pod) else ():
            if not spread.domains.everywhere:
                present = nodes.take(spread.domains.present)
                counted = present if counted is None else counted & present
        crowding: Column | None = None
        for spread in all_spreads:
            term = _crowding(cycle, spread, nodes, counted)
            if not spread.domains.everywhere:
                term *= nodes.take(spread.domains.present)
            crowding = term if crowding is None else np.add(crowding, term, out=term)
        assert crowding is not None
        scores = (crowding + 0.5).astype(np.int64)
        return scores if counted is None else np.where(counted, scores, _IGNORED)

    def normalize_score(self, cycle: Cycle, scores: Ints) -> Ints:
        lowest, highest = lowest_of(scores), highest_of(scores)
        if highest <= 0:
            return (scores != _IGNORED) * MAX_SCORE
        if lowest != _IGNORED:
            return MAX_SCORE * (highest + lowest - scores) // highest
        counted = scores != _IGNORED
        return MAX_SCORE * (highest + lowest_of(scores[counted]) - scores) // highest * counted

    def could_help_any(self, change: Change) -> bool:
        return not (only_status_changed(change) or is_node_report(change))

    def could_help(self, state: ClusterState, pod: Pod, change: Change) -> bool:
        old, new = change
        if isinstance(old, Node) and isinstance(new, Node):
            rules = rules_of(state.catalog, pod, HARD, self._defaults)
            keys = {rule.constraint.topology_key for rule in rules} | _selecting_labels(pod)
            return old.spec != new.spec or not keys.isdisjoint(changed_labels(old, new))
        if not (others := pods_in(change)):
            # Default constraints follow Services and controllers.
            return isinstance(change.subject, Node) or not pod.spec.topology_spread_constraints
        if others[0].namespace != pod.namespace or only_status_changed(change):
            return False
        rules = rules_of(state.catalog, pod, HARD, self._defaults)
        return any(rule.selector.matches(other.metadata.labels) for rule in rules for other in others)

    def _rules(self, cycle: Cycle, action: str) -> list[ResolvedConstraint]:
        state, pod, info = cycle.state, cycle.pod, cycle.info
        owners = pod.metadata.owner_references
        if not (pod.spec.topology_spread_constraints or owners or state.catalog.has(Service)):
            return []
        key = cycle.profile.fingerprints[self.name], action, info.shape, info.identity, owners
        return state.epoch.get(
            key,
            lambda: rules_of(state.catalog, Pod(pod.metadata, info.shape.spec), action, self._defaults),
        )

    def _is_strict(self, pod: Pod) -> bool:
        """Whether a node must have every constraint's label. The system defaults do not insist."""
        return bool(pod.spec.topology_spread_constraints) or self.args.defaulting_type == "List"


def _selecting_labels(pod: Pod) -> set[str]:
    """The node labels that decide on which nodes the pod's constraints count."""
    required = pod.spec.affinity.node_affinity.required
    terms = required.node_selector_terms if required else ()
    return {*pod.spec.node_selector, *(each.key for term in terms for each in term.match_expressions)}


def _too_skewed(cycle: Cycle, spread: Spread, nodes: NodeView) -> Column:
    domains = nodes.take(spread.domains.of_node)
    allowance = spread.constraint.max_skew - spread.selector.matches(cycle.pod.metadata.labels)
    if not nodes.has_overlay:
        return (spread.per_domain > spread.minimum(spread.per_domain) + allowance)[domains]
    # Upstream shifts the count for any matching pod, even one that the count itself left out.
    shift = nodes.shift(PodsMatching.within(spread.namespace, spread.selector))
    counted = nodes.take(spread.reach.nodes)
    counts = spread.per_domain[domains] + shift * counted
    if not spread.enough_domains:
        return counts > allowance
    shifted_minimum = np.minimum(counts, spread.minimum_of_others()[domains])
    return counts - np.where(counted, shifted_minimum, spread.minimum(spread.per_domain)) > allowance


def _crowding(cycle: Cycle, spread: Spread, nodes: NodeView, counted: Mask | None) -> Column:
    """Each node's count under one constraint, weighed by the number of domains among the `counted` nodes."""
    slack = spread.constraint.max_skew - 1
    if spread.constraint.topology_key == HOSTNAME:
        counts = nodes.take(spread.per_node)
        size = len(counts) if counted is None else int(np.count_nonzero(counted))
        return (np.zeros_like(counts) if cycle.bare_nodes else counts) * log(size + 2) + slack
    domains, per_domain = nodes.take(spread.domains.of_node), spread.per_domain
    seen = np.bincount(domains if counted is None else domains[counted], minlength=len(per_domain))
    if blank := spread.domains.number_of.get(""):
        # Upstream cannot tell a missing label from an empty one here.
        per_domain = per_domain.copy()
        per_domain[blank] += per_domain[0]
        seen[blank], seen[0] = seen[blank] + seen[0], 0
    return (per_domain * log(np.count_nonzero(seen) + 2) + slack)[domains]
