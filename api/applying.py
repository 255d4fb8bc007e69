"""Carrying an answer out in a sandbox, whole or not at all: a rebalancing plan, or a what-if's changes."""

from datetime import datetime

from django.db import transaction
from django.utils import timezone
from msgspec import UNSET
from msgspec.structs import replace

from api.questions import timed_context
from scheduler_core.controllers import Plan
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.errors import Problem
from scheduler_core.planning.rebalance.applying import plan_changes
from scheduler_core.planning.rebalance.plan import RebalanceResult
from scheduler_core.planning.what_if.question import QUESTION
from scheduler_core.planning.what_if.submitting import outcome_in_words, plan_submission, written_refs
from scheduler_core.store import past, warm
from scheduler_core.store.conflicts import ChangedError, Seen, require_unchanged
from scheduler_core.store.models import Analysis, Cluster
from scheduler_core.store.models.analyses import AppliedAnalysis
from tasks import clusters
from tasks.analyses import jobs
from tasks.analyses.jobs import NotApplicableError

_TOO_SLOW = "submit it in smaller parts"


class AlreadyAppliedError(NotApplicableError):
    """The answer has been carried out in this sandbox."""


def apply(
    job: Analysis, by: str, fork: str = "", overwrite: int | None = None
) -> tuple[Cluster, clusters.Applied]:
    """Carries the answer out in its cluster, or in a new fork of the revision answered, and records that.

    A what-if raises ChangedError if the cluster has changed in a way that matters. `overwrite` is a later
    revision whose changes the caller has seen, and means to overwrite.
    """
    cluster, result = job.cluster, jobs.result_of(job)
    is_plan = isinstance(result, RebalanceResult)
    if not (is_plan or (result is not None and is_submittable(job))):
        message = "only a finished rebalancing plan, or a what-if that changes something, can be applied"
        raise NotApplicableError(Problem(message))
    if not fork and cluster.kind != Cluster.Kind.SANDBOX:
        raise NotApplicableError(Problem(f"{cluster.name} is not a sandbox; apply the answer to a fork"))
    if not fork:
        _require_first_time(job, cluster)
    revision, seen, ahead = result.revision, None, None
    if not is_plan:
        is_past = bool(fork) and revision >= past.oldest_revision(cluster)
        seen = None if is_past else _checked(job, overwrite)
        # Playing a what-if may take long, so it is done before the lock is taken.
        snapshot = past.snapshot_at(cluster, revision if is_past else None)
        revision, ahead = snapshot.revision, _submission(job, snapshot._replace(now=timezone.now()))

    def planner(catalog: Catalog, now: datetime) -> Plan:
        _require_first_time(job, target)
        if ahead is None:
            with clusters.scheduler_for(target, job.config) as scheduler:
                return plan_changes(catalog, result, scheduler, now=now)
        locked = warm.snapshot(target)
        return ahead if fork or locked.revision == revision else _submission(job, locked)

    warm.catalog(cluster)
    # In one transaction, so that a fork's pending pods cannot take the room first.
    with transaction.atomic():
        target = clusters.fork(cluster, fork, revision) if fork else cluster
        config = UNSET if is_plan or job.config is None else job.config
        applied = clusters.edit(target, planner, config=config, seen=None if fork else seen)
        job.applications.create(target=target, name=target.name, revision=applied.revision, applied_by=by)
    return target, applied


def is_submittable(job: Analysis) -> bool:
    """Whether it is a what-if with something to submit. One about the pending pods alone has nothing."""
    request = job.request if job.question == QUESTION.name else {}
    return bool(
        request.get("manifests") or request.get("removed") or request.get("scenario", {}).get("changes")
    )


def overwritten(job: Analysis) -> list[Problem]:
    """What submitting a what-if would overwrite: the changes to its objects since it was answered."""
    try:
        require_unchanged(job.cluster, _seen(job, None), config=job.config is not None)
    except ChangedError as error:
        return list(error.problems)
    return []


def _submission(job: Analysis, snapshot: warm.Snapshot) -> Plan:
    request = jobs.request_of(job)
    with timed_context(job.cluster, snapshot, QUESTION.name, request, advice=_TOO_SLOW) as context:
        return plan_submission(context, request)


def _seen(job: Analysis, overwrite: int | None) -> Seen:
    revision = (job.revision or 0) if overwrite is None else overwrite
    return Seen(revision, written_refs(jobs.request_of(job)))


def _checked(job: Analysis, overwrite: int | None) -> Seen:
    """Raises ChangedError if the what-if's objects have changed, or if it would now end another way."""
    cluster, seen, request = job.cluster, _seen(job, overwrite), jobs.request_of(job)
    require_unchanged(cluster, seen, config=job.config is not None)
    if overwrite is None and cluster.revision != job.revision:
        brief = replace(request, fixes=False, explain=False)
        with timed_context(
            cluster, warm.snapshot(cluster), QUESTION.name, brief, advice=_TOO_SLOW
        ) as context:
            now = outcome_in_words(QUESTION.ask(context, brief))
        if now != (then := outcome_in_words(jobs.result_of(job))):
            message = f"{cluster.name} has changed since revision {job.revision}, and so has the answer"
            raise ChangedError(Problem(f"{message}. It was: {then}. It is now: {now}."))
    return seen


def _require_first_time(job: Analysis, target: Cluster) -> None:
    # A fix is asked anew each time that it is applied, so equal questions of one revision count as one.
    earlier = AppliedAnalysis.objects.filter(
        target=target, analysis__cluster=job.cluster, analysis__revision=job.revision
    )
    for each in earlier.select_related("analysis").defer("analysis__result", "analysis__nodes"):
        if each.analysis_id == job.pk or (each.analysis.request, each.analysis.config) == (
            job.request,
            job.config,
        ):
            message = f"this was applied to {target.name} already, in revision {each.revision}"
            raise AlreadyAppliedError(Problem(f"{message}, so it is out of date there"))
