"""One pod: why it is on its node or on none, and a stored decision about it replayed."""

from collections import Counter

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from api import allowance, queries, questions
from api.concurrency import ServerBusy
from scheduler_core.framework.profile import Profile
from scheduler_core.inspection.causes import DecisionSummary, TopNode, filter_stages
from scheduler_core.objects.errors import InputError
from scheduler_core.objects.meta import Ref
from scheduler_core.objects.owners import workload_of
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.answer import NodeVerdict
from scheduler_core.planning.descriptions import unknowns_of
from scheduler_core.planning.diagnosis import PodDiagnosis, ReplayedDecision, diagnose
from scheduler_core.planning.question import distinct, from_json
from scheduler_core.store.models import Attempt
from tasks import clusters
from tasks.analyses.questions import context_for
from tasks.replays import replay
from web.dashboard.charts.bars import bar
from web.dashboard.views.base import ClusterPage, ClusterView, Context

_ATTEMPTS_SHOWN = 20
_NODES_SHOWN = 20
_PREEMPTIONS_SHOWN = 5
_COLOURS = 8


class PodPage(ClusterPage):
    template = "web/pages/pod.html"

    def context(self) -> Context:
        key = self.title = self.kwargs["key"]
        row, state = queries.row_of(self.cluster, Ref(Pod.kind_id, key)), self.snapshot.state
        if (pod := state.get(Pod, key)) is None:
            raise Http404(f"There is no Pod {key}.")
        self.section = "placements" if row.node else "queues"
        with context_for(self.cluster, self.snapshot) as context:
            now, unknowns = diagnose(context, pod), unknowns_of(context, pod)
            profile = context.scheduler.profile_named(now.profile)
        attempts = list(queries.attempts_of(self.cluster, pod)[: _ATTEMPTS_SHOWN + 1])
        placing = next((each for each in attempts if each.outcome == Attempt.Outcome.SCHEDULED), None)
        placing = placing if placing and placing.node == row.node else None
        stored = from_json(DecisionSummary, placing.summary) if placing else None
        entry = queries.queue_entry(self.cluster, key)
        return {
            "pod": row,
            "workload": workload_of(state.catalog, pod),
            "entry": entry,
            "is_resting": entry and entry.backoff_until and entry.backoff_until > timezone.now(),
            "now": now,
            "is_unknown": bool(unknowns),
            "warnings": distinct(now.warnings, map(str, unknowns)),
            "placing": placing,
            "attempts": attempts[:_ATTEMPTS_SHOWN],
            "has_older_attempts": len(attempts) > _ATTEMPTS_SHOWN,
            "preemptions": queries.preemptions_of(self.cluster, pod).defer("report")[:_PREEMPTIONS_SHOWN],
            **_explained(self, now, profile, row.node, stored),
        }


class ReplayPage(ClusterPage):
    template = "web/questions/replay.html"
    title = "Replay"
    section = "history"

    def context(self) -> Context:
        if (attempt := self.cluster.attempts.filter(pk=self.kwargs["id"]).first()) is None:
            raise Http404(f"There is no attempt {self.kwargs['id']}. Old ones are dropped.")
        allowance.charge(self.request.user, heavy=True)
        try:
            replayed = from_json(ReplayedDecision, replay(attempt))
        except InputError as error:
            return {"attempt": attempt, "obstacle": str(error).removeprefix("cannot be replayed: ")}
        with clusters.scheduler_for(self.cluster) as scheduler:
            figures = _explained(self, replayed, scheduler.profile_named(attempt.profile), replayed.node)
        return {"attempt": attempt, "replayed": replayed, **figures}


def _explained(
    view: ClusterPage,
    decision: PodDiagnosis | ReplayedDecision,
    profile: Profile,
    own_node: str | None,
    stored: DecisionSummary | None = None,
) -> Context:
    """The filter funnel, the scores and the table of nodes. A `stored` summary gives the first two."""
    verdicts = decision.nodes.by_node() if decision.nodes else {}
    summary = stored or decision.summary
    rejected = (
        None if stored else Counter(each.plugin or "" for each in verdicts.values() if not each.feasible)
    )
    return {
        "summary": summary,
        "stages": filter_stages(summary, profile, rejected),
        **_scores(summary.top),
        **_verdict_table(view, verdicts, own_node, {each.node for each in decision.nearest}),
    }


def _scores(top: list[TopNode]) -> Context:
    """Plugins that score the nodes alike come first, so that what decided is at the bars' ends."""
    plugins = sorted({plugin for each in top for plugin, score in each.scores.items() if score})
    plugins.sort(key=lambda plugin: len({each.scores.get(plugin, 0) for each in top}) > 1)
    colours = {plugin: f"c{min(index, _COLOURS)}" for index, plugin in enumerate(plugins)}
    widest = max((each.total for each in top), default=0)
    bars = [
        bar(widest, [(colours[name], each.scores.get(name, 0)) for name in plugins], titles=plugins)
        for each in top
    ]
    by_plugin = [(name, colours[name], [each.scores.get(name, 0) for each in top]) for name in plugins]
    return {"scores": top, "score_bars": list(zip(top, bars, strict=True)), "by_plugin": by_plugin}


def _verdict_table(
    view: ClusterPage, verdicts: dict[str, NodeVerdict], own_node: str | None, nearest: set[str]
) -> Context:
    """The pod's own node comes first, then the best nodes, then those that most nearly fit."""

    def rank(node: str) -> tuple[bool, bool, int, bool]:
        verdict = verdicts[node]
        return node != own_node, not verdict.feasible, -(verdict.total or 0), node not in nearest

    part = view.asked("node").lower()
    page = view.paged(sorted((node for node in verdicts if part in node), key=rank), size=_NODES_SHOWN)
    scores = {node: verdicts[node].scores or {} for node in page}
    plugins = sorted({name for each in scores.values() for name, score in each.items() if score})
    rows = [(node, verdicts[node], [scores[node].get(name) for name in plugins]) for node in page]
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
        except (InputError, allowance.TooManyError, ServerBusy) as error:
            return {"obstacle": str(error)}
