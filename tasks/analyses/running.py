"""Claiming an analysis and answering it. A claim runs out if its worker dies, and another takes the row.

A long question that can be split is claimed twice: to divide it into parts, and to combine their answers.
"""

import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from time import monotonic
from typing import Any, TypeVar

from django import db
from django.conf import settings
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from scheduler_core.objects.caching import cached_property
from scheduler_core.objects.errors import InputError
from scheduler_core.planning import registry
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.question import QuestionResult
from scheduler_core.planning.splitting import MAX_TRIES, SplitQuestion
from scheduler_core.store import leases, past
from scheduler_core.store.models import Analysis, AnalysisPart, Cluster
from tasks.analyses import jobs, parts, questions
from tasks.analyses.questions import ProgressWatch, QuestionInterrupted
from tasks.app import ANALYSIS
from tasks.chores import repeating
from tasks.waking import wake_analyst

T = TypeVar("T")

logger = logging.getLogger(__name__)

State = Analysis.State
REPORT_SECONDS = 0.25
_DIED = f"Its worker died {MAX_TRIES} times while answering it, perhaps for lack of memory."

stopping = threading.Event()
"""Set when the worker is told to stop."""
_in_hand: set[int] = set()
"""The analyses that this process works on. Its threads share one core, so a second would be no help."""
_choosing = threading.Lock()


def result_or_error(ask: Callable[[], T]) -> T | str:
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
    """Those that wait, have lost their worker, or have all their parts answered."""
    own = AnalysisPart.objects.filter(analysis=OuterRef("pk"))
    # An UPDATE that had to wait for the job to be divided sees its new row, but none of its parts.
    to_combine = Q(claim="") & Exists(own) & ~Exists(own.filter(answer=None))
    return Analysis.objects.filter(
        Q(state=State.WAITING) | Q(state=State.RUNNING) & (leases.ANALYSES.expired() | to_combine)
    )


def needing_help() -> QuerySet[Analysis]:
    """Those with a part that nobody works on."""
    return Analysis.objects.filter(Exists(parts.due().filter(analysis=OuterRef("pk"))), state=State.RUNNING)


def run_next() -> bool:
    """Works on the oldest analysis that is due, or else helps with one. False if there is nothing to do."""
    with ExitStack() as stack:
        with _choosing:
            claimed = _claim(due().exclude(pk__in=_in_hand))
            if not (job := claimed or _oldest(needing_help().exclude(pk__in=_in_hand))):
                return False
            _in_hand.add(job.pk)
            stack.callback(_in_hand.discard, job.pk)
        run = AnalysisRun(job, stack)
        # On a thread of its own, so that a long step cannot lose the claim.
        stack.enter_context(repeating(run.report, REPORT_SECONDS, delay=REPORT_SECONDS))
        if claimed:
            run.answer(claimed)
        if job.asked_at:
            run.answer_parts(helping=not claimed)
    return True


def _oldest(rows: QuerySet[Analysis]) -> Analysis | None:
    return rows.select_related("cluster").order_by("id").first()


def _claim(rows: QuerySet[Analysis]) -> Analysis | None:
    claim, started_at = leases.new_holder_name(), Coalesce("started_at", timezone.now())
    taken = {"state": State.RUNNING, "tries": F("tries") + 1, "started_at": started_at}
    while pk := rows.order_by("id").values_list("pk", flat=True).first():
        if leases.ANALYSES.take(rows.filter(pk=pk), claim, **taken) and (
            job := _oldest(leases.ANALYSES.held_by(claim).filter(pk=pk))
        ):
            return job
    return None


class AnalysisRun:
    """One thread's work on one analysis. It sets the question up once, however many parts it answers."""

    def __init__(self, job: Analysis, stack: ExitStack) -> None:
        self._job, self._stack = job, stack
        self._started = monotonic() - job.seconds
        self._watch = ProgressWatch(settings.ANALYSIS_SECONDS - job.seconds, stopping)
        self._renew: Callable[[], int] | None = None
        self._reporting = threading.Lock()

    def report(self) -> None:
        """Renews the claim in hand and stores the progress. It stops the work if the claim is lost."""
        with self._reporting:
            if self._renew and not self._renew():
                self._watch.cancelled = True

    def answer(self, job: Analysis) -> None:
        """Does what a claimed job needs: answers it, divides it, or combines its parts."""
        own = leases.ANALYSES.held_by(job.claim).filter(pk=job.pk, state=State.RUNNING)

        def progress() -> dict[str, int]:
            return {} if job.asked_at else dict(zip(("done", "total"), self._watch.steps, strict=True))

        def renew() -> int:
            return leases.ANALYSES.renew(own, **progress())

        try:
            result = _DIED if job.tries > MAX_TRIES else self._holding(renew, lambda: self._result(job))
        except QuestionInterrupted:
            anew = {} if job.asked_at else {"state": State.WAITING, "done": 0, "total": 0, "started_at": None}
            leases.ANALYSES.release(own, tries=job.tries - 1, **anew)
            return
        if result is None:
            with suppress(Cluster.DoesNotExist):
                self._divide(own)
            return
        steps = {"done": job.done, "total": job.total} | progress()
        if not isinstance(result, str):
            steps["done"] = max(steps.values())
        leases.ANALYSES.release(own, **_ending(result), **steps)
        if job.asked_at:
            parts.drop_finished()

    def answer_parts(self, helping: bool) -> None:
        """Until none is due, and then combines if all are answered. A helper gives way to a waiting job."""
        waiting = Analysis.objects.filter(state=State.WAITING)
        while part := parts.claim(self._job):
            if not self._answer_part(part) or (helping and waiting.exists()):
                return
        if not stopping.is_set() and (job := _claim(due().filter(pk=self._job.pk))):
            self.answer(job)

    def _result(self, job: Analysis) -> QuestionResult | None:
        """None for a question that is to be divided."""
        question = registry.get(job.question)
        result: QuestionResult | None = None
        if not question.split:
            result = question.ask(self._context, self._request)
        elif job.asked_at:
            if not (answers := parts.answers(job)):
                raise QuestionInterrupted  # It was cancelled, or another worker has combined them.
            result = question.combine(self._work, answers)
        elif len(whole := self._work.parts()) == 1:
            result = question.combine(self._work, map(self._work.answer_part, whole))
        return result

    def _divide(self, own: QuerySet[Analysis]) -> None:
        if parts.create(self._job, own, self._work):
            self._job.asked_at = self._context.now
            for worker in leases.live_workers():
                if ANALYSIS in worker.roles:
                    wake_analyst(worker.name)

    def _answer_part(self, part: AnalysisPart) -> bool:
        """Returns whether to go on with the next."""
        pieces = range(part.start, part.stop)

        def renew() -> int:
            renewed = leases.ANALYSIS_PARTS.renew(parts.held(part), done=self._watch.steps[0])
            parts.record_progress(self._job, monotonic() - self._started)
            return renewed

        def ask() -> bytes:
            work = self._work
            self._watch(0, 0)
            return work.answer_part(pieces)

        try:
            answer = _DIED if part.tries > MAX_TRIES else self._holding(renew, ask)
        except QuestionInterrupted:
            parts.hand_back(part)
            return False
        if isinstance(answer, str):
            # Work that was stopped because its claim was lost must not fail the analysis.
            job = Analysis.objects.filter(Exists(parts.held(part)), pk=self._job.pk, state=State.RUNNING)
            job.update(**_ending(answer))
            parts.drop_finished()
            return False
        parts.store(part, answer, self._work.steps(pieces))
        parts.record_progress(self._job, monotonic() - self._started)
        return True

    def _holding(self, renew: Callable[[], int], ask: Callable[[], T]) -> T | str:
        """Asks, while `report` renews a claim."""
        self._watch.steps, self._watch.cancelled, self._renew = (0, 0), False, renew
        try:
            return result_or_error(ask)
        finally:
            with self._reporting:
                self._renew = None

    @cached_property
    def _request(self) -> Any:
        return jobs.request_of(self._job)

    @cached_property
    def _context(self) -> QuestionContext:
        job = self._job
        snapshot = past.snapshot_at(job.cluster, job.revision)
        context = self._stack.enter_context(
            questions.context_for(
                job.cluster, snapshot, self._request, progress=self._watch, max_verdicts=jobs.MAX_VERDICTS
            )
        )
        return (
            replace(context, now=job.asked_at, warnings=tuple(job.cautions or ()))
            if job.asked_at
            else context
        )

    @cached_property
    def _work(self) -> SplitQuestion[Any, Any, Any]:
        return registry.get(self._job.question).divide(self._context, self._request)


def _ending(result: QuestionResult | str) -> dict[str, Any]:
    if isinstance(result, str):
        return {"state": State.FAILED, "error": result, "finished_at": timezone.now()}
    return jobs.finished_with(result)
