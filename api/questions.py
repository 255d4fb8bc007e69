"""Where every front door asks its questions: at once, or as a job."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from django.conf import settings
from msgspec.structs import replace

from api import allowance
from api.concurrency import ServerBusy
from api.permissions import Action, require
from api.problems import invalid
from scheduler_core.manifests import Bundle
from scheduler_core.objects.interrupts import uninterrupted
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.answer import Fix
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.question import Json, QuestionRequest, distinct
from scheduler_core.planning.registry import Question, RequestT, ResultT
from scheduler_core.planning.what_if import question as what_if
from scheduler_core.store.models import Analysis, Cluster
from scheduler_core.store.warm import Snapshot
from tasks.analyses import jobs
from tasks.analyses.questions import ProgressWatch, QuestionInterrupted, context_for

MAX_VERDICTS = 100_000_000
"""Pods times nodes that an answer may explain. Each pair takes about ten bytes until it is sent."""

_BACKLOG_RETRY_SECONDS = 5


def ask(
    user: object,
    cluster: Cluster,
    question: Question[RequestT, ResultT],
    request: RequestT,
    revision: int | None = None,
) -> ResultT:
    """Answers in this thread, and charges the user's allowance. Raises InputError or TooManyError."""
    snapshot = allowance.snapshot_at(user, cluster, revision, heavy=request.is_heavy)
    return answer(cluster, snapshot, question, request)


def ask_and_save(
    user: object,
    cluster: Cluster,
    question: Question[RequestT, Any],
    request: RequestT,
    revision: int | None = None,
) -> Analysis:
    """Like `ask`, but stores the result as a finished analysis whose `code` can be shared.

    A heavy question for which there is no seat becomes a job instead.
    """
    snapshot = allowance.snapshot_at(user, cluster, revision, heavy=request.is_heavy)
    result = partial(answer, cluster, snapshot, question, request, jobs.MAX_VERDICTS)
    try:
        return jobs.share(cluster, question, request, allowance.name_of(user), result)
    except ServerBusy:
        with uninterrupted():
            return submit(user, cluster, question, request, revision)


def answer(
    cluster: Cluster,
    snapshot: Snapshot,
    question: Question[RequestT, ResultT],
    request: RequestT,
    max_verdicts: int | None = None,
) -> ResultT:
    """Like `ask`, for a caller that has charged the user and has the state already."""
    with timed_context(cluster, snapshot, question.name, request, max_verdicts) as context:
        return question.ask(context, request)


@contextmanager
def timed_context(
    cluster: Cluster,
    snapshot: Snapshot,
    name: str,
    request: QuestionRequest | None = None,
    max_verdicts: int | None = None,
    advice: str = "",
) -> Iterator[QuestionContext]:
    """A context for the question of this name. It raises InputError when a web thread's time is up."""
    progress = ProgressWatch(settings.WHAT_IF_SECONDS)
    try:
        with context_for(
            cluster, snapshot, request, progress=progress, max_verdicts=max_verdicts or MAX_VERDICTS
        ) as context:
            yield context
    except QuestionInterrupted:
        stopped = f"the question was stopped after {settings.WHAT_IF_SECONDS:,} seconds"
        advice = advice or f"ask it as a job, at analyses/{name}/"
        raise invalid("", f"{stopped} (STOWAGE_WHAT_IF_SECONDS); {advice}") from None


def submit(
    user: object,
    cluster: Cluster,
    question: Question[RequestT, Any],
    request: RequestT,
    revision: int | None = None,
) -> Analysis:
    """Starts a job, which a worker answers. Raises InputError or TooManyError."""
    allowance.charge(user, heavy=True)
    try:
        return jobs.submit(cluster, question, request, allowance.name_of(user), revision)
    except jobs.BacklogError as error:
        raise allowance.TooManyError(str(error), _BACKLOG_RETRY_SECONDS) from None


def cancel(user: object, job: Analysis) -> None:
    """Any user may cancel their own job. Another user's needs the right to change."""
    require(user, Action.READ if job.asked_by == allowance.name_of(user) else Action.CHANGE)
    jobs.cancel(job)


def accepting(request: RequestT, words: Iterable[str]) -> RequestT:
    """The request, with these codes or kinds of unknown accepted too."""
    return replace(request, accept=tuple(distinct(request.accept, words)))


def with_subject(given: Json) -> Json:
    """For the route what-if/ and the field `whatIf`, which need a change to ask about. `[]` will do."""
    manifests, scenario = given.get("manifests"), given.get("scenario")
    scenario = None if scenario == {} else scenario
    if manifests is None and scenario is None and not given.get("removed"):
        raise invalid("manifests", "expected a list of objects")
    return given | {"manifests": Bundle() if manifests == [] else manifests, "scenario": scenario}


def fixes_for(cluster: Cluster, snapshot: Snapshot, pod: Pod) -> list[Fix]:
    """The proven fixes for one of the cluster's pending pods. They place its pending replicas too."""
    result = answer(cluster, snapshot, what_if.QUESTION, what_if.about_pending(snapshot.state.catalog, pod))
    return [fix for each in result.placements if each.pod == pod.key for fix in each.fixes or ()]
