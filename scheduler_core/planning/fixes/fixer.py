"""Gives an answer's misfits their fixes."""

from collections.abc import Hashable
from dataclasses import dataclass

from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.manifests import Bundle
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import Workload
from scheduler_core.planning.answer import PlacementReport
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.fixes.model import Edits, Kind, disruption, steps_of
from scheduler_core.planning.fixes.proof import Proven, Prover, Question, Replay
from scheduler_core.planning.fixes.room import counterparts, more_nodes
from scheduler_core.planning.fixes.search import Search
from scheduler_core.planning.fixes.subjects import Subject, Subjects
from scheduler_core.planning.fixes.trials import Trials
from scheduler_core.planning.question import some
from scheduler_core.planning.scenarios import Scenario
from scheduler_core.state import ClusterState
from scheduler_core.state.pod_info import PodInfo

_MAX_SEARCHES = 500
_MAX_EFFORT = 100_000
"""Placements made in replays, each of which asks the whole question again."""


@dataclass
class _Turn:
    """The cluster as one of some like pods found it."""

    state: ClusterState
    pod: Pod
    edits: list[Edits] | None = None


@dataclass
class _Misfit:
    pod: Pod
    subject: Subject | None
    turn: _Turn | None


class Fixer:
    """Call `note` at the turn of each pod that is not scheduled, and `attach` when all have had theirs."""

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
        self._question = Question(bundle, scenario, each, replay)
        self._subjects = Subjects(bundle.objects if bundle else [])
        self._turns: dict[Hashable, _Turn] = {}
        self._misfits: dict[str, _Misfit] = {}

    def note(self, state: ClusterState, pod: Pod) -> None:
        subject = self._subjects.asked(CatalogTransaction(state.catalog, self._context.now), pod)
        likeness = _likeness(pod, subject)
        if likeness not in self._turns and len(self._turns) < _MAX_SEARCHES:
            self._turns[likeness] = _Turn(state.fork(), pod)
        self._misfits[pod.key] = _Misfit(pod, subject, self._turns.get(likeness))

    def attach(self, placements: list[PlacementReport]) -> list[str]:
        """Sets the placements' `fixes`, and returns warnings."""
        groups: dict[Hashable, list[PlacementReport]] = {}
        for placement in placements:
            if placement.outcome in ("unschedulable", "preempts"):
                placement.fixes = []
                if misfit := self._misfit(placement):
                    source = misfit.subject and misfit.subject.source
                    groups.setdefault(
                        source.ref if isinstance(source, Workload) else placement.pod, []
                    ).append(placement)
        skipped: list[str] = []
        for done, group in enumerate(groups.values()):
            self._context.progress(done, len(groups))
            misfit = self._misfit(group[0])
            if misfit and misfit.turn and self._question.effort < _MAX_EFFORT:
                self._fix(misfit, misfit.turn, group, placements)
            else:
                skipped += (each.pod for each in group)
        return [f"no fixes were sought for {some(skipped)}; ask about fewer pods at once"] if skipped else []

    def _misfit(self, placement: PlacementReport) -> _Misfit | None:
        return self._misfits.get(placement.replacement or placement.pod)

    def _fix(
        self, misfit: _Misfit, turn: _Turn, group: list[PlacementReport], placements: list[PlacementReport]
    ) -> None:
        subject = misfit.subject or Subject(self._state.get(Pod, group[0].pod))
        if turn.edits is None:
            trials = Trials(self._context, turn.state, turn.pod, subject.given(turn.pod))
            turn.edits = Search(trials).run()
        prover = Prover(self._question, subject, subject.given(misfit.pod), group, placements)
        proven = [each for edits in turn.edits if (each := prover.prove(edits))]
        if proven and all(each.helped < len(group) for each in proven):
            proven += self._completed(prover, max(proven, key=lambda each: each.helped), misfit.pod)
        proven.sort(key=lambda each: (each.helped < len(group), disruption(each.edits)))
        for ahead, placement in enumerate(group):
            placement.fixes = [each.fix for each in proven if each.helped > ahead]

    def _completed(self, prover: Prover, partial: Proven, pod: Pod) -> list[Proven]:
        """A fix that places some replicas, with nodes for the rest."""
        copied = [step.add_nodes.like for step in steps_of(partial.edits) if step.add_nodes]
        like = self._state.get(Node, (copied or partial.nodes)[0]) if partial.nodes else None
        if like is None:
            return []
        kept = tuple(
            each for each in partial.edits if each.kind not in (Kind.NODES, Kind.PRIORITY, Kind.REQUESTS)
        )
        whole = prover.prove((*kept, more_nodes(counterparts(self._state.nodes, like, pod))))
        return [whole] if whole and whole.helped > partial.helped else []


def _likeness(pod: Pod, subject: Subject | None) -> Hashable:
    """Equal for pods that the same edits help."""
    if subject and isinstance(subject.source, Workload):
        return subject.source.ref
    info = PodInfo(pod)
    claims = tuple(each.claim_name(pod.name) for each in pod.spec.volumes)
    return info.shape, info.index_entries, claims, tuple(pod.metadata.annotations.items()), subject is None
