"""Delivers a managed cluster's outbox: conditions, evictions, volumes and events."""

import logging
from collections.abc import Callable
from concurrent.futures import Executor
from datetime import timedelta
from http import HTTPStatus

from django.db.models import QuerySet
from django.utils import timezone

from scheduler_core.objects.meta import Ref
from scheduler_core.objects.pod import Pod
from scheduler_core.store import bulk, leases, outbox
from scheduler_core.store.models import Cluster, Reservation, Write, rows_of
from tasks.live.client import ApiError
from tasks.live.gate import ClosedError, Gate
from tasks.live.mirror import Mirror
from tasks.live.requests import MootError, NeedlessError, Requests

logger = logging.getLogger(__name__)

BATCH_WRITES = 200
MAX_TRIES = 8
EVENT_DELAY = timedelta(seconds=10)
"""How long events give way to bindings."""

Action, Result = Write.Action, Write.Result
_VOLUMES = (Action.CLAIM_VOLUME, Action.SELECT_NODE)
_NEEDLESS = ""


class Courier:
    def __init__(
        self,
        gate: Gate,
        mirror: Mirror,
        pool: Executor,
        evictions_per_minute: int,
        binding: Callable[[], bool],
    ) -> None:
        self._gate = gate
        self._mirror = mirror
        self._pool = pool
        self._cap = evictions_per_minute
        self._binding = binding
        self._requests = Requests(gate, mirror.served)
        self._cluster_id = gate.lease.cluster_id
        self._rows = Write.objects.filter(cluster_id=self._cluster_id)
        self._sent = Result.DRY_RUN if gate.dry_run else Result.DONE

    def run(self) -> None:
        while self._gate.open() and (writes := self._due()):
            self._drop_overtaken(writes)
            list(self._pool.map(self._deliver, [each for each in writes if each.result == Result.PENDING]))
            with leases.locked(self._cluster_id) as cluster:
                self._record(cluster, writes)
            for write in writes:
                if write.action == Action.EVICT and write.result in (Result.FAILED, Result.DROPPED):
                    self._mirror.reconsider(Ref(Pod.kind_id, write.subject))

    def _due(self) -> list[Write]:
        now = timezone.now()
        due = self._rows.filter(result=Result.PENDING, at__lte=now)
        if not due.exists():
            return []
        recent = self._rows.filter(result=self._sent, action=Action.EVICT, at__gt=now - timedelta(minutes=1))
        allowed = max(0, min(self._cap - recent.count(), BATCH_WRITES))
        events = due.filter(action=Action.EVENT, at__lte=now - EVENT_DELAY if self._binding() else now)
        writes = [
            *due.filter(action__in=[Action.STATUS, *_VOLUMES]).order_by("id")[:BATCH_WRITES],
            *due.filter(action=Action.EVICT).order_by("id")[:allowed],
            *events.order_by("at", "id")[:BATCH_WRITES],
        ]
        # They are sent side by side, so of those alike only the oldest goes now.
        return list({(each.action, each.uid): each for each in reversed(writes)}.values())[::-1]

    def _drop_overtaken(self, writes: list[Write]) -> None:
        statuses = [each.subject for each in writes if each.action == Action.STATUS]
        newer = self._rows.filter(subject__in=statuses, action=Action.STATUS, detail__has_key="reason")
        last_status = dict(newer.order_by("id").values_list("uid", "id"))
        for write in writes:
            if write.action == Action.STATUS and last_status.get(write.uid, 0) > write.pk:
                write.result = _NEEDLESS
            elif write.action == Action.EVICT and not self._still_preempts(write):
                write.result, write.message = Result.DROPPED, "the preemptor no longer needs the room"
            elif write.action in _VOLUMES and not self._reservation_for(write).exists():
                write.result, write.message = Result.DROPPED, "the pod has lost its reservation"

    def _still_preempts(self, write: Write) -> bool:
        detail = write.detail
        if "preemptor" not in detail:
            return True
        pods = rows_of(self._cluster_id, Pod.kind_id).filter(
            key=detail["preemptor"], uid=detail["preemptor_uid"]
        )
        return detail["node"] in (
            pods.filter(terminating=False).values_list("node", "nominated_node").first() or ()
        )

    def _reservation_for(self, write: Write) -> QuerySet[Reservation]:
        rows = Reservation.objects.filter(cluster_id=self._cluster_id, stage=Reservation.Stage.PRE_BIND)
        return rows.filter(pod=write.detail["pod"], node=write.detail["node"])

    def _deliver(self, write: Write) -> None:
        try:
            self._requests.send(write)
        except ClosedError:
            return
        except NeedlessError:
            write.result = _NEEDLESS
        except MootError as error:
            write.result, write.message = Result.DROPPED, str(error)
        except ApiError as error:
            self._note_failure(write, error)
            return
        else:
            write.result, write.message, write.tries = self._sent, "", write.tries + 1
        write.at = timezone.now()

    def _note_failure(self, write: Write, error: ApiError) -> None:
        write.tries, write.message, write.at = write.tries + 1, str(error), timezone.now()
        if (error.transient or error.status == HTTPStatus.CONFLICT) and write.tries < MAX_TRIES:
            write.at += timedelta(seconds=error.pause(write.tries - 1))
        elif error.status == HTTPStatus.NOT_FOUND:
            write.result = Result.DROPPED
        else:
            write.result = Result.FAILED
            logger.warning("Cannot write %s for %s: %s", write.action, write.subject, error)

    def _record(self, cluster: Cluster, writes: list[Write]) -> None:
        sender = {"actor": self._gate.lease.holder, "epoch": self._gate.lease.fence}
        rows = [
            {
                "id": each.pk,
                "result": str(each.result),
                "message": each.message,
                "tries": each.tries,
                "at": each.at,
            }
            for each in writes
            if each.result != _NEEDLESS
        ]
        bulk.update(Write, [row | sender for row in rows], ["id"])
        bulk.delete(self._rows, "id", [each.pk for each in writes if each.result == _NEEDLESS])
        evicted = (each for each in writes if each.action == Action.EVICT and each.result == self._sent)
        outbox.add(cluster, (outbox.preempted(each) for each in evicted if "preemptor" in each.detail))
        for write in writes:
            if write.action in _VOLUMES and write.result in (Result.FAILED, Result.DROPPED):
                outbox.refuse_volumes(self._reservation_for(write), write.message)
