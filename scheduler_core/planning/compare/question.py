"""The same pods under several configurations or versions of Kubernetes."""

import dataclasses
from collections.abc import Iterator
from itertools import chain, islice
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from scheduler_core.controllers import workloads
from scheduler_core.controllers.evictions import follows_node
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.objects.bulk import collector_paused
from scheduler_core.objects.cluster_version import (
    KubernetesVersionSpec,
    parse_version,
    version_of,
)
from scheduler_core.objects.device_claims import is_extended_claim
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.pod import Pod, PodStatus
from scheduler_core.objects.releases import Release
from scheduler_core.objects.unknowns import Unknown
from scheduler_core.objects.workloads import Workload
from scheduler_core.planning.compare.measures import ConfigMeasures, measure
from scheduler_core.planning.context import QuestionContext, check_gates, pinned
from scheduler_core.planning.inputs import ScenarioField, pods_in_words
from scheduler_core.planning.question import (
    Input,
    Json,
    Manifests,
    Progress,
    QuestionRequest,
    QuestionResult,
    Request,
    Result,
    distinct,
    parsed_field,
    refusal,
    with_version_read,
    within,
)
from scheduler_core.planning.registry import Question
from scheduler_core.planning.simulation import Simulation
from scheduler_core.planning.splitting import SplitQuestion
from scheduler_core.planning.what_if.placing import pending_pods, simulate
from scheduler_core.state import ClusterState

_MAX_CONFIGS = 8
_MAX_MOVES = 1000


class ComparedConfig(Request):
    """One of the configurations to compare."""

    name: str
    config: dict[str, Any] | None = None
    """A KubeSchedulerConfiguration. Without one, the cluster's own."""
    profile: str = ""
    """The profile for all pods, whichever they name."""
    kubernetes_version: str = ""
    """Without one, the request's or the cluster's."""
    feature_gates: dict[str, bool] = {}

    @classmethod
    def in_full(cls, data: object) -> object:
        return with_version_read(data)


def _versions_in(given: object) -> list[str]:
    """From a list, or from text with commas."""
    items = given if isinstance(given, list | tuple) else [given]
    split = (each.split(",") if isinstance(each, str) else [each] for each in items)
    return [parse_version(each) for each in chain.from_iterable(split)]


def _config_in(document: object, source: str) -> list[Json]:
    if not isinstance(document, dict):
        raise InputError(Problem("expected a KubeSchedulerConfiguration", source))
    return [{"name": source, "config": document}]


class CompareRequest(QuestionRequest):
    """Place the same pods under several scheduler configurations or Kubernetes versions, and compare."""

    configs: Annotated[
        tuple[ComparedConfig, ...],
        Meta(max_length=_MAX_CONFIGS, description="The first is the baseline."),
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
    ] = ()
    manifests: Annotated[
        Manifests | None, Meta(description="The pods to place. Without any, the pending ones.")
    ] = None
    from_scratch: Annotated[
        bool,
        Meta(description="Place all of the cluster's pods again."),
        Input(label="Place all of the cluster's pods, from scratch"),
    ] = False
    scenario: ScenarioField = None
    kubernetes_versions: Annotated[
        tuple[str, ...],
        Meta(
            description="Versions to compare, such as 1.34,1.36. One alone is compared with the cluster's.",
            max_length=_MAX_CONFIGS,
        ),
        Input(metavar="VERSIONS", label="Kubernetes versions"),
    ] = ()

    def __post_init__(self) -> None:
        names = [each.name for each in self.contenders]
        field = "kubernetesVersions" if self.kubernetes_versions else "configs"
        if not 2 <= len(names) <= _MAX_CONFIGS:
            raise ValueError(f"{field}: give from 2 to {_MAX_CONFIGS} configurations or versions to compare")
        if len(set(names)) < len(names):
            raise ValueError(f"{field}: each needs a name of its own")
        if self.from_scratch and (self.manifests or self.scenario):
            raise ValueError(
                "fromScratch places the cluster's own pods, so it takes no manifests or scenario"
            )

    @property
    def contenders(self) -> list[ComparedConfig]:
        """The configurations, and then the cluster's own under each version. The first is the baseline."""
        versions = [ComparedConfig(each, kubernetes_version=each) for each in self.kubernetes_versions]
        return [*(self.configs or [ComparedConfig("current")] * (len(versions) == 1)), *versions]

    @property
    def asked_version(self) -> KubernetesVersionSpec:
        """Where only versions are compared, the answer as a whole is the baseline's."""
        baseline = "" if self.configs else self.contenders[0].kubernetes_version
        return KubernetesVersionSpec(baseline).over(super().asked_version)

    def other_versions(self) -> list[str]:
        return [each.kubernetes_version for each in self.contenders]

    @classmethod
    def in_full(cls, data: object) -> object:
        if isinstance(data, dict):
            given = data.get("kubernetesVersions") or ()
            versions = parsed_field("kubernetesVersions", _versions_in, given)
            data = data | {"configs": data.get("configs") or (), "kubernetesVersions": distinct(versions)}
        return super().in_full(data)

    @classmethod
    def with_implied(cls, given: Json, config_name: str = "current") -> Json:
        """The cluster's own configuration is the baseline, unless several profiles are compared."""
        if not (configs := given.get("configs")):
            if given.get("kubernetesVersions"):
                return given
            raise refusal("", "give a configuration, a profile or a version to compare with")
        if sum("profile" in each for each in configs) > 1:
            return given
        return given | {"configs": [{"name": config_name}, *configs]}

    def in_words(self) -> str:
        pods = "all pods again" if self.from_scratch else pods_in_words(self.bundle, self.scenario)
        return f"{' against '.join(each.name for each in self.contenders)}, placing {pods}"

    def other_configs(self) -> Iterator[tuple[str, Json]]:
        for index, each in enumerate(self.configs):
            if each.config is not None:
                yield f"configs[{index}].config", each.config


class OutcomeDifference(Result):
    """One pod's outcome under each configuration."""

    pod: str
    outcomes: list[str]
    messages: list[str] = []
    """Under each, why it got no node."""


class NodeDifference(Result):
    """One pod's node under each configuration."""

    pod: str
    nodes: list[str]


class CompareResult(QuestionResult):
    """The measures of each configuration, side by side."""

    pods: int
    configs: list[ConfigMeasures]
    differences: list[OutcomeDifference]
    """The pods whose outcome depends on the configuration."""
    moves: list[NodeDifference] = []
    """The first 1,000 pods that all configurations place, but not on the same node."""


class ConfigAnswer(Result):
    """What one configuration does with the pods."""

    measures: ConfigMeasures
    placements: list[tuple[str, str, str | None]]
    """Each pod, its outcome and its node."""
    warnings: list[str]
    unknowns: list[Unknown]
    messages: dict[str, str] = {}
    """Of the pods that got no node."""


class ConfigComparison(SplitQuestion[CompareRequest, ConfigAnswer, CompareResult]):
    """The comparison, with a piece for each configuration."""

    piece = ConfigAnswer
    steps_per_piece = 100

    def __init__(self, context: QuestionContext, request: CompareRequest) -> None:
        super().__init__(context, request)
        with collector_paused():
            self._state = _emptied(context.state) if request.from_scratch else context.state

    def costs(self) -> list[int]:
        if bundle := self.request.bundle:
            nodes = self._state.nodes.size
            pods = sum(
                workloads.size(each, nodes) if isinstance(each, Workload) else 1 for each in bundle.objects
            )
        else:
            pods = len(pending_pods(self._state.catalog))
        return [pods] * len(self.request.contenders)

    def answer_piece(self, index: int, progress: Progress) -> ConfigAnswer:
        request, context = self.request, self.context
        contender = request.contenders[index]
        asked = KubernetesVersionSpec(contender.kubernetes_version, contender.feature_gates)
        version = version_of(self._state.catalog, asked.over(request.asked_version))
        with within(f"configs[{index}]" if index < len(request.configs) else f"as {contender.name}"):
            check_gates(contender.feature_gates, version)
            scheduler = _scheduler_for(contender, context, version.release)
        with scheduler:
            state = pinned(self._state, version)
            own = dataclasses.replace(context, state=state, scheduler=scheduler, progress=progress)
            answer = simulate(Simulation(own, diagnose=False), request.bundle, request.scenario)
        # `Question.ask` adds the notes on the cluster's own configuration and version.
        is_own_release = version.release == context.release
        notes = [] if contender.config is None and is_own_release else scheduler.notes
        notes = [*notes, *(each for each in version.warnings() if each not in context.warnings)]
        return ConfigAnswer(
            measure(contender.name, state, answer),
            [(each.pod, each.outcome, each.node) for each in answer.placements],
            answer.warnings + notes,
            answer.unknowns,
            {each.pod: each.message for each in answer.placements if not each.node},
        )

    def combine(self, pieces: list[ConfigAnswer]) -> CompareResult:
        first_choice = {pod: node for pod, _, node in pieces[0].placements}
        for each in pieces:
            each.measures.elsewhere = sum(
                first_choice.get(pod) not in (None, node) for pod, _, node in each.placements if node
            )
        measures = [each.measures for each in pieces]
        return CompareResult(
            ok=all(each.placed >= measures[0].placed for each in measures),
            pods=len(pieces[0].placements),
            configs=measures,
            differences=_differences(pieces),
            moves=_moves(pieces),
            warnings=distinct(_warnings(self.request, pieces)),
            unknowns=distinct(*(each.unknowns for each in pieces)),
        )


def _scheduler_for(contender: ComparedConfig, context: QuestionContext, release: Release) -> Scheduler:
    scheduler = context.make_scheduler(contender.config, release=release)
    if contender.profile:
        if contender.profile not in scheduler.profiles:
            scheduler.close()
            raise refusal("profile", f"must be one of {', '.join(scheduler.profiles)}")
        return scheduler.with_one_profile(contender.profile)
    return scheduler


def _emptied(state: ClusterState) -> ClusterState:
    """A fork whose pods are pending again, and have given their devices back."""
    fork, moved = state.fork(), set()
    for pod in fork.catalog.all(Pod):
        if pod.spec.node_name and not (pod.finished or pod.terminating or follows_node(pod)):
            fork.put(replace(pod.on_node(""), status=_unplaced(pod.status)))
            moved.add(pod.key)
    for claim in fork.catalog.all(ResourceClaim):
        consumers = claim.status.reserved_for
        others = [
            each
            for each in consumers
            if each.resource != "pods" or f"{claim.namespace}/{each.name}" not in moved
        ]
        if consumers and not others and is_extended_claim(claim):
            fork.delete(claim.ref)
        elif len(others) < len(consumers):
            fork.put(claim.released_by_all_but(tuple(others)))
    return fork


def _unplaced(status: PodStatus) -> PodStatus:
    return PodStatus("Pending", resource_claim_statuses=status.resource_claim_statuses)


def _differences(answers: list[ConfigAnswer]) -> list[OutcomeDifference]:
    outcomes = [{pod: outcome for pod, outcome, _ in answer.placements} for answer in answers]
    rows = ((pod, [each.get(pod, "absent") for each in outcomes]) for pod in distinct(*outcomes))
    return [
        OutcomeDifference(pod, row, [each.messages.get(pod, "") for each in answers])
        for pod, row in rows
        if len(set(row)) > 1
    ]


def _moves(answers: list[ConfigAnswer]) -> list[NodeDifference]:
    nodes = [{pod: node for pod, _, node in answer.placements if node} for answer in answers]
    rows = ((pod, [each.get(pod, "") for each in nodes]) for pod in nodes[0])
    moves = (NodeDifference(pod, row) for pod, row in rows if all(row) and len(set(row)) > 1)
    return list(islice(moves, _MAX_MOVES))


def _warnings(request: CompareRequest, answers: list[ConfigAnswer]) -> list[str]:
    is_idle = not (request.from_scratch or any(each.placements for each in answers))
    hints = ["to compare where the running pods would go, place them all from scratch"] * is_idle
    return [
        warning if all(warning in each.warnings for each in answers) else f"{contender.name}: {warning}"
        for contender, answer in zip(request.contenders, answers, strict=True)
        for warning in answer.warnings
    ] + hints


QUESTION = Question(
    "compare",
    "Compare profiles",
    CompareRequest,
    CompareResult,
    ConfigComparison.answer,
    ok_when="no configuration or version places fewer pods than the first",
    activity="Placing pods",
    example={"configs": [{"name": "current"}, {"name": "default", "config": {}}], "fromScratch": True},
    split=ConfigComparison,
)
