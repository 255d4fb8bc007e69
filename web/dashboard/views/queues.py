"""The four queues, in the order that their pods will be tried."""

from typing import Any, NamedTuple

from django.core.paginator import Page
from django.db.models import Count, Q
from django.utils import timezone

from api import queries
from web.dashboard.charts.causes import left_to_others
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

    def context(self) -> Context:
        depths = dict(self.cluster.queue_entries.values_list("queue").annotate(Count("id")).order_by())
        only = self.asked("queue") if self.asked("queue") in MEANINGS else ""
        size = PAGE_SIZE if only else _ROWS_SIDE_BY_SIDE
        pages = {name: self._page(name, size) for name in ([only] if only else MEANINGS)}
        queues = [
            QueueTable(name, text, depths.get(name, 0), pages.get(name)) for name, text in MEANINGS.items()
        ]
        listed = sorted((each for each in queues if each.page is not None), key=lambda each: not each.page)
        return {
            "queues": queues,
            "listed": listed,
            "others": self._others(),
            "only": only,
            "search": self.asked("q"),
        }

    def _others(self) -> Page[Any] | None:
        if not self.cluster.live:
            return None
        return self.paged(left_to_others(self.cluster).filter(key__icontains=self.asked("q")), "others")

    def _page(self, queue: str, size: int) -> Page[Any]:
        entries, search = self.cluster.queue_entries.filter(queue=queue), self.asked("q")
        found = entries.filter(Q(pod__icontains=search) | Q(message__icontains=search)) if search else entries
        page = self.paged(found.order_by("-priority", "position"), queue, size)
        shown = queries.with_places(entries.filter(pk__in=[entry.pk for entry in page]))
        places = dict(shown.values_list("pk", "place")) if search else {}
        now = timezone.now()
        for place, entry in enumerate(page, page.start_index()):
            entry.place = places.get(entry.pk, place)
            entry.seconds_left = (
                max((entry.backoff_until - now).total_seconds(), 0) if entry.backoff_until else 0
            )
        return page
