"""The rows that a committed cycle leaves, beside its changes to objects."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from django.db.models import Q

from scheduler_core.engine import engine_version
from scheduler_core.framework.decision import Placement, empty_summary
from scheduler_core.framework.verdicts import without_counts
from scheduler_core.objects.pod import Pod
from scheduler_core.scheduling.binding import BindingStage, join_unbound_gangs
from scheduler_core.scheduling.cycle import AttemptRecord, SchedulingCycle
from scheduler_core.store import bulk, departures, history, outbox
from scheduler_core.store.history import PodEvent
from scheduler_core.store.models import Cluster, Preemption, Reservation
from tasks import histograms

_REPEATS_PER_EVENT = 8
"""With an attempt at each flush, this renews an event within the hour for which an API server keeps it."""


def record(cluster: Cluster, cycle: SchedulingCycle, base_revision: int) -> None:
    """`cluster` is locked, and at the revision that holds the cycle. The cycle saw `base_revision`."""
    attempts, placements = cycle.attempts, [each.placement for each in cycle.attempts]
    unbound_gangs = cluster.reservations.exclude(gang="").values_list("gang", flat=True).distinct()
    join_unbound_gangs(filter(None, (each.reservation for each in placements)), unbound_gangs)
    insert = partial(bulk.insert, cluster_id=cluster.pk, revision=cluster.revision)
    for_replays = {"revision": base_revision, "seed": cluster.seed, "engine_version": engine_version()}
    history.add_attempts(cluster.pk, list(map(_attempt, attempts)), created_at=cycle.now, **for_replays)
    reserved = [each for each in attempts if each.placement.reservation]
    insert(Reservation, list(map(_reservation, reserved)), due_at=cycle.now)
    insert(Preemption, [_preemption(each) for each in placements if each.victims], created_at=cycle.now)
    departures.mark_preempted(cluster, (victim for each in placements for victim in each.victims))
    history.add_events(cluster.pk, (event for each in placements for event in _events(each)), cycle.now)
    counts = Counter[tuple[str, str]]((each.outcome, each.profile) for each in placements)
    counts.update(("victims", each.profile) for each in placements for _ in each.victims)
    history.add_tallies(cluster.pk, counts)
    for attempt, placement in zip(attempts, placements, strict=True):
        labels = placement.profile, histograms.RESULTS[placement.outcome]
        histograms.observe(cluster.pk, histograms.ATTEMPT, labels, attempt.seconds)
        if placement.victims:
            histograms.observe(cluster.pk, histograms.VICTIMS, (), len(placement.victims))
    if cluster.live:
        outbox.add(cluster, [*_statuses(cluster, cycle), *_evictions(cluster, cycle)])
        outbox.add(cluster, outbox.deallocations(cycle.changes))


def record_answered(cluster: Cluster, cycle: SchedulingCycle) -> None:
    """Once the cycle is accepted: a pod that took an equal's message gets a new condition, and no event."""
    answered = (each for equals in cycle.answered.values() for each in equals)
    outbox.add(
        cluster, (outbox.failure(each.pod, each.message, fault=False, nomination="") for each in answered)
    )


def _statuses(cluster: Cluster, cycle: SchedulingCycle) -> Iterator[outbox.PlannedWrite]:
    changed = {each.new.key: each.new for each in cycle.changes if isinstance(each.new, Pod)}
    failed = {
        key: each.placement for key, each in cycle.last_attempts.items() if not each.placement.reservation
    }
    for key, placement in failed.items():
        pod, message = placement.pod, placement.message
        nomination = changed.get(key, pod).status.nominated_node_name
        attempt, told = cycle.last_attempts[key], pod.status.condition("PodScheduled") is not None
        if not (told and message == attempt.entry.message and key not in changed):
            yield outbox.failure(pod, message, fault=placement.outcome == "error", nomination=nomination)
        repeated = without_counts(message) == without_counts(attempt.entry.message)
        if not (repeated and attempt.number % _REPEATS_PER_EVENT):
            yield outbox.event(PodEvent(pod, "FailedScheduling", message))
    for old, _ in cycle.changes:
        if isinstance(old, Pod) and old.status.nominated_node_name and old.key not in failed:
            pod = changed[old.key]
            ours = cluster.schedules(pod.spec.scheduler_name)
            if ours and pod.pending and not pod.status.nominated_node_name:
                yield outbox.lost_nomination(pod)


def _evictions(cluster: Cluster, cycle: SchedulingCycle) -> Iterator[outbox.PlannedWrite]:
    """A victim that the API server has not been asked to bind only loses its reservation."""
    stages = Reservation.Stage
    not_ready = Q(stage__in=[stages.PERMIT, stages.PRE_BIND, stages.BIND, stages.REFUSED])
    unsent = not_ready | Q(stage=stages.SEND, retries=0)
    for victim, preemptor, node in cycle.evictions:
        if (held := cluster.reservations.filter(unsent, pod=victim.key)).exists():
            outbox.refuse(held, f"preempted by {preemptor.key} before it was bound")
        else:
            yield outbox.eviction(victim, preemptor, node)


def _attempt(attempt: AttemptRecord) -> bulk.Row:
    placement = attempt.placement
    return {
        "pod": placement.pod.key,
        "uid": placement.pod.metadata.uid,
        "number": attempt.number,
        "profile": placement.profile,
        "outcome": placement.outcome,
        "node": placement.node,
        "message": placement.message,
        "summary": placement.summary or empty_summary(),
        "position": attempt.position,
    }


def _reservation(attempt: AttemptRecord) -> bulk.Row:
    placement = attempt.placement
    return {
        "pod": placement.pod.key,
        "node": placement.node,
        "record": placement.reservation,
        "gang": placement.reservation.gang if placement.reservation else "",
        "attempts": attempt.number,
        "rejections": attempt.entry.rejections,
        "errors": attempt.entry.errors,
        "stage": BindingStage.first(placement.waits).value,
    }


def _preemption(placement: Placement) -> bulk.Row:
    victims = [victim.key for victim in placement.victims]
    return history.preemption_row(placement.pod, placement.node, victims, placement.preemption)


def _events(placement: Placement) -> list[PodEvent]:
    if placement.reservation:
        return []
    why = f"Preempted by pod {placement.pod.metadata.uid or placement.pod.key} on node {placement.node}"
    preempted = [PodEvent(victim, "Preempted", why) for victim in placement.victims]
    return [PodEvent(placement.pod, "FailedScheduling", placement.message), *preempted]
