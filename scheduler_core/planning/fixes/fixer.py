"""Adds suggested fixes to each pod that could not be scheduled. A workload's replicas share theirs."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import chain, product

from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import StatefulSet, Workload
from scheduler_core.planning.answer import PlacementReport
from scheduler_core.planning.causes import FilterFailures
from scheduler_core.planning.fixes.edits import (
    EditedClusters,
    EditKind,
    Edits,
    EditTrials,
    disruption,
    kinds_of,
    rewritten,
    steps_of,
)
from scheduler_core.planning.fixes.nodes import AbsentHardware, counterparts, more_nodes
from scheduler_core.planning.fixes.patches import (
    PodSource,
    PodSourceIndex,
    difference,
    editable,
    editable_workload,
)
from scheduler_core.planning.fixes.proving import FixProver, ProvenFix, WhatIfReplay
from scheduler_core.planning.fixes.queues import within_quota
from scheduler_core.planning.fixes.search import FixSearch
from scheduler_core.planning.out_of_service import OutOfService
from scheduler_core.planning.question import distinct, some
from scheduler_core.planning.suitability import own_node
from scheduler_core.state import ClusterState
from scheduler_core.state.pod_info import PodInfo

__all__ = ["FixFinder", "WhatIfReplay"]

_PER_REPLICA = {EditKind.TOLERATION, EditKind.UNCORDON, EditKind.MOVE, EditKind.STORAGE}
_MAX_SEARCHES = 500


@dataclass(eq=False)
class _SharedSearch:
    """One search for all pods that are alike, on the cluster as the first of them found it."""

    state: ClusterState
    pod: Pod
    closed: OutOfService
    edits: list[Edits] | None = None


@dataclass
class _UnscheduledPod:
    """A pod that needs a fix, its manifest, and the search that it shares."""

    pod: Pod
    subject: PodSource | None
    search: _SharedSearch | None


class FixFinder:
    """Finds fixes for a what-if. Call `note` when a pod is not scheduled, and `attach` at the end."""

    def __init__(self, question: WhatIfReplay) -> None:
        self._question = question
        self._context = question.context
        self._state = question.context.state
        self._subjects = PodSourceIndex(question.bundle.objects if question.bundle else [])
        self._searches: dict[Hashable, _SharedSearch] = {}
        self._unscheduled: dict[str, _UnscheduledPod] = {}
        self._latest: _SharedSearch | None = None
        self._clusters: EditedClusters | None = None

    def note(self, state: ClusterState, pod: Pod) -> None:
        subject = self._subjects.asked(CatalogTransaction(state.catalog, self._context.now), pod)
        likeness = _likeness(pod, subject)
        if likeness not in self._searches and len(self._searches) < _MAX_SEARCHES:
            self._latest = self._searches[likeness] = self._new_search(state, pod)
        self._unscheduled[pod.key] = _UnscheduledPod(pod, subject, self._searches.get(likeness))

    def _new_search(self, state: ClusterState, pod: Pod) -> _SharedSearch:
        """Pods that fail one after another find the same cluster, and share one copy of it."""
        latest, kinds = self._latest, KINDS.values()
        if latest and latest.state.catalog.version(*kinds) == state.catalog.version(*kinds):
            return _SharedSearch(latest.state, pod, latest.closed)
        closed = OutOfService(self._state.nodes, state.nodes, self._question.steps)
        return _SharedSearch(state.fork(), pod, closed)

    def attach(self, placements: list[PlacementReport]) -> list[str]:
        """Sets the placements' `fixes`, and returns warnings."""
        self._question.placements = placements
        groups: dict[Hashable, list[tuple[_UnscheduledPod, PlacementReport]]] = {}
        for placement in placements:
            if placement.outcome in ("unschedulable", "preempts"):
                placement.fixes = []
                if noted := self._unscheduled.get(placement.replacement or placement.pod):
                    groups.setdefault(self._family(noted), []).append((noted, placement))
        skipped: list[str] = []
        cut_short: list[str] = []
        for done, group in enumerate(groups.values()):
            self._context.progress(done, len(groups))
            if (search := group[0][0].search) and self._question.may_start_a_search:
                self._fix(search, group)
                cut_short += (each.pod for _, each in group if self._question.is_spent)
            else:
                skipped += (each.pod for _, each in group)
        left = {"the search for fixes was cut short": cut_short, "no fixes were sought": skipped}
        return [
            f"{what} for {some(pods)}; ask about fewer pods at once" for what, pods in left.items() if pods
        ]

    def _family(self, noted: _UnscheduledPod) -> Hashable:
        """Equal for the replicas of one workload, which one fix has to place together."""
        pod, source = noted.pod, noted.subject and noted.subject.source
        if isinstance(source, Workload):
            return source.ref
        if pod.metadata.controller is None or self._question.each:
            return pod.key
        # An operator's pods may have different roles.
        shape = PodInfo(pod).shape
        names = tuple(each.name for each in pod.spec.containers)
        return pod.namespace, pod.metadata.controller, names, shape.size, shape.toleration_key, source is None

    def _fix(self, first: _SharedSearch, group: list[tuple[_UnscheduledPod, PlacementReport]]) -> None:
        pods, placements = [each.pod for each, _ in group], [each for _, each in group]
        subjects = [
            (noted.subject or PodSource(self._state.get(Pod, each.pod)), noted.pod) for noted, each in group
        ]
        is_workload = isinstance(subjects[0][0].source, Workload)
        prover = FixProver(self._question, subjects[:1] if is_workload else subjects, placements)
        searches = {noted.search: subject for (noted, _), (subject, _) in zip(group, subjects, strict=True)}
        found = [self._edits(search, subject) for search, subject in searches.items() if search]
        candidates = distinct(found[0], _joined(found)) if len(found) > 1 else found[0]
        if queued := within_quota(
            first.state, self._context.scheduler, pods[:1] if self._question.each else pods
        ):
            # Only what the queue lacks is changed, unless the nodes lack something too.
            proven = _proven(prover, queued)
            if not any(map(prover.is_whole, proven)):
                proven += _proven(prover, [(*one, *other) for one, other in product(queued, candidates)])
        else:
            proven = _proven(prover, candidates)
        gentle = [each for each in proven if not disruption(each.edits)[0]] or proven
        if gentle and not any(map(prover.is_whole, gentle)) and not own_node(first.pod):
            proven += _completed(
                prover, max(gentle, key=lambda each: each.helped), first, self._context.scheduler
            )
        proven = list(filter(prover.is_whole, proven)) or proven
        proven.sort(key=lambda each: disruption(each.edits))
        if not is_workload:
            proven = self._in_the_workload(proven, subjects[0][0].source, placements)
        for ahead, placement in enumerate(placements):
            placement.fixes = [
                each.fix
                for each in proven
                if (each.helped > ahead if is_workload else placement.pod in each.nodes)
            ]

    def _in_the_workload(
        self, proven: list[ProvenFix], pod: Pod | Workload | None, placements: list[PlacementReport]
    ) -> list[ProvenFix]:
        """Proves the patches to one of the cluster's pods again, as a rollout of its workload's template."""
        catalog = self._state.catalog
        if not isinstance(pod, Pod) or catalog.find(pod.ref) != pod:
            return proven
        if (workload := editable_workload(catalog, pod)) is None:
            return proven
        prover, given = FixProver(self._question, [(PodSource(workload), pod)], placements), editable(pod)

        def as_rollout(own: ProvenFix) -> ProvenFix:
            rolled = prover.prove(own.edits) if own.fix.patch else None
            if rolled is None or rolled.helped < own.helped or rolled.fix.template is None:
                return own
            rolled.fix.patch = list(difference(given, rewritten(given, rolled.edits)))
            if isinstance(workload, StatefulSet) and pod.pending:
                rolled.fix.summary += "; then delete its pending pods, which a StatefulSet waits for"
            return own._replace(fix=rolled.fix)

        return list(map(as_rollout, proven))

    def _edits(self, search: _SharedSearch, subject: PodSource) -> list[Edits]:
        if search.edits is None:
            if self._clusters is None or self._clusters.state is not search.state:
                self._clusters = EditedClusters(self._context, search.state)
            trials = EditTrials(self._clusters, search.pod, subject.given(search.pod))
            search.edits = FixSearch(trials, search.closed).run()
        return search.edits


def _proven(prover: FixProver, candidates: list[Edits]) -> list[ProvenFix]:
    """For each set of kinds, the first of the fixes that place the most pods."""
    best: dict[frozenset[EditKind], ProvenFix] = {}
    for edits in candidates:
        rival = best.get(kinds_of(edits))
        if not prover.is_whole(rival) and (proven := prover.prove(edits)):
            best[kinds_of(edits)] = rival if rival and rival.helped >= proven.helped else proven
    return list(best.values())


def _joined(found: list[list[Edits]]) -> list[Edits]:
    """The replicas' own edits, joined by kinds: a volume for each claim, or room on each daemon's node."""
    by_kinds = grouped((kinds_of(edits), edits) for edits in chain(*found))
    return [tuple(dict.fromkeys(chain(*each))) for kinds, each in by_kinds.items() if kinds <= _PER_REPLICA]


def _completed(
    prover: FixProver, partial: ProvenFix, search: _SharedSearch, scheduler: Scheduler
) -> list[ProvenFix]:
    """A fix that places some replicas, with nodes for the rest."""
    copied = (step.add_nodes.like for step in steps_of(partial.edits) if step.add_nodes)
    like = search.state.get(Node, next(chain(copied, partial.nodes.values()), ""))
    if like is None or like not in search.closed.models:
        return []
    dropped = (EditKind.NODES, EditKind.PRIORITY, EditKind.REQUESTS, EditKind.DEVICE_COUNT, EditKind.HOLDERS)
    kept = [each for each in partial.edits if each.kind not in dropped]
    extra = AbsentHardware.of(FilterFailures.of(search.state, search.pod, scheduler))
    whole = prover.prove((*kept, more_nodes(counterparts(search.closed.models, like, search.pod), extra)))
    return [whole] if whole and whole.helped > partial.helped else []


def _likeness(pod: Pod, subject: PodSource | None) -> Hashable:
    """Equal for pods that the same edits help."""
    if subject and isinstance(subject.source, Workload):
        return subject.source.ref
    info = PodInfo(pod)
    claims = tuple(each.claim_name(pod.name) for each in pod.spec.volumes), pod.spec.resource_claims
    return info.shape, info.index_entries, claims, tuple(pod.metadata.annotations.items()), subject is None
