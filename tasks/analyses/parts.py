"""The rows of an analysis that is split. Any worker may claim one, and only a claim's holder may answer it.

While it has parts to answer, the analysis is running and nobody holds its own claim.
"""

import zlib
from typing import Any, cast

from django.db.models import F, Q, QuerySet, Subquery, Sum
from django.db.models.functions import Greatest

from scheduler_core.planning.splitting import SplitQuestion
from scheduler_core.store import leases
from scheduler_core.store.models import Analysis, AnalysisPart


def create(job: Analysis, own: QuerySet[Analysis], work: SplitQuestion[Any, Any, Any]) -> bool:
    """Exchanges the claim on the job for its parts. False if that claim is lost.

    It stores all that makes another worker's context equal to this one.
    """
    context, parts = work.context, work.parts()
    fixed = {"revision": context.revision, "asked_at": context.now, "cautions": list(context.warnings)}
    progress = {"done": 0, "total": sum(map(work.steps, parts))}
    with leases.locked(job.cluster_id):
        if not leases.ANALYSES.release(own, tries=F("tries") - 1, **fixed, **progress):
            return False
        AnalysisPart.objects.bulk_create(
            AnalysisPart(analysis=job, start=each.start, stop=each.stop) for each in parts
        )
    return True


def due() -> QuerySet[AnalysisPart]:
    return AnalysisPart.objects.filter(Q(claim="") | leases.ANALYSIS_PARTS.expired(), answer=None)


def claim(job: Analysis) -> AnalysisPart | None:
    """Takes the job's first part that is due."""
    holder, rows = leases.new_holder_name(), due().filter(analysis=job)
    while pk := rows.order_by("start").values_list("pk", flat=True).first():
        if leases.ANALYSIS_PARTS.take(rows.filter(pk=pk), holder, tries=F("tries") + 1, done=0) and (
            part := leases.ANALYSIS_PARTS.held_by(holder).filter(pk=pk).first()
        ):
            return part
    return None


def held(part: AnalysisPart) -> QuerySet[AnalysisPart]:
    """The part's row, for as long as the claim that it was read with is the current one."""
    return leases.ANALYSIS_PARTS.held_by(part.claim).filter(pk=part.pk)


def store(part: AnalysisPart, answer: bytes, steps: int) -> None:
    leases.ANALYSIS_PARTS.release(held(part), answer=zlib.compress(answer, 1), done=steps)


def hand_back(part: AnalysisPart) -> None:
    leases.ANALYSIS_PARTS.release(held(part), tries=F("tries") - 1, done=0)


def record_progress(job: Analysis, seconds: float) -> None:
    steps = job.parts.values("analysis").annotate(steps=Sum("done")).values("steps")
    running = Analysis.objects.filter(pk=job.pk, state=Analysis.State.RUNNING)
    running.update(done=Subquery(steps), seconds=Greatest("seconds", seconds))


def answers(job: Analysis) -> list[bytes]:
    """Of a job whose parts are all answered. Empty once it has ended."""
    stored = job.parts.order_by("start").values_list("answer", flat=True)
    return [zlib.decompress(cast(bytes, each)) for each in stored]


def drop_finished() -> None:
    """Deletes the parts of analyses that have ended. A worker that holds one stops at its next report."""
    AnalysisPart.objects.exclude(analysis__state__in=Analysis.UNFINISHED).delete()
