"""Pending pods grouped by main cause: the last filter that still had nodes to turn away."""

from dataclasses import dataclass, field
from typing import Any

from django.db.models import Count, Max, Min, QuerySet

from scheduler_core.engine import Scheduler
from scheduler_core.inspection.causes import DecisionSummary, main_reason
from scheduler_core.planning.question import from_json
from scheduler_core.store.models import Attempt, Cluster, Pod, QueueEntry

_MESSAGES_READ = 200
_EXAMPLES = 3


@dataclass
class PendingCause:
    text: str
    plugin: str = ""
    queue: str = ""
    """Set when the pods are found by their queue, and not by the text."""
    pods: int = 0
    examples: list[str] = field(default_factory=list)

    @property
    def title(self) -> str:
        text = self.text.replace("node(s)", "nodes")
        return text[:1].upper() + text[1:]

    @property
    def more(self) -> int:
        return self.pods - len(self.examples)


def causes(cluster: Cluster, scheduler: Scheduler, pending: int) -> list[PendingCause]:
    """Largest first. Pods with one message have one cause, so only one attempt of each message is read."""
    alike = cluster.queue_entries.values("queue", "message").annotate(
        pods=Count("id"), first=Min("pod"), last=Max("pod")
    )
    groups = list(alike.order_by("-pods", "first")[:_MESSAGES_READ])
    tried = cluster.attempts.filter(pod__in=[group["first"] for group in groups])
    newest = tried.values("pod").annotate(newest=Max("id")).values("newest")
    attempts = {each.pod: each for each in Attempt.objects.filter(pk__in=newest)}
    found: dict[str, PendingCause] = {}
    for group in groups:
        cause = _cause_of(group, attempts.get(group["first"]), scheduler)
        cause = found.setdefault(cause.text, cause)
        cause.pods += group["pods"]
        cause.examples = sorted({*cause.examples, group["first"], group["last"]})[:_EXAMPLES]
    if cluster.live and (count := (others := left_to_others(cluster)).count()):
        examples = list(others.values_list("key", flat=True)[:_EXAMPLES])
        found[""] = PendingCause(
            "left to the cluster's own scheduler", queue="all", pods=count, examples=examples
        )
    ranked = sorted(found.values(), key=lambda cause: (bool(cause.queue), -cause.pods, cause.text))
    rest = pending - sum(cause.pods for cause in ranked)
    if rest > 0 and len(groups) == _MESSAGES_READ:
        ranked.append(PendingCause("other causes", queue="all", pods=rest))
    return ranked


def left_to_others(cluster: Cluster) -> QuerySet[Pod]:
    """A live cluster's pending pods that Stowage does not schedule, and so does not queue."""
    pending = cluster.pods.filter(state__in=QueueEntry.Queue.values).defer("document")
    return pending.exclude(key__in=cluster.queue_entries.values("pod")).order_by("key")


def _cause_of(group: Any, attempt: Attempt | None, scheduler: Scheduler) -> PendingCause:
    queue, message = group["queue"], group["message"]
    if not message:
        return PendingCause(
            "held by a gate" if queue == QueueEntry.Queue.GATED else "not tried yet", queue=queue
        )
    if queue == QueueEntry.Queue.GATED or attempt is None:
        return PendingCause(message)
    summary = from_json(DecisionSummary, attempt.summary)
    reason = main_reason(summary, scheduler.profile_named(attempt.profile), message)
    return PendingCause(reason.message, reason.plugin) if reason else PendingCause(message)
