"""One pod: why it is on its node or on none, and a stored decision about it replayed."""

from collections import Counter
from typing import Any
from zlib import crc32

from django.db.models import Q
from django.http import Http404
from django.utils import timezone

from api import allowance, freshness, queries
from api.outlook import outlook
from scheduler_core.framework.profile import Profile
from scheduler_core.inspection.causes import DecisionSummary, TopNode, filter_stages
from scheduler_core.inspection.claims import pod_claims
from scheduler_core.objects.errors import InputError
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
from web.dashboard.views.base import ClusterPage, Context

_ATTEMPTS_SHOWN = 20
_NODES_SHOWN = 20
_PREEMPTIONS_SHOWN = 5
_COLOURS = 8


class PodPage(ClusterPage):
    """It follows the pod. The address of one that is gone shows what is known of it."""

    template = "web/pages/pod.html"
    refresh_seconds = 3

    def context(self) -> Context:
        key = self.title = self.kwargs["key"]
        namespace, _, name = key.partition("/")
        pod, row = self.snapshot.state.get(Pod, key), self.cluster.pods.filter(key=key).first()
        return {
            "key": key,
            "namespace": namespace,
            "name": name,
            "is_stale": freshness.is_stale(self.cluster),
            **(self._present(pod, row) if pod and row else self._gone(key)),
        }

    def _present(self, pod: Pod, row: Any) -> Context:
        self.section = "placements" if row.node else "queues"
        with context_for(self.cluster, self.snapshot) as context:
            now, unknowns = diagnose(context, pod), unknowns_of(context, pod)
            ahead = None if pod.spec.node_name else outlook(self.cluster, context, pod, now)
            profile = context.scheduler.profile_named(now.profile)
        attempts = queries.attempts_of(self.cluster, pod)
        placing = attempts.filter(outcome=Attempt.Outcome.SCHEDULED).first()
        placing = placing if placing and placing.node == row.node else None
        stored = from_json(DecisionSummary, placing.summary) if placing else None
        entry = queries.queue_entry(self.cluster, pod.key)
        is_foreign = not self.cluster.schedules(pod.spec.scheduler_name)
        reasons = sorted({each.code for each in now.reasons})
        return {
            "pod": row,
            "workload": workload_of(self.snapshot.state.catalog, pod),
            "claims": pod_claims(self.snapshot.state.catalog, pod),
            "entry": entry,
            "is_resting": entry and entry.backoff_until and entry.backoff_until > timezone.now(),
            "now": now,
            "outlook": ahead,
            # The fixes on an open page are kept until this changes.
            "predicament": crc32(repr((row.uid, pod.spec, now.outcome, reasons)).encode()),
            "warnings": distinct(now.warnings, map(str, unknowns)),
            "placing": placing,
            "is_foreign": is_foreign,
            "events": self.paged(queries.events_of(self.cluster, pod), "events", _ATTEMPTS_SHOWN)
            if is_foreign
            else None,
            **(self._leaving(pod.key, row.uid) if row.terminating else {}),
            **self._history(pod.key, row.uid),
            **_explained(self, now, profile, row.node, stored),
        }

    def _gone(self, key: str) -> Context:
        self.template, self.section = "web/pages/gone_pod.html", "placements"
        found, attempts = self._leaving(key), self.cluster.attempts.filter(pod=key).order_by("-id")
        departure, last = found["departure"], attempts.first()
        if not (departure or last):
            raise Http404(f"There is no Pod {key}, and none of that name is on record.")
        uid = (departure and departure.uid) or (last.uid if last else "")
        placed = attempts.filter(uid=uid, outcome=Attempt.Outcome.SCHEDULED).values_list("node", flat=True)
        ran_on = departure.node if departure and departure.uid else placed.first()
        return {"ran_on": ran_on, **found, **self._history(key, uid)}

    def _leaving(self, key: str, uid: str | None = None) -> Context:
        """The last departure of a pod of this name, or of the one with this uid."""
        departures = self.cluster.departures.filter(Q() if uid is None else Q(uid=uid), pod=key)
        if (departure := departures.order_by("id").last()) is None:
            return {"departure": None}
        return {
            "departure": departure,
            "preemption": queries.with_preemptions(self.cluster, [departure])[0].preemption,
            "successor": self.cluster.pods.filter(key=departure.replacement).first(),
        }

    def _history(self, key: str, uid: str) -> Context:
        attempts = self.cluster.attempts.filter(pod=key, uid=uid).defer("summary").order_by("-id")
        preemptions = queries.preemptions_of(self.cluster, key).defer("report")
        return {
            "attempts": self.paged(attempts, "attempts", _ATTEMPTS_SHOWN),
            "preemptions": self.paged(preemptions, "preemptions", _PREEMPTIONS_SHOWN),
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
