"""What answers say about single pods: where each goes, why, and what would help it."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self, cast

import msgspec
from msgspec import Meta

from scheduler_core.framework.report import PreemptionReport
from scheduler_core.inspection.given_devices import GivenDevice
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.question import Json, JsonValue, Result, some

Outcome = Literal["scheduled", "preempts", "unschedulable", "gated"]
Patch = list[Json]


class AffectedPod(Result):
    """A pod that is lost with its node, or stuck to it."""

    pod: str
    node: str
    reason: str


class BlockedEviction(Result):
    """A pod that a drain may not evict."""

    pod: str
    budget: str
    node: str
    reason: str


class RolloutReport(Result):
    """How the update of one workload ends."""

    workload: str
    outcome: Annotated[
        Literal["completes", "held", "hangs"],
        Meta(
            description="completes, held or hangs. It is held where its own settings say, as at a partition."
        ),
    ]
    strategy: str
    replicas: int
    updated: int
    old: int
    fewest_ready: int
    message: str


class AutoscalingReport(Result):
    """Whether a workload has room to grow to its autoscaler's maximum, if no other workload grows."""

    workload: str
    autoscaler: str
    min_replicas: int
    max_replicas: int
    fitting: Annotated[int, Meta(description="How many replicas fit, up to the maximum.")]
    message: str


class RuleFailure(Result):
    """One rule that keeps a pod off a node."""

    plugin: str
    detail: str


class NearestNode(Result):
    """A node on which a pod nearly fits, with every rule that fails there."""

    node: str
    failures: list[RuleFailure]


class HoldingWorkload(Result):
    """A workload, a bare pod or an unused claim that has devices which a pod waits for."""

    holder: str
    devices: int


class DeviceShortage(Result):
    """One test at which some nodes have too few devices left for a request."""

    claim: Annotated[str, Meta(description="What the pod names, such as `template one-gpu`.")]
    request: str
    obstacle: Annotated[
        str, Meta(description="class, pool, selector, capacity, taint, in-use, constraint or together.")
    ]
    problem: Annotated[str, Meta(description="With the numbers of the node that comes nearest.")]
    nodes: Annotated[list[str], Meta(description="The first few, nearest first.")]
    node_count: int
    holders: Annotated[list[HoldingWorkload], Meta(description="The few that hold the most.")]
    holder_count: int

    @property
    def where(self) -> str:
        return some(self.nodes, 2, self.node_count)

    @property
    def held_by(self) -> str:
        return some([f"{each.holder} ({each.devices:,})" for each in self.holders], 3, self.holder_count)


class MainCause(Result, omit_defaults=True):
    """Why a pod fits or does not, in one sentence, and the nodes that are nearest to fitting."""

    cause: str
    nearest: list[NearestNode]
    shortages: Annotated[list[DeviceShortage], Meta(description="What nodes lack of its devices.")] = []


class NodeVerdict(Result, omit_defaults=True):
    """One node's scores for a pod, or why it was rejected."""

    feasible: bool
    total: int | None = None
    scores: Annotated[dict[str, int] | None, Meta(description="By plugin, normalised and weighted.")] = None
    plugin: Annotated[str | None, Meta(description="The one that rejected it.")] = None
    reasons: list[str] | None = None
    codes: list[str] | None = None


class NodeVerdicts(JsonValue):
    """Every node's verdict on one pod. The table is built each time it is read, as it can be large."""

    json_type = dict[str, NodeVerdict]

    def __init__(self, table: Callable[[], dict[str, Json]]) -> None:
        """`table` is usually an `Explanation`'s `nodes` method."""
        self._table = table

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NodeVerdicts) and self._table() == other._table()

    def by_node(self) -> dict[str, NodeVerdict]:
        """Nodes that share an entry in the table share its struct."""
        table = self._table()
        verdicts = msgspec.convert({id(each): each for each in table.values()}, dict[int, NodeVerdict])
        return {node: verdicts[id(each)] for node, each in table.items()}

    def to_json(self) -> dict[str, Json]:
        return self._table()

    @classmethod
    def from_json(cls, data: Any) -> Self:
        return cls(lambda: data)


class TemplatePatch(Result):
    """A JSON Patch for a workload's manifest."""

    workload: str
    patch: Patch


class ClaimPatch(Result):
    """A change to a ResourceClaim or a template. Their specs cannot change, so a fix makes a copy."""

    original: str
    copy: Annotated[str, Meta(description="The name of the copy, which the fix's `scenario` creates.")]
    patch: Annotated[Patch, Meta(description="For the original's manifest, in resource.k8s.io/v1.")]


class Fix(Result, omit_defaults=True):
    """A change that was tried and lets a pod fit: a patch to its manifest, a scenario, or both."""

    summary: str
    kinds: list[str]
    outcome: str
    node: str | None = None
    """Where the pod then goes. A workload's replicas go to several, so they have none."""
    victims: tuple[str, ...] = ()
    patch: Patch | None = None
    scenario: Json | None = None
    template: TemplatePatch | None = None
    claims: tuple[ClaimPatch, ...] = ()
    commands: Annotated[
        tuple[str, ...],
        Meta(description="What makes its changes to claims and their holders in a real cluster."),
    ] = ()


class PlacementReport(Result, omit_defaults=True, dict=True):
    """What would become of one pod."""

    pod: str
    outcome: Annotated[Outcome, Meta(description="scheduled, preempts, unschedulable or gated.")]
    node: str | None
    message: str
    victims: tuple[str, ...]
    devices: Annotated[tuple[int, ...], Meta(description="The indexes of the GPUs that it is given.")] = ()
    evicted_from: Annotated[str | None, Meta(description="The node that the scenario took it from.")] = None
    replacement: Annotated[str | None, Meta(description="The name that it comes back under.")] = None
    fixes: Annotated[list[Fix] | None, Meta(description="With `fixes`.")] = None
    preemption: PreemptionReport | None = None
    diagnosis: MainCause | None = None
    nodes: Annotated[NodeVerdicts | None, Meta(description="With `explain`.")] = None
    claimed_devices: Annotated[
        tuple[GivenDevice, ...], Meta(description="The devices that its ResourceClaims are given.")
    ] = ()

    # These have no annotation, so they are not fields and stay out of the JSON.
    subject = cast("Pod | None", None)
    """The pod as it was tried."""
    rejected_by = frozenset[str]()
    timed_out = False
    """Whether the search for its devices ran out of its budget on some node."""

    @classmethod
    def of(cls, pod: Pod, outcome: Outcome, node: str | None = None, message: str = "") -> Self:
        report = cls(pod.key, outcome, node, message, ())
        report.subject = pod
        return report
