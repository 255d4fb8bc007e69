"""Asking a split question about a local cluster, on several cores if it is long enough to gain by that."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import Any

import click

from api.cli.sources import ClusterSource
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.meta import KubeObject
from scheduler_core.planning import registry
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.question import QuestionRequest
from scheduler_core.planning.registry import Question, RequestT, ResultT
from scheduler_core.planning.splitting import SplitQuestion
from scheduler_core.state import ClusterState

_MOST_BY_DEFAULT = 4
"""Each process may come to hold a copy of the cluster."""
_COST_PER_PROCESS = 2000
"""In pods placed. With less to do, a process would not earn back its start."""

PROCESSES_OPTION = click.Option(
    ["--processes"],
    type=click.IntRange(1, 60),
    metavar="N",
    help=f"Share the work among N processes. By default a long question uses up to {_MOST_BY_DEFAULT} cores.",
)


def ask_in_parts(
    question: Question[RequestT, ResultT],
    source: ClusterSource,
    context: QuestionContext,
    request: RequestT,
    processes: int | None,
) -> ResultT:
    work = question.divide(context, request)
    parts = work.parts()
    if processes is None:
        processes = min(os.cpu_count() or 1, _MOST_BY_DEFAULT, sum(work.costs()) // _COST_PER_PROCESS)
    # Several processes would mix up the lines of --verbose.
    if min(processes, len(parts)) < 2 or source.verbose:
        return question.combine(work, [work.answer_part(range(parts[-1].stop))])

    from api.cli.processes import PartPool

    open_work = partial(_opened, question.name, source, _PortableState(context.state), request, context.now)
    return question.combine(work, PartPool(open_work, processes).answer(parts, context.progress))


class _PortableState:
    """A state for a child process. A forked child shares it, and any other builds it from the objects."""

    def __init__(self, state: ClusterState) -> None:
        self.state = state

    def __getstate__(self) -> list[KubeObject]:
        return list(self.state.catalog)

    def __setstate__(self, objects: list[KubeObject]) -> None:
        self.state = ClusterState(Catalog(objects))


@contextmanager
def _opened(
    name: str, source: ClusterSource, cluster: _PortableState, request: QuestionRequest, now: datetime
) -> Iterator[SplitQuestion[Any, Any, Any]]:
    """With a scheduler of the child's own, as plugins and extenders may hold connections."""
    with source.context_for(cluster.state, request, now=now) as context:
        yield registry.get(name).divide(context, request)
