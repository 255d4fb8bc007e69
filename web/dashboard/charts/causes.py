"""Pending pods grouped by the code of their main cause."""

from dataclasses import dataclass
from typing import Any

from django.db.models import Count, Max, Min, QuerySet

from scheduler_core.inspection.pending import title_of
from scheduler_core.store.bulk import OneOf
from scheduler_core.store.models import Cluster


@dataclass
class PendingCause:
    code: str
    pods: int
    examples: list[str]
    message: str = ""
    """The first example's."""

    @property
    def title(self) -> str:
        return title_of(self.code)

    @property
    def more(self) -> int:
        return self.pods - len(self.examples)


def causes(pending: QuerySet[Any]) -> list[PendingCause]:
    """Largest first."""
    groups = pending.values_list("cause").annotate(Count("id"), Min("key"), Max("key")).order_by()
    found = (PendingCause(code, pods, list(dict.fromkeys(ends))) for code, pods, *ends in groups)
    return sorted(found, key=lambda cause: (-cause.pods, cause.code))


def with_messages(cluster: Cluster, found: list[PendingCause]) -> list[PendingCause]:
    firsts = cluster.pods.filter(OneOf("key", [each.examples[0] for each in found]))
    messages = dict(firsts.values_list("key", "message"))
    for each in found:
        each.message = messages.get(each.examples[0], "")
    return found
