"""Placing one job: all of its minimum at once, together if it asks to be, then its other pods one by one."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import islice

from scheduler_core.batch.domains import Place, Room, Search
from scheduler_core.batch.job import Job
from scheduler_core.batch.ruling import Ruling, Seat, refusal
from scheduler_core.batch.tiers import UnknownLevelError, levels_for
from scheduler_core.batch.trial import Allowance, Ask, Trial, likeness
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.objects.membership import JobId
from scheduler_core.objects.pod import RUN_FOR, Pod
from scheduler_core.objects.quantity import readable
from scheduler_core.objects.requests import counted, thousandths
from scheduler_core.plugins.batch import Coscheduling, CoschedulingArgs
from scheduler_core.state import ClusterState
from scheduler_core.state.jobs import JobPods, demand_of
from scheduler_core.state.view import NodeView

# Finding victims is dear, so only the most promising domains are tried for it.
_DOMAINS_TRIED_FOR_VICTIMS = 32


class Placer:
    def __init__(
        self,
        state: ClusterState,
        scheduler: Scheduler,
        pods: Sequence[Pod],
        now: datetime,
        explain: bool = False,
        may_hold: bool = False,
    ) -> None:
        self.state = state
        self.scheduler = scheduler
        self._now = now
        self._explain = explain
        self._may_hold = may_hold
        self._positions = {pod.key: position for position, pod in enumerate(pods)}

    def job(self, job: JobId | JobPods) -> Job:
        members = job if isinstance(job, JobPods) else self.state.jobs.get(job)
        assert members is not None
        pending = [pod for pod in members.pending if self.scheduler.gate(pod) is None]
        pending.sort(key=lambda pod: self._positions.get(pod.key, -1))
        position = self._positions.get(pending[0].key, -1) if pending else -1
        return Job(members, members.terms(self.state.catalog), pending, position)

    def place_job(self, job: Job) -> Iterator[Ruling]:
        """Each ruling must be carried out before the next is asked for."""
        waiting = job.pending
        while waiting:
            yield (ruling := self.step(job, waiting))
            job, waiting = self.after(job, waiting, ruling)

    def after(self, job: Job, waiting: list[Pod], ruling: Ruling) -> tuple[Job, list[Pod]]:
        """The job as a ruling has left it, and those of its pods that still await one."""
        decided = {seat.pod.key for seat in ruling.seats}
        members = self.state.jobs.get(job.id)
        if members is None:
            return job, []
        # A job that goes pod by pod comes here for each, so the others are not looked up again.
        if members is job.members and not decided:
            return Job(members, job.terms, waiting, job.position), waiting
        if len(ruling.seats) == 1 and decided == {waiting[0].key} and not (ruling.victims or ruling.admitted):
            return Job(members, job.terms, rest := waiting[1:], job.position), rest
        current = (members.by_key.get(pod.key) for pod in waiting if pod.key not in decided)
        rest = [pod for pod in current if pod and pod.pending]
        return Job(members, job.terms, rest, job.position), rest

    def step(
        self, job: Job, waiting: list[Pod], allowance: Allowance | None = None, preempt: bool = True
    ) -> Ruling:
        """For the pods that make the gang whole, or for the next pod of one that is."""
        keys = {pod.key for pod in waiting} if job.short > 1 else None
        if keys and any(
            pod.status.nominated_node_name and pod.key not in keys for pod in job.members.pending
        ):
            return self._still_waiting(job, waiting)
        if obstacle := job.obstacle():
            return refusal(waiting, Coscheduling.name, obstacle)
        if lack := _lack_of_resources(self.state, job):
            awaits = self.awaits_victims(waiting)
            return self._still_waiting(job, waiting) if awaits else refusal(waiting, Coscheduling.name, lack)
        ask = self.ask(job, waiting, allowance)
        try:
            trial = self.attempt(job, ask)
            if not trial.succeeded and self.awaits_victims(ask.pods):
                return self._still_waiting(job, waiting)
            if not trial.succeeded and preempt:
                afresh = replace(ask, pods=[pod.nominated_to("") for pod in ask.pods])
                trial = self._attempt_with_victims(job, afresh) or trial
            if trial.succeeded:
                return self.ruling(job, trial)
            return self._failure(job, waiting, ask, trial)
        except UnknownLevelError as error:
            return refusal(waiting, Coscheduling.name, f"{job.terms.name} {error}")

    def ask(self, job: Job, waiting: list[Pod], allowance: Allowance | None = None) -> Ask:
        if job.short > 1 or job.tasks_short or job.terms.topology:
            return Ask(waiting, max(job.short, 1), job.tasks_short, allowance)
        return Ask(waiting[:1], 1, Counter(), allowance)

    def attempt(self, job: Job, ask: Ask, without: Iterable[Pod] = ()) -> Trial:
        """The first trial that succeeds without victims of its own, or the one that came nearest."""
        base = self._base(ask.pods, without)
        if _lack_of_resources(base, job):
            return self._trial(base)
        if not job.terms.topology:
            return self._run(base, ask)
        search, best = self._search(base, job, ask, emptied=False), None
        for place in self._places(job, ask, search):
            trial = self._run(base, ask, place)
            if trial.succeeded:
                return trial
            best = trial if best is None or len(trial.seats) > len(best.seats) else best
        if best is None:
            roomiest = search.roomiest()
            best = self._run(base, ask, roomiest) if roomiest else self._trial(base)
        return best

    def awaits_victims(self, pods: Iterable[Pod]) -> bool:
        nodes = {pod.status.nominated_node_name for pod in pods}
        return any(info.pod.terminating for node in nodes if node for info in self.state.node_pods(node).pods)

    def ruling(self, job: Job, trial: Trial) -> Ruling:
        """For a trial that succeeded."""
        if job.terms.minimum > 1 or job.short > 1:
            self._bind_together(job, trial.seats)
        for seat in trial.seats:
            seat.rejected_by |= {Coscheduling.name}
            if trial.victims and not seat.message:
                seat.message = f"{job.terms.name} waits for the evictions that make room for its other pods"
        return Ruling(trial.seats)

    def _bind_together(self, job: Job, seats: list[Seat]) -> None:
        timeout = job.terms.timeout_seconds or self._args(seats[0].pod).permit_waiting_time_seconds
        reservations = [seat.reservation for seat in seats if seat.reservation]
        for reservation in reservations:
            reservation.gang = f"{'/'.join(job.id)} {self._now.isoformat()}"
            reservation.gang_timeout, reservation.spare = timeout, not job.short
        reservations[0].notes[Coscheduling.name] = [each.pod for each in reservations[1:]]

    def _args(self, pod: Pod) -> CoschedulingArgs:
        plugin = self.scheduler.profile_named(pod.spec.scheduler_name).plugins.get(Coscheduling.name)
        return plugin.args if isinstance(plugin, Coscheduling) else CoschedulingArgs()

    def _base(self, pods: Iterable[Pod], without: Iterable[Pod] = ()) -> ClusterState:
        """Without the pods' own nominations, which would otherwise count against their fellows."""
        nominated, gone = [pod for pod in pods if pod.key in self.state.nominees], list(without)
        base = self.state.fork() if nominated or gone else self.state
        for pod in nominated:
            base.put(pod.nominated_to(""))
        for pod in gone:
            base.delete(pod.ref)
        return base

    def _trial(self, base: ClusterState) -> Trial:
        return Trial(base, self.scheduler, self._now, self._explain)

    def _run(self, base: ClusterState, ask: Ask, place: Place | None = None, preempt: bool = False) -> Trial:
        nodes = place.nodes if place else None
        trial = self._trial(base).run(ask, nodes, preempt)
        if not trial.succeeded and (reordered := ask.largest_first()).pods != list(ask.pods):
            second = self._trial(base).run(reordered, nodes, preempt)
            trial = second if second.succeeded else trial
        trial.domain = place.name if place else ""
        return trial

    def _search(self, base: ClusterState, job: Job, ask: Ask, emptied: bool) -> Search:
        assert job.terms.topology is not None
        table = base.nodes
        taken = {
            table.row_of[pod.spec.node_name]
            for pod in job.members.placed
            if pod.spec.node_name in table.row_of
        }
        levels = levels_for(base, job.terms.topology)
        return Search(levels, Room(base, self.scheduler, ask.pods, emptied), taken, table.size)

    def _places(self, job: Job, ask: Ask, search: Search) -> Iterator[Place]:
        # A domain with room for the pods beyond the minimum too is better than a tighter one without.
        for count in dict.fromkeys((len(ask.pods), ask.count)):
            yield from (place for _, place in search.whole_domains(count))
        if job.terms.topology and not job.terms.topology.required:
            yield from search.fewest_domains(ask.count)

    def _attempt_with_victims(self, job: Job, ask: Ask) -> Trial | None:
        """A trial in which members may preempt. If it fails, a lone pod's is kept for its message."""
        base, topology = self._base(ask.pods), job.terms.topology
        if not (topology and topology.required):
            trial = self._run(base, ask, preempt=True)
            return trial if trial.succeeded or ask.count == 1 else None
        best, lowest = None, None
        places = self._search(base, job, ask, emptied=True).whole_domains(ask.count)
        for depth, place in islice(places, _DOMAINS_TRIED_FOR_VICTIMS):
            if best and depth != lowest:
                break
            trial = self._run(base, ask, place, preempt=True)
            if trial.succeeded and (best is None or len(trial.victims) < len(best.victims)):
                best, lowest = trial, depth
        return best

    def _still_waiting(self, job: Job, waiting: list[Pod]) -> Ruling:
        ruling = refusal(
            waiting, Coscheduling.name, f"{job.terms.name} waits for terminating pods to leave its nodes"
        )
        for seat in ruling.seats:
            seat.nomination = None
        return ruling

    def _failure(self, job: Job, waiting: list[Pod], ask: Ask, trial: Trial) -> Ruling:
        first = trial.failure or Seat(waiting[0], message="no domain holds all of its pods that are placed")
        rejected_by = first.rejected_by | {Coscheduling.name}
        if job.short <= 1 and not job.tasks_short and not job.terms.topology:
            alike = likeness(waiting[0])
            return Ruling(
                [
                    replace(first, pod=pod, rejected_by=rejected_by)
                    for pod in waiting
                    if likeness(pod) == alike
                ]
            )
        where = f" in {trial.domain}, the best domain" if trial.domain else ""
        done = job.members.done
        message = (
            f"{job.terms.name} needs {done + ask.count} pods at once and only {done + len(trial.seats)} "
            f"fit{where}; for the next, {first.pod.key}: {first.message}"
        )
        if not job.short or done + ask.count == 1:
            domain = f" in {trial.domain}" if trial.domain else ""
            message = f"{job.terms.name} has no room for {first.pod.key}{domain}: {first.message}"
        held = self._room_to_hold(job, ask)
        if held:
            message += " Room is held for it as running jobs end."
        return Ruling(
            [
                replace(
                    first, pod=pod, message=message, rejected_by=rejected_by, nomination=held.get(pod.key, "")
                )
                for pod in waiting
            ]
        )

    def _room_to_hold(self, job: Job, ask: Ask) -> dict[str, str]:
        """Where a gang that has waited long would fit once the pods that end by themselves have."""
        created, patience = job.terms.created, self._args(ask.pods[0]).hold_after_seconds
        if not (
            self._may_hold and job.short > 1 and created and (self._now - created).total_seconds() >= patience
        ):
            return {}
        table = self.state.nodes
        finite = [
            info.pod
            for name in table.names
            for info in self.state.node_pods(name).pods
            if _ends(info.pod) and info.key not in job.members.by_key
        ]
        trial = self.attempt(job, ask, without=finite) if finite else None
        return {seat.pod.key: seat.node for seat in trial.seats} if trial and trial.succeeded else {}


def _lack_of_resources(state: ClusterState, job: Job) -> str:
    """minResources matters only where it asks for more than the pods at hand do."""
    if not job.terms.min_resources or job.members.done:
        return ""
    nodes, pods = NodeView(state), demand_of(job.pending)
    for resource, amount in counted(thousandths(job.terms.min_resources)).items():
        free = sum((nodes.allocatable(resource) - nodes.requested(resource)).clip(0).tolist())
        if amount > max(pods[resource], free):
            amounts = (
                f"{readable(resource, amount)} {resource}, and the cluster has {readable(resource, free)}"
            )
            return f"{job.terms.name} has minResources of {amounts} free"
    return ""


def _ends(pod: Pod) -> bool:
    owner = pod.metadata.controller
    return (
        pod.spec.restart_policy in ("Never", "OnFailure")
        or RUN_FOR in pod.metadata.annotations
        or (owner is not None and owner.kind == "Job")
    )
