"""Gangs and queued jobs in a question: each ruling is carried out at once, evictions included."""

from collections.abc import Hashable, Iterator, Sequence
from datetime import datetime

from scheduler_core import batch, controllers
from scheduler_core.batch.ruling import refusal
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.gpus import recorded_devices
from scheduler_core.objects.membership import job_of
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.answer import NodeVerdicts, PlacementReport
from scheduler_core.plugins.default_preemption import DefaultPreemption
from scheduler_core.state import ClusterState


def turns(scheduler: Scheduler, queue: Sequence[Pod], alone: bool) -> list[Pod | list[Pod]]:
    """The queue with each round's pods gathered at the place of its first. `alone` keeps jobs apart."""
    result: list[Pod | list[Pod]] = []
    rounds: dict[Hashable, list[Pod]] = {}
    for pod in queue:
        round_ = batch.round_of(scheduler, pod)
        if round_ is None or scheduler.gate(pod) is not None:
            result.append(pod)
            continue
        together = rounds.setdefault(job_of(pod) if alone else round_, [])
        if not together:
            result.append(together)
        together.append(pod)
    return result


def play_round(
    state: ClusterState,
    scheduler: Scheduler,
    pods: list[Pod],
    now: datetime,
    *,
    explain: bool = False,
    preempt: bool = True,
    evictions: list[Change] | None = None,
) -> Iterator[PlacementReport]:
    """What evicting changes is added to `evictions`. Without `preempt`, pods that need victims stay out."""
    for pod in pods:
        if state.get(Pod, pod.key) != pod:
            state.put(pod)
    for ruling in batch.rulings(state, scheduler, pods, now, explain=explain, may_hold=False):
        if ruling.victims and not preempt:
            ruling = refusal(
                [seat.pod for seat in ruling.seats], DefaultPreemption.name, "it would have to evict pods"
            )
        for pod in ruling.admitted:
            state.put(pod)
        if victims := ruling.victims:
            changes = controllers.plan_evict(state.catalog, victims, now=now, grace_seconds=0).changes
            state.apply(changes)
            if evictions is not None:
                evictions += changes
        written = [state.put(obj) for seat in ruling.seats for obj in seat.writes]
        if claimed := [change for change in written if not isinstance(change.new, Pod)]:
            state.apply(controllers.settle(state.catalog, claimed, now=now).changes)
        yield from (_placement(state, ruling, seat) for seat in ruling.seats)


def _placement(state: ClusterState, ruling: batch.Ruling, seat: batch.Seat) -> PlacementReport:
    placement = PlacementReport.of(seat.pod, ruling.outcome(seat), seat.node or None, seat.message)
    placement.victims = tuple(victim.key for victim in seat.victims)
    placement.preemption = seat.preemption
    placement.nodes = NodeVerdicts(seat.explanation.nodes) if seat.explanation else None
    if not seat.node:
        placement.rejected_by = seat.rejected_by
    elif placed := state.get(Pod, seat.pod.key):
        placement.devices = recorded_devices(placed)
    return placement
