"""The outages question."""

from typing import Annotated

from msgspec import Meta

from scheduler_core.objects.bulk import collector_paused
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.caveats import caveats, pending_note
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.inputs import ScenarioField
from scheduler_core.planning.outages.damage import Outage, OutageAssessor
from scheduler_core.planning.outages.domains import failure_domains
from scheduler_core.planning.question import Input, QuestionRequest, QuestionResult, distinct, some
from scheduler_core.planning.registry import Question
from scheduler_core.planning.scenarios import prepared


class OutagesRequest(QuestionRequest):
    """Fail every node, rack, zone, switch or link in turn, and rank the damage."""

    by: Annotated[
        str,
        Meta(description="node, rack, zone, region, switch, link, or a node label."),
        Input(label="Fail each"),
    ] = "node"
    only: Annotated[
        tuple[str, ...], Meta(description="Fail only these."), Input(metavar="NAME", label="Only these")
    ] = ()
    scenario: ScenarioField = None

    def in_words(self) -> str:
        return f"Each {self.by}{f' of {some(self.only)}' if self.only else ''} fails in turn"


class OutagesResult(QuestionResult):
    """The damage that each failure does."""

    by: str
    label: str | None
    harmful: int
    outages: list[Outage]
    """Worst first."""


def answer(context: QuestionContext, request: OutagesRequest) -> OutagesResult:
    context, warnings = prepared(context, request.scenario)
    state, scheduler = context.state, context.scheduler
    label, domains, notes = failure_domains(state, scheduler, request.by, request.only)
    assessor = OutageAssessor(context)
    outages: list[Outage] = []

    def watch(_done: int, _total: int) -> None:
        context.progress(len(outages), len(domains))

    for domain in domains:
        with collector_paused():
            outages.append(assessor.assess(domain, watch))
        watch(0, 0)
    outages.sort(key=lambda outage: outage.severity, reverse=True)
    harmful = sum(outage.harmful for outage in outages)
    placed = [pod for pod in state.catalog.all(Pod) if pod.spec.node_name]
    noticed = [*pending_note(state), *caveats(state, scheduler, placed, [])]
    warnings = distinct(warnings, notes, assessor.warnings, noticed)
    return OutagesResult(request.by, label, harmful, outages, ok=not harmful, warnings=warnings)


QUESTION = Question(
    "outages",
    "Outages",
    OutagesRequest,
    OutagesResult,
    answer,
    ok_when="no failure strands a pod, breaks a budget or a network rule, or takes a workload down",
    activity="Trying outages",
    example={"by": "zone"},
)
