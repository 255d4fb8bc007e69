"""The questions that can run as jobs: how each is read, and how it is answered."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec

from scheduler_core.engine import Scheduler
from scheduler_core.manifests import Bundle
from scheduler_core.objects.kinds import to_manifest
from scheduler_core.planning import capacity, comparison, outages, rebalancing, whatif
from scheduler_core.planning.question import (
    Manifest,
    Progress,
    Request,
    bundle_of,
    distinct,
    refusal,
    skipped_note,
    within,
)
from scheduler_core.planning.scenarios import Scenario, parse_request
from scheduler_core.state import ClusterState
from scheduler_core.store import log, past
from scheduler_core.store.models import Cluster
from tasks import clusters, schedulers

Json = dict[str, Any]


class WhatIfRequest(Request):
    manifests: tuple[Manifest, ...] = ()
    """Without these or a scenario, it is about the cluster's pending pods."""
    scenario: Scenario | None = None
    each: bool = False
    fixes: bool = False
    warnings: tuple[str, ...] = ()


def _what_if(
    state: ClusterState, scheduler: Scheduler, request: WhatIfRequest, *, now: datetime, progress: Progress
) -> Json:
    answer = whatif.ask(
        state,
        bundle_of(request.manifests) if request.manifests else None,
        scheduler,
        now=now,
        scenario=request.scenario,
        each=request.each,
        fixes=request.fixes,
        progress=progress,
    )
    answer.warnings = distinct(request.warnings, answer.warnings)
    return answer.as_dict()


@dataclass(frozen=True)
class Question:
    request: type[Request]
    answer: Callable[..., object]
    result: type | None
    """None for the answer of a what-if."""


QUESTIONS = {
    "what-if": Question(WhatIfRequest, _what_if, None),
    "capacity": Question(capacity.HeadroomRequest, capacity.measure_headroom, capacity.Headroom),
    "node-plan": Question(capacity.NodePlanRequest, capacity.plan_nodes, capacity.NodePlan),
    "outages": Question(outages.OutageRequest, outages.sweep_outages, outages.OutageSweep),
    "rebalance": Question(rebalancing.RebalanceRequest, rebalancing.rebalance, rebalancing.RebalanceResult),
    "compare": Question(comparison.CompareRequest, comparison.compare, comparison.Comparison),
}


def about(bundle: Bundle, question: str) -> Json:
    """The request that a file of manifests stands for."""
    if not bundle.objects:
        raise refusal("", "the manifests hold nothing that scheduling reads")
    request: Json = {"manifests": list(map(to_manifest, bundle.objects))}
    if question == "rebalance":
        request["goal"] = "fit"
    else:
        request["warnings"] = [*bundle.warnings, *skipped_note(bundle)]
    return request if bundle.config is None else request | {"config": bundle.config}


def checked(cluster: Cluster, question: str, document: Json) -> Json:
    """A user's request, validated and rid of secrets: fit to be stored."""
    kind, hash_key = QUESTIONS[question].request, clusters.hash_key(cluster)
    request: Request
    if kind is rebalancing.RebalanceRequest:
        request = rebalancing.parse_rebalance(document, hash_key=hash_key)
    else:
        request = parse_request(document, kind, hash_key=hash_key)
    if isinstance(request, capacity.HeadroomRequest) and not (request.manifests or request.workloads):
        raise refusal("", "give `manifests` or `workloads` to count")
    if isinstance(request, comparison.CompareRequest):
        for index, each in enumerate(request.configs):
            check_config(each.config, f"configs[{index}].config")
    stored: Json = msgspec.json.decode(msgspec.json.encode(request))
    return stored


def check_config(config: object, field: str) -> None:
    """The service's schedulers refuse a private key, so a config that passes holds none."""
    if not isinstance(config, dict | None):
        raise refusal(field, "expected a KubeSchedulerConfiguration object")
    if config is not None:
        with within(field):
            schedulers.build(config, 0).close()


def answer(
    question: str,
    stored: Json,
    snapshot: past.HistoricalSnapshot,
    seed: int,
    config: log.Config,
    progress: Progress,
    cautions: Sequence[str] = (),
) -> Json:
    """`config`, if given, stands in for the cluster's."""
    asked = QUESTIONS[question]
    request, own = msgspec.convert(stored, asked.request), snapshot.config if config is None else config

    def configured(other: log.Config) -> Scheduler:
        return schedulers.build(own if other is None else other, seed)

    if isinstance(request, comparison.CompareRequest):
        result = asked.answer(snapshot.state, configured, request, now=snapshot.now, progress=progress)
    else:
        with configured(None) as scheduler:
            result = asked.answer(snapshot.state, scheduler, request, now=snapshot.now, progress=progress)
    document: Json = msgspec.to_builtins(result)
    return document | {"revision": snapshot.revision, "warnings": distinct(cautions, document["warnings"])}
