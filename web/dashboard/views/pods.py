"""One pod: why it is on its node, or on none."""

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from api import allowance, queries, questions
from scheduler_core.inspection.causes import filter_stages
from scheduler_core.objects.errors import InputError
from scheduler_core.objects.meta import Ref
from scheduler_core.objects.owners import workload_of
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.diagnosis import diagnose
from scheduler_core.planning.question import Json, to_json
from scheduler_core.store.models import Attempt
from web.dashboard.charts.scores import stacked
from web.dashboard.views.base import ClusterPage, ClusterView, Context

_ATTEMPTS_SHOWN = 20
_NODES_SHOWN = 20
_PREEMPTIONS_SHOWN = 5


class PodPage(ClusterPage):
    template = "web/pages/pod.html"

    def context(self) -> Context:
        key = self.title = self.kwargs["key"]
        row, state = queries.row_of(self.cluster, Ref(Pod.kind_id, key)), self.snapshot.state
        if (pod := state.get(Pod, key)) is None:
            raise Http404(f"There is no Pod {key}.")
        self.section = "placements" if row.node else "queues"
        context = QuestionContext(
            state, self.scheduler, timezone.now(), warnings=tuple(self.cluster.cautions)
        )
        now = to_json(diagnose(context, pod))
        attempts = list(queries.attempts_of(row)[: _ATTEMPTS_SHOWN + 1])
        placing = next((each for each in attempts if each.outcome == Attempt.Outcome.SCHEDULED), None)
        placing = placing if placing and placing.node == row.node else None
        summary = placing.summary if placing else now
        entry = queries.queue_entry(self.cluster, key)
        return {
            "pod": row,
            "workload": workload_of(state.catalog, pod),
            "entry": entry,
            "is_resting": entry and entry.backoff_until and entry.backoff_until > timezone.now(),
            "now": now,
            "warnings": now["warnings"],
            "placing": placing,
            "summary": summary,
            "stages": filter_stages(summary, self.scheduler.profile_named(now["profile"])),
            "scores": (scores := stacked(summary)),
            "by_plugin": list(zip(*(each.segments for each in scores), strict=True)),
            "attempts": attempts[:_ATTEMPTS_SHOWN],
            "has_older_attempts": len(attempts) > _ATTEMPTS_SHOWN,
            "preemptions": queries.preemptions_of(row).defer("report")[:_PREEMPTIONS_SHOWN],
            **verdict_table(self, now, row.node),
        }


def verdict_table(view: ClusterPage, diagnosis: Json, own_node: str) -> Context:
    """Its own node first, then the best, then those nearest to fitting."""
    part, nearest = view.asked("node").lower(), {each["node"] for each in diagnosis["nearest"]}
    verdicts: list[tuple[str, Json]] = [each for each in diagnosis["nodes"].items() if part in each[0]]
    verdicts.sort(key=lambda each: (each[0] != own_node, -each[1].get("total", -1), each[0] not in nearest))
    page = view.paged(verdicts, size=_NODES_SHOWN)
    plugins = sorted({name for _, entry in page for name, score in entry.get("scores", {}).items() if score})
    rows = [(node, entry, [entry.get("scores", {}).get(name) for name in plugins]) for node, entry in page]
    return {"table": page, "plugins": plugins, "rows": rows, "part": part}


class PodFixesView(ClusterView):
    """Part of a pending pod's page. It is fetched afterwards, as the search may take a while."""

    def get(self, request: HttpRequest) -> HttpResponse:
        return render(request, "web/questions/pod_fixes.html", self._context())

    def _context(self) -> dict[str, object]:
        try:
            snapshot = allowance.snapshot_at(self.request.user, self.cluster, heavy=True)
            pod = snapshot.state.get(Pod, self.kwargs["key"])
            if pod is None or not pod.pending:
                return {"obstacle": "It is no longer pending."}
            return {"fixes": questions.fixes_for(self.cluster, snapshot, pod)}
        except (InputError, allowance.TooManyError) as error:
            return {"obstacle": str(error)}
