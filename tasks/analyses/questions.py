"""Reading and answering a question about a stored cluster. Web threads and workers both come through here."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from threading import Event
from time import monotonic
from typing import Any

from scheduler_core.manifests import Bundle
from scheduler_core.objects.interrupts import Interrupted, check_interrupt, watching
from scheduler_core.planning.context import QuestionContext, open_context, version_for
from scheduler_core.planning.question import (
    Json,
    QuestionRequest,
    read_request,
    refusal,
    to_json,
    unwatched,
    within,
)
from scheduler_core.planning.registry import Question, RequestT
from scheduler_core.store import warm
from scheduler_core.store.models import Cluster
from scheduler_core.store.warm import Snapshot
from tasks import clusters, schedulers


class QuestionInterrupted(Interrupted):
    """Stops a question that is cancelled or has run out of time."""


class ProgressWatch:
    """A question's progress callback. Given to `context_for`, it also stops the question when it must end."""

    def __init__(self, seconds: float, stopping: Event | None = None) -> None:
        self.steps = (0, 0)
        self.cancelled = False
        self._stopping = stopping or Event()
        self._deadline = monotonic() + seconds

    def __call__(self, done: int, total: int) -> None:
        self.steps = (done, total)
        check_interrupt()

    def check(self, creating: int = 0) -> None:
        if self.cancelled or self._stopping.is_set() or monotonic() > self._deadline:
            raise QuestionInterrupted


def read(cluster: Cluster, question: Question[RequestT, Any], document: object) -> RequestT:
    """A user's JSON as a request for this cluster, validated and free of secrets. Raises InputError."""
    if isinstance(document, dict) and document.get("manifests") == [] and document.get("unknowns"):
        # The client read manifests, and all were unknown. Without any, it would be about the pending pods.
        document = document | {"manifests": Bundle()}
    return read_request(question.request, document, hash_key=clusters.hash_key(cluster))


def require_known(cluster: Cluster) -> None:
    """A live cluster that was never read only looks empty, so no question about it has an answer."""
    if cluster.unread:
        why = "; ".join(cluster.cautions)
        raise refusal("", f"{cluster.name} has not been read yet, so nothing can be asked about it: {why}")


def check_version(cluster: Cluster, request: QuestionRequest) -> None:
    """Refuses bad feature gates now, for a question that a worker will answer later."""
    if request.feature_gates:
        version_for(warm.catalog(cluster), request)


@contextmanager
def context_for(
    cluster: Cluster,
    snapshot: Snapshot,
    request: QuestionRequest | None = None,
    progress: ProgressWatch | None = None,
    **fields: Any,
) -> Iterator[QuestionContext]:
    """The context for a question about a snapshot. It warns if a real cluster's data is stale or partial."""
    if request is not None:
        require_known(cluster)
    with (
        open_context(
            snapshot.state,
            snapshot.config,
            request,
            partial(schedulers.build, seed=cluster.seed),
            now=snapshot.now,
            progress=progress or unwatched,
            revision=snapshot.revision,
            warnings=tuple(cluster.cautions),
            **fields,
        ) as context,
        watching(progress.check) if progress else nullcontext(),
    ):
        yield context


def storable(request: QuestionRequest) -> tuple[Json, Json | None]:
    """The JSON of a request, and apart from it its scheduler configuration. Raises InputError."""
    request = request.normalized()
    own = [] if request.config is None else [("config", request.config)]
    for field, config in (*own, *request.other_configs()):
        with within(field):
            schedulers.check_storable(config)
    document = to_json(request)
    return document, document.pop("config", None)
