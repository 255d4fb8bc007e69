"""The end of a managed cluster's binding cycle: Bind and PostBind, for reservations that are ready."""

import logging
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from http import HTTPStatus
from itertools import groupby
from typing import Literal

import msgspec
from django.conf import settings
from django.db.models import F, Q
from django.utils import timezone

from scheduler_core.engine import Scheduler
from scheduler_core.framework import plugin
from scheduler_core.objects.device_claims import extended_claim
from scheduler_core.objects.gpus import DEVICES
from scheduler_core.objects.membership import ADMISSION
from scheduler_core.objects.network_annotations import NETWORK_PATHS
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.releases import Release
from scheduler_core.store import bulk, leases, outbox, warm
from scheduler_core.store.models import Cluster, Reservation, Write
from scheduler_core.store.rowcluster import RowCluster
from tasks import histograms
from tasks.live import claim_checks
from tasks.live.client import ApiError
from tasks.live.gate import GateClosedError, WriteGate, path_of
from tasks.live.listing import ServedPod
from tasks.live.mirror import Mirror
from tasks.waking import wake_binder

logger = logging.getLogger(__name__)

BATCH_BINDINGS = 500
_NEVER = timedelta(days=36500)

Stage = Reservation.Stage
_RESULTS = {
    "bound": "done",
    "gone": "dropped",
    "unbound": "failed",
    "unknown": "unknown",
    "unsent": "dropped",
}
_RECORDS = (DEVICES, NETWORK_PATHS, ADMISSION)


@dataclass(frozen=True, slots=True)
class BindResult:
    """What became of one request to bind a pod."""

    outcome: Literal["bound", "gone", "unbound", "unknown", "unsent"]
    """Gone: the pod was deleted, or someone else has placed it. Unknown: it may or may not be bound."""
    message: str = ""
    error: ApiError | None = None


@dataclass(slots=True)
class _PendingBinding:
    """A reservation that has been claimed for sending, and the result of sending it."""

    id: int
    held: plugin.Reservation
    pod: Pod
    tries: int
    deadline: datetime | None
    due_at: datetime
    reply: BindResult | None = None


class BindingSender:
    """Claims the reservations that are ready, binds their pods at the API server, and stores the results."""

    def __init__(
        self, gate: WriteGate, mirror: Mirror, pool: Executor, scheduler_for: Callable[[Release], Scheduler]
    ) -> None:
        self._gate = gate
        self._mirror = mirror
        self._scheduler_for = scheduler_for
        self._pool = pool
        self._cluster_id = gate.lease.cluster_id
        self._rows = Reservation.objects.filter(cluster_id=self._cluster_id)
        self._hooks = histograms.TimedHooks(self._cluster_id, ("bind", "postBind"))
        self.busy = False
        # Frees the last leader's claims at once, without waiting for them to expire.
        leases.RESERVATIONS.release(
            self._rows.filter(stage=Stage.SEND).exclude(claim=""), due_at=timezone.now()
        )

    @property
    def _scheduler(self) -> Scheduler:
        return self._scheduler_for(self._mirror.release)

    def run(self) -> None:
        while self._has_work() and self._gate.open():
            self.busy = True
            try:
                if not self._send_batch():
                    return
            finally:
                self.busy = False

    def _has_work(self) -> bool:
        due = self._rows.filter(_due())
        return due.exists() and due.exclude(self._awaiting_claims()).exists()

    def _awaiting_claims(self) -> Q:
        """The reservations whose ResourceClaims are still being written, and the rest of their gangs."""
        writes = outbox.pending(self._cluster_id, Write.Action.CLAIM_DEVICES).values_list("detail", flat=True)
        waiting = Q(bulk.OneOf("id", {detail["reservation"] for detail in writes}))
        return waiting | Q(gang__in=self._rows.filter(waiting).exclude(gang="").values("gang"))

    def _send_batch(self) -> bool:
        claim, view, now = leases.new_holder_name(), RowCluster(self._cluster_id), timezone.now()
        with leases.locked(self._cluster_id):
            self._gate.lease.verify()
            items = self._claim(claim, view)
            self._log_before_sending(items, now)
        self._recheck_fit(items)
        self._dry_run_gangs([each for each in items if each.held.gang and not each.tries and not each.reply])
        self._recheck_devices(items)
        self._bind([each for each in items if each.reply is None], view)
        with leases.locked(self._cluster_id) as cluster:
            bulk.update(Write, [self._audited(each, now) for each in items], ["cluster_id", "subject", "at"])
            ours = set(self._rows.filter(claim=claim).values_list("id", flat=True))
            rows = self._next_steps(cluster, items)
            bulk.update(Reservation, [row for row in rows if row["id"] in ours], ["id"])
        if any(row["stage"] == Stage.REFUSED for row in rows):
            wake_binder(self._cluster_id)
        return bool(items)

    def _claim(self, claim: str, view: RowCluster) -> list[_PendingBinding]:
        columns = ("id", "record", "retries", "deadline", "due_at", "gang")
        due = self._rows.filter(_due()).exclude(self._awaiting_claims())
        rows = list(due.order_by("due_at", "id").values_list(*columns)[:BATCH_BINDINGS])
        if gangs := {row[-1] for row in rows} - {""}:
            # A gang goes out whole, and not while a binding worker is taking it apart.
            members = self._rows.filter(gang__in=gangs)
            broken = members.exclude(stage__in=[Stage.SEND, Stage.SENT]).values("gang")
            whole = (
                members.filter(Q(stage=Stage.SEND) | _due()).exclude(gang__in=broken).order_by("gang", "id")
            )
            rows = [row for row in rows if not row[-1]] + list(whole.values_list(*columns))
        view.prefetch(Pod, [row[1]["pod"] for row in rows])
        items = [
            _PendingBinding(id_, msgspec.convert(record, plugin.Reservation), pod, tries, deadline, due_at)
            for id_, record, tries, deadline, due_at, _ in rows
            if (pod := view.get(Pod, record["pod"]))
        ]
        taken = self._rows.filter(bulk.OneOf("id", [each.id for each in items]))
        leases.RESERVATIONS.take(taken, claim, stage=Stage.SEND, retries=F("retries") + 1)
        return items

    def _recheck_fit(self, items: list[_PendingBinding]) -> None:
        """Checks that pods which waited for the gate still fit: their nodes may have changed since."""
        waited = [
            each
            for each in items
            if each.due_at < self._gate.closed_at and not (each.held.gang and each.tries)
        ]
        if not waited:
            return
        state = warm.snapshot(Cluster.objects.get(pk=self._cluster_id)).state
        for item in waited:
            pod, node = item.pod, item.held.node
            state.delete(pod.ref)
            if made := extended_claim(state.catalog, pod):  # The plugin takes one that exists for a leftover.
                state.delete(made.ref)
            decision = self._scheduler.decide(
                state, pod.on_node(""), within=state.nodes.named([node]), preempt=False
            )
            if made:
                state.put(made)
            if decision.node:
                state.put(pod)
            else:
                why = f"it no longer fits on {node}, which was chosen before writes were held up"
                _hold_back(item, BindResult("unbound", why, ApiError(409, why)), items)

    def _recheck_devices(self, items: list[_PendingBinding]) -> None:
        """The last look for a clash with another scheduler, which may have written since our own writes."""
        users = [
            each for each in items if each.pod.spec.resource_claims or outbox.DEVICE_NOTES in each.held.notes
        ]
        if not users or self._gate.dry_run:
            return
        catalog = warm.catalog(Cluster.objects.get(pk=self._cluster_id))
        for item in (each for each in users if each.reply is None):
            held, keys = item.held, item.held.notes.get(outbox.DEVICE_NOTES, ())
            why = claim_checks.obstacle(catalog, self._mirror.claims, keys, held.uid, held.node)
            why = why or claim_checks.overlooked(catalog, self._mirror.claims, item.pod, keys)
            if not why or (item.tries and read_back(self._gate, item.pod).outcome != "unbound"):
                continue
            item.reply = BindResult("unbound", why, ApiError(409, why))
            if not item.tries:
                _hold_back(item, item.reply, items)

    def _dry_run_gangs(self, members: list[_PendingBinding]) -> None:
        """Dry-runs the members' bindings, and holds back a gang unless the server accepts them all."""
        replies = list(self._pool.map(lambda each: bind(self._gate, each.pod, dry_run=True), members))
        for item, reply in zip(members, replies, strict=True):
            if reply.outcome != "bound":
                outcome: Literal["unsent", "unbound"] = "unsent" if reply.outcome == "unsent" else "unbound"
                error = reply.error or ApiError(409, reply.message)
                _hold_back(item, BindResult(outcome, reply.message, error), members)

    def _bind(self, items: list[_PendingBinding], view: RowCluster) -> None:
        for item in items:
            item.reply = self._run_plugins(item, view)
        ready = [each for each in items if each.reply is None]
        replies = self._pool.map(lambda each: bind(self._gate, each.pod, maybe_sent=each.tries > 0), ready)
        for item, reply in zip(ready, replies, strict=True):
            item.reply = reply
            if reply.outcome == "bound" and not self._gate.dry_run:
                with self._hooks.timed(self._scheduler, item.held.profile):
                    self._scheduler.post_bind(view, item.held)

    def _run_plugins(self, item: _PendingBinding, view: RowCluster) -> BindResult | None:
        """Runs the Bind plugins. If an extender binds the pod, our own request then finds it bound."""
        try:
            self._gate.check()
            if not self._gate.dry_run:
                with self._hooks.timed(self._scheduler, item.held.profile):
                    self._scheduler.bind(view, item.held)
        except GateClosedError as closed:
            return BindResult("unsent", str(closed))
        except plugin.Refused as refusal:
            return BindResult(
                "unbound", refusal.message, ApiError(0 if refusal.retriable else 400, refusal.message)
            )
        return None

    def _next_steps(self, cluster: Cluster, items: list[_PendingBinding]) -> list[bulk.Row]:
        rows = list(map(self._next_step, items))
        refused = (item for item, row in zip(items, rows, strict=True) if row["refusal"])
        for gang, (given_up, *_) in groupby(refused, lambda each: each.held.gang):
            if gang and given_up.tries >= 0:
                outbox.add(cluster, self._evict_bound_members(cluster, given_up))
        return rows

    def _next_step(self, item: _PendingBinding) -> bulk.Row:
        now, reply, held = timezone.now(), item.reply or BindResult("unsent"), item.held
        row = {
            "id": item.id,
            "claim": "",
            "refusal": "",
            "retries": item.tries + 1,
            "deadline": item.deadline,
        }
        if reply.outcome in ("bound", "gone"):
            # The watch ends the reservation. Should it not, the pod is looked at again.
            pause = _NEVER if self._gate.dry_run else timedelta(seconds=4 * settings.LEASE_SECONDS)
            return row | {"stage": Stage.SENT.value, "due_at": now + pause}
        if reply.outcome == "unsent" or reply.error is None:
            return row | {"stage": Stage.SEND.value, "due_at": now}
        logger.warning("Cannot bind %s: %s", held.pod, reply.message, extra={"pod": held.pod})
        patience = (held.gang and held.gang_timeout) or self._scheduler.bind_timeout_seconds
        deadline = item.deadline or now + timedelta(seconds=patience)
        half_bound = held.gang and item.tries >= 0
        if reply.outcome == "unbound" and (now >= deadline or not (reply.error.transient or half_bound)):
            refusal = f'running Bind plugin "DefaultBinder": {reply.message}'
            return row | {"stage": Stage.REFUSED.value, "due_at": now, "refusal": refusal}
        pause = timedelta(seconds=reply.error.pause(item.tries + 1, self._scheduler.max_backoff_seconds))
        return row | {"stage": Stage.SEND.value, "due_at": now + pause, "deadline": deadline}

    def _evict_bound_members(
        self, cluster: Cluster, given_up: _PendingBinding
    ) -> Iterable[outbox.PlannedWrite]:
        """Evicts the members of a half-bound gang that were bound, if a controller will replace them."""
        sent = cluster.writes.filter(action=Write.Action.BIND, detail__gang=given_up.held.gang)
        bound = dict(sent.filter(result=Write.Result.DONE).values_list("subject", "uid"))
        for key, uid in cluster.pods.filter(key__in=bound).exclude(owner="").values_list("key", "uid"):
            if bound[key] == uid:
                detail = {"scheduler": given_up.pod.spec.scheduler_name, "unbound": given_up.pod.key}
                yield outbox.PlannedWrite(Write.Action.EVICT, key, uid, detail)

    def _log_before_sending(self, items: list[_PendingBinding], at: datetime) -> None:
        """So that no crash can hide a request from the audit log."""
        rows = []
        for item in items:
            held = item.held
            detail = {"node": held.node} | ({"gang": held.gang} if held.gang else {})
            rows.append({"subject": held.pod, "uid": held.uid, "detail": detail, "tries": item.tries + 1})
        shared = {"action": Write.Action.BIND, "result": Write.Result.UNKNOWN, **self._gate.sender}
        bulk.insert(Write, rows, cluster_id=self._cluster_id, at=at, **shared)

    def _audited(self, item: _PendingBinding, at: datetime) -> bulk.Row:
        reply = item.reply or BindResult("unsent")
        result = "dry-run" if self._gate.dry_run and reply.outcome == "bound" else _RESULTS[reply.outcome]
        key = {"cluster_id": self._cluster_id, "subject": item.held.pod, "at": at}
        return key | {"result": result, "message": reply.message}


def _hold_back(item: _PendingBinding, reply: BindResult, batch: list[_PendingBinding]) -> None:
    item.reply = reply
    for member in (each for each in batch if each.held.gang == item.held.gang) if item.held.gang else ():
        member.reply = replace(reply, message=f"its gang's member {item.pod.key}: {reply.message}")
        member.tries = -1  # Nothing was bound, so the next try is a first one.


def _due() -> Q:
    return Q(stage__in=[Stage.SEND, Stage.SENT]) & leases.RESERVATIONS.expired()


def bind(gate: WriteGate, pod: Pod, *, maybe_sent: bool = False, dry_run: bool = False) -> BindResult:
    """Posts the Binding. `maybe_sent` means that an earlier request may have arrived."""
    if maybe_sent and (known := read_back(gate, pod)).outcome != "unbound":
        return known
    records = {key: text for key, text in pod.metadata.annotations.items() if key in _RECORDS}
    metadata = {"name": pod.name, "namespace": pod.namespace, "uid": pod.metadata.uid, "annotations": records}
    body = {"metadata": metadata, "target": {"kind": "Node", "name": pod.spec.node_name}}
    try:
        gate.write("POST", f"{path_of('pods', pod.key)}/binding{'?dryRun=All' if dry_run else ''}", body)
    except GateClosedError as closed:
        return BindResult("unsent", str(closed))
    except ApiError as error:
        may_have_landed = (
            error.status in (0, HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT) or error.status >= 500
        )
        if may_have_landed and (known := read_back(gate, pod)).outcome != "unbound":
            return known
        return BindResult("unbound", str(error), error)
    return BindResult("bound")


def read_back(gate: WriteGate, pod: Pod) -> BindResult:
    """Reads the pod from the server, to learn whether an earlier request bound it."""
    try:
        real = msgspec.json.decode(gate.client.get(path_of("pods", pod.key), seconds=10), type=ServedPod)
    except ApiError as error:
        gone = error.status == HTTPStatus.NOT_FOUND
        return BindResult("gone", "the pod was deleted") if gone else BindResult("unknown", str(error), error)
    if real.metadata.uid != pod.metadata.uid or (
        real.metadata.deletion_timestamp and not real.spec.node_name
    ):
        return BindResult("gone", "the pod was deleted")
    if real.spec.node_name == pod.spec.node_name:
        return BindResult("bound", "settled by reading the pod")
    if real.spec.node_name:
        return BindResult("gone", f"it is bound to {real.spec.node_name}")
    return BindResult("unbound")
