"""Preemptions: a timeline, and for one of them its candidates and what became of its victims."""

from typing import Any, NamedTuple

from django.http import Http404

from api import freshness, queries
from scheduler_core.framework.report import PreemptionReport, Victim
from scheduler_core.inspection.preemptions import deciding_rule, lost_by
from scheduler_core.planning.question import from_json
from scheduler_core.store.bulk import OneOf
from scheduler_core.store.models import Departure, Pod
from web.dashboard.views.base import ClusterPage, Context

_TIMELINE_LENGTH = 15
_CANDIDATES_SHOWN = 12


class VictimFate(NamedTuple):
    pod: str
    described: Victim | None
    departure: Departure | None
    """None if it was not seen to leave."""
    namesake: Pod | None
    """The pod that has its name now, which may be the victim itself."""
    successor: Pod | None
    """Its replacement, if that is still there."""

    @property
    def is_leaving(self) -> bool:
        uid = self.departure.uid if self.departure else ""
        return bool(self.namesake and self.namesake.terminating and uid in ("", self.namesake.uid))


class PreemptionsPage(ClusterPage):
    template = "web/pages/preemptions.html"
    title = "Preemptions"
    section = "preemptions"
    by_namespace = True

    def context(self) -> Context:
        stored = self.cluster.preemptions.order_by("-id")
        listed = stored.filter(queries.preemptions_in(self.namespace)).defer("report")
        timeline = self.paged(listed, size=_TIMELINE_LENGTH)
        number = self.kwargs.get("number", timeline[0].pk if timeline else None)
        if number is None:
            return {}
        if (shown := stored.filter(pk=number).first()) is None:
            raise Http404(f"There is no preemption {number}. Old ones are dropped.")
        report = from_json(PreemptionReport, shown.report) if shown.report else None
        return {
            "timeline": timeline,
            "shown": shown,
            "report": report,
            "preemptor": self.cluster.pods.filter(key=shown.preemptor, uid=shown.uid).first(),
            "fates": self._fates(shown, report.victims if report else []),
            "is_stale": freshness.is_stale(self.cluster),
            **(self._compared(report) if report else {}),
        }

    def _compared(self, report: PreemptionReport) -> Context:
        page = self.paged(report.candidates, "candidates", _CANDIDATES_SHOWN)
        return {
            "rule": deciding_rule(report),
            "candidate_page": page,
            "candidates": [(each, lost_by(report, each)) for each in page],
        }

    def _fates(self, shown: Any, victims: list[Victim]) -> list[VictimFate]:
        queries.with_departures([shown])
        departures = {each.pod: each for each in shown.departures}
        replacements = {key: each.replacement for key, each in departures.items()}
        present = self.cluster.pods.filter(OneOf("key", [*shown.victims, *replacements.values()]))
        rows, described = {row.key: row for row in present}, {each.pod: each for each in victims}
        return [
            VictimFate(
                key,
                described.get(key),
                departures.get(key),
                rows.get(key),
                rows.get(replacements.get(key, "")),
            )
            for key in shown.victims
        ]
