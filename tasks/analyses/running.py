"""Claiming an analysis and answering it. A claim runs out if its worker dies, and another takes the row."""

import logging
import threading
from collections.abc import Callable
from typing import Any

from django import db
from django.conf import settings
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from scheduler_core.objects.errors import InputError
from scheduler_core.planning import registry
from scheduler_core.planning.question import QuestionResult
from scheduler_core.planning.registry import ResultT
from scheduler_core.store import leases, past
from scheduler_core.store.models import Analysis, Cluster
from tasks.analyses import jobs, questions
from tasks.analyses.questions import ProgressWatch, QuestionInterrupted
from tasks.chores import repeating

logger = logging.getLogger(__name__)

State = Analysis.State
MAX_TRIES = 3
REPORT_SECONDS = 0.25

stopping = threading.Event()
"""Set when the worker is told to stop."""


def result_or_error(ask: Callable[[], ResultT]) -> ResultT | str:
    """The result, or why there is none. Only a stop, or the database's failure, is raised."""
    try:
        return ask()
    except (InputError, Cluster.DoesNotExist) as error:
        return str(error)
    except QuestionInterrupted:
        if stopping.is_set():
            raise
        return f"It was stopped after {settings.ANALYSIS_SECONDS:,} seconds (STOWAGE_ANALYSIS_SECONDS)."
    except (db.OperationalError, db.InterfaceError):
        raise
    except Exception:
        logger.exception("An analysis failed")
        return "The analysis failed. The worker's log has the cause."


def due() -> QuerySet[Analysis]:
    return Analysis.objects.filter(
        Q(state=State.WAITING) | Q(state=State.RUNNING) & leases.ANALYSES.expired()
    )


def run_next() -> bool:
    """Answers the oldest analysis that is due. False if there is none."""
    if (job := _claim()) is None:
        return False
    own = leases.ANALYSES.held_by(job.claim).filter(pk=job.pk, state=State.RUNNING)
    if job.tries > MAX_TRIES:
        error = f"Its worker died {MAX_TRIES} times while answering it, perhaps for lack of memory."
        outcome = _ending(error)
    else:
        outcome = _answer(job, own)
    leases.ANALYSES.release(own, **outcome)
    return True


def _claim() -> Analysis | None:
    claim = leases.new_holder_name()
    taken = {"state": State.RUNNING, "tries": F("tries") + 1, "done": 0, "total": 0}
    while pk := due().order_by("id").values_list("pk", flat=True).first():
        if leases.ANALYSES.take(due().filter(pk=pk), claim, **taken, started_at=timezone.now()) and (
            job := leases.ANALYSES.held_by(claim).select_related("cluster").filter(pk=pk).first()
        ):
            return job
    return None


def _answer(job: Analysis, own: QuerySet[Analysis]) -> dict[str, Any]:
    watch = ProgressWatch(settings.ANALYSIS_SECONDS, stopping)

    def ask() -> QuestionResult:
        request, snapshot = jobs.request_of(job), past.snapshot_at(job.cluster, job.revision)
        with questions.context_for(
            job.cluster, snapshot, request, progress=watch, max_verdicts=jobs.MAX_VERDICTS
        ) as context:
            result: QuestionResult = registry.get(job.question).ask(context, request)
        return result

    def report() -> None:
        done, total = watch.steps
        watch.cancelled = not leases.ANALYSES.renew(own, done=done, total=total)

    try:
        # On a thread of its own, so that a long step cannot lose the claim.
        with repeating(report, REPORT_SECONDS, delay=REPORT_SECONDS):
            result = result_or_error(ask)
        done, total = watch.steps
        done = done if isinstance(result, str) else max(done, total)
        return _ending(result) | {"done": done, "total": total}
    except QuestionInterrupted:
        return {"state": State.WAITING, "tries": job.tries - 1, "done": 0, "total": 0, "started_at": None}


def _ending(result: QuestionResult | str) -> dict[str, Any]:
    if isinstance(result, str):
        return {"state": State.FAILED, "error": result, "finished_at": timezone.now()}
    return jobs.finished_with(result)
