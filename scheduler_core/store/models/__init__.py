"""Read these freely. Write objects only through `scheduler_core.store.writing`, which also logs them."""

from scheduler_core.store.models.analyses import Analysis, AnalysisPart, SavedHeadroom
from scheduler_core.store.models.clusters import Checkpoint, Cluster, LogEntry
from scheduler_core.store.models.dashboard import Sample
from scheduler_core.store.models.history import Attempt, Departure, Event, Histogram, Preemption, Tally
from scheduler_core.store.models.live import Check, Connection, Write
from scheduler_core.store.models.objects import (
    Node,
    ObjectRow,
    OtherObject,
    Pod,
    PodState,
    PriorityClass,
    TopologyLink,
    rows_of,
)
from scheduler_core.store.models.previews import Preview
from scheduler_core.store.models.scheduling import Lease, QueueEntry, Reservation, Worker

__all__ = [
    "Analysis",
    "AnalysisPart",
    "Attempt",
    "Check",
    "Checkpoint",
    "Cluster",
    "Connection",
    "Departure",
    "Event",
    "Histogram",
    "Lease",
    "LogEntry",
    "Node",
    "ObjectRow",
    "OtherObject",
    "Pod",
    "PodState",
    "Preemption",
    "Preview",
    "PriorityClass",
    "QueueEntry",
    "Reservation",
    "Sample",
    "SavedHeadroom",
    "Tally",
    "TopologyLink",
    "Worker",
    "Write",
    "rows_of",
]
