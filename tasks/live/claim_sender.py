"""Delivers the outbox's writes to ResourceClaims: those that a Binding waits for, and their undoing."""

import math
import time
from collections.abc import Collection, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from itertools import islice
from typing import NamedTuple, cast

from django.utils import timezone

from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.cluster_version import release_of
from scheduler_core.objects.device_claims import uses_devices
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.meta import Ref
from scheduler_core.objects.pod import Pod
from scheduler_core.store import leases, outbox, warm
from scheduler_core.store.models import Cluster, Reservation, Write
from scheduler_core.store.outbox import DEVICE_NOTES
from tasks.live import claim_checks
from tasks.live.claim_requests import ClaimRequests
from tasks.live.delivery import MAX_TRIES, deliver, store_outcomes
from tasks.live.gate import WriteGate
from tasks.live.mirror import Mirror
from tasks.waking import wake_binder

BATCH_CLAIMS = 200
WATCH_SECONDS = 5
"""A write that the watch has not shown by then is sent again, which finds out what became of the claim."""
RIVAL_SECONDS, BUSY_RIVAL_SECONDS = 2, 10
"""How long a Binding waits while another scheduler has pods that want devices, and new ones at that."""

Result, Stage = Write.Result, Reservation.Stage
CLAIM_DEVICES, RELEASE_DEVICES = Write.Action.CLAIM_DEVICES, Write.Action.RELEASE_DEVICES
_UNSENT = (Stage.PRE_BIND, Stage.BIND, Stage.SEND)


class _Accepted(NamedTuple):
    """A write that the server has accepted: the claim's resourceVersion then, and the monotonic time."""

    version: str
    at: float


@dataclass(eq=False, repr=False)
class ClaimSender:
    """Sends each claim's writes in order. A write stays pending until the watch of claims has shown it.

    By then the watch has also shown every allocation that anyone wrote before it, so a clash is known. And no
    event that is still to come can make the devices look free.
    """

    _gate: WriteGate
    _mirror: Mirror
    _pool: Executor

    def __post_init__(self) -> None:
        self._cluster_id = self._gate.lease.cluster_id
        self._accepted: dict[int, _Accepted] = {}
        held = Reservation.objects.filter(cluster_id=self._cluster_id)
        self._held = held.exclude(stage__in=[Stage.CANCELLED, Stage.REFUSED])

    def run(self) -> None:
        rows = outbox.pending(self._cluster_id, CLAIM_DEVICES, RELEASE_DEVICES).order_by("id")
        while rows.exists() and self._gate.open() and self._step(list(rows.all())):
            pass

    def _step(self, pending: list[Write]) -> bool:
        """Settles the writes that the watch has shown, or else sends more. Returns whether it did either."""
        self._accepted = {each.pk: self._accepted[each.pk] for each in pending if each.pk in self._accepted}
        shown = {each.pk: each for each in pending if self._is_shown(each)}
        writes = [each for each in self._due(pending) if each.pk not in shown]
        if not (shown or writes):
            return False
        cluster = Cluster.objects.get(pk=self._cluster_id)
        catalog = warm.catalog(cluster)
        if settled := self._settled(shown.values(), cluster, catalog):
            self._record(settled, self._confirm(settled, catalog))
            return True
        releasing = {each.subject for each in pending if each.action == RELEASE_DEVICES}
        if writes := writes and self._send(writes, catalog, releasing):
            failed = (each for each in writes if each.result in (Result.FAILED, Result.DROPPED))
            self._record(writes, {each.pk: each.message for each in failed})
        return bool(writes)

    def _is_shown(self, write: Write) -> bool:
        accepted = self._accepted.get(write.pk)
        return accepted is not None and self._mirror.claims.has_reached(write.subject, accepted.version)

    def _settled(self, shown: Collection[Write], cluster: Cluster, catalog: Catalog) -> list[Write]:
        """Those that have stood long enough for another scheduler's earlier choices to be written too."""
        latest = time.monotonic() - (_head_start(cluster, catalog) if shown else 0)
        return [
            each for each in shown if each.action == RELEASE_DEVICES or self._accepted[each.pk].at <= latest
        ]

    def _due(self, pending: list[Write]) -> Iterator[Write]:
        """For each claim, the oldest writes that are of one action and can go now."""
        now, overdue = timezone.now(), time.monotonic() - WATCH_SECONDS
        for queue in grouped((each.subject, each) for each in pending).values():
            for write in queue:
                if write.action != queue[0].action or write.at > now:
                    break
                if write.pk not in self._accepted or self._accepted[write.pk].at < overdue:
                    yield write

    def _send(self, writes: list[Write], catalog: Catalog, releasing: Collection[str]) -> list[Write]:
        """Returns those that it has tried or given up."""
        held = self._held.filter(record__notes__has_key=DEVICE_NOTES).values_list("id", "stage", "record")
        unsent = {id_ for id_, stage, _ in held if stage in _UNSENT}
        allocating = {
            key for *_, record in held for key, made in record["notes"][DEVICE_NOTES].items() if made
        }
        for write in writes:
            if write.action == CLAIM_DEVICES and write.detail["reservation"] not in unsent:
                write.result, write.message = Result.DROPPED, "the pod has lost its reservation"
        ready = (each for each in writes if self._is_ready(each, catalog, allocating, releasing))
        batch = list(islice(ready, BATCH_CLAIMS))
        send = partial(self._request, ClaimRequests(self._gate, release_of(catalog)), catalog, allocating)
        result = Result.DRY_RUN if self._gate.dry_run else Result.PENDING

        def in_order(queue: list[Write]) -> None:
            for write in queue:
                # Devices must be given back, however long the server is in trouble.
                deliver(write, send, result, math.inf if write.action == RELEASE_DEVICES else MAX_TRIES)

        unsettled = ((each.subject, each) for each in batch if each.result == Result.PENDING)
        list(self._pool.map(in_order, grouped(unsettled).values()))
        return batch

    def _is_ready(
        self, write: Write, catalog: Catalog, allocating: Collection[str], releasing: Collection[str]
    ) -> bool:
        """Drops an allocation that cannot stand. One must wait if its devices are still being given back."""
        if write.action != CLAIM_DEVICES or write.result != Result.PENDING:
            return True
        key, detail, claim = write.subject, write.detail, catalog.get(ResourceClaim, write.subject)
        why = claim_checks.unread(catalog)
        why = why or claim_checks.unusable(catalog, key, claim, detail["pod_uid"], detail["node"])
        pod = catalog.get(Pod, detail["pod"])
        if pod is None or pod.metadata.uid != detail["pod_uid"]:
            why = "the pod was deleted"
        if claim and not why:
            node, others = (
                claim_checks.devices_at(catalog, detail["node"]),
                self._mirror.claims.neighbours(claim),
            )
            staying = [each for each in others if each.key not in releasing]
            why = claim_checks.withdrawn(node, claim) if key in allocating else ""
            why = why or claim_checks.contested(node, claim, staying)
            if not why and claim_checks.contested(node, claim, others):
                return False
        if why:
            write.result, write.message = Result.DROPPED, why
        return True

    def _request(
        self, requests: ClaimRequests, catalog: Catalog, allocating: Collection[str], write: Write
    ) -> None:
        if self._gate.dry_run:  # Its role cannot even read one claim.
            return
        self._accepted.pop(write.pk, None)
        if write.action == RELEASE_DEVICES:
            version = requests.release(write)
        else:
            pod = cast(Pod, catalog.get(Pod, write.detail["pod"]))
            claim = cast(ResourceClaim, catalog.get(ResourceClaim, write.subject))
            version = requests.reserve(pod, claim, may_allocate=claim.key in allocating)
        self._accepted[write.pk] = _Accepted(version, time.monotonic())

    def _confirm(self, shown: list[Write], catalog: Catalog) -> dict[int, str]:
        """Marks the writes as done. Returns, by write, why its pod must back out all the same."""
        refusals = {}
        for write in shown:
            write.result, detail = Result.DONE, write.detail
            if write.action == CLAIM_DEVICES:
                place = detail["pod_uid"], detail["node"]
                refusals[write.pk] = claim_checks.obstacle(
                    catalog, self._mirror.claims, [write.subject], *place
                )
        return refusals

    def _record(self, writes: list[Write], refusals: dict[int, str]) -> None:
        refused = [each for each in writes if each.action == CLAIM_DEVICES and refusals.get(each.pk)]
        with leases.locked(self._cluster_id):
            self._gate.lease.verify()
            store_outcomes(self._gate, writes)
            for write in refused:
                held = self._held.filter(id=write.detail["reservation"], stage__in=_UNSENT)
                outbox.refuse(held, outbox.device_refusal(refusals[write.pk]))
        for write in writes:
            if write.action == RELEASE_DEVICES and write.result != Result.PENDING:
                self._mirror.reconsider(Ref(ResourceClaim.kind_id, write.subject))
        if refused:
            wake_binder(self._cluster_id)


def _head_start(cluster: Cluster, catalog: Catalog) -> float:
    """kube-scheduler writes a while after it has chosen, and never looks for a clash."""
    theirs = (each for each in catalog.pending_pods() if not cluster.schedules(each.spec.scheduler_name))
    seconds, recently = 0, timezone.now() - timedelta(minutes=1)
    for pod in theirs:
        if not pod.spec.scheduling_gates and uses_devices(catalog, pod):
            created = pod.metadata.creation_timestamp
            if created and created > recently and pod.status.condition("PodScheduled") is None:
                return BUSY_RIVAL_SECONDS
            seconds = RIVAL_SECONDS
    return seconds
