"""A plan of moves, with what a picture of it needs."""

from typing import Literal

from scheduler_core.planning.question import QuestionResult, Result

Goal = Literal["balance", "empty", "fit"]


class Move(Result):
    """One eviction, and the node where the scheduler would put the new pod."""

    pod: str
    source: str
    target: str
    replacement: str
    """The name that the pod's successor has in a sandbox."""
    strategy: str
    reason: str
    budget: str | None = None
    """With one, the replacement must be ready before the next pod under that budget is evicted."""


def originals_of(moves: list[Move]) -> dict[str, str]:
    """By the name of a replacement, which exists only in the plan, the cluster's pod that it stands for."""
    originals: dict[str, str] = {}
    for each in moves:
        originals[each.replacement] = originals.get(each.pod, each.pod)
    return originals


class UnresolvedPod(Result):
    """A pod that should move but cannot, and what stops it."""

    pod: str
    node: str
    strategy: str
    reason: str
    obstacle: str


class NodeLoadChange(Result):
    """One node's requests before and after the plan, in millicores and whole units."""

    node: str
    zone: str
    allocatable: dict[str, int]
    before: dict[str, int]
    after: dict[str, int]


class UtilizationBand(Result):
    """A strategy's low and high thresholds, in per cent of allocatable."""

    strategy: str
    low: dict[str, float]
    high: dict[str, float]


class SkewChange(Result):
    """One spread constraint's pods before and after the plan."""

    namespace: str
    selector: str
    topology_key: str
    max_skew: int
    before: dict[str, int]
    after: dict[str, int]
    """Pods by domain."""


class FittedPod(Result):
    """The pod that the plan makes room for, and its node."""

    pod: str
    node: str


class RebalanceResult(QuestionResult):
    """The moves to make, in order, and what they change."""

    goal: Goal
    fingerprint: str
    """Of the cluster that the plan was made for."""
    moves: list[Move]
    emptied: list[str] = []
    """Nodes to cordon before the first move."""
    fitted: FittedPod | None = None
    unresolved: list[UnresolvedPod] = []
    nodes: list[NodeLoadChange] = []
    bands: list[UtilizationBand] = []
    skews: list[SkewChange] = []
