"""Delivers a managed cluster's outbox: conditions, evictions, volumes and events."""

import socket
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from http import HTTPStatus
from typing import Any, TypeVar

from cachetools import TTLCache
from django.db.models import Q, QuerySet
from django.utils import timezone

from scheduler_core.objects.meta import KubeObject, Ref
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.storage import (
    BOUND_BY_CONTROLLER,
    SELECTED_NODE,
    PersistentVolume,
    PersistentVolumeClaim,
)
from scheduler_core.store import leases, outbox
from scheduler_core.store.models import Cluster, Reservation, Write, rows_of
from tasks.live.client import ApiError
from tasks.live.delivery import NOT_NEEDED, NothingToWriteError, TargetGoneError, deliver, store_outcomes
from tasks.live.election import micro_time
from tasks.live.gate import WriteGate, path_of
from tasks.live.listing import ServedObject
from tasks.live.mirror import Mirror

BATCH_WRITES = 500
EVENT_DELAY = timedelta(seconds=10)
"""How long events give way to bindings."""

Action, Result = Write.Action, Write.Result
_VOLUMES = (Action.CLAIM_VOLUME, Action.SELECT_NODE)
T = TypeVar("T", bound=KubeObject)

_EVENT_KINDS = {
    "Scheduled": ("Normal", "Binding"),
    "FailedScheduling": ("Warning", "Scheduling"),
    "Preempted": ("Normal", "Preempting"),
}
_SERIES_IDLE_SECONDS = 360
_SERIES_REFRESH_SECONDS = 60


@dataclass(eq=False, repr=False)
class OutboxSender:
    """Sends the outbox's pending writes in batches, with retries and a cap on evictions."""

    _gate: WriteGate
    _mirror: Mirror
    _pool: Executor
    _evictions_per_minute: int
    _binder_is_busy: Callable[[], bool]

    def __post_init__(self) -> None:
        self._requests = OutboxRequests(self._gate, self._mirror.served)
        self._cluster_id = self._gate.lease.cluster_id
        self._rows = Write.objects.filter(cluster_id=self._cluster_id)
        self._sent = Result.DRY_RUN if self._gate.dry_run else Result.DONE

    def run(self) -> None:
        while self._gate.open() and (writes := self._due()):
            self._drop_outdated(writes)
            send = partial(deliver, send=self._requests.send, result=self._sent)
            list(self._pool.map(send, [each for each in writes if each.result == Result.PENDING]))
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
        allowed = max(0, min(self._evictions_per_minute - recent.count(), BATCH_WRITES))
        events = due.filter(action=Action.EVENT, at__lte=now - EVENT_DELAY if self._binder_is_busy() else now)
        writes = [
            *due.filter(action__in=[Action.STATUS, *_VOLUMES]).order_by("id")[:BATCH_WRITES],
            *due.filter(action=Action.EVICT).order_by("id")[:allowed],
            *events.order_by("at", "id")[:BATCH_WRITES],
        ]
        # They are sent side by side, so only the oldest for each action and object goes now.
        return list({(each.action, each.uid): each for each in reversed(writes)}.values())[::-1]

    def _drop_outdated(self, writes: list[Write]) -> None:
        statuses = [each.subject for each in writes if each.action == Action.STATUS]
        newer = self._rows.filter(subject__in=statuses, action=Action.STATUS, detail__has_key="reason")
        last_status = dict(newer.order_by("id").values_list("uid", "id"))
        for write in writes:
            if write.action == Action.STATUS and last_status.get(write.uid, 0) > write.pk:
                write.result = NOT_NEEDED
            elif write.action == Action.EVICT and not self._still_preempts(write):
                write.result, write.message = Result.DROPPED, "the preemptor no longer needs the room"
            elif write.action in _VOLUMES and not self._reservation_for(write).exists():
                write.result, write.message = Result.DROPPED, "the pod has lost its reservation"

    def _still_preempts(self, write: Write) -> bool:
        detail = write.detail
        if "preemptor" not in detail:
            return True
        pods = rows_of(self._cluster_id, Pod.kind_id).filter(terminating=False)
        on_node = Q(node=detail["node"]) | Q(nominated_node=detail["node"])
        return pods.filter(on_node, key=detail["preemptor"], uid=detail["preemptor_uid"]).exists()

    def _reservation_for(self, write: Write) -> QuerySet[Reservation]:
        rows = Reservation.objects.filter(cluster_id=self._cluster_id, stage=Reservation.Stage.PRE_BIND)
        return rows.filter(pod=write.detail["pod"], node=write.detail["node"])

    def _record(self, cluster: Cluster, writes: list[Write]) -> None:
        store_outcomes(self._gate, writes)
        evicted = (each for each in writes if each.action == Action.EVICT and each.result == self._sent)
        outbox.add(cluster, (outbox.preempted(each) for each in evicted if "preemptor" in each.detail))
        for write in writes:
            if write.action in _VOLUMES and write.result in (Result.FAILED, Result.DROPPED):
                outbox.refuse_volumes(self._reservation_for(write), write.message)


@dataclass(slots=True)
class _EventSeries:
    """An event that was sent, and how often it has been repeated since."""

    name: str
    count: int = 1
    written_at: float = -float("inf")


class OutboxRequests:
    """Turns one outbox row into its API requests, in the form that kube-scheduler uses.

    Any number of threads may use it, with one row of each action for each object at a time.
    """

    def __init__(self, gate: WriteGate, served: Mapping[Ref, ServedObject]) -> None:
        self._gate = gate
        self._served = served
        self._series: TTLCache[tuple[str, ...], _EventSeries] = TTLCache(100_000, _SERIES_IDLE_SECONDS)
        self._outdated: TTLCache[str, str] = TTLCache(100_000, 5)
        """By uid, the version that our last patch replaced."""
        self._lock = threading.Lock()

    def send(self, write: Write) -> None:
        {
            "status": self._status,
            "event": self._event,
            "evict": self._evict,
            "claim-volume": self._claim_volume,
            "select-node": self._select_node,
        }[write.action](write)

    def _current(self, kind: type[T], write: Write) -> tuple[T, ServedObject]:
        served = self._served.get(Ref(kind.kind_id, write.subject))
        if served is None or not isinstance(served.obj, kind) or served.obj.metadata.uid != write.uid:
            raise TargetGoneError(f"the {kind.kind} was deleted")
        return served.obj, served

    def _status(self, write: Write) -> None:
        (pod, served), detail = self._current(Pod, write), write.detail
        with self._lock:
            if self._outdated.get(write.uid) == served.version:
                raise ApiError(HTTPStatus.CONFLICT, "the watch has yet to show our last patch")
        status: dict[str, Any] = {}
        if detail["nomination"] != pod.status.nominated_node_name:
            status["nominatedNodeName"] = detail["nomination"] or None
        old = pod.status.condition("PodScheduled")
        reason, message = detail.get("reason"), detail.get("message", "")
        if reason and (old and old.reason, served.verdict) != (reason, message):
            status["conditions"] = [_condition(pod, "PodScheduled", "False", reason, message)]
        if not (status and pod.pending):
            raise NothingToWriteError
        # The version keeps a late patch off a pod that has been bound since.
        patch = {"metadata": {"uid": write.uid, "resourceVersion": served.version}, "status": status}
        self._gate.write("PATCH", f"{path_of('pods', pod.key)}/status", patch, "strategic-merge")
        with self._lock:
            self._outdated[write.uid] = "" if self._gate.dry_run else served.version

    def _evict(self, write: Write) -> None:
        (pod, _), detail = self._current(Pod, write), write.detail
        why = "preempting to accommodate a higher priority pod"
        if "unbound" in detail:
            why = f"releasing a gang whose member {detail['unbound']} could not be bound"
        condition = _condition(
            pod, "DisruptionTarget", "True", "PreemptionByScheduler", f"{detail['scheduler']}: {why}"
        )
        patch = {"metadata": {"uid": write.uid}, "status": {"conditions": [condition]}}
        self._gate.write("PATCH", f"{path_of('pods', pod.key)}/status", patch, "strategic-merge")
        self._gate.write("DELETE", path_of("pods", pod.key), {"preconditions": {"uid": write.uid}})

    def _claim_volume(self, write: Write) -> None:
        (volume, served), claim = self._current(PersistentVolume, write), write.detail["claim"]
        taken = volume.spec.claim_ref
        if taken and (taken.namespace, taken.name) != (claim["namespace"], claim["name"]):
            raise TargetGoneError(f"volume {volume.name} went to claim {taken.namespace}/{taken.name}")
        if taken and taken.uid == claim["uid"]:
            raise NothingToWriteError
        annotations = {} if taken else {BOUND_BY_CONTROLLER: "yes"}
        patch = {
            "metadata": {"resourceVersion": served.version, "annotations": annotations},
            "spec": {"claimRef": {"apiVersion": "v1", "kind": PersistentVolumeClaim.kind, **claim}},
        }
        self._gate.write("PATCH", path_of("persistentvolumes", volume.key), patch)

    def _select_node(self, write: Write) -> None:
        claim, served = self._current(PersistentVolumeClaim, write)
        if claim.bound or claim.metadata.annotations.get(SELECTED_NODE) == write.detail["node"]:
            raise NothingToWriteError
        metadata = {"resourceVersion": served.version, "annotations": {SELECTED_NODE: write.detail["node"]}}
        self._gate.write("PATCH", path_of("persistentvolumeclaims", claim.key), {"metadata": metadata})

    def _event(self, write: Write) -> None:
        namespace, _, name = write.subject.partition("/")
        events = f"/apis/events.k8s.io/v1/namespaces/{namespace}/events"
        key = write.uid, write.detail["reason"], write.detail["note"]
        with self._lock:
            series = self._series.pop(key, None)
        if series is None:
            # Named after its row, so that sending it twice makes one event.
            series = _EventSeries(f"{name[:200].rstrip('.-')}.{write.uid[:8]}{write.pk:x}")
            try:
                self._gate.write("POST", events, _event_body(series.name, write))
            except ApiError as error:
                if error.status != HTTPStatus.CONFLICT:
                    raise
            return self._remember(key, series)
        series.count += 1
        if time.monotonic() < series.written_at + _SERIES_REFRESH_SECONDS:
            self._remember(key, series)
            raise NothingToWriteError
        patch = {"series": {"count": series.count, "lastObservedTime": micro_time()}}
        self._gate.write("PATCH", f"{events}/{series.name}", patch)
        series.written_at = time.monotonic()
        return self._remember(key, series)

    def _remember(self, key: tuple[str, ...], series: _EventSeries) -> None:
        if key[1] == "FailedScheduling":
            with self._lock:
                self._series[key] = series


def _condition(pod: Pod, type_: str, status: str, reason: str, message: str) -> dict[str, Any]:
    condition: dict[str, Any] = {"type": type_, "status": status, "reason": reason, "message": message}
    if (old := pod.status.condition(type_)) is None or old.status != status:
        condition["lastTransitionTime"] = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return condition | {"observedGeneration": pod.metadata.generation}


def _reference(key: str, uid: str) -> dict[str, str]:
    namespace, _, name = key.partition("/")
    return {"apiVersion": "v1", "kind": "Pod", "namespace": namespace, "name": name, "uid": uid}


def _event_body(name: str, write: Write) -> dict[str, Any]:
    detail = write.detail
    type_, action = _EVENT_KINDS[detail["reason"]]
    return {
        "metadata": {"name": name},
        "eventTime": micro_time(),
        "type": type_,
        "reason": detail["reason"],
        "action": action,
        "note": detail["note"],
        "regarding": _reference(write.subject, write.uid),
        "related": _reference(detail["preemptor"], detail["preemptor_uid"])
        if "preemptor" in detail
        else None,
        "reportingController": detail["scheduler"],
        "reportingInstance": f"{detail['scheduler']}-{socket.gethostname()}"[:128],
    }
