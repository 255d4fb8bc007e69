"""The same pods under several configurations, side by side."""

import dataclasses
from collections.abc import Iterator
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.objects.bulk import collector_paused
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.pod import Pod, PodStatus
from scheduler_core.planning.compare.measures import ConfigMeasures, measure
from scheduler_core.planning.context import QuestionContext, SchedulerFactory
from scheduler_core.planning.inputs import ScenarioField, pods_in_words
from scheduler_core.planning.question import (
    Input,
    Json,
    Manifests,
    QuestionRequest,
    QuestionResult,
    Request,
    Result,
    distinct,
    refusal,
    within,
)
from scheduler_core.planning.registry import Question
from scheduler_core.planning.scenarios.result import follows_node
from scheduler_core.planning.simulation import Simulation
from scheduler_core.planning.what_if.placing import simulate
from scheduler_core.planning.what_if.result import WhatIfResult
from scheduler_core.state import ClusterState

_MAX_CONFIGS = 8
_DIFFERENCES_LISTED = 200


class ComparedConfig(Request):
    """One of the configurations to compare."""

    name: str
    config: dict[str, Any] | None = None
    """A KubeSchedulerConfiguration. Without one, the cluster's own."""
    profile: str = ""
    """The profile for all pods, whichever they name."""


def _config_in(document: object, source: str) -> list[Json]:
    if not isinstance(document, dict):
        raise InputError(Problem("expected a KubeSchedulerConfiguration", source))
    return [{"name": source, "config": document}]


class CompareRequest(QuestionRequest):
    """Place the same pods under several scheduler configurations, and compare the results."""

    configs: Annotated[
        tuple[ComparedConfig, ...],
        Meta(min_length=2, max_length=_MAX_CONFIGS, description="The first is the baseline."),
        Input(
            ("--profile",),
            "NAME",
            "Profile",
            "A profile to use for all pods.",
            parse=lambda name: {"name": name, "profile": name},
        ),
        Input(
            ("--with",),
            "FILE",
            "Configuration",
            "A configuration to compare.",
            document=True,
            items=_config_in,
        ),
    ]
    manifests: Annotated[
        Manifests | None, Meta(description="The pods to place. Without any, the pending ones.")
    ] = None
    from_scratch: Annotated[
        bool,
        Meta(description="Place all of the cluster's pods again."),
        Input(label="Place all of the cluster's pods, from scratch"),
    ] = False
    scenario: ScenarioField = None

    def __post_init__(self) -> None:
        if len({each.name for each in self.configs}) < len(self.configs):
            raise ValueError("configs: each needs a name of its own")
        if self.from_scratch and (self.manifests or self.scenario):
            raise ValueError(
                "fromScratch places the cluster's own pods, so it takes no manifests or scenario"
            )

    @classmethod
    def with_implied(cls, given: Json, config_name: str = "current") -> Json:
        """The cluster's own configuration is the baseline, unless several profiles are compared."""
        if not (configs := given.get("configs")):
            raise refusal("", "give a configuration or a profile to compare with")
        if sum("profile" in each for each in configs) > 1:
            return given
        return given | {"configs": [{"name": config_name}, *configs]}

    def in_words(self) -> str:
        pods = "all pods again" if self.from_scratch else pods_in_words(self.bundle, self.scenario)
        return f"{' against '.join(each.name for each in self.configs)}, placing {pods}"

    def other_configs(self) -> Iterator[tuple[str, Json]]:
        for index, each in enumerate(self.configs):
            if each.config is not None:
                yield f"configs[{index}].config", each.config


class OutcomeDifference(Result):
    """One pod's outcome under each configuration."""

    pod: str
    outcomes: list[str]


class CompareResult(QuestionResult):
    """The measures of each configuration, side by side."""

    pods: int
    configs: list[ConfigMeasures]
    differences: list[OutcomeDifference]
    """The first of the pods whose outcome depends on the configuration."""


def answer(context: QuestionContext, request: CompareRequest) -> CompareResult:
    answers: list[WhatIfResult] = []
    measures: list[ConfigMeasures] = []

    def overall(done: int, total: int) -> None:
        context.progress(len(answers) * total + done, len(request.configs) * total)

    with collector_paused():
        state = _emptied(context.state) if request.from_scratch else context.state
        for index, contender in enumerate(request.configs):
            with within(f"configs[{index}]"):
                scheduler = _scheduler_for(contender, context.make_scheduler)
            with scheduler:
                own = dataclasses.replace(context, state=state.fork(), scheduler=scheduler, progress=overall)
                answers.append(simulate(Simulation(own, diagnose=False), request.bundle, request.scenario))
            # `Question.ask` adds the notes on the cluster's own configuration.
            answers[-1].warnings += scheduler.notes if contender.config is not None else ()
            measures.append(measure(contender.name, own.state, answers[-1], answers[0]))
    return CompareResult(
        ok=all(each.placed >= measures[0].placed for each in measures),
        pods=len(answers[0].placements),
        configs=measures,
        differences=_differences(answers)[:_DIFFERENCES_LISTED],
        warnings=distinct(_warnings(request, answers)),
    )


def _scheduler_for(contender: ComparedConfig, schedulers: SchedulerFactory) -> Scheduler:
    scheduler = schedulers(contender.config)
    if contender.profile:
        if contender.profile not in scheduler.profiles:
            scheduler.close()
            raise refusal("profile", f"must be one of {', '.join(scheduler.profiles)}")
        return scheduler.with_one_profile(contender.profile)
    return scheduler


def _emptied(state: ClusterState) -> ClusterState:
    fork = state.fork()
    for pod in fork.catalog.all(Pod):
        if pod.spec.node_name and not (pod.finished or pod.terminating or follows_node(pod)):
            fork.put(replace(pod.on_node(""), status=PodStatus("Pending")))
    return fork


def _differences(answers: list[WhatIfResult]) -> list[OutcomeDifference]:
    outcomes = [{each.pod: each.outcome for each in answer.placements} for answer in answers]
    rows = ((pod, [str(each.get(pod, "absent")) for each in outcomes]) for pod in distinct(*outcomes))
    return [OutcomeDifference(pod, row) for pod, row in rows if len(set(row)) > 1]


def _warnings(request: CompareRequest, answers: list[WhatIfResult]) -> list[str]:
    return [
        warning if all(warning in each.warnings for each in answers) else f"{contender.name}: {warning}"
        for contender, answer in zip(request.configs, answers, strict=True)
        for warning in answer.warnings
    ]


QUESTION = Question(
    "compare",
    "Compare profiles",
    CompareRequest,
    CompareResult,
    answer,
    ok_when="no configuration places fewer pods than the first",
    activity="Placing pods",
    example={"configs": [{"name": "current"}, {"name": "default", "config": {}}], "fromScratch": True},
)
