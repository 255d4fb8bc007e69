"""What a question is asked of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.planning.question import Progress, unwatched
from scheduler_core.state import ClusterState

SchedulerFactory = Callable[[Mapping[str, Any] | None], Scheduler]


@dataclass(frozen=True)
class QuestionContext:
    """Everything that a question depends on besides its request. A question changes only forks of `state`."""

    state: ClusterState
    scheduler: Scheduler
    now: datetime
    progress: Progress = unwatched
    revision: int = 0
    warnings: tuple[str, ...] = ()
    """What every answer must say about this cluster, for example that its data is stale."""
    make_scheduler: SchedulerFactory | None = None
    """Makes a scheduler for another configuration, with the extenders that the caller allows."""
