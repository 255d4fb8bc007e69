"""Coscheduling: a gang's minimum is placed at once, in one domain if it asks, and then its other pods."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Annotated

from msgspec import Meta, structs

from scheduler_core.framework import causes
from scheduler_core.framework.config import Percentage
from scheduler_core.framework.decision import Placement
from scheduler_core.framework.events import Event, classify, is_node_report
from scheduler_core.framework.groups import GroupCycle, GroupDecision
from scheduler_core.framework.plugin import Args, Plugin
from scheduler_core.framework.recording import RecordingCluster
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.membership import JobId, job_of
from scheduler_core.objects.pod import RUN_FOR, Pod
from scheduler_core.objects.quantity import readable
from scheduler_core.objects.requests import counted, thousandths
from scheduler_core.plugins.batch.domains import (
    DomainSearch,
    GangCapacity,
    NodeDomain,
    UnknownLevelError,
    levels_for,
)
from scheduler_core.plugins.batch.job import BatchJob, JobReader
from scheduler_core.plugins.batch.trial import GangRequest, GangTrial, QueueAllowance, equivalence_key
from scheduler_core.plugins.dynamic_resources.extended import backed_by_devices
from scheduler_core.scheduling.vacating import vacate
from scheduler_core.state import ClusterState
from scheduler_core.state.jobs import demand_of
from scheduler_core.state.view import NodeView

Seconds = Annotated[int, Meta(ge=0, lt=2**31)]

# Finding victims is slow, so only the most promising domains are tried for it.
_DOMAINS_TRIED_FOR_VICTIMS = 32


class CoschedulingArgs(Args):
    """The arguments of scheduler-plugins' Coscheduling, and one of our own."""

    permit_waiting_time_seconds: Seconds = 60
    hold_after_seconds: Seconds = 60
    """How long a gang waits before it holds the room that frees up against smaller jobs."""
    pod_group_backoff_seconds: Seconds = 0
    pod_group_reject_percentage: Percentage = 10
    """These two are accepted and unused: no member is reserved unless the gang fits."""


class Coscheduling(Plugin):
    """Schedules each gang that is in no queue, and keeps preemption from splitting any gang."""

    name = "Coscheduling"
    args_type = CoschedulingArgs
    args: CoschedulingArgs
    idle_at = ("preEnqueue", "preFilter", "postFilter", "reserve", "permit", "postBind")
    wakes_on = Event.POD_LEFT | Event.NODE_PUT | Event.NODE_DELETED | Event.OTHER_OBJECT
    awaits = "a member is added, room frees up, or its group is created or changed"
    group_priority = -2

    def could_help(self, state: ClusterState, pod: Pod, change: Change) -> bool:
        return _may_make_room(change)

    def group_key(self, pod: Pod) -> JobId | None:
        return job_of(pod)

    def schedule_group(self, group: GroupCycle) -> Iterator[GroupDecision]:
        gangs = GangScheduler(group)
        if members := group.state.jobs.get(job_of(group.pods[0])):
            yield from gangs.place_job(gangs.job(members))

    def limits_preemption(self, state: ClusterState, preemptor: Pod) -> bool:
        return bool(state.jobs)

    def evicted_with(self, state: ClusterState, victims: Sequence[Pod]) -> list[Pod]:
        return state.jobs.taken_with(state.catalog, victims)


class QueuePlugin(Plugin):
    """The base of FairShare and Quota. All jobs in a plugin's queues are one group."""

    idle_at = ("preEnqueue",)
    wakes_on = Coscheduling.wakes_on | Event.POD_UPDATED | Event.POD_WITHDRAWN | Event.POD_ARRIVED
    group_priority = -1

    def could_help(self, state: ClusterState, pod: Pod, change: Change) -> bool:
        subject, event = change.subject, classify(change)
        # Any pod's room may be what a gang with quota, or the head of its line, waits for.
        if not isinstance(subject, Pod) or event & Event.POD_LEFT:
            return _may_make_room(change)
        # An arrival counts too: it may have been the head of a line, holding up those behind.
        return job_of(subject) is not None and (event is not Event.POD_UPDATED or subject.terminating)


class GangScheduler(JobReader):
    """Finds nodes for jobs during one turn of a group. All three batch plugins place pods through it."""

    def __init__(self, group: GroupCycle) -> None:
        super().__init__(group.state, group.scheduler, group.pods)
        self._group = group
        self.ready = {job_of(pod) for pod in group.pods if pod.key in group.ready}
        """The jobs that are due for a turn."""

    def place_job(self, job: BatchJob) -> Iterator[GroupDecision]:
        """Each decision must be carried out before the next is asked for."""
        waiting = job.pending
        while waiting:
            yield (decision := self.step(job, waiting))
            job, waiting = self.after(job, waiting, decision)

    def after(self, job: BatchJob, waiting: list[Pod], decision: GroupDecision) -> tuple[BatchJob, list[Pod]]:
        """The job after a decision, and its pods that are still undecided."""
        decided = {placement.pod.key for placement in decision.placements}
        members = self.state.jobs.get(job.id)
        if members is None:
            return job, []
        # A job that goes pod by pod comes here for each, so the others are not looked up again.
        if members is job.members and not decided:
            return BatchJob(members, job.terms, waiting, job.position), waiting
        if (
            len(decision.placements) == 1
            and decided == {waiting[0].key}
            and not (decision.victims or decision.updates)
        ):
            return BatchJob(members, job.terms, rest := waiting[1:], job.position), rest
        current = (members.by_key.get(pod.key) for pod in waiting if pod.key not in decided)
        rest = [pod for pod in current if pod and pod.pending]
        return BatchJob(members, job.terms, rest, job.position), rest

    def step(
        self, job: BatchJob, waiting: list[Pod], allowance: QueueAllowance | None = None, preempt: bool = True
    ) -> GroupDecision:
        """Decides for the pods that bring a gang up to its minimum, or else for its next pod."""
        keys = {pod.key for pod in waiting} if job.short > 1 else None
        if keys and any(
            pod.status.nominated_node_name and pod.key not in keys for pod in job.members.pending
        ):
            return self._still_waiting(job, waiting)
        if obstacle := job.obstacle():
            return GroupDecision.refusal(waiting, Coscheduling.name, obstacle, causes.GANG_INCOMPLETE)
        if lack := _lack_of_resources(self.state, job):
            if self.awaits_victims(waiting):
                return self._still_waiting(job, waiting)
            return GroupDecision.refusal(waiting, Coscheduling.name, lack, causes.GANG_NO_ROOM)
        request = self.request(job, waiting, allowance)
        try:
            trial = self.attempt(job, request)
            if not trial.succeeded and self.awaits_victims(request.pods):
                return self._still_waiting(job, waiting)
            if not trial.succeeded and preempt:
                afresh = replace(request, pods=[pod.nominated_to("") for pod in request.pods])
                trial = self._attempt_with_victims(job, afresh) or trial
            if trial.succeeded:
                return self.decision(job, trial)
            return self._failure(job, waiting, request, trial)
        except UnknownLevelError as error:
            message = f"{job.terms.name} {error}"
            return GroupDecision.refusal(waiting, Coscheduling.name, message, causes.GANG_TOPOLOGY)

    def request(
        self, job: BatchJob, waiting: list[Pod], allowance: QueueAllowance | None = None
    ) -> GangRequest:
        if job.short > 1 or job.tasks_short or job.terms.topology:
            return GangRequest(waiting, max(job.short, 1), job.tasks_short, allowance)
        return GangRequest(waiting[:1], 1, Counter(), allowance)

    def attempt(self, job: BatchJob, request: GangRequest, without: Iterable[Pod] = ()) -> GangTrial:
        """The first trial that succeeds without victims of its own, or the one that came nearest."""
        base = self._base(request.pods, without)
        if _lack_of_resources(base, job):
            return GangTrial(self._group, base)
        if not job.terms.topology:
            return self._run(base, request)
        search, best = self._search(base, job, request, emptied=False), None
        for place in self._places(job, request, search):
            trial = self._run(base, request, place)
            if trial.succeeded:
                return trial
            best = trial if best is None or len(trial.placements) > len(best.placements) else best
        if best is None:
            roomiest = search.roomiest()
            best = self._run(base, request, roomiest) if roomiest else GangTrial(self._group, base)
        return best

    def awaits_victims(self, pods: Iterable[Pod]) -> bool:
        nodes = {pod.status.nominated_node_name for pod in pods}
        return any(info.pod.terminating for node in nodes if node for info in self.state.node_pods(node).pods)

    def decision(self, job: BatchJob, trial: GangTrial) -> GroupDecision:
        """Turns a successful trial into the decision to carry out."""
        if job.terms.minimum > 1 or job.short > 1:
            self._bind_together(job, trial.placements)
        for placement in trial.placements:
            placement.rejected_by |= {Coscheduling.name}
            if trial.victims and not placement.message:
                placement.message = (
                    f"{job.terms.name} waits for the evictions that make room for its other pods"
                )
        return GroupDecision(trial.placements)

    def _bind_together(self, job: BatchJob, placements: list[Placement]) -> None:
        timeout = job.terms.timeout_seconds or self._args(placements[0].pod).permit_waiting_time_seconds
        self._group.bind_together(placements, "/".join(job.id), timeout, spare=not job.short)

    def _args(self, pod: Pod) -> CoschedulingArgs:
        plugin = self.scheduler.profile_named(pod.spec.scheduler_name).plugins.get(Coscheduling.name)
        return plugin.args if isinstance(plugin, Coscheduling) else CoschedulingArgs()

    def _base(self, pods: Iterable[Pod], without: Iterable[Pod] = ()) -> ClusterState:
        """The state to try the pods on. Their nominations are removed, or they would block each other."""
        nominated, gone = [pod for pod in pods if pod.key in self.state.nominees], list(without)
        base = self.state.fork() if nominated or gone else self.state
        for pod in nominated:
            base.put(pod.nominated_to(""))
        if gone:
            vacate(RecordingCluster(base), gone, self._group.now)
        return base

    def _run(
        self, base: ClusterState, request: GangRequest, place: NodeDomain | None = None, preempt: bool = False
    ) -> GangTrial:
        nodes = place.nodes if place else None
        trial = GangTrial(self._group, base).run(request, nodes, preempt)
        reordered = None if trial.succeeded else request.largest_first(base.catalog)
        if reordered and reordered.pods != list(request.pods):
            second = GangTrial(self._group, base).run(reordered, nodes, preempt)
            trial = second if second.succeeded else trial
        trial.domain = place.name if place else ""
        return trial

    def _search(self, base: ClusterState, job: BatchJob, request: GangRequest, emptied: bool) -> DomainSearch:
        assert job.terms.topology is not None
        table = base.nodes
        taken = {
            table.row_of[pod.spec.node_name]
            for pod in job.members.placed
            if pod.spec.node_name in table.row_of
        }
        levels = levels_for(base, job.terms.topology)
        return DomainSearch(
            levels, GangCapacity(base, self.scheduler, request.pods, emptied), taken, table.size
        )

    def _places(self, job: BatchJob, request: GangRequest, search: DomainSearch) -> Iterator[NodeDomain]:
        # A domain with room for the pods beyond the minimum too is better than a tighter one without.
        for count in dict.fromkeys((len(request.pods), request.count)):
            yield from (place for _, place in search.whole_domains(count))
        if job.terms.topology and not job.terms.topology.required:
            yield from search.fewest_domains(request.count)

    def _attempt_with_victims(self, job: BatchJob, request: GangRequest) -> GangTrial | None:
        """A trial in which members may preempt. If it fails, a lone pod's is kept for its message."""
        base, topology = self._base(request.pods), job.terms.topology
        if not (topology and topology.required):
            trial = self._run(base, request, preempt=True)
            return trial if trial.succeeded or request.count == 1 else None
        best, lowest = None, None
        places = self._search(base, job, request, emptied=True).whole_domains(request.count)
        for depth, place in islice(places, _DOMAINS_TRIED_FOR_VICTIMS):
            if best and depth != lowest:
                break
            trial = self._run(base, request, place, preempt=True)
            if trial.succeeded and (best is None or len(trial.victims) < len(best.victims)):
                best, lowest = trial, depth
        return best

    def _still_waiting(self, job: BatchJob, waiting: list[Pod]) -> GroupDecision:
        message = f"{job.terms.name} waits for terminating pods to leave its nodes"
        decision = GroupDecision.refusal(waiting, Coscheduling.name, message, causes.AWAITS_VICTIMS)
        for placement in decision.placements:
            placement.nomination = None
        return decision

    def _failure(
        self, job: BatchJob, waiting: list[Pod], request: GangRequest, trial: GangTrial
    ) -> GroupDecision:
        first = trial.failure or Placement(
            waiting[0], message="no domain holds all of its pods that are placed", cause=causes.GANG_NO_ROOM
        )
        rejected_by = first.rejected_by | {Coscheduling.name}
        if job.short <= 1 and not job.tasks_short and not job.terms.topology:
            alike = equivalence_key(self.state.catalog, waiting[0])
            return GroupDecision(
                [
                    structs.replace(first, pod=pod, rejected_by=rejected_by)
                    for pod in waiting
                    if equivalence_key(self.state.catalog, pod) == alike
                ]
            )
        where = f" in {trial.domain}, the best domain" if trial.domain else ""
        done = job.members.done
        message = (
            f"{job.terms.name} needs {done + request.count} pods at once and only "
            f"{done + len(trial.placements)} fit{where}; for the next, {first.pod.key}: {first.message}"
        )
        if not job.short or done + request.count == 1:
            domain = f" in {trial.domain}" if trial.domain else ""
            message = f"{job.terms.name} has no room for {first.pod.key}{domain}: {first.message}"
        held = self._room_to_hold(job, request)
        if held:
            # A nomination holds what a pod requests of its node, and no device.
            claims = any(
                pod.spec.resource_claims or backed_by_devices(self.state.catalog, pod) for pod in waiting
            )
            message += f" Room{', but no device,' if claims else ''} is held for it as running jobs end."
        return GroupDecision(
            [
                structs.replace(
                    first, pod=pod, message=message, rejected_by=rejected_by, nomination=held.get(pod.key, "")
                )
                for pod in waiting
            ]
        )

    def _room_to_hold(self, job: BatchJob, request: GangRequest) -> dict[str, str]:
        """The nodes to nominate for a gang that has waited long: where it fits once running jobs end."""
        created, patience = job.terms.created, self._args(request.pods[0]).hold_after_seconds
        if not (job.short > 1 and created and (self._group.now - created).total_seconds() >= patience):
            return {}
        table = self.state.nodes
        finite = [
            info.pod
            for name in table.names
            for info in self.state.node_pods(name).pods
            if _ends(info.pod) and info.key not in job.members.by_key
        ]
        trial = self.attempt(job, request, without=finite) if finite else None
        if trial is None or not trial.succeeded:
            return {}
        return {placement.pod.key: placement.node for placement in trial.placements}


def _may_make_room(change: Change) -> bool:
    """False for a node's report, and for a claim that has only been given devices or more consumers."""
    old, new = change
    if isinstance(old, ResourceClaim) and isinstance(new, ResourceClaim) and old.metadata == new.metadata:
        kept = old.devices in ((), new.devices) and set(old.status.reserved_for) <= set(
            new.status.reserved_for
        )
        return not kept
    return not is_node_report(change)


def _lack_of_resources(state: ClusterState, job: BatchJob) -> str:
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
