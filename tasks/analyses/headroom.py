"""Saved capacity questions, measured again after their cluster changes."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from scheduler_core.planning.capacity.question import QUESTION, CapacityRequest, CapacityResult
from scheduler_core.planning.question import from_json, refusal, to_json
from scheduler_core.store import past
from scheduler_core.store.models import Cluster, SavedHeadroom
from tasks.analyses import questions
from tasks.analyses.questions import ProgressWatch, QuestionInterrupted
from tasks.analyses.running import result_or_error, stopping
from tasks.waking import wake_analyst

MAX_PER_CLUSTER = 100

_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_NO_ANSWER = {
    **dict.fromkeys(("count", "exact", "ok", "unknowns")),
    **dict.fromkeys(("verdict", "bottleneck", "error"), ""),
}


def save(cluster: Cluster, name: str, request: CapacityRequest) -> tuple[SavedHeadroom, bool]:
    """Makes or replaces the question of this name, and says whether it is new. Raises InputError."""
    if not _NAME.fullmatch(name):
        raise refusal(
            "name", "use up to 63 lower-case letters, digits and hyphens, with no hyphen at either end"
        )
    (stored, config), now = questions.storable(request), timezone.now()
    if config is not None:
        raise refusal("config", "a saved question is measured under the cluster's own configuration")
    questions.check_version(cluster, request)
    if cluster.saved_headroom.exclude(name=name).count() >= MAX_PER_CLUSTER:
        raise refusal("", f"a cluster keeps at most {MAX_PER_CLUSTER} saved questions")
    fresh = {"request": stored, "saved_at": now, "due_at": now, "revision": None, "measured_at": None}
    saved = cluster.saved_headroom.update_or_create(name=name, defaults=fresh | _NO_ANSWER)
    transaction.on_commit(wake_analyst)
    return saved


def due() -> QuerySet[SavedHeadroom]:
    stale = Q(revision=None) | Q(revision__lt=F("cluster__revision"))
    return SavedHeadroom.objects.filter(stale, due_at__lte=timezone.now())


def refresh_next() -> bool:
    """Measures the question that has been due longest. False if none is."""
    if (saved := due().select_related("cluster").order_by("due_at").first()) is None:
        return False
    unedited = SavedHeadroom.objects.filter(pk=saved.pk, saved_at=saved.saved_at)
    if unedited.filter(due_at=saved.due_at).update(due_at=_next_time()):
        with suppress(QuestionInterrupted, Cluster.DoesNotExist):
            unedited.update(**_measure(saved), measured_at=timezone.now(), due_at=_next_time())
    return True


def _measure(saved: SavedHeadroom) -> dict[str, Any]:
    watch = ProgressWatch(settings.ANALYSIS_SECONDS, stopping)
    snapshot = past.snapshot_at(saved.cluster)

    def ask() -> CapacityResult:
        request = from_json(CapacityRequest, saved.request)
        with questions.context_for(saved.cluster, snapshot, request, progress=watch) as context:
            return QUESTION.ask(context, request)

    result = result_or_error(ask)
    if isinstance(result, str):
        return {**_NO_ANSWER, "revision": snapshot.revision, "error": result}
    kept = ("revision", "count", "exact", "ok", "verdict", "unknowns")
    figures = {field: to_json(getattr(result, field)) for field in kept}
    return {**_NO_ANSWER, **figures, "bottleneck": result.bottleneck.summary if result.bottleneck else ""}


def _next_time() -> datetime:
    return timezone.now() + timedelta(seconds=settings.HEADROOM_SECONDS)
