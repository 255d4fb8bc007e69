"""The answer to a what-if."""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Self

from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import replace

from scheduler_core.objects.requests import Amounts, pod_requests
from scheduler_core.planning.afterwards import BeforeAndAfter
from scheduler_core.planning.answer import (
    AffectedPod,
    AutoscalingReport,
    BlockedEviction,
    PlacementReport,
    RolloutReport,
)
from scheduler_core.planning.question import QuestionResult, Result, distinct, encode
from scheduler_core.planning.scenarios.result import ScenarioResult
from scheduler_core.planning.what_if.removals import removed_pods
from scheduler_core.state import ClusterState

_CHUNK_BYTES = 256 * 1024
MAX_SHOWN = 1000


class PreemptionBrief(Result):
    """Why a preemption picks its node, and which of the victims' rules it breaks."""

    rule: str
    breaks: list[str]


class WhatIfDetails(Result):
    """What a what-if's page draws besides its placements. The counts include pods that are not listed."""

    arrivals: dict[str, int]
    evictions: dict[str, int]
    """Both by node."""
    requests: dict[str, Amounts]
    preemptions: dict[str, PreemptionBrief]
    """Both by pod. No page reads `requests`, which stays as a released field."""


class WhatIfResult(QuestionResult):
    """Where each pod would go, and what else would happen."""

    summary: Annotated[
        dict[str, int], Meta(description="Pods by outcome. `gated` is there only if some are.")
    ]
    blocked: Annotated[list[BlockedEviction], Meta(description="The pods that a drain may not evict.")]
    lost: Annotated[
        list[AffectedPod], Meta(description="Those that go with their node and do not come back.")
    ]
    stuck: Annotated[
        list[AffectedPod],
        Meta(description="Those that stay on a failed or drained node, or that cannot start."),
    ]
    rollouts: list[RolloutReport]
    placements: list[PlacementReport]
    autoscaling: Annotated[
        list[AutoscalingReport],
        Meta(description="Whether each changed workload fits at its autoscaler's maximum."),
    ] = []
    removed: Annotated[
        list[AffectedPod],
        Meta(description="Those that are deleted, with no pod in their place. A pending one has no node."),
    ] = []
    saved_details: Annotated[WhatIfDetails | UnsetType, Meta(description="Only in a saved result.")] = UNSET

    @classmethod
    def of(cls, played: ScenarioResult, rollouts: list[RolloutReport]) -> Self:
        """It is `ok` if every pod runs where it should, and no other pod is evicted for it."""
        placements = played.placements
        blocked, lost, stuck = played.blocked, played.lost, played.stuck
        counts: Counter[str] = Counter(each.outcome for each in placements)
        hangs = any(each.outcome == "hangs" for each in rollouts)
        ok = counts["scheduled"] == len(placements) and not (hangs or blocked or lost or stuck)
        summary = {"scheduled": 0, "preempts": 0, "unschedulable": 0, **counts}
        return cls(
            summary,
            blocked,
            lost,
            stuck,
            rollouts,
            placements,
            ok=ok,
            unknowns=distinct(played.unknowns),
            warnings=played.warnings,
        )

    def note_states(self, before: ClusterState, after: ClusterState) -> None:
        """Keeps the states for the map, and lists the pods that are removed between them."""
        self.states = BeforeAndAfter(before, after)
        harmed = {each.pod for each in (*self.lost, *self.stuck)}
        self.removed = removed_pods(before, after, self.placements, harmed)

    def details(self) -> WhatIfDetails:
        if self.saved_details is not UNSET:
            return self.saved_details
        placed = [(each.node, each) for each in self.placements if each.node]
        shown = self._trouble_first()[:MAX_SHOWN]
        return WhatIfDetails(
            arrivals=Counter(node for node, _ in placed),
            evictions=Counter(node for node, each in placed for _ in each.victims),
            requests={
                each.pod: pod_requests(each.subject.spec) for each in shown if each.node and each.subject
            },
            preemptions={
                each.pod: PreemptionBrief(report.rule.explained, [one.message for one in report.breaks])
                for each in self.placements
                if (report := each.preemption)
            },
        )

    def for_saving(self, *, brief: bool) -> Self:
        placements = self._trouble_first()[:MAX_SHOWN] if brief else self.placements
        return replace(self, placements=placements, saved_details=self.details())

    def _trouble_first(self) -> list[PlacementReport]:
        return sorted(self.placements, key=lambda each: each.outcome == "scheduled")

    def json_chunks(self) -> Iterator[bytes]:
        """In pieces, because with explanations it grows with pods times nodes."""
        buffer = bytearray(encode(replace(self, placements=UNSET))[:-1] + b',"placements":[')
        for index, placement in enumerate(self.placements):
            buffer += b",\n" if index else b"\n"
            buffer += encode(placement)
            if len(buffer) >= _CHUNK_BYTES:
                yield bytes(buffer)
                buffer.clear()
        yield bytes(buffer + b"]}\n")
