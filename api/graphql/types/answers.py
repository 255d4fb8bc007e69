"""The answer to a what-if. Its pods and nodes may exist only in the question, so they go by name."""

from operator import itemgetter

import msgspec
import strawberry
from strawberry.scalars import JSON

from api.graphql.paging import PAGE_SIZE, After, First, Page, Position, SortOrder, page
from api.graphql.scalars import Long, as_is
from api.problems import invalid
from scheduler_core.planning import answer as planning
from scheduler_core.planning.question import to_json
from scheduler_core.planning.what_if.result import WhatIfResult

_PLACEMENTS = SortOrder("placements", itemgetter(0), Position)
_VERDICTS = SortOrder("node verdicts", itemgetter(0))
_OUTCOMES = ("scheduled", "preempts", "unschedulable", "gated")


@strawberry.type
class NodeVerdict:
    node: str
    feasible: bool
    total: Long | None = None
    scores: JSON | None = strawberry.field(default=None, description="By plugin, normalised and weighted.")
    plugin: str | None = strawberry.field(default=None, description="The one that rejected it.")
    reasons: list[str] | None = None
    codes: list[str] | None = None


@strawberry.type
class Placement:
    pod: str
    outcome: str = strawberry.field(description="scheduled, preempts, unschedulable or gated.")
    node: str | None
    message: str
    victims: list[str]
    devices: list[int] = strawberry.field(description="The indexes of the GPUs that it is given.")
    evicted_from: str | None = strawberry.field(description="The node that the scenario took it from.")
    replacement: str | None = strawberry.field(description="The name that it comes back under.")

    @strawberry.field
    @staticmethod
    def diagnosis(subject: strawberry.Parent[planning.PlacementReport]) -> JSON | None:
        return JSON(to_json(subject.diagnosis))

    @strawberry.field
    @staticmethod
    def preemption(subject: strawberry.Parent[planning.PlacementReport]) -> JSON | None:
        return JSON(msgspec.to_builtins(subject.preemption))

    @strawberry.field(description="With `fixes`.")
    @staticmethod
    def fixes(subject: strawberry.Parent[planning.PlacementReport]) -> JSON | None:
        return JSON(msgspec.to_builtins(subject.fixes))

    @strawberry.field(description="With `explain`: each node's scores, or why it was rejected.")
    @staticmethod
    def nodes(
        subject: strawberry.Parent[planning.PlacementReport],
        feasible: bool | None = None,
        first: First = PAGE_SIZE,
        after: After = None,
    ) -> Page[NodeVerdict] | None:
        if subject.nodes is None:
            return None
        found = [each for each in to_json(subject.nodes).items() if feasible in (None, each[1]["feasible"])]
        return page(found, _VERDICTS, lambda each: NodeVerdict(node=each[0], **each[1]), first, after)


@strawberry.type
class Casualty:
    pod: str
    node: str
    reason: str


@strawberry.type
class Blocked(Casualty):
    budget: str


@strawberry.type
class Rollout:
    workload: str
    outcome: str = strawberry.field(description="completes, held or hangs.")
    strategy: str
    replicas: int
    updated: int
    old: int
    fewest_ready: int
    message: str


@strawberry.type
class Summary:
    scheduled: int
    preempts: int
    unschedulable: int
    gated: int = 0


@strawberry.type
class Answer:
    revision: Long
    ok: bool = strawberry.field(description="Whether the command line would exit 0.")
    warnings: list[str]
    blocked: list[Blocked] = strawberry.field(description="The pods that a drain may not evict.")
    lost: list[Casualty] = strawberry.field(description="Those that go with their node and do not come back.")
    stuck: list[Casualty] = strawberry.field(
        description="Those that stay on a node that failed or is drained."
    )
    rollouts: list[Rollout]

    @strawberry.field
    @staticmethod
    def summary(subject: strawberry.Parent[WhatIfResult]) -> Summary:
        return Summary(**subject.summary)

    @strawberry.field(description="In the order in which they were tried.")
    @staticmethod
    def placements(
        subject: strawberry.Parent[WhatIfResult],
        outcome: str | None = None,
        first: First = PAGE_SIZE,
        after: After = None,
    ) -> Page[Placement]:
        if outcome not in (None, *_OUTCOMES):
            raise invalid("outcome", f"give one of {', '.join(_OUTCOMES)}")
        found = [each for each in enumerate(subject.placements) if outcome in (None, each[1].outcome)]
        return page(found, _PLACEMENTS, lambda each: as_is(each[1]), first, after)
