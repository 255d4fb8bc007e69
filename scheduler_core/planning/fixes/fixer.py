"""Adds suggested fixes to each pod that could not be scheduled.

Each fix is proven the way that its user will: patch the manifest, add the scenario, and ask again.
"""

from bisect import bisect_left
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from jsonpatch import JsonPatchException
from jsonpointer import JsonPointerException

from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.manifests import Bundle
from scheduler_core.objects.bulk import collector_paused
from scheduler_core.objects.errors import InputError
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import DaemonSet, Workload
from scheduler_core.planning.answer import Fix, Patch, PlacementReport, TemplatePatch
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.fixes.edits import (
    EditKind,
    Edits,
    EditTrials,
    disruption,
    kinds_of,
    rewritten,
    steps_of,
)
from scheduler_core.planning.fixes.patches import PodSource, PodSourceIndex, difference
from scheduler_core.planning.fixes.room import counterparts, more_nodes
from scheduler_core.planning.fixes.search import FixSearch
from scheduler_core.planning.question import OneManifest, some, to_json, unwatched
from scheduler_core.planning.scenarios.model import Scenario, Step
from scheduler_core.planning.simulation import Simulation
from scheduler_core.planning.what_if.placing import simulate
from scheduler_core.state import ClusterState
from scheduler_core.state.pod_info import PodInfo

_KEPT_OF_NAME = 52
"""How much of a workload's name its pods' names are sure to begin with."""
_MAX_SEARCHES = 500
_MAX_EFFORT = 100_000
"""Placements made in replays, each of which asks the whole question again."""


@dataclass
class WhatIfReplay:
    """The original what-if, which can be asked again with a fix applied."""

    context: QuestionContext
    bundle: Bundle | None
    scenario: Scenario | None
    each: bool
    placements: list[PlacementReport] = field(default_factory=list)
    """The first answer."""
    effort: int = 0
    """How many placements the replays have made."""

    def again(self, subject: PodSource, patch: Patch, steps: tuple[Step, ...]) -> list[PlacementReport]:
        """Asks on the untouched cluster, with the subject patched and the steps added."""
        source, position = subject.source, subject.position
        objects = list(self.bundle.objects) if self.bundle else []
        steps = self.steps + steps
        if patch and source and position is None:
            steps = (Step(apply=OneManifest.of(subject.patched(source, patch))), *steps)
        elif patch and source and position is not None:
            objects[position] = subject.patched(source, patch)
        if self.each:
            objects = [each for at, each in enumerate(objects) if at == position or not _is_only_tried(each)]
        bundle, scenario = self.bundle and Bundle(objects), Scenario(steps) if steps else None
        with collector_paused():
            simulation = Simulation(self.context.fork(progress=unwatched))
            placements = simulate(simulation, bundle, scenario, self.each).placements
        self.effort += len(placements)
        return placements

    @property
    def steps(self) -> tuple[Step, ...]:
        return self.scenario.changes if self.scenario else ()


class ProvenFix(NamedTuple):
    """A fix that worked when the what-if was asked again."""

    fix: Fix
    edits: Edits
    helped: int
    """How many of the unscheduled pods it places."""
    nodes: list[str]
    """Where they go."""


class FixProver:
    """Proves fixes for one pod, or for all the replicas of a workload that do not fit."""

    def __init__(
        self, question: WhatIfReplay, subject: PodSource, pod: Pod, unscheduled: list[PlacementReport]
    ) -> None:
        self._question = question
        self._subject = subject
        self._given = subject.given(pod)
        self._unscheduled = unscheduled
        keys = {each.pod for each in unscheduled}
        self._others = {each.pod for each in question.placements if each.outcome != "scheduled"} - keys
        """The question's other pods that are not scheduled."""
        self._replicas = sum(map(self._is_own, question.placements))

    def prove(self, edits: Edits) -> ProvenFix | None:
        if EditKind.NODES in kinds_of(edits):
            return self._with_fewest_nodes(edits)
        together = isinstance(self._subject.source, Workload) and not self._question.each
        if together and kinds_of(edits) == {EditKind.REQUESTS} and self._replicas > 1:
            return self._with_largest_requests(edits)
        return self._once(edits)

    def _with_fewest_nodes(self, edits: Edits) -> ProvenFix | None:
        """Pods ahead in the queue take new nodes too, so it may take one for every unscheduled pod."""
        attempt = self._dial(edits, EditKind.NODES)
        most, number = len(self._unscheduled) + len(self._others), 1
        if self._question.each:
            return attempt(1)
        while number < most and not self._is_whole(attempt(number)):
            number = min(2 * number, most)
        if not (best := _helped(attempt(number))):
            return None
        numbers = range(number // 2 + 1 if self._is_whole(attempt(number)) else 1, number + 1)
        return attempt(numbers[bisect_left(numbers, best, key=lambda each: _helped(attempt(each)))])

    def _with_largest_requests(self, edits: Edits) -> ProvenFix | None:
        """Finds the largest request with which all replicas fit, given that all of them shrink."""
        attempt = self._dial(edits, EditKind.REQUESTS)
        amounts = range(1, edits[0].amount)
        too_large = bisect_left(amounts, True, key=lambda each: not self._is_whole(attempt(each)))
        return attempt(amounts[too_large - 1]) if too_large else self._once(edits)

    def _dial(self, edits: Edits, kind: EditKind) -> Callable[[int], ProvenFix | None]:
        return cache(
            lambda amount: self._once(
                tuple(each.resized(amount) if each.resized and each.kind is kind else each for each in edits)
            )
        )

    def _is_whole(self, proven: ProvenFix | None) -> bool:
        return _helped(proven) == len(self._unscheduled)

    def _once(self, edits: Edits) -> ProvenFix | None:
        source, steps = self._subject.source, steps_of(edits)
        if source is None and any(each.rewrite for each in edits):
            return None
        if isinstance(source, DaemonSet) and EditKind.NODES in kinds_of(edits):
            return None
        try:
            patch = list(difference(self._given, rewritten(self._given, edits)))
            placements = self._question.again(self._subject, patch, steps)
        except (InputError, JsonPatchException, JsonPointerException):
            return None
        outcome = "preempts" if EditKind.PRIORITY in kinds_of(edits) else "scheduled"
        own = [each for each in placements if self._is_own(each)]
        failures = sum(each.outcome not in ("scheduled", outcome) for each in own)
        if not own or (helped := len(self._unscheduled) - failures) <= 0:
            return None
        victims = tuple(victim for each in own for victim in each.victims) if outcome == "preempts" else ()
        pushed_out = [each.pod for each in placements if not each.node and not self._is_own(each)]
        fix = Fix(
            self._summary(edits, victims, helped, [each for each in pushed_out if each not in self._others]),
            [kind.name.lower() for kind in sorted(kinds_of(edits))],
            "preempts" if victims else "scheduled",
            own[0].node if len(own) == 1 else None,
            victims,
            patch or None,
            to_json(Scenario(self._question.steps + steps)) if steps else None,
        )
        if patch and isinstance(source, Workload):
            fix.template = TemplatePatch(str(source.ref), self._subject.own_patch(patch))
        return ProvenFix(fix, edits, helped, [each.node for each in own if each.node])

    def _is_own(self, placement: PlacementReport) -> bool:
        source = self._subject.source
        if isinstance(source, Workload):
            # A new template gives the replicas new names.
            prefix = f"{source.namespace}/{f'{source.name}-'[:_KEPT_OF_NAME]}"
            return placement.pod.startswith(prefix) and placement.pod not in self._others
        return placement.pod == self._unscheduled[0].pod

    def _summary(self, edits: Edits, victims: tuple[str, ...], helped: int, pushed_out: list[str]) -> str:
        text = ", and ".join(each.summary for each in edits)
        if victims:
            text += f", which preempts {some(victims)}"
        if helped < len(self._unscheduled):
            text += f"; this places {helped:,} of the {len(self._unscheduled):,} replicas that do not fit"
        if pushed_out:
            text += f"; {some(pushed_out)} would then not fit"
        return text[0].upper() + text[1:]


def _helped(proven: ProvenFix | None) -> int:
    return proven.helped if proven else 0


def _is_only_tried(obj: object) -> bool:
    """Whether leaving it out changes nothing for another pod that is tried alone."""
    return isinstance(obj, Pod) and obj.pending and not obj.status.nominated_node_name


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

    def __init__(self, question: WhatIfReplay) -> None:
        self._question = question
        self._context = question.context
        self._state = question.context.state
        self._subjects = PodSourceIndex(question.bundle.objects if question.bundle else [])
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
        self._question.placements = placements
        groups: dict[Hashable, tuple[_UnscheduledPod, list[PlacementReport]]] = {}
        for placement in placements:
            if placement.outcome in ("unschedulable", "preempts"):
                placement.fixes = []
                if noted := self._unscheduled.get(placement.replacement or placement.pod):
                    source = noted.subject and noted.subject.source
                    key = source.ref if isinstance(source, Workload) else placement.pod
                    _, group = groups.setdefault(key, (noted, []))
                    group.append(placement)
        skipped: list[str] = []
        for done, (noted, group) in enumerate(groups.values()):
            self._context.progress(done, len(groups))
            if noted.search and self._question.effort < _MAX_EFFORT:
                self._fix(noted, noted.search, group)
            else:
                skipped += (each.pod for each in group)
        return [f"no fixes were sought for {some(skipped)}; ask about fewer pods at once"] if skipped else []

    def _fix(self, noted: _UnscheduledPod, search: _SharedSearch, group: list[PlacementReport]) -> None:
        subject = noted.subject or PodSource(self._state.get(Pod, group[0].pod))
        if search.edits is None:
            trials = EditTrials(self._context, search.state, search.pod, subject.given(search.pod))
            search.edits = FixSearch(trials).run()
        prover = FixProver(self._question, subject, noted.pod, group)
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
        dropped = (EditKind.NODES, EditKind.PRIORITY, EditKind.REQUESTS)
        kept = [each for each in partial.edits if each.kind not in dropped]
        whole = prover.prove((*kept, more_nodes(counterparts(self._state.nodes, like, pod))))
        return [whole] if whole and whole.helped > partial.helped else []


def _likeness(pod: Pod, subject: PodSource | None) -> Hashable:
    """Equal for pods that the same edits help."""
    if subject and isinstance(subject.source, Workload):
        return subject.source.ref
    info = PodInfo(pod)
    claims = tuple(each.claim_name(pod.name) for each in pod.spec.volumes)
    return info.shape, info.index_entries, claims, tuple(pod.metadata.annotations.items()), subject is None
