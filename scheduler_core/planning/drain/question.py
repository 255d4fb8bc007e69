"""The drain question: a what-if whose scenario is written for the user."""

from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.meta import Labels
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.inputs import ScenarioField
from scheduler_core.planning.question import Input, QuestionRequest, some
from scheduler_core.planning.registry import Question
from scheduler_core.planning.scenarios.model import MAX_CHANGES, Nodes, Scenario, Step, WaitForRest
from scheduler_core.planning.what_if import question as what_if
from scheduler_core.planning.what_if.result import WhatIfResult


def parse_labels(text: str) -> dict[str, str]:
    """Such as `pool=batch,disk=ssd`. Raises ValueError."""
    labels: dict[str, str] = {}
    for word in text.replace(",", " ").split() or [""]:
        key, equals, value = word.replace("==", "=").partition("=")
        if not (key and equals) or key.endswith("!"):
            raise ValueError(f"{word!r} is not a label with its value; write it like disk=ssd")
        if labels.setdefault(key, value) != value:
            raise ValueError(f"{key} is given two values")
    return labels


def _node_name(text: str) -> str:
    """`kubectl get nodes -o name` prints node/NAME."""
    return text.removeprefix("node/")


class DrainRequest(QuestionRequest):
    """Show what draining nodes would do to their pods.

    All the nodes are cordoned first. Their pods are then evicted as disruption budgets allow, and the
    replacements are placed. The cluster itself is not changed.
    """

    nodes: Annotated[
        tuple[str, ...],
        Meta(max_length=MAX_CHANGES, description="The nodes to drain, by name."),
        Input(("NODE",), parse=_node_name),
    ] = ()
    selector: Annotated[
        Labels,
        Meta(description="Drain the nodes that have all of these labels, besides any that are named."),
        Input(("--selector", "-l"), "KEY=VALUE", parse=parse_labels),
    ] = {}
    scenario: ScenarioField = None
    explain: Annotated[
        bool, Meta(description="Give every node's scores or reasons for each replacement.")
    ] = False
    fixes: Annotated[
        bool,
        Meta(description="Find the smallest changes that let each unschedulable replacement fit."),
        Input(label="Suggest fixes"),
    ] = False

    def __post_init__(self) -> None:
        if not (self.nodes or self.selector):
            raise ValueError("give the nodes to drain, or a selector")

    @property
    def is_heavy(self) -> bool:
        return self.fixes

    def in_words(self) -> str:
        labels = ",".join(f"{key}={value}" for key, value in self.selector.items())
        return f"Drain {some([*self.nodes, *filter(None, [labels])])}"


def as_what_if(request: DrainRequest) -> what_if.WhatIfRequest:
    """The what-if that a drain is short for. The drains are its scenario's last steps."""
    first = request.scenario or Scenario(())
    steps = [*first.changes, Step(wait=WaitForRest())] if first.changes else []
    if request.nodes:
        steps.append(Step(drain=Nodes(nodes=tuple(dict.fromkeys(request.nodes)))))
    if request.selector:
        steps.append(Step(drain=Nodes(selector=request.selector)))
    shared = {
        name: getattr(request, name) for name in (*QuestionRequest.__struct_fields__, "explain", "fixes")
    }
    return what_if.WhatIfRequest(scenario=replace(first, changes=tuple(steps)), **shared)


def answer(context: QuestionContext, request: DrainRequest) -> WhatIfResult:
    try:
        return what_if.answer(context, as_what_if(request))
    except InputError as error:
        first = len(request.scenario.changes) if request.scenario else 0
        own = range(first, first + 3)
        raise InputError(*(_in_the_request(each, own) for each in error.problems)) from None


def _in_the_request(problem: Problem, own_steps: range) -> Problem:
    """A problem in a step that the user did not write names the request's field instead."""
    step, _, field = problem.field.partition(".drain.")
    is_own = any(step == f"changes[{index}]" for index in own_steps)
    return problem._replace(source="", field=field) if is_own else problem


QUESTION = Question(
    "drain",
    "Drain",
    DrainRequest,
    WhatIfResult,
    answer,
    ok_when="every evicted pod finds another node without preemption, and none is lost, blocked or stuck",
    activity="Draining",
    example={"nodes": ["node-a1"]},
)
