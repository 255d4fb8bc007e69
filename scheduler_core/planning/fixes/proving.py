"""Proves a fix the way that its user will: patch the manifest, add the scenario, and ask again."""

from bisect import bisect_left
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from jsonpatch import JsonPatchException
from jsonpointer import JsonPointerException

from scheduler_core.controllers.evictions import PREEMPTION, fate_of
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.manifests import Bundle
from scheduler_core.objects.bulk import collector_paused
from scheduler_core.objects.caching import cached_property
from scheduler_core.objects.device_claims import uses_devices
from scheduler_core.objects.errors import InputError
from scheduler_core.objects.membership import job_of
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.node import Node
from scheduler_core.objects.owners import controller_of
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import Replicated, Workload
from scheduler_core.planning.answer import Fix, Patch, PlacementReport, TemplatePatch
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.fixes.edits import (
    EditKind,
    Edits,
    copies_of,
    is_hollow,
    kinds_of,
    rewritten,
    steps_of,
)
from scheduler_core.planning.fixes.patches import PodSource, SourcePatch, difference, patched_question
from scheduler_core.planning.question import some, to_json, unwatched
from scheduler_core.planning.scenarios.model import Scenario, Step
from scheduler_core.planning.simulation import Simulation
from scheduler_core.planning.what_if.placing import simulate
from scheduler_core.planning.what_if.result import WhatIfResult
from scheduler_core.plugins.node_resources_fit import NodeResourcesFit
from scheduler_core.state import ClusterState
from scheduler_core.state.pod_info import PodInfo

_MAX_EFFORT = 100_000
"""Placements made in replays, each of which asks the whole question again."""
_KEPT_OF_NAME = 52
"""How much of a workload's name its pods' names are sure to begin with."""


@dataclass
class WhatIfReplay:
    """The original what-if, which can be asked again with a fix applied."""

    context: QuestionContext
    bundle: Bundle | None
    scenario: Scenario | None
    each: bool
    removed: Sequence[KubeObject] = ()
    placements: list[PlacementReport] = field(default_factory=list)
    """The first answer."""
    effort: int = 0
    """How many placements the replays have made."""

    @property
    def may_start_a_search(self) -> bool:
        return self.effort < _MAX_EFFORT

    @property
    def is_spent(self) -> bool:
        """Whether even the search under way must stop. One search can take dozens of replays."""
        return self.effort >= 2 * _MAX_EFFORT

    def again(
        self,
        patches: Sequence[tuple[PodSource, Patch]],
        steps: tuple[Step, ...],
        fixed: Set[str] = frozenset(),
    ) -> WhatIfResult:
        """Asks on the untouched cluster, with the patches and steps that are to help the `fixed` pods."""
        made = [
            SourcePatch(subject.source, subject.position, subject.own_patch(patch))
            for subject, patch in patches
            if patch and subject.source
        ]
        catalog, steps = self.context.state.catalog, self.scenario_with(steps).changes
        bundle, scenario = patched_question(catalog, self.bundle, self.scenario, steps, made)
        if bundle and self.each:
            own = {subject.source.ref for subject, _ in patches if subject.source}
            bundle.objects = [each for each in bundle.objects if each.ref in own or not _is_only_tried(each)]
        objects, steps = bundle.objects if bundle else [], scenario.changes if scenario else ()
        applied = [*objects, *(obj for step in steps if step.apply for obj in step.apply.bundle.objects)]
        new_nodes = any(step.add_nodes for step in steps) or any(isinstance(obj, Node) for obj in applied)
        untried = () if new_nodes else self._oversized - fixed - {obj.key for obj in applied}
        with collector_paused():
            simulation = Simulation(self.context.fork(progress=unwatched), diagnose=False)
            result = simulate(simulation, bundle, scenario, self.each, self.removed, untried)
        self.effort += len(result.placements)
        return result

    @cached_property
    def _oversized(self) -> set[str]:
        """The pending pods that are too large for every node. Trying them again would change nothing."""
        state, scheduler = self.context.state, self.context.scheduler
        return {pod.key for pod in state.catalog.pending_pods() if _is_oversized(state, scheduler, pod)}

    @property
    def steps(self) -> tuple[Step, ...]:
        return self.scenario.changes if self.scenario else ()

    def scenario_with(self, steps: tuple[Step, ...]) -> Scenario:
        return Scenario(self.steps).with_steps(steps)

    @cached_property
    def unfixed(self) -> WhatIfResult:
        """The answer without any fix."""
        return self.again((), ())


def _is_oversized(state: ClusterState, scheduler: Scheduler, pod: Pod) -> bool:
    """False for a pod whose turn matters to others: one of a job, or one that holds room on a node."""
    if job_of(pod) or scheduler.group_of(pod) or pod.status.nominated_node_name:
        return False
    if uses_devices(state.catalog, pod):  # A class may provide what no node reports.
        return False
    profile, shape = scheduler.profile_named(pod.spec.scheduler_name), PodInfo(pod).shape
    return any(
        (state.nodes.allocatable(resource) < amount).all()
        for plugin in profile.filter
        if isinstance(plugin, NodeResourcesFit)
        for resource, amount in plugin.wanted(shape)
    )


def _is_only_tried(obj: object) -> bool:
    """Whether leaving it out changes nothing for another pod that is tried alone."""
    return isinstance(obj, Pod) and obj.pending and not obj.status.nominated_node_name


class ProvenFix(NamedTuple):
    """A fix that worked when the what-if was asked again."""

    fix: Fix
    edits: Edits
    helped: int
    """How many of the unscheduled pods it places."""
    nodes: dict[str, str]
    """Where they go, by pod."""


class FixProver:
    """Proves fixes for one pod, or for all the replicas of a workload that do not fit."""

    def __init__(
        self,
        question: WhatIfReplay,
        subjects: Sequence[tuple[PodSource, Pod]],
        unscheduled: list[PlacementReport],
    ) -> None:
        """`subjects` has a workload's manifest with one of its pods, or each replica's own manifest."""
        self._question = question
        self._given = [(subject, subject.given(pod)) for subject, pod in subjects]
        self._subject, self._pod = subjects[0]
        self._unscheduled = {each.pod for each in unscheduled}
        self._asked = {each.pod for each in question.placements}
        self._others = {each.pod for each in question.placements if each.outcome != "scheduled"}
        """The question's other pods that are not scheduled."""
        self._others -= self._unscheduled
        self._replicas = sum(map(self._is_own, question.placements))
        self._known: dict[Edits, ProvenFix | None] = {}

    def prove(self, edits: Edits) -> ProvenFix | None:
        kinds = [each.kind for each in edits]
        if EditKind.NODES in kinds:
            return None if is_hollow(edits) else self._with_fewest(edits, EditKind.NODES)
        if freeing := [each for each in kinds if each in (EditKind.HOLDERS, EditKind.STALE_CLAIM)]:
            return self._with_fewest(edits, freeing[0])
        sized = [each for each in kinds if each in (EditKind.DEVICE_COUNT, EditKind.REQUESTS)]
        if (
            sized
            and kinds.count(max(sized)) == 1
            and EditKind.PRIORITY not in kinds
            and not self._question.each
        ):
            return self._with_largest(edits, max(sized))
        return self._once(edits)

    def is_whole(self, proven: ProvenFix | None) -> bool:
        return _helped(proven) == len(self._unscheduled)

    @cached_property
    def _held_back(self) -> int:
        """The pods that a stopped drain or rollout has not come to yet."""
        if not (self._question.steps or isinstance(self._subject.source, Workload)):
            return 0
        unfixed, source = self._question.unfixed, self._subject.source
        held = len(unfixed.blocked) + sum(each.replicas for each in unfixed.rollouts)
        if isinstance(source, Replicated) and self._subject.position is None:
            # A patch to the cluster's own workload replaces its running replicas too.
            held += max((source.spec.replicas or 0) - self._replicas, 0)
        return held

    def _with_fewest(self, edits: Edits, kind: EditKind) -> ProvenFix | None:
        """Pods ahead in the queue take new room too, so it may take a node for every unscheduled pod."""
        sized = _dial(edits, kind)

        def attempt(number: int) -> ProvenFix | None:
            return self._once(sized(number))

        if self._question.each:
            return attempt(1)
        most, number = len(self._unscheduled) + len(self._others) + self._held_back, 1
        while number < most and not self.is_whole(attempt(number)):
            number = min(2 * number, most)
        if not (best := _helped(attempt(number))):
            return None
        numbers = range(number // 2 + 1 if self.is_whole(attempt(number)) else 1, number + 1)
        return attempt(numbers[bisect_left(numbers, best, key=lambda each: _helped(attempt(each)))])

    def _with_largest(self, edits: Edits, kind: EditKind) -> ProvenFix | None:
        """Finds the largest request or count with which all replicas fit, given that all of them shrink."""
        none_is_placed = self._replicas == len(self._unscheduled)
        if none_is_placed and (self.is_whole(self._once(edits)) or self._replicas + self._held_back == 1):
            return self._once(edits)
        sized = _dial(edits, kind)

        def is_too_large(amount: int) -> bool:
            return not (is_hollow(sized(amount)) or self.is_whole(self._once(sized(amount))))

        amounts = range(1, max(each.amount for each in edits if each.kind == kind))
        fitting = bisect_left(amounts, True, key=is_too_large)
        return (self._once(sized(amounts[fitting - 1])) if fitting else None) or self._once(edits)

    def _once(self, edits: Edits) -> ProvenFix | None:
        if edits not in self._known:
            if self._question.is_spent:
                return None
            is_patchable = self._subject.source is not None or not any(each.changes_pod for each in edits)
            self._known[edits] = self._replayed(edits) if is_patchable and not is_hollow(edits) else None
        return self._known[edits]

    def _replayed(self, edits: Edits) -> ProvenFix | None:
        source = self._subject.source
        try:
            steps = steps_of(edits)
            patches = [
                (each, list(difference(given, rewritten(given, edits)))) for each, given in self._given
            ]
            result = self._question.again(patches, steps, self._unscheduled)
        except (InputError, JsonPatchException, JsonPointerException):
            return None
        outcome = "preempts" if EditKind.PRIORITY in kinds_of(edits) else "scheduled"
        own = [each for each in result.placements if self._is_own(each)]
        # With `each`, a pod that preempts and then still does not fit has a diagnosis.
        failures = sum(each.outcome not in ("scheduled", outcome) or bool(each.diagnosis) for each in own)
        helped = len(self._unscheduled) - failures
        if not own or helped <= 0 or self._still_fails(result, failures):
            return None
        victims = tuple(victim for each in own for victim in each.victims) if outcome == "preempts" else ()
        failed = (each for each in result.placements if not each.node and not self._is_own(each))
        pushed_out = [each for each in failed if each.pod not in self._others]
        if any(map(self._is_bad_victim, victims)) or any(
            self._is_sibling(each.subject) for each in pushed_out
        ):
            return None
        patch = patches[0][1]
        fix = Fix(
            self._summary(edits, victims, helped, [each.pod for each in pushed_out]),
            [kind.name.lower() for kind in sorted(kinds_of(edits))],
            "preempts" if victims else "scheduled",
            own[0].node if len(own) == 1 else None,
            victims,
            patch or None,
            to_json(self._question.scenario_with(steps)) if steps else None,
        )
        copies, cluster = copies_of(edits), self._question.context.state.catalog
        fix.claims = tuple(each.as_patch() for each in copies)
        fix.commands = (
            *(command for each in edits for command in each.commands),
            *(each.command(cluster) for each in copies if cluster.find(each.original.ref)),
        )
        if patch and isinstance(source, Workload):
            fix.template = TemplatePatch(str(source.ref), self._subject.own_patch(patch))
        return ProvenFix(fix, edits, helped, {each.pod: each.node for each in own if each.node})

    def _still_fails(self, result: WhatIfResult, failures: int) -> bool:
        """Whether the pods' own rollout hangs though they all fit, or the fix causes a failure elsewhere."""
        troubles, source = _troubles(result), self._subject.source
        if source and str(source.ref) in troubles:
            if not failures:
                return True
            troubles.remove(str(source.ref))
        return bool(troubles) and not troubles <= _troubles(self._question.unfixed)

    def _is_bad_victim(self, key: str) -> bool:
        """Whether it is another replica, or its Job would not survive."""
        context = self._question.context
        victim = context.state.get(Pod, key)
        if victim is None or victim.metadata.controller is None:
            return False
        fate = fate_of(CatalogTransaction(context.state.catalog, context.now), victim, PREEMPTION)
        return fate.outcome == "lost" or self._is_sibling(victim)

    def _is_sibling(self, pod: Pod | None) -> bool:
        """False if a workload is patched: its rollout then shows whether all replicas run."""
        if pod is None or isinstance(self._subject.source, Workload):
            return False
        return controller_of(pod) is not None and controller_of(pod) == controller_of(self._pod)

    def _is_own(self, placement: PlacementReport) -> bool:
        source = self._subject.source
        if isinstance(source, Workload):
            # A new template gives the replicas new names.
            prefix = f"{source.namespace}/{f'{source.name}-'[:_KEPT_OF_NAME]}"
            return placement.pod.startswith(prefix) and placement.pod not in self._others
        if placement.pod in self._asked or placement.subject is None:
            return placement.pod in self._unscheduled
        # The fix lets a drain go on to the pod's siblings.
        return self._is_sibling(placement.subject)

    def _summary(self, edits: Edits, victims: tuple[str, ...], helped: int, pushed_out: list[str]) -> str:
        text = ", and ".join(each.summary for each in edits)
        if copies := copies_of(edits):
            text += f", using {' and '.join(each.in_words() for each in copies)}"
        if victims:
            text += f", which preempts {some(victims)}"
        if helped < len(self._unscheduled):
            text += f"; this places {helped:,} of the {len(self._unscheduled):,} replicas that do not fit"
        if pushed_out:
            text += f"; {some(pushed_out)} would then not fit"
        return text[0].upper() + text[1:]


def _dial(edits: Edits, kind: EditKind) -> Callable[[int], Edits]:
    return lambda amount: tuple(
        each.resized(amount) if each.resized and each.kind is kind else each for each in edits
    )


def _troubles(result: WhatIfResult) -> set[str]:
    """The workloads whose rollouts hang, and the pods that are lost, stuck or blocked."""
    hanging = (each.workload for each in result.rollouts if each.outcome == "hangs")
    return {
        *hanging,
        *(each.pod for each in result.lost + result.stuck),
        *(each.pod for each in result.blocked),
    }


def _helped(proven: ProvenFix | None) -> int:
    return proven.helped if proven else 0
