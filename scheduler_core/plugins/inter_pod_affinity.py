from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from scheduler_core.framework.config import Percentage
from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.events import (
    Event,
    changed_labels,
    is_node_report,
    only_status_changed,
    pods_in,
)
from scheduler_core.framework.plugin import MAX_SCORE, SKIP, Args, Plugin, Rejection, Skip
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.cluster_version import release_of
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.policy import Namespace
from scheduler_core.objects.selectors import EVERYTHING, NOTHING
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Column, Ints, Mask, highest_of, lowest_of
from scheduler_core.state.index_entries import (
    ALL_NAMESPACES,
    AffinityTerm,
    Exactly,
    IndexEntry,
    IndexQuery,
    NamespaceSet,
    PodsMatching,
)
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.state.view import NodeView

_AFFINITY, _ANTI_AFFINITY, _EXISTING = 1, 2, 3


class InterPodAffinityArgs(Args):
    """InterPodAffinity's arguments."""

    hard_pod_affinity_weight: Percentage = 1
    ignore_preferred_terms_of_existing_pods: bool = False


class _AffinityTerms(NamedTuple):
    """The required terms of the pod being scheduled, and other pods' terms about it."""

    required: list[AffinityTerm]
    forbidden: list[AffinityTerm]
    concerning: list[AffinityTerm]
    """The placed pods' terms that match this pod."""


_NO_RULES = _AffinityTerms([], [], [])
_query = lru_cache(maxsize=4096)(PodsMatching)


class InterPodAffinity(Plugin):
    """Draws pods to or keeps them from the domains of other pods, in both directions."""

    name = "InterPodAffinity"
    args_type = InterPodAffinityArgs
    args: InterPodAffinityArgs
    rejections = (
        Rejection.of("PodAffinity", "node(s) didn't match pod affinity rules", unresolvable=True),
        Rejection.of("PodAntiAffinity", "node(s) didn't match pod anti-affinity rules", unresolvable=False),
        Rejection.of(
            "ExistingAntiAffinity",
            "node(s) didn't satisfy existing pods anti-affinity rules",
            unresolvable=False,
        ),
    )
    needs = {
        "preFilter": 'error reading "PreFilterInterPodAffinity" from cycleState: not found',
        "preScore": 'failed to read "PreScoreInterPodAffinity" from cycleState: not found',
    }
    treats_replicas_alike = True
    wakes_on = Event.ANY & ~Event.STORAGE
    awaits = "a pod that its affinity rules concern arrives or leaves, or a node is added or relabelled"

    def is_settled(self, cycle: Cycle) -> bool:
        return _rules(cycle.state, cycle.info) is _NO_RULES

    def pre_filter(self, cycle: Cycle) -> Skip | None:
        state = cycle.state
        rules = cycle.notes[self.name] = _rules(state, cycle.info)
        if rules is _NO_RULES:
            return SKIP
        if rules.required or rules.forbidden:
            return None
        repelled = any(
            term.role == "forbidden" and _in_any_domain(state, Exactly(term), term.topology_key)
            for term in rules.concerning
        )
        return None if repelled else SKIP

    def filter(self, cycle: Cycle, nodes: NodeView) -> Column:
        rules: _AffinityTerms = cycle.notes[self.name]
        codes = np.zeros(len(nodes), np.uint8)
        # Last check first, so that the first check to fail sets the code.
        for term in _repelling(cycle, rules, nodes):
            np.putmask(codes, _near(nodes, Exactly(term), term.topology_key) > 0, _EXISTING)
        for term in rules.forbidden:
            np.putmask(
                codes, _near(nodes, targets_of(cycle.state, [term]), term.topology_key) > 0, _ANTI_AFFINITY
            )
        if rules.required:
            np.putmask(codes, ~_attracted(cycle, rules.required, nodes), _AFFINITY)
        return codes

    def details(self, cycle: Cycle, row: int, code: int) -> list[str]:
        state, rules = cycle.state, cycle.notes[self.name]
        node = NodeView(state, np.array([row]))
        details = []
        if rules.required and not _attracted(cycle, rules.required, node)[0]:
            details += [
                f"needs a pod with {term.selector} in {_domain(node, term)}" for term in rules.required
            ]
        for term in rules.forbidden:
            if others := _pods_in_words(node, targets_of(state, [term]), term.topology_key):
                details.append(
                    f"must avoid pods with {term.selector}, and {_domain(node, term)} has {others}"
                )
        for term in _repelling(cycle, rules, node):
            if others := _pods_in_words(node, Exactly(term), term.topology_key):
                details.append(f"pods with {term.selector} are kept out of {_domain(node, term)} by {others}")
        return details

    def pre_score(self, cycle: Cycle, nodes: NodeView) -> Skip | None:
        state = cycle.state
        rules = cycle.notes.get(self.name) or _rules(state, cycle.info)
        if rules is _NO_RULES:
            return SKIP
        preferred = [term for term in cycle.info.shape.terms if term.role == "preferred"]
        if self.args.ignore_preferred_terms_of_existing_pods and not preferred:
            return SKIP
        credits: list[tuple[IndexQuery, str, int]] = [
            (targets_of(state, [term]), term.topology_key, term.weight) for term in preferred
        ]
        for term in rules.concerning:
            if weight := self.args.hard_pod_affinity_weight if term.role == "required" else term.weight:
                credits.append((Exactly(term), term.topology_key, weight))
        cycle.score_notes[self.name] = [each for each in credits if _in_any_domain(state, each[0], each[1])]
        return None if cycle.score_notes[self.name] else SKIP

    def score(self, cycle: Cycle, nodes: NodeView) -> Ints | int:
        return sum(weight * _near(nodes, query, key) for query, key, weight in cycle.score_notes[self.name])

    def normalize_score(self, cycle: Cycle, scores: Ints) -> Ints:
        lowest, highest = lowest_of(scores), highest_of(scores)
        # Dividing first rounds differently from multiplying first, and upstream divides first.
        normalized: Ints = (MAX_SCORE * ((scores - lowest) / max(highest - lowest, 1))).astype(np.int64)
        return normalized

    def could_help_any(self, change: Change) -> bool:
        return not (only_status_changed(change) or is_node_report(change))

    def could_help(self, state: ClusterState, pod: Pod, change: Change) -> bool:
        old, new = change
        if isinstance(old, Node) and isinstance(new, Node):
            if not (keys := changed_labels(old, new)):
                return False
            info = PodInfo(pod)
            nominees = (term for each in state.nominees.values() for term in each.shape.terms)
            terms = (*info.shape.terms, *_rules(state, info).concerning, *nominees)
            return any(term.role != "preferred" and term.topology_key in keys for term in terms)
        if not pods_in(change):
            return isinstance(change.subject, Node | Namespace)
        if only_status_changed(change):
            return False
        info = PodInfo(pod)
        for other in map(PodInfo, pods_in(change)):
            was_there = other.pod is old and bool(
                other.pod.spec.node_name or other.pod.status.nominated_node_name
            )
            roles = ("required", "forbidden") if was_there else ("required",)
            if any(
                targets_of(state, [term]).accepts(other.identity)
                for term in info.shape.terms
                if term.role in roles
            ):
                return True
            # Upstream misses this one and waits for its five-minute flush.
            if was_there and any(
                each.role == "forbidden" for each in _matching(state, other.shape.terms, info)
            ):
                return True
        return False


def _rules(state: ClusterState, pod: PodInfo) -> _AffinityTerms:
    if not (pod.shape.terms or state.pod_index.rule_count):
        return _NO_RULES
    return state.epoch.get((_rules, pod.shape.terms, pod.identity), lambda: _find_rules(state, pod))


def _find_rules(state: ClusterState, pod: PodInfo) -> _AffinityTerms:
    terms = pod.shape.terms
    nearby: list[IndexEntry] = []
    for index_key in pod.identity.term_keys:
        nearby += state.pod_index.entries_at(index_key)
    concerning = list(_matching(state, nearby, pod)) if nearby else []
    if not (terms or concerning):
        return _NO_RULES
    return _AffinityTerms(
        [term for term in terms if term.role == "required"],
        [term for term in terms if term.role == "forbidden"],
        concerning,
    )


def _matching(state: ClusterState, entries: Iterable[IndexEntry], pod: PodInfo) -> Iterator[AffinityTerm]:
    labels = state.namespace_labels(pod.identity.namespace)
    return (
        entry for entry in entries if isinstance(entry, AffinityTerm) and entry.matches(pod.identity, labels)
    )


def _repelling(cycle: Cycle, rules: _AffinityTerms, nodes: NodeView) -> list[AffinityTerm]:
    terms = rules.concerning
    if nodes.has_overlay:
        terms = list({*terms, *_matching(cycle.state, nodes.added_entries(), cycle.info)})
    return sorted((term for term in terms if term.role == "forbidden"), key=lambda term: term.topology_key)


def targets_of(state: ClusterState, terms: Iterable[AffinityTerm]) -> PodsMatching:
    """The pods that match all of the incoming pod's given terms."""
    terms = tuple(terms)
    return state.epoch.get(
        (targets_of, terms),
        lambda: _query(tuple((_namespaces(state, term), term.selector) for term in terms)),
    )


def _namespaces(state: ClusterState, term: AffinityTerm) -> NamespaceSet:
    selector = term.namespace_selector
    if selector == NOTHING:
        return NamespaceSet(term.namespaces)
    # Upstream also tries the selector on no labels at all, so NotIn alone selects every namespace.
    if selector == EVERYTHING or (
        selector.matches({}) and release_of(state.catalog).has("NotInSelectsEveryNamespace")
    ):
        return ALL_NAMESPACES

    def resolve() -> NamespaceSet:
        known = frozenset(each.name for each in state.catalog.all(Namespace))
        selected = {name for name in known if selector.matches(state.namespace_labels(name))}
        return NamespaceSet(term.namespaces | selected, selector, known)

    return state.catalog.derived(("namespaces", term.namespaces, selector), (Namespace,), resolve)


def _near(nodes: NodeView, query: IndexQuery, key: str) -> Ints:
    """Per node, how many the query counts in its domain."""
    domains = nodes.table.domains(key)
    counts = nodes.take(domains.around(nodes.state.columns.count(query)))
    return counts + nodes.shift(query) * nodes.take(domains.present) if nodes.has_overlay else counts


def _in_any_domain(state: ClusterState, query: IndexQuery, key: str) -> bool:
    counts, domains = state.columns.count(query), state.nodes.domains(key)
    return highest_of(counts if domains.everywhere else counts * domains.present) > 0


def _attracted(cycle: Cycle, terms: list[AffinityTerm], nodes: NodeView) -> Mask:
    targets = targets_of(cycle.state, terms)
    counts = cycle.state.columns.count(targets)
    labelled, near_all = np.ones(len(nodes), np.bool_), np.ones(len(nodes), np.bool_)
    anywhere: Ints | int = 0
    for term in terms:
        present = nodes.table.domains(term.topology_key).present
        labelled &= nodes.take(present)
        near_all &= _near(nodes, targets, term.topology_key) > 0
        anywhere = anywhere + int(counts @ present) + nodes.shift(targets) * nodes.take(present)
    # The first pod of a group that attracts only itself has to go somewhere.
    is_first = (anywhere == 0) & targets.accepts(cycle.info.identity)
    return labelled & (near_all | is_first)


def _domain(node: NodeView, term: AffinityTerm) -> str:
    value = node.label(term.topology_key)[0]
    if value is None:
        return f"the same {term.topology_key}, a label the node lacks"
    return f"{term.topology_key}={value}"


def _pods_in_words(node: NodeView, query: IndexQuery, key: str) -> str:
    """The counted pods in one node's domain, in words; empty if there are none."""
    domains, counts = node.table.domains(key), node.state.columns.count(query)
    rows = np.flatnonzero((domains.of_node == node.take(domains.of_node)[0]) & domains.present & (counts > 0))
    if not len(rows):
        return ""
    first = min(
        info.key for info in node.pods_on(int(rows[0])) if any(map(query.accepts, info.index_entries))
    )
    more = int(counts[rows].sum()) - 1
    return f"{first} and {more} more" if more else first
