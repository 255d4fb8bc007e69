"""The what-if question."""

from dataclasses import replace
from typing import Annotated, Any

from msgspec import Meta

from scheduler_core.framework.decision import Decision, Placement
from scheduler_core.manifests import Bundle
from scheduler_core.objects.bulk import collector_paused
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.interrupts import check_interrupt
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.inputs import ScenarioField, pods_in_words
from scheduler_core.planning.model_gaps import contradictions
from scheduler_core.planning.question import Input, Manifests, QuestionRequest, refusal
from scheduler_core.planning.registry import Question
from scheduler_core.planning.simulation import Simulation
from scheduler_core.planning.what_if.autoscaling import autoscaling_reports
from scheduler_core.planning.what_if.placing import simulate
from scheduler_core.planning.what_if.result import WhatIfResult

_VERDICTS_PER_OBJECT = 250
"""They take about as much memory as a new pod, and count as one against the limits."""


class WhatIfRequest(QuestionRequest):
    """Show where the manifests' pods would go, or without manifests the cluster's pending pods.

    A workload that the cluster has is an update, and is rolled out by its strategy.
    """

    manifests: Annotated[
        Manifests | None,
        Meta(description="Without these or a scenario, the question is about the cluster's pending pods."),
    ] = None
    scenario: ScenarioField = None
    each: Annotated[
        bool,
        Meta(description="Try every pod alone against the unchanged cluster."),
        Input(label="Try each new pod alone"),
    ] = False
    explain: Annotated[
        bool, Meta(description="Give every node's scores or reasons."), Input(label="Explain every node")
    ] = False
    fixes: Annotated[
        bool,
        Meta(description="Find the smallest changes that let each unschedulable pod fit."),
        Input(label="Suggest fixes for pods that do not fit"),
    ] = False
    removed: Annotated[
        Manifests | None,
        Meta(description="Objects that the change deletes. Those that are in the manifests too are kept."),
        Input(("--remove",), "FILE", "Objects that the change removes"),
    ] = None

    @property
    def bundle(self) -> Bundle | None:
        return self.manifests.bundle if self.manifests else None

    @property
    def is_heavy(self) -> bool:
        return self.fixes

    def in_words(self) -> str:
        return f"Place {pods_in_words(self.bundle, self.scenario)}"


def about_pending(catalog: Catalog, pod: Pod) -> WhatIfRequest:
    """The question that finds fixes for one of the cluster's pending pods, and for its pending replicas."""
    link = pod.metadata.controller
    family = catalog.naming_controller(Pod, (pod.namespace, link.kind, link.name)) if link else []
    others = (each for each in family if each.pending and each.key != pod.key)
    return WhatIfRequest(Manifests.of(pod, *others), fixes=True)


def answer(context: QuestionContext, request: WhatIfRequest) -> WhatIfResult:
    """Places the pods that the scenario displaces, and then the manifests' pods."""
    bundle, scenario = request.bundle, request.scenario
    removed = request.removed.bundle.objects if request.removed else []
    fixer = None
    if request.fixes:
        # Imported late: it brings the rebalancer with it, and most what-ifs need neither.
        from scheduler_core.planning.fixes.fixer import FixFinder, WhatIfReplay

        fixer = FixFinder(WhatIfReplay(context, bundle, scenario, request.each, removed))
    with collector_paused():
        own, kind = context.fork(), _ExplainingSimulation if request.explain else Simulation
        simulation = kind(own, on_unschedulable=fixer.note if fixer else None)
        result = simulate(simulation, bundle, scenario, request.each, removed)
        result.note_states(context.state, own.state)
        if bundle and not request.each:
            result.autoscaling = autoscaling_reports(own, context.state.catalog, bundle.objects)
    if not (bundle or scenario or removed):
        result.warnings += contradictions(result.placements)
    result.warnings += fixer.attach(result.placements) if fixer else ()
    return result


class _ExplainingSimulation(Simulation):
    """Explains each pod, and refuses to go on if pods times nodes would pass the context's limit.

    Both are counted as they are when the pods are queued, after the scenario and the controllers.
    """

    def __init__(self, context: QuestionContext, **options: Any) -> None:
        def progress(done: int, total: int) -> None:
            self._check_size(max(total, len(self._explained)))
            context.progress(done, total)

        super().__init__(replace(context, progress=progress), explain=True, **options)
        self._explained: set[str] = set()
        self._announced = 0

    def describe(self, decision: Decision, placement: Placement) -> None:
        self._explained.add(placement.pod.key)
        super().describe(decision, placement)

    def _check_size(self, pods: int) -> None:
        nodes, limit = self.state.nodes.size if pods else 0, self.context.max_verdicts
        if limit is None:
            return
        if pods * nodes > limit:
            raise refusal(
                "",
                f"explaining {pods:,} pods on {nodes:,} nodes is over the limit of "
                f"{limit:,} verdicts; ask about fewer pods, or without `explain`",
            )
        if (more := pods * nodes // _VERDICTS_PER_OBJECT - self._announced) > 0:
            self._announced += more
            check_interrupt(creating=more)


QUESTION = Question(
    "what-if",
    "What-if",
    WhatIfRequest,
    WhatIfResult,
    answer,
    ok_when="every pod is scheduled without preemption, none is lost or blocked, and no rollout would hang",
    activity="Placing pods",
    example={"fixes": True},
)
