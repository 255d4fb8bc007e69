"""Prometheus figures. They come from the database, so any web process gives the same ones."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import accumulate, product
from math import inf
from typing import Any

import msgspec
from django.db.models import Count, QuerySet, TextField
from django.db.models.functions import Cast
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from scheduler_core.objects.grouping import grouped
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
from tasks.histograms import HISTOGRAMS, RESULTS, HistogramSpec

Samples = Mapping[tuple[str, ...], float]

_CLUSTER = b"\0"
"""Stands for the cluster's name in a template."""

# A question with no answer has no sample, which an alert can tell from an answer of 0.
_HEADROOM: dict[str, tuple[str, Callable[[SavedHeadroom], float | None]]] = {
    "replicas": (
        "How many more replicas, or sets of a mix, fit.",
        lambda each: None if each.verdict == "unknown" else each.count,
    ),
    "ok": ("1 if at least as many are known to fit as the question asks for.", lambda each: each.ok),
    "unknown": ("1 if the verdict is unknown.", lambda each: each.verdict == "unknown"),
    "failed": ("1 if the question can no longer be answered.", lambda each: bool(each.error)),
    "lag_revisions": (
        "Changes to the cluster since it was measured.",
        lambda each: each.cluster.revision - (each.revision or 0),
    ),
}


@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    parts = [generate_latest(_DatabaseCollector()), *_histograms()]
    return HttpResponse(b"".join(parts), content_type=CONTENT_TYPE_PLAIN_0_0_4)


class _DatabaseCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        progress = list(Cluster.objects.values_list("name", "revision", "lease__seen_revision"))
        names = [name for name, _, _ in progress]
        yield from _contents(names)
        yield from _totals(names)
        yield from _connections()
        yield from _analyses()
        revisions: Samples = {(name,): last for name, last, _ in progress}
        yield _family("stowage_revision", "The number of the last change.", revisions)
        lags: Samples = {(name,): last - (seen or 0) for name, last, seen in progress}
        yield _family("stowage_scheduler_lag_revisions", "Changes that the scheduler has yet to see.", lags)
        roles = Counter(role for worker in live_workers() for role in worker.roles)
        workers: Samples = {(role,): roles[role] for role in (*ROLES, ANALYSIS)}
        yield _family("stowage_workers", "Workers with a fresh heartbeat.", workers, ["role"])


def _contents(clusters: list[str]) -> Iterator[Metric]:
    yield _family("stowage_nodes", "Nodes.", _zeros(clusters) | _counts(Node.objects.all(), "cluster__name"))
    pods = _zeros(clusters, PodState.values) | _counts(Pod.objects.all(), "cluster__name", "state")
    yield _family("stowage_pods", "Pods, by state.", pods, ["cluster", "state"])
    queued = _zeros(clusters, QueueEntry.Queue.values)
    queued |= _counts(QueueEntry.objects.all(), "cluster__name", "queue")
    yield _family("scheduler_pending_pods", "Pending pods, by queue.", queued, ["cluster", "queue"])


def _totals(clusters: list[str]) -> Iterator[Metric]:
    attempts: Counter[tuple[str, ...]] = Counter()
    totals = {name: Counter(_zeros(clusters)) for name in ("preempts", "victims")}
    tallies = Tally.objects.values_list("cluster__name", "name", "profile", "value")
    for cluster, name, profile, value in tallies:
        if name in totals:
            totals[name][(cluster,)] += value
        if name in RESULTS:
            attempts[cluster, profile, RESULTS[name]] += value
    labels = ["cluster", "profile", "result"]
    yield _family("scheduler_schedule_attempts_total", "Attempts, by result.", attempts, labels)
    yield _family("stowage_preemptions_total", "Preemptions.", totals["preempts"])
    yield _family("stowage_preemption_victims_total", "Pods preempted.", totals["victims"])


def _histograms() -> Iterator[bytes]:
    """Written from templates: a cluster has a thousand buckets, and prometheus_client checks each anew."""
    rows = Histogram.objects.order_by("cluster__name", "name", "labels")
    columns = rows.values_list("name", "cluster__name", "labels", Cast("counts", TextField()), "total")
    stored = grouped((row[0], row) for row in columns)
    for spec in HISTOGRAMS:
        yield f"# HELP {spec.name} {spec.meaning}\n# TYPE {spec.name} histogram\n".encode()
        for _, cluster, labels, counts, total in stored.get(spec.name, ()):
            buckets = list(accumulate(msgspec.json.decode(counts)))
            lines = _series_template(spec, labels) % (*buckets, buckets[-1], total)
            yield lines.replace(_CLUSTER, _escaped(cluster).encode())


@lru_cache(4096)
def _series_template(spec: HistogramSpec, label_values: str) -> bytes:
    """A series' lines, with places for the cluster's name, each bucket, the count and the sum."""
    labels = dict(zip(spec.labels, json.loads(label_values), strict=True))

    def line(suffix: str, value: str, **more: str) -> bytes:
        pairs = "".join(f',{name}="{_escaped(each)}"' for name, each in sorted((labels | more).items()))
        start = f'{spec.name}_{suffix}{{cluster="{_CLUSTER.decode()}"{pairs}}}'
        return f"{start.replace('%', '%%')} {value}\n".encode()

    buckets = [line("bucket", "%d.0", le=bound) for bound in map(floatToGoString, (*spec.bounds, inf))]
    return b"".join([*buckets, line("count", "%d.0"), line("sum", "%r")])


def _escaped(label_value: str) -> str:
    return label_value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")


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
    pending = _counts(waiting, "cluster__name", "action")
    yield _family("stowage_live_pending_writes", "Writes yet to be sent.", pending, ["cluster", "action"])


def _analyses() -> Iterator[Metric]:
    rows = SavedHeadroom.objects.select_related("cluster").defer("request", "cluster__config")
    saved = {(each.cluster.name, each.name): each for each in rows}
    for name, (meaning, figure) in _HEADROOM.items():
        samples: Samples = {key: value for key, each in saved.items() if (value := figure(each)) is not None}
        yield _family(f"stowage_headroom_{name}", meaning, samples, ["cluster", "question"])
    unfinished = Analysis.objects.filter(state__in=Analysis.UNFINISHED)
    samples = _zeros(Analysis.UNFINISHED) | _counts(unfinished, "state")
    yield _family("stowage_analyses", "Analyses that have not finished.", samples, ["state"])


def _counts(rows: QuerySet[Any], *columns: str) -> dict[tuple[str, ...], int]:
    """How many rows have each combination of the columns' values."""
    return {tuple(key): count for *key, count in rows.values_list(*columns).annotate(Count("id")).order_by()}


def _zeros(*label_values: Iterable[str]) -> dict[tuple[str, ...], int]:
    return dict.fromkeys(product(*label_values), 0)


def _family(name: str, meaning: str, samples: Samples, labels: list[str] | None = None) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(name, meaning, labels=labels or ["cluster"])
    for label_values, value in sorted(samples.items()):
        family.add_metric(label_values, value)
    return family
