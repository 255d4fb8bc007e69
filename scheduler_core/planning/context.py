"""What a question is asked of."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Self

from scheduler_core.engine import Scheduler, make_scheduler
from scheduler_core.planning.question import Progress, QuestionRequest, unwatched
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
    max_verdicts: int | None = None
    """The most pods times nodes that an answer may explain."""
    make_scheduler: SchedulerFactory = make_scheduler
    """Makes a scheduler with the extenders that the caller allows. Given None, one like `scheduler`."""

    def fork(self, **changes: Any) -> Self:
        """A copy whose state may be changed freely."""
        return replace(self, state=self.state.fork(), **changes)


@contextmanager
def open_context(
    state: ClusterState,
    cluster_config: Mapping[str, Any] | None,
    request: QuestionRequest | None,
    build: SchedulerFactory,
    **fields: Any,
) -> Iterator[QuestionContext]:
    """The context for a request. `fields` are its other fields, `now` among them.

    The configuration is the request's own, or else one among its manifests, or else the cluster's.
    """
    own = request.normalized().config if request else None
    config = cluster_config if own is None else own
    with build(config) as scheduler:
        yield QuestionContext(
            state, scheduler, make_scheduler=lambda other: build(config if other is None else other), **fields
        )
