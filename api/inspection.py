"""The read model of a cluster in the database, with what the scheduler keeps beside the objects."""

from collections import defaultdict
from datetime import datetime
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast
from msgspec.structs import replace

from api import queries
from scheduler_core.framework.causes import ON_ARRIVAL
from scheduler_core.inspection.batch import GangStatus
from scheduler_core.inspection.model import ClusterReadModel
from scheduler_core.objects.caching import cached_property
from scheduler_core.objects.cluster_version import release_of
from scheduler_core.objects.pod import Pod
from scheduler_core.store.models import Cluster, Departure, PodState, Preemption
from scheduler_core.store.past import snapshot_at
from tasks import schedulers

RECENT_PREEMPTIONS = 1000
RECENT = f"among the cluster's latest {RECENT_PREEMPTIONS:,} preemptions. Newest first."

Status = tuple[PodState, str]

_BOUND = PodState.BOUND, ""
_RESERVED = (PodState.WAITING, PodState.BINDING)


class QueueRow(NamedTuple):
    pod: str
    queue: str
    priority: int
    position: int
    attempts: int
    message: str
    failed_at: datetime | None
    backoff_until: datetime | None
    rejected_by_json: str
    awaited_json: str
    place: int


class StoredCluster(ClusterReadModel):
    """A cluster at its newest revision. Each table is read once, however many pods ask.

    Moving between queues raises no revision, so rows may be newer than the snapshot. The snapshot prevails.
    """

    def __init__(self, row: Cluster) -> None:
        self.row, self.snapshot = row, snapshot_at(row)
        release = release_of(self.snapshot.state.catalog)
        make_scheduler = partial(schedulers.build, self.snapshot.config, row.seed, release=release)
        super().__init__(self.snapshot.state, make_scheduler)

    @cached_property
    def gangs(self) -> list[GangStatus]:
        """A waiting gang without an obstacle gets the message of its first pending pod."""
        heads = [self._first_pending(gang) if gang.state == "waiting" else "" for gang in self.batch.gangs]
        entries = queries.pending(self.row).exclude(message="").values_list("key", "message")
        messages = dict(entries) if any(heads) else {}
        return [
            replace(gang, message=gang.obstacle or messages.get(head, ""))
            for gang, head in zip(self.batch.gangs, heads, strict=True)
        ]

    def _first_pending(self, gang: GangStatus) -> str:
        return next((key for key in gang.pods if (pod := self.state.get(Pod, key)) and pod.pending), "")

    @cached_property
    def gang_by_pod(self) -> dict[str, GangStatus]:
        return {pod: gang for gang in self.gangs for pod in gang.pods}

    @cached_property
    def queue(self) -> dict[str, QueueRow]:
        """By pod, in order. Few entries of a long queue are shown, so their lists stay undecoded."""
        lists = {f"{name}_json": Cast(name, TextField()) for name in ("rejected_by", "awaited")}
        rows = queries.queue(self.row).annotate(**lists).values_list(*QueueRow._fields[:-1])
        waiting = (row for row in rows if (pod := self.state.get(Pod, row[0])) and pod.pending)
        return {
            row[0]: QueueRow._make((*row, place))
            for _, line in groupby(waiting, itemgetter(1))
            for place, row in enumerate(line, 1)
        }

    def status(self, pod: Pod) -> Status:
        """Its state, and why it is not bound."""
        if pod.pending:
            arrival = PodState.GATED if pod.spec.scheduling_gates else PodState.ACTIVE
            stored = self._unsettled.get(pod.key)
            return stored if stored and stored[0] not in _RESERVED else (arrival, "")
        if pod.finished or not pod.spec.node_name:
            return PodState.FINISHED, ""
        stored = self._unsettled.get(pod.key) if self._unsettled else None
        return stored if stored and stored[0] in _RESERVED else _BOUND

    def cause(self, pod: Pod) -> str:
        """Why it is pending, as a code. Empty for any other pod."""
        return (self._causes.get(pod.key) or ON_ARRIVAL.get(self.status(pod)[0], "")) if pod.pending else ""

    @cached_property
    def _causes(self) -> dict[str, str]:
        return dict(queries.pending(self.row).values_list("key", "cause"))

    @property
    def preemptions(self) -> QuerySet[Preemption]:
        """Newest first."""
        return self.row.preemptions.filter(revision__lte=self.snapshot.revision).order_by("-id")

    def preemptions_of(self, kind: str, key: str) -> list[Preemption]:
        """The recent ones in which a "pod" or a "node" had a part."""
        return self._recent.get((kind, key), [])

    def departures_of(self, preemption: Preemption) -> list[Departure]:
        """Those of the recent preemptions are read all at once."""
        found = self._recent_departures.get(preemption.pk)
        return queries.with_departures([preemption])[0].departures if found is None else found

    @cached_property
    def _recent_departures(self) -> dict[int, list[Departure]]:
        recent = list(self.preemptions.defer("report")[:RECENT_PREEMPTIONS])
        return {each.pk: each.departures for each in queries.with_departures(recent)}

    @cached_property
    def _recent(self) -> dict[tuple[str, str], list[Preemption]]:
        found = defaultdict(list)
        for each in self.preemptions[:RECENT_PREEMPTIONS]:
            found["node", each.node].append(each)
            for pod in {each.preemptor, *each.victims}:
                found["pod", pod].append(each)
        return found

    @cached_property
    def _unsettled(self) -> dict[str, Status]:
        """The pods that wait for a node, and those that are being bound to one."""
        states = {each.value: each for each in PodState if each not in (PodState.BOUND, PodState.FINISHED)}
        rows = self.row.pods.filter(state__in=states).values_list("key", "state", "message")
        return {key: (states[state], message) for key, state, message in rows}
