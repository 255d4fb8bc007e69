"""Prometheus figures. They come from the database, so any web process gives the same ones."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate

from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from scheduler_core.store.leases import live_workers
from scheduler_core.store.models import (
    Analysis,
    Check,
    Cluster,
    Connection,
    Histogram,
    Node,
    Pod,
    PodState,
    QueueEntry,
    SavedHeadroom,
    Tally,
    Write,
)
from tasks.app import ANALYSIS, ROLES
from tasks.histograms import HISTOGRAMS, RESULTS

Samples = Mapping[tuple[str, ...], float]

# A question with no answer has no sample, which an alert can tell from an answer of 0.
_HEADROOM: dict[str, tuple[str, Callable[[SavedHeadroom], float | None]]] = {
    "replicas": ("How many more replicas, or sets of a mix, fit.", lambda each: each.count),
    "ok": ("1 if at least as many fit as the question asks for.", lambda each: each.ok),
    "failed": ("1 if the question can no longer be answered.", lambda each: bool(each.error)),
    "lag_revisions": (
        "Changes to the cluster since it was measured.",
        lambda each: each.cluster.revision - (each.revision or 0),
    ),
}


@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    return HttpResponse(generate_latest(_DatabaseCollector()), content_type=CONTENT_TYPE_PLAIN_0_0_4)


class _DatabaseCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        progress = list(Cluster.objects.values_list("name", "revision", "lease__seen_revision"))
        names = [name for name, _, _ in progress]
        yield from _contents(names)
        yield from _totals(names)
        yield from _histograms()
        yield from _connections()
        yield from _analyses()
        yield _family(
            "stowage_revision", "The number of the last change.", {(n,): last for n, last, _ in progress}
        )
        yield _family(
            "stowage_scheduler_lag_revisions",
            "Changes that the scheduler has yet to see.",
            {(name,): last - (seen or 0) for name, last, seen in progress},
        )
        roles = Counter(role for worker in live_workers() for role in worker.roles)
        yield _family(
            "stowage_workers",
            "Workers with a fresh heartbeat.",
            {(r,): roles[r] for r in (*ROLES, ANALYSIS)},
            ["role"],
        )


def _contents(clusters: list[str]) -> Iterator[Metric]:
    nodes = dict(Node.objects.values_list("cluster__name").annotate(Count("id")).order_by())
    by_state = Pod.objects.values_list("cluster__name", "state").annotate(Count("id")).order_by()
    pods = {(cluster, state): count for cluster, state, count in by_state}

    def pods_in(states: list[str]) -> Samples:
        return {(cluster, state): pods.get((cluster, state), 0) for cluster in clusters for state in states}

    yield _family("stowage_nodes", "Nodes.", {(cluster,): nodes.get(cluster, 0) for cluster in clusters})
    yield _family("stowage_pods", "Pods, by state.", pods_in(PodState.values), ["cluster", "state"])
    by_queue = QueueEntry.objects.values_list("cluster__name", "queue").annotate(Count("id")).order_by()
    queued: Samples = {(cluster, queue): 0 for cluster in clusters for queue in QueueEntry.Queue.values} | {
        (cluster, queue): count for cluster, queue, count in by_queue
    }
    yield _family("scheduler_pending_pods", "Pending pods, by queue.", queued, ["cluster", "queue"])


def _totals(clusters: list[str]) -> Iterator[Metric]:
    attempts: Counter[tuple[str, ...]] = Counter()
    totals: Counter[tuple[str, str]] = Counter()
    for cluster, name, profile, value in Tally.objects.values_list(
        "cluster__name", "name", "profile", "value"
    ):
        totals[cluster, name] += value
        if name in RESULTS:
            attempts[cluster, profile, RESULTS[name]] += value
    yield _family(
        "scheduler_schedule_attempts_total",
        "Attempts, by result.",
        attempts,
        ["cluster", "profile", "result"],
    )
    yield _family(
        "stowage_preemptions_total", "Preemptions.", {(c,): totals[c, "preempts"] for c in clusters}
    )
    yield _family(
        "stowage_preemption_victims_total", "Pods preempted.", {(c,): totals[c, "victims"] for c in clusters}
    )


def _histograms() -> Iterator[Metric]:
    rows = Histogram.objects.order_by("cluster__name", "labels")
    stored = list(rows.values_list("name", "cluster__name", "labels", "counts", "total"))
    for spec in HISTOGRAMS:
        family = HistogramMetricFamily(spec.name, spec.meaning, labels=["cluster", *spec.labels])
        bounds = [*map(floatToGoString, spec.bounds), "+Inf"]
        for name, cluster, labels, counts, total in stored:
            if name == spec.name:
                buckets = list(zip(bounds, accumulate(counts), strict=True))
                family.add_metric([cluster, *json.loads(labels)], buckets, total)
        yield family


def _connections() -> Iterator[Metric]:
    links: dict[tuple[str, ...], Connection] = {
        (each.cluster.name,): each for each in Connection.objects.select_related("cluster")
    }
    ages = {name: age for name, each in links.items() if (age := each.age_seconds) is not None}
    yield _family("stowage_live_age_seconds", "Time since the data was known to be current.", ages)
    for flag, meaning in {
        "stale": "Whether the data is stale.",
        "connected": "Whether a replica follows the cluster.",
        "paused": "Whether writes are paused.",
    }.items():
        yield _family(
            f"stowage_live_{flag}", meaning, {name: getattr(each, flag) for name, each in links.items()}
        )
    gaps = {name: len(each.gaps) for name, each in links.items()}
    yield _family("stowage_live_warnings", "Warnings about kinds or objects that cannot be read.", gaps)
    checks = Tally.objects.filter(name__in=Check.Verdict.values).values_list("cluster__name", "name", "value")
    verdicts = {(*name, verdict): 0 for name in links for verdict in Check.Verdict.values}
    verdicts |= {(cluster, verdict): count for cluster, verdict, count in checks}
    yield _family("stowage_self_checks_total", "Decisions checked.", verdicts, ["cluster", "verdict"])
    waiting = Write.objects.filter(
        result=Write.Result.PENDING, cluster__in=[each.pk for each in links.values()]
    )
    counts = waiting.values_list("cluster__name", "action").annotate(Count("id")).order_by()
    pending: Samples = {(cluster, action): count for cluster, action, count in counts}
    yield _family("stowage_live_pending_writes", "Writes yet to be sent.", pending, ["cluster", "action"])


def _analyses() -> Iterator[Metric]:
    rows = SavedHeadroom.objects.select_related("cluster").defer("request", "cluster__config")
    saved = {(each.cluster.name, each.name): each for each in rows}
    for name, (meaning, figure) in _HEADROOM.items():
        samples: Samples = {key: value for key, each in saved.items() if (value := figure(each)) is not None}
        yield _family(f"stowage_headroom_{name}", meaning, samples, ["cluster", "question"])
    unfinished = Analysis.objects.filter(state__in=Analysis.UNFINISHED)
    counts = dict(unfinished.values_list("state").annotate(Count("id")).order_by())
    samples = {(state.value,): counts.get(state, 0) for state in Analysis.UNFINISHED}
    yield _family("stowage_analyses", "Analyses that have not finished.", samples, ["state"])


def _family(name: str, meaning: str, samples: Samples, labels: list[str] | None = None) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(name, meaning, labels=labels or ["cluster"])
    for label_values, value in sorted(samples.items()):
        family.add_metric(label_values, value)
    return family
