"""A plan of moves, with what a picture of it needs."""

from typing import Literal

from scheduler_core.planning.question import QuestionResult, Result

Goal = Literal["balance", "empty", "fit"]


class Move(Result):
    pod: str
    source: str
    target: str
    replacement: str
    """The name that the pod's successor has in a sandbox."""
    strategy: str
    reason: str
    budget: str | None = None
    """With one, the replacement must be ready before the next pod under that budget is evicted."""


class UnresolvedPod(Result):
    """What the plan cannot mend."""

    pod: str
    node: str
    strategy: str
    reason: str
    obstacle: str


class NodeLoadChange(Result):
    """Requests, in millicores and whole units."""

    node: str
    zone: str
    allocatable: dict[str, int]
    before: dict[str, int]
    after: dict[str, int]


class UtilizationBand(Result):
    """Per cent of allocatable."""

    strategy: str
    low: dict[str, float]
    high: dict[str, float]


class SkewChange(Result):
    namespace: str
    selector: str
    topology_key: str
    max_skew: int
    before: dict[str, int]
    after: dict[str, int]
    """Pods by domain."""


class FittedPod(Result):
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
