"""The four queues, in the order that their pods will be tried."""

from collections import Counter
from typing import Any, NamedTuple

from django.core.paginator import Page
from django.db.models import Count, Q, QuerySet
from django.utils import timezone

from api import freshness, queries
from scheduler_core.inspection.pending import title_of
from scheduler_core.store.models import Cluster
from web.dashboard.views.base import PAGE_SIZE, ClusterPage, Context

MEANINGS = {
    "active": "next to be tried",
    "backoff": "resting after a failed attempt",
    "unschedulable": "waiting for a change that could help",
    "gated": "held back before any attempt",
}
_ROWS_SIDE_BY_SIDE = 15


class QueueTable(NamedTuple):
    name: str
    meaning: str
    depth: int
    page: Page[Any] | None


class QueuesPage(ClusterPage):
    template = "web/pages/queues.html"
    title = "Queues"
    refresh_seconds = 1
    by_namespace = True

    def context(self) -> Context:
        entries, cause = self.cluster.queue_entries.filter(self.in_namespace("pod")), self.asked("cause")
        pods = queries.pending(self.cluster).filter(self.in_namespace("key"))
        if cause:
            pods = pods.filter(cause=cause)
            entries = entries.filter(pod__in=pods.values("key"))
        depths = dict(entries.values_list("queue").annotate(Count("id")).order_by())
        others = pods & queries.left_to_others(self.cluster)
        only = self.asked("queue") if self.asked("queue") in MEANINGS else ""
        size = PAGE_SIZE if only or cause else _ROWS_SIDE_BY_SIDE
        names = [only] if only else [name for name in MEANINGS if name in depths or not cause]
        pages = {name: self._page(entries, name, size) for name in names}
        foreign = Counter(dict(others.values_list("state").annotate(Count("id")).order_by()))
        queues = [
            QueueTable(name, text, depths.get(name, 0) + foreign[name], pages.get(name))
            for name, text in MEANINGS.items()
        ]
        listed = sorted((each for each in queues if each.page is not None), key=lambda each: not each.page)
        others = self._searched(others.filter(state=only) if only else others, "key").order_by("key")
        return {
            "queues": queues,
            "listed": [] if self._is_mirror else listed,
            "total": sum(each.depth for each in queues),
            "others": self.paged(others, "others"),
            "only": only,
            "search": self.asked("q"),
            "cause": cause and title_of(cause),
            "is_stale": freshness.is_stale(self.cluster),
        }

    @property
    def _is_mirror(self) -> bool:
        return self.cluster.kind == Cluster.Kind.MIRROR

    def _searched(self, rows: QuerySet[Any], key: str) -> QuerySet[Any]:
        text = self.asked("q")
        return rows.filter(Q((f"{key}__icontains", text)) | Q(message__icontains=text)) if text else rows

    def _page(self, entries: QuerySet[Any], queue: str, size: int) -> Page[Any]:
        found = self._searched(entries.filter(queue=queue), "pod")
        page = self.paged(found.order_by("-priority", "position"), queue, size)
        is_narrowed = self.asked("q") or self.asked("cause") or self.namespace
        whole = queries.queue(self.cluster).filter(queue=queue)
        places = dict(whole.values_list("pk", "place")) if is_narrowed and page else {}
        now = timezone.now()
        for place, entry in enumerate(page, page.start_index()):
            entry.place = places.get(entry.pk, place)
            entry.seconds_left = (
                max((entry.backoff_until - now).total_seconds(), 0) if entry.backoff_until else 0
            )
        return page
