"""Asking a split question about a local cluster, on several cores if it is long enough to gain by that."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from itertools import starmap
from typing import Any

import click

from api.cli.sources import ClusterSource
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.kinds import from_stored
from scheduler_core.planning import registry
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.question import QuestionRequest, encode, from_json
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

    open_work = partial(_opened, source, _PortableWork(question.name, context.state, request), context.now)
    return question.combine(work, PartPool(open_work, processes).answer(parts, context.progress))


class _PortableWork:
    """A state and a request for a child process. A forked child shares them, and any other reads their JSON.

    Pickled objects would spell out their defaults, and so give new pods other names.
    """

    def __init__(self, name: str, state: ClusterState, request: QuestionRequest) -> None:
        self.name, self.state, self.request = name, state, request

    def __getstate__(self) -> tuple[str, list[tuple[str, bytes]], bytes]:
        objects = [(each.kind_id, encode(each)) for each in self.state.catalog]
        return self.name, objects, encode(self.request.normalized())

    def __setstate__(self, sent: tuple[str, list[tuple[str, bytes]], bytes]) -> None:
        self.name, objects, request = sent
        self.state = ClusterState(Catalog(starmap(from_stored, objects)))
        self.request = from_json(registry.get(self.name).request, request)


@contextmanager
def _opened(
    source: ClusterSource, work: _PortableWork, now: datetime
) -> Iterator[SplitQuestion[Any, Any, Any]]:
    """With a scheduler of the child's own, as plugins and extenders may hold connections."""
    with source.context_for(work.state, work.request, now=now) as context:
        yield registry.get(work.name).divide(context, work.request)
