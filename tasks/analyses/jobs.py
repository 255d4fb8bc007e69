"""What front doors do with analyses: ask, read and cancel. The row is the job."""

import zlib
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from scheduler_core.objects.errors import InputError
from scheduler_core.planning import registry
from scheduler_core.planning.afterwards import NodeAfterwards, nodes_afterwards
from scheduler_core.planning.question import Json, QuestionResult, encode, from_json, refusal
from scheduler_core.planning.registry import Question, RequestT
from scheduler_core.store import past
from scheduler_core.store.leases import live_workers
from scheduler_core.store.models import Analysis, Cluster
from scheduler_core.store.models.dashboard import new_code
from tasks.analyses import parts, questions
from tasks.app import ANALYSIS
from tasks.waking import wake_analyst

KEPT_PER_CLUSTER = 200
"""Of finished jobs, and as many of shared results."""
SHARED_FOR = timedelta(days=30)
MAX_SHARED_REQUEST_BYTES = 2**20
MAX_VERDICTS = 500_000
"""Pods times nodes that a saved result may explain. It is read back whole, so it is kept small."""
_CALLERS_SHARE = 4


class BacklogError(Exception):
    """Too many analyses are waiting."""


class NotApplicableError(InputError):
    """The analysis holds nothing that this cluster can take."""


def submit(
    cluster: Cluster,
    question: Question[RequestT, Any],
    request: RequestT,
    asked_by: str,
    revision: int | None,
) -> Analysis:
    """Stores a job, and wakes a worker for it. Raises InputError or BacklogError."""
    questions.require_known(cluster)
    stored, config = questions.storable(request)
    if revision is not None:
        past.check(cluster, revision)
    else:
        questions.check_version(cluster, request)
    _check_backlog(asked_by)
    trim(cluster)
    job = cluster.analyses.create(
        question=question.name,
        request=stored,
        config=config,
        revision=revision,
        # The form reopens with this, as `revision` later becomes the one answered.
        form_inputs={"revision": "" if revision is None else str(revision)},
        asked_by=asked_by,
    )
    transaction.on_commit(wake_analyst)
    return job


def _check_backlog(asked_by: str) -> None:
    waiting = Analysis.objects.filter(state=Analysis.State.WAITING)
    own = waiting.filter(asked_by=asked_by).count()
    if own >= max(settings.WAITING_ANALYSES // _CALLERS_SHARE, 1):
        raise BacklogError(f"Too many of your analyses are waiting ({own}). Let one start, or cancel one.")
    if waiting.count() >= settings.WAITING_ANALYSES:
        raise BacklogError("Too many analyses are waiting (STOWAGE_WAITING_ANALYSES).")


def share(
    cluster: Cluster,
    question: Question[RequestT, Any],
    request: RequestT,
    asked_by: str,
    ask: Callable[[], QuestionResult],
) -> Analysis:
    """Stores the result of `ask` as a finished analysis, with a code for its link. Raises InputError."""
    stored, config = questions.storable(request)
    if len(encode(stored)) > MAX_SHARED_REQUEST_BYTES:
        raise refusal("", "a saved question holds up to 1 MiB of objects; ask this one on the command line")
    started = timezone.now()
    row = cluster.analyses.create(
        code=new_code(),
        question=question.name,
        request=stored,
        config=config,
        asked_by=asked_by,
        created_at=started,
        started_at=started,
        **finished_with(ask(), brief=True),
    )
    trim(cluster)
    return row


def finished_with(result: QuestionResult, *, brief: bool = False) -> dict[str, Any]:
    """The fields of an analysis that has this result."""
    return {
        "state": Analysis.State.DONE,
        "ok": result.ok,
        "verdict": result.verdict,
        "revision": result.revision,
        "result": zlib.compress(encode(result.for_saving(brief=brief)), 1),
        "nodes": zlib.compress(encode(nodes_afterwards(result.states)), 1) if result.states else None,
        "finished_at": timezone.now(),
    }


def request_of(job: Analysis) -> Any:
    """The question's request struct, with the job's configuration."""
    return from_json(registry.get(job.question).request, job.request | {"config": job.config})


def result_of(job: Analysis) -> Any:
    """The question's result struct, or None if the job has no result."""
    kind = registry.get(job.question).result
    return None if job.result is None else from_json(kind, zlib.decompress(job.result))


def nodes_of(job: Analysis) -> list[NodeAfterwards] | None:
    """None if the result has no map, or was saved without the state afterwards."""
    return None if job.nodes is None else from_json(list[NodeAfterwards], zlib.decompress(job.nodes))


def result_json(job: Analysis) -> Json | None:
    if job.result is None:
        return None
    saved = from_json(Json, zlib.decompress(job.result))
    # A result that was saved in format 1 has none of these fields.
    return {"verdict": "yes" if saved["ok"] else "no", "unknowns": [], "kubernetes_version": "1.34"} | saved


def note_on(job: Analysis) -> str:
    """Says so if the job is unfinished and no worker runs that could answer it."""
    if job.finished or any(ANALYSIS in worker.roles for worker in live_workers()):
        return ""
    ending = " yet." if settings.EMBEDDED else ": start `stowage run analysis`."
    return f"No analysis worker is running{ending}"


def cancel(job: Analysis) -> None:
    """Cancels the job, unless it has finished. Its worker stops at its next step."""
    unfinished = Analysis.objects.filter(pk=job.pk, state__in=Analysis.UNFINISHED)
    unfinished.update(state=Analysis.State.CANCELLED, claim="", finished_at=timezone.now())
    parts.drop_finished()


def trim(cluster: Cluster) -> None:
    """Jobs and shared results are counted apart, so that many jobs cannot push out a link."""
    for is_job, kept_for in ((True, timedelta(hours=settings.ANALYSIS_HOURS)), (False, SHARED_FOR)):
        finished = cluster.analyses.filter(code__isnull=is_job).exclude(state__in=Analysis.UNFINISHED)
        finished.filter(finished_at__lt=timezone.now() - kept_for).delete()
        for newest_dropped in finished.order_by("-id").values_list("id", flat=True)[KEPT_PER_CLUSTER:][:1]:
            finished.filter(id__lte=newest_dropped).delete()
