"""Carrying an answer out in a sandbox, whole or not at all: a rebalancing plan, or a what-if's changes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import datetime
from functools import partial
from time import monotonic
from typing import NamedTuple

from django.db import transaction
from django.utils import timezone
from msgspec import UNSET
from msgspec.structs import replace

from api.questions import timed_context
from scheduler_core.controllers import Plan
from scheduler_core.controllers.versions import plan_setting
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.cluster_version import version_of
from scheduler_core.objects.errors import Problem
from scheduler_core.planning.rebalance.applying import plan_changes
from scheduler_core.planning.rebalance.plan import RebalanceResult
from scheduler_core.planning.what_if.question import QUESTION
from scheduler_core.planning.what_if.submitting import outcome_in_words, plan_submission, written_refs
from scheduler_core.store import past, warm, writing
from scheduler_core.store.conflicts import ChangedError, Seen, require_unchanged
from scheduler_core.store.models import Analysis, Cluster
from scheduler_core.store.models.analyses import AppliedAnalysis
from tasks import clusters
from tasks.analyses import jobs
from tasks.analyses.jobs import NotApplicableError

_TOO_SLOW = "submit it in smaller parts"
_MAX_LOCKED_SECONDS = 3
"""A what-if that took longer is not played again under the lock, which on SQLite stops every other writer."""


class AlreadyAppliedError(NotApplicableError):
    """The answer has been carried out in this sandbox."""


class _Prepared(NamedTuple):
    """The revision that a copy starts from, and the function that changes the sandbox or the copy."""

    revision: int
    change: Callable[[Cluster], clusters.Applied]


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
    with nullcontext() if fork else _only_once(job):
        revision, change = _rebalancing(job, result) if is_plan else _submitting(job, bool(fork), overwrite)
        warm.catalog(cluster)  # Any slow loading happens before the lock is taken.
        # In one transaction, so that a fork's pending pods cannot take the room first.
        with transaction.atomic() if fork else writing.locked(cluster.pk):
            target = clusters.fork(cluster, fork, revision) if fork else cluster
            _require_first_time(job, target)
            applied = change(target)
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


def _rebalancing(job: Analysis, plan: RebalanceResult) -> _Prepared:
    def change(target: Cluster) -> clusters.Applied:
        with clusters.scheduler_for(target, job.config) as scheduler:
            return clusters.edit(target, lambda catalog, now: plan_changes(catalog, plan, scheduler, now=now))

    return _Prepared(plan.revision, change)


def _submitting(job: Analysis, is_copy: bool, overwrite: int | None) -> _Prepared:
    """Plays the what-if before the lock is taken, as that may take long."""
    cluster, seen = job.cluster, _seen(job, overwrite)
    is_past = is_copy and (job.revision or 0) >= past.oldest_revision(cluster)
    if not is_past:
        require_unchanged(cluster, seen, config=job.config is not None)
    snapshot = past.snapshot_at(cluster, job.revision if is_past else None)._replace(now=timezone.now())
    started = monotonic()
    ahead = _played(job, snapshot, overwrite)
    is_slow = monotonic() - started > _MAX_LOCKED_SECONDS

    def planner(catalog: Catalog, now: datetime) -> Plan:
        if is_copy or (locked := warm.snapshot(cluster)).revision == snapshot.revision:
            return ahead
        if is_slow:
            advice = "submit it again when the cluster is at rest, or submit it to a copy"
            raise NotApplicableError(Problem(f"{cluster.name} changed while this was worked out; {advice}"))
        return _played(job, locked, overwrite)

    config = UNSET if job.config is None else job.config
    change = partial(clusters.edit, planner=planner, config=config, seen=None if is_copy else seen)
    return _Prepared(snapshot.revision, change)


def _played(job: Analysis, snapshot: warm.Snapshot, overwrite: int | None) -> Plan:
    """Raises ChangedError if the what-if would now end another way, unless the caller accepts that."""
    cluster, request = job.cluster, replace(jobs.request_of(job), fixes=False, explain=False)
    with timed_context(cluster, snapshot, QUESTION.name, request, advice=_TOO_SLOW) as context:
        plan, result = plan_submission(context, request)
        if overwrite is None and snapshot.revision != job.revision:
            # An answer with `each` tried its pods one by one, and a submission places them together.
            result = QUESTION.ask(context, request) if request.each else result
            then, now = outcome_in_words(jobs.result_of(job)), outcome_in_words(result)
            if now != then:
                message = f"{cluster.name} has changed since revision {job.revision}, and so has the answer"
                raise ChangedError(Problem(f"{message}. It was: {then}. It is now: {now}."))
    if request.kubernetes_version or request.feature_gates:
        # As with a config: the sandbox's scheduler would otherwise not do what the answer says.
        after = snapshot.state.catalog.fork()
        after.apply(plan.changes)
        setting = request.asked_version.over(version_of(after).setting)
        plan.changes += plan_setting(after, setting, snapshot.now).changes
    return plan


def _seen(job: Analysis, overwrite: int | None) -> Seen:
    revision = (job.revision or 0) if overwrite is None else overwrite
    return Seen(revision, written_refs(jobs.request_of(job)))


@contextmanager
def _only_once(job: Analysis) -> Iterator[None]:
    """Of two requests at once, the later one sees a changed cluster. It is told that the work is done."""
    _require_first_time(job, job.cluster)
    try:
        yield
    except ChangedError:
        _require_first_time(job, job.cluster)
        raise


def _require_first_time(job: Analysis, target: Cluster) -> None:
    # A fix is asked anew each time that it is applied, so equal questions of one revision count as one.
    earlier = AppliedAnalysis.objects.filter(
        target=target, analysis__cluster=job.cluster, analysis__revision=job.revision
    )
    for each in earlier.select_related("analysis").defer("analysis__result", "analysis__nodes"):
        if (each.analysis.request, each.analysis.config) == (job.request, job.config):
            message = f"this was applied to {target.name} already, in revision {each.revision}"
            raise AlreadyAppliedError(Problem(f"{message}, so it is out of date there"))
