"""A real cluster's connection, self-check, pause switch and audit log."""

from django.http import HttpResponse

from api import live
from scheduler_core.store.models import Check
from web.dashboard.forms.actions import PauseForm
from web.dashboard.views.base import ClusterPage, Context

_ROWS = 20


class LivePage(ClusterPage):
    template = "web/pages/live.html"
    title = "Live"
    refresh_seconds = 2

    def context(self) -> Context:
        connection, self_check = live.connection_of(self.cluster), live.self_check(self.cluster)
        rate = self_check["rate"]
        return {
            "connection": connection,
            "self_check": self_check,
            # Rounded down, so that one disagreement never reads as 100%.
            "rate": "–" if rate is None else f"{int(rate * 1000) / 10:g}%",  # noqa: RUF001
            "doubts": self.paged(
                self.cluster.checks.exclude(verdict=Check.Verdict.AGREED).order_by("-id"), size=_ROWS
            ),
            "writes": self.paged(self.cluster.writes.order_by("-id"), "writes", _ROWS),
        }

    def act(self) -> HttpResponse:
        action = self.posted(PauseForm)["action"]
        live.set_paused(self.cluster, action == "pause", str(self.request.user.username))
        return self.done("Writes are paused." if action == "pause" else "Writes are resumed.")
