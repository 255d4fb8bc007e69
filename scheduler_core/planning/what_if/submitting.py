"""From a what-if to the changes that carry it out in a sandbox.

A sandbox has nothing that retries a drain or waits for a sync wave. So the what-if is played again by its own
code, and the sandbox is given the difference.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.controllers import Plan, plan_replace
from scheduler_core.objects.bulk import collector_paused
from scheduler_core.objects.custom import original_ref
from scheduler_core.objects.interrupts import interruptible
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.meta import KubeObject, Ref
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import WORKLOAD_KINDS
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.question import some
from scheduler_core.planning.scenarios.model import Step
from scheduler_core.planning.simulation import Simulation
from scheduler_core.planning.unread import with_declarations
from scheduler_core.planning.what_if.admitting import Admitted
from scheduler_core.planning.what_if.placing import WhatIfRun
from scheduler_core.planning.what_if.question import WhatIfRequest
from scheduler_core.planning.what_if.result import WhatIfResult
from scheduler_core.state import ClusterState


class Submission(NamedTuple):
    """The changes that carry a what-if out, and what they come to, without diagnoses or unknowns."""

    plan: Plan
    result: WhatIfResult


def plan_submission(context: QuestionContext, request: WhatIfRequest) -> Submission:
    """The changes that the request's scenario, removals and manifests make. Raises InputError."""
    before, own = context.state.catalog, with_declarations(context, request).fork()
    run = _SubmittingRun(Simulation(own, diagnose=False), each=False)
    with collector_paused():
        run.run(request.bundle, request.scenario, _removed(request))
    after = (run.handed_over or own.state).catalog
    objects = (each if before.find(each.ref) is each else _not_after(each, context.now) for each in after)
    changes = plan_replace(before, objects, run.queue, now=context.now).changes
    result = WhatIfResult.of(run.found, run.rollouts)
    result.note_states(run.before, own.state)
    return Submission(Plan(changes, result.warnings), result)


class _SubmittingRun(WhatIfRun):
    """Leaves the last pods to the sandbox's scheduler where it can, as that records why each went where.

    It cannot where timing decides: a sandbox's rollouts and evictions take real time.
    """

    handed_over: ClusterState | None = None
    """The state with those pods still pending."""
    queue: Sequence[Pod] = ()

    def place_last(self, admitted: Admitted) -> bool:
        start, position = self._state.fork(), len(self.found.placements)
        queue = [pod for pod in self._simulation.with_their_jobs(admitted.pods) if pod.pending]
        went_well = self.place(admitted)
        is_race = len(queue) > 1 and any(each.victims for each in self.found.placements[position:])
        is_rolling = any(map(start.catalog.unfinished, WORKLOAD_KINDS))
        if not (is_race or is_rolling or self._another_would_fit(start, {pod.key for pod in queue})):
            for pod in queue:
                start.put(pod)
            self.handed_over, self.queue = start, queue
        return went_well

    def _another_would_fit(self, state: ClusterState, asked: set[str]) -> bool:
        """Such a pod is ahead in the sandbox's queue, and could take the room that the answer counted on."""
        scheduler = self._simulation.scheduler.fresh()
        others = (pod for pod in interruptible(state.catalog.pending_pods()) if pod.key not in asked)
        tried = (
            scheduler.decide(state, pod, scheduler.profile_named(pod.spec.scheduler_name)) for pod in others
        )
        return any(each.outcome in ("scheduled", "preempts") for each in tried)


def _not_after(obj: KubeObject, now: datetime) -> KubeObject:
    """The simulated clock runs ahead, but nothing in a sandbox is made or started in the future."""
    if (obj.metadata.creation_timestamp or now) > now:
        obj = replace(obj, metadata=replace(obj.metadata, creation_timestamp=now))
    if isinstance(obj, Pod) and (obj.status.start_time or now) > now:
        obj = replace(obj, status=replace(obj.status, start_time=now))
    return obj


def _removed(request: WhatIfRequest) -> list[KubeObject]:
    return request.removed.bundle.objects if request.removed else []


def written_refs(request: WhatIfRequest) -> list[Ref]:
    """The objects that the request overwrites or deletes by name."""
    given = (*(request.bundle.objects if request.bundle else ()), *_removed(request))
    steps = request.scenario.changes if request.scenario else ()
    named = [original_ref(each) for each in given if each.name]
    return list(dict.fromkeys([*named, *(ref for step in steps for ref in _written_by(step))]))


def _written_by(step: Step) -> Iterator[Ref]:
    if step.apply:
        yield from map(original_ref, step.apply.bundle.objects)
    elif target := step.scale or step.delete:
        is_namespaced = KINDS[target.kind].namespaced
        yield Ref(target.kind, f"{target.namespace}/{target.name}" if is_namespaced else target.name)


def outcome_in_words(result: WhatIfResult) -> str:
    """What an answer comes to, without the nodes. Two answers that agree on this have the same effect."""
    lists = ("blocked", "lost", "stuck", "removed")
    counts = result.summary | {name: len(getattr(result, name)) for name in lists}
    parts = [", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "no pod is placed"]
    if victims := sorted(victim for each in result.placements for victim in each.victims):
        parts.append(f"it evicts {some(victims, total=sum(result.details().evictions.values()))}")
    parts += (
        f"the rollout of {each.workload} hangs with {each.updated:,} updated and {each.old:,} old"
        for each in result.rollouts
        if each.outcome == "hangs"
    )
    return "; ".join(parts)
