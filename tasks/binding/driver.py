"""Drives binding cycles: claim a batch of reservations, run their stages with no lock held, and commit."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime
from itertools import takewhile
from typing import Any, cast

import msgspec
from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast
from django.utils import timezone

from scheduler_core.engine import Scheduler
from scheduler_core.framework import plugin
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.pod import Pod
from scheduler_core.scheduling.backlog import QueuedPod
from scheduler_core.scheduling.binding import Binding, BindingCycle, binding_units
from scheduler_core.scheduling.queue import position_of
from scheduler_core.store import bulk, history, leases, outbox, queueing, writing
from scheduler_core.store.history import PodEvent
from scheduler_core.store.models import Cluster, LogEntry, Reservation
from scheduler_core.store.rowcluster import RowCluster
from tasks import histograms, schedulers
from tasks.waking import wake

BATCH_RESERVATIONS = 2000

_next_in_line: dict[int, str] = {}
_decode_record = msgspec.json.Decoder(plugin.Reservation).decode


def due_reservations() -> QuerySet[Reservation]:
    """Those that are ready for an API server are left to `stowage connect`."""
    rows = Reservation.objects.filter(leases.RESERVATIONS.expired())
    return rows.exclude(stage__in=[Reservation.Stage.SEND, Reservation.Stage.SENT])


def bind_due(cluster_id: int) -> bool:
    """Works on one batch. Returns whether more may be due."""
    if not due_reservations().filter(cluster_id=cluster_id).exists():
        return False
    claim = leases.new_holder_name()
    # One waiting task will claim all that is due. More, behind a long import, would use up the threads.
    if _next_in_line.setdefault(cluster_id, claim) != claim:
        return False
    with ExitStack() as in_line:
        in_line.callback(_next_in_line.pop, cluster_id)
        with leases.locked(cluster_id) as cluster:
            in_line.close()
            rows = _claim(cluster, claim)
    now = timezone.now()
    batch = [Binding(_decode_record(record), stage, now, id_, *rest) for _, record, stage, id_, *rest in rows]
    view = RowCluster(cluster_id)
    view.prefetch(Pod, [each.reservation.pod for each in batch])
    claim_keys = sorted(
        {key for each in batch for key in each.reservation.notes.get(outbox.DEVICE_NOTES, ())}
    )
    view.prefetch(ResourceClaim, claim_keys)
    scheduler, obstacle = schedulers.from_stored(
        cluster.config, cluster.seed, release=schedulers.stored_release(cluster)
    )
    with scheduler:
        hooks = histograms.TimedHooks(cluster_id, histograms.BINDING)
        mode = schedulers.mode_of(cluster)
        cycle = BindingCycle(scheduler, view, mode, hooks, obstacle)
        cycle.prepare_devices(claim_keys)
        _advance(cycle, batch)
        with leases.locked(cluster_id) as cluster:
            kept = _still_valid(cluster, claim, batch, view)
            _commit(cluster, scheduler, kept, view)
    if view.changes:
        wake(cluster_id)
    return len(batch) >= BATCH_RESERVATIONS or any(each.result == "untouched" for each in kept)


def _claim(cluster: Cluster, claim: str) -> list[tuple[Any, ...]]:
    """Puts the rows out of other tasks' reach for a while. If this task dies, they come due again."""
    now = timezone.now()
    due = due_reservations().filter(cluster=cluster).order_by("due_at", "id")
    # As text, to be decoded once the lock is free.
    fields = (
        "gang",
        Cast("record", TextField()),
        "stage",
        "id",
        "retries",
        "deadline",
        "refusal",
        "attempts",
    )
    rows = list(due.values_list(*fields, named=True)[:BATCH_RESERVATIONS])
    if gangs := {row.gang for row in rows if row.gang}:
        # A gang is claimed whole, and not while another task has part of it.
        mates = Reservation.objects.filter(cluster=cluster, gang__in=gangs).exclude(
            stage=Reservation.Stage.SENT
        )
        busy = set(mates.exclude(claim="").filter(due_at__gt=now).values_list("gang", flat=True))
        rows = [row for row in rows if not row.gang]
        rows += mates.exclude(gang__in=busy).order_by("id").values_list(*fields, named=True)
    leases.RESERVATIONS.take(Reservation.objects.filter(bulk.OneOf("id", [row.id for row in rows])), claim)
    return rows


def _advance(cycle: BindingCycle, batch: list[Binding]) -> None:
    # A slow extender must not keep the results of others, or outlast the claim.
    deadline = time.monotonic() + min(1.0, leases.renewal_seconds())
    now = timezone.now()
    for unit in binding_units(batch):
        cycle.advance(unit, now)
        if time.monotonic() > deadline:
            break


def _still_valid(cluster: Cluster, claim: str, batch: list[Binding], view: RowCluster) -> list[Binding]:
    """Leaves out what was cancelled or taken over. The batch's writes stand or fall together."""
    held = leases.RESERVATIONS.held_by(claim).filter(cluster=cluster)
    ours = set(held.values_list("id", flat=True))
    gangs = list(binding_units(batch))
    ours -= _overtaken_releases(cluster, claim, batch)
    if view.overtaken() or any(_wrote(unit) and not _all_ours(unit, ours) for unit in gangs):
        # Later ones may have read what earlier ones wrote.
        view.changes.clear()
        gangs = list(takewhile(lambda unit: not _wrote(unit), gangs))
    kept = [each for unit in gangs if _all_ours(unit, ours) for each in unit]
    if again := {each.id for each in batch} - {each.id for each in kept}:
        leases.RESERVATIONS.release(held.filter(id__in=again), due_at=timezone.now())
    return kept


def _overtaken_releases(cluster: Cluster, claim: str, batch: list[Binding]) -> set[int]:
    """A gang that has gained a member since it was claimed cannot be released without that member."""
    released = {each.reservation.gang for each in batch if each.lost} - {""}
    newcomers = cluster.reservations.filter(gang__in=released).exclude(claim=claim)
    grown = set(newcomers.exclude(stage=Reservation.Stage.SENT).values_list("gang", flat=True))
    return {each.id for each in batch if each.reservation.gang in grown}


def _wrote(unit: list[Binding]) -> bool:
    return any(each.wrote for each in unit)


def _all_ours(unit: list[Binding], ours: set[int]) -> bool:
    return all(each.id in ours for each in unit)


def _commit(cluster: Cluster, scheduler: Scheduler, batch: list[Binding], view: RowCluster) -> None:
    now = timezone.now()
    by_result: dict[str, list[Binding]] = defaultdict(list)
    for binding in batch:
        by_result[binding.result].append(binding)
    bound, released = by_result["bound"], by_result["released"]
    requeued = [_entry_after_release(cluster, scheduler, each, view, now) for each in released]
    done = [each.id for each in (*bound, *released, *by_result["cancelled"])]
    bulk.delete(Reservation.objects.all(), "id", done)
    bulk.update(
        Reservation, [_row(each) for each in (*by_result["waiting"], *by_result["untouched"])], ["id"]
    )
    writing.commit(cluster, view.changes, author=LogEntry.Author.BINDER)
    queueing.save(cluster.pk, [each for each in requeued if each.pod.pending], scheduler.awaited)
    states = [(each.reservation.pod, "bound", "", "") for each in bound]
    for each in by_result["waiting"]:
        at_permit = each.stage == Reservation.Stage.PERMIT or each.held_back
        states.append((each.reservation.pod, "waiting" if at_permit else "binding", each.message, ""))
    queueing.show_states(cluster.pk, states)
    history.add_events(cluster.pk, [_event(each, view) for each in (*bound, *released)], now)
    for each in bound:
        histograms.observe(cluster.pk, histograms.POD_ATTEMPTS, (), each.attempts)
    if cluster.live:
        outbox.add(cluster, [write for each in batch for write in _planned_writes(each, view)])


def _planned_writes(binding: Binding, view: RowCluster) -> Iterator[outbox.PlannedWrite]:
    if binding.result == "released":
        fault = binding.rejected_by is None
        yield outbox.failure(_pod(binding, view), binding.message, fault=fault, nomination="")
        yield outbox.event(_event(binding, view))
    elif binding.began_pre_bind and binding.stage == Reservation.Stage.PRE_BIND:
        yield from outbox.volumes(binding.reservation, view)
    if binding.lost:
        yield from outbox.device_releases(binding.reservation)
    elif binding.began_pre_bind:
        yield from outbox.device_claims(binding.id, binding.reservation, view)


def _entry_after_release(
    cluster: Cluster, scheduler: Scheduler, binding: Binding, view: RowCluster, now: datetime
) -> QueuedPod:
    row = Reservation.objects.get(id=binding.id)
    entry = QueuedPod(
        _pod(binding, view),
        position_of(cluster.revision + 1, 0),
        attempts=row.attempts - 1,
        rejections=row.rejections,
        errors=row.errors,
    )
    entry.note_failure(scheduler, now, binding.message, binding.rejected_by)
    if row.revision != cluster.revision:
        # The event that it would wait for may have come while it was reserved.
        entry.queue, entry.rejected_by = "backoff", frozenset()
    return entry


def _row(binding: Binding) -> bulk.Row:
    return {
        "id": binding.id,
        "record": binding.reservation,
        "gang": binding.reservation.gang,
        "stage": str(binding.stage),
        "retries": binding.retries,
        "deadline": binding.deadline,
        "due_at": binding.due_at,
        "claim": "",
    }


def _pod(binding: Binding, view: RowCluster) -> Pod:
    return cast(Pod, view.get(Pod, binding.reservation.pod))


def _event(binding: Binding, view: RowCluster) -> PodEvent:
    pod = _pod(binding, view)
    if binding.result == "bound":
        return PodEvent.scheduled(pod)
    return PodEvent(pod, "FailedScheduling", binding.message)
