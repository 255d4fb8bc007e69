"""Preemptions: a timeline, and for one of them its candidates and what became of its victims."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from django.http import Http404

from scheduler_core.inspection.causes import PREEMPTION_RULES
from scheduler_core.inspection.workloads import WorkloadIndex, created_at
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.question import Json
from scheduler_core.store.models import Preemption
from web.dashboard.views.base import ClusterPage, Context

_TIMELINE_LENGTH = 15
_CANDIDATES_SHOWN = 12


class VictimFate(NamedTuple):
    victim: Json
    is_leaving: bool
    successor: Pod | None


class PreemptionsPage(ClusterPage):
    template = "web/pages/preemptions.html"
    title = "Preemptions"
    section = "preemptions"

    def context(self) -> Context:
        stored = self.cluster.preemptions.order_by("-id")
        timeline = self.paged(stored.defer("report"), size=_TIMELINE_LENGTH)
        number = self.kwargs.get("number", timeline[0].pk if timeline else None)
        if number is None:
            return {}
        if (shown := stored.filter(pk=number).first()) is None:
            raise Http404(f"There is no preemption {number}. Old ones are dropped.")
        report = shown.report or {}
        return {
            "timeline": timeline,
            "shown": shown,
            "report": report,
            "preemptor": self.snapshot.state.get(Pod, shown.preemptor),
            "candidates": list(map(_compared, report.get("candidates", ())[:_CANDIDATES_SHOWN])),
            "fates": list(
                self._fates(shown, report.get("victims") or [{"pod": key} for key in shown.victims])
            ),
        }

    def _fates(self, shown: Preemption, victims: list[Json]) -> Iterator[VictimFate]:
        """Finds each victim's replacement: a pod with its name, or else its workload's next new pod."""
        catalog, since = self.snapshot.state.catalog, shown.created_at.replace(microsecond=0)
        workloads = WorkloadIndex(catalog)
        earlier = self.cluster.preemptions.filter(pk__lt=shown.pk, revision=shown.revision)
        lists = earlier.values_list("report__victims", flat=True)
        replaced = Counter(victim.get("workload") for each in lists for victim in each or ())
        for victim in victims:
            namesake, workload = catalog.get(Pod, victim["pod"]), victim.get("workload", "")
            if namesake and not namesake.terminating and not namesake.finished:
                yield VictimFate(victim, False, namesake)
                continue
            fellows = workloads.pods_named(workload)
            newer = [pod for pod in fellows if created_at(pod) >= since.timestamp()]
            newer = sorted((pod for pod in newer if not pod.terminating), key=created_at)
            successor = newer[replaced[workload]] if replaced[workload] < len(newer) else None
            replaced[workload] += 1
            yield VictimFate(victim, bool(namesake and namesake.terminating), successor)


def _compared(candidate: Json) -> Json:
    victims = candidate["victims"]
    return candidate | {
        "violations": sum(bool(victim.get("violates_budget")) for victim in victims),
        "top_priority": max((victim["priority"] for victim in victims), default=None),
        "lost_because": PREEMPTION_RULES.get(candidate.get("lost_by", ""), ""),
    }
