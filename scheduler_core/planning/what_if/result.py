"""The answer to a what-if."""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta
from msgspec.structs import asdict

from scheduler_core.planning.answer import AffectedPod, BlockedEviction, PlacementReport, RolloutReport
from scheduler_core.planning.question import QuestionResult, encode

_CHUNK_BYTES = 256 * 1024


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
        list[AffectedPod], Meta(description="Those that stay on a node that failed or is drained.")
    ]
    rollouts: list[RolloutReport]
    placements: list[PlacementReport]

    @classmethod
    def of(
        cls,
        placements: list[PlacementReport],
        blocked: list[BlockedEviction],
        lost: list[AffectedPod],
        stuck: list[AffectedPod],
        rollouts: list[RolloutReport],
    ) -> "WhatIfResult":
        """It is `ok` if every pod runs where it should, and no other pod is evicted for it."""
        counts: Counter[str] = Counter(each.outcome for each in placements)
        hangs = any(each.outcome == "hangs" for each in rollouts)
        ok = counts["scheduled"] == len(placements) and not (hangs or blocked or lost or stuck)
        summary = {"scheduled": 0, "preempts": 0, "unschedulable": 0, **counts}
        return cls(summary, blocked, lost, stuck, rollouts, placements, ok=ok)

    def json_chunks(self) -> Iterator[bytes]:
        """In pieces, because with explanations it grows with pods times nodes."""
        head = {"revision": self.revision, "ok": self.ok, "warnings": self.warnings} | asdict(self)
        del head["placements"]
        buffer = bytearray(encode(head)[:-1] + b',"placements":[')
        for index, placement in enumerate(self.placements):
            buffer += b",\n" if index else b"\n"
            buffer += encode(placement)
            if len(buffer) >= _CHUNK_BYTES:
                yield bytes(buffer)
                buffer.clear()
        yield bytes(buffer + b"]}\n")
