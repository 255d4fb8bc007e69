"""Adds suggested fixes to each pod that could not be scheduled."""

from collections.abc import Hashable
from dataclasses import dataclass

from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.manifests import Bundle
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import Workload
from scheduler_core.planning.answer import PlacementReport
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.fixes.model import EditKind, Edits, disruption, steps_of
from scheduler_core.planning.fixes.proof import FixProver, ProvenFix, Replay, WhatIfReplay
from scheduler_core.planning.fixes.room import counterparts, more_nodes
from scheduler_core.planning.fixes.search import FixSearch
from scheduler_core.planning.fixes.subjects import PodSource, PodSourceIndex
from scheduler_core.planning.fixes.trials import EditTrials
from scheduler_core.planning.question import some
from scheduler_core.planning.scenarios import Scenario
from scheduler_core.state import ClusterState
from scheduler_core.state.pod_info import PodInfo

_MAX_SEARCHES = 500
_MAX_EFFORT = 100_000
"""Placements made in replays, each of which asks the whole question again."""


@dataclass
class _SharedSearch:
    """One search for all pods that are alike, on the cluster as the first of them found it."""

    state: ClusterState
    pod: Pod
    edits: list[Edits] | None = None


@dataclass
class _UnscheduledPod:
    """A pod that needs a fix, its manifest, and the search that it shares."""

    pod: Pod
    subject: PodSource | None
    search: _SharedSearch | None


class FixFinder:
    """Finds fixes for a what-if. Call `note` when a pod is not scheduled, and `attach` at the end."""

    def __init__(
        self,
        context: QuestionContext,
        bundle: Bundle | None,
        scenario: Scenario | None,
        *,
        each: bool,
        replay: Replay,
    ) -> None:
        self._context = context
        self._state = context.state
        self._question = WhatIfReplay(bundle, scenario, each, replay)
        self._subjects = PodSourceIndex(bundle.objects if bundle else [])
        self._searches: dict[Hashable, _SharedSearch] = {}
        self._unscheduled: dict[str, _UnscheduledPod] = {}

    def note(self, state: ClusterState, pod: Pod) -> None:
        subject = self._subjects.asked(CatalogTransaction(state.catalog, self._context.now), pod)
        likeness = _likeness(pod, subject)
        if likeness not in self._searches and len(self._searches) < _MAX_SEARCHES:
            self._searches[likeness] = _SharedSearch(state.fork(), pod)
        self._unscheduled[pod.key] = _UnscheduledPod(pod, subject, self._searches.get(likeness))

    def attach(self, placements: list[PlacementReport]) -> list[str]:
        """Sets the placements' `fixes`, and returns warnings."""
        groups: dict[Hashable, list[PlacementReport]] = {}
        for placement in placements:
            if placement.outcome in ("unschedulable", "preempts"):
                placement.fixes = []
                if noted := self._noted(placement):
                    source = noted.subject and noted.subject.source
                    groups.setdefault(
                        source.ref if isinstance(source, Workload) else placement.pod, []
                    ).append(placement)
        skipped: list[str] = []
        for done, group in enumerate(groups.values()):
            self._context.progress(done, len(groups))
            noted = self._noted(group[0])
            if noted and noted.search and self._question.effort < _MAX_EFFORT:
                self._fix(noted, noted.search, group, placements)
            else:
                skipped += (each.pod for each in group)
        return [f"no fixes were sought for {some(skipped)}; ask about fewer pods at once"] if skipped else []

    def _noted(self, placement: PlacementReport) -> _UnscheduledPod | None:
        return self._unscheduled.get(placement.replacement or placement.pod)

    def _fix(
        self,
        noted: _UnscheduledPod,
        search: _SharedSearch,
        group: list[PlacementReport],
        placements: list[PlacementReport],
    ) -> None:
        subject = noted.subject or PodSource(self._state.get(Pod, group[0].pod))
        if search.edits is None:
            trials = EditTrials(self._context, search.state, search.pod, subject.given(search.pod))
            search.edits = FixSearch(trials).run()
        prover = FixProver(self._question, subject, subject.given(noted.pod), group, placements)
        proven = [each for edits in search.edits if (each := prover.prove(edits))]
        if proven and all(each.helped < len(group) for each in proven):
            proven += self._completed(prover, max(proven, key=lambda each: each.helped), noted.pod)
        proven.sort(key=lambda each: (each.helped < len(group), disruption(each.edits)))
        for ahead, placement in enumerate(group):
            placement.fixes = [each.fix for each in proven if each.helped > ahead]

    def _completed(self, prover: FixProver, partial: ProvenFix, pod: Pod) -> list[ProvenFix]:
        """A fix that places some replicas, with nodes for the rest."""
        copied = [step.add_nodes.like for step in steps_of(partial.edits) if step.add_nodes]
        like = self._state.get(Node, (copied or partial.nodes)[0]) if partial.nodes else None
        if like is None:
            return []
        kept = tuple(
            each
            for each in partial.edits
            if each.kind not in (EditKind.NODES, EditKind.PRIORITY, EditKind.REQUESTS)
        )
        whole = prover.prove((*kept, more_nodes(counterparts(self._state.nodes, like, pod))))
        return [whole] if whole and whole.helped > partial.helped else []


def _likeness(pod: Pod, subject: PodSource | None) -> Hashable:
    """Equal for pods that the same edits help."""
    if subject and isinstance(subject.source, Workload):
        return subject.source.ref
    info = PodInfo(pod)
    claims = tuple(each.claim_name(pod.name) for each in pod.spec.volumes)
    return info.shape, info.index_entries, claims, tuple(pod.metadata.annotations.items()), subject is None
