"""Questions whose work is independent pieces, which several processes can share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Generic, TypeVar

from scheduler_core.objects.bulk import collector_paused
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.question import (
    Progress,
    QuestionRequest,
    QuestionResult,
    Result,
    encode,
    from_json,
)

RequestT = TypeVar("RequestT", bound=QuestionRequest)
ResultT = TypeVar("ResultT", bound=QuestionResult)
PieceT = TypeVar("PieceT", bound=Result)

MIN_PART_COST = 500
"""In pods placed. Handing out a smaller part would cost too large a share of answering it."""
MAX_PARTS = 64
MAX_TRIES = 3
"""Work whose process has died this often is given up."""


class SplitQuestion(ABC, Generic[RequestT, PieceT, ResultT]):
    """One request's work, as numbered pieces. A *part* is a run of pieces that one process answers.

    Each process makes its own instance from an equal context and request. A piece's answer must not depend on
    which pieces that instance has answered before.
    """

    piece: type[PieceT]
    """The answer to one piece. It crosses between processes as JSON."""
    steps_per_piece = 1
    """For progress. More than one where there are only a few long pieces."""

    def __init__(self, context: QuestionContext, request: RequestT) -> None:
        self.context, self.request = context, request

    @abstractmethod
    def costs(self) -> Sequence[int]:
        """For each piece, about how many pods it places."""

    @abstractmethod
    def answer_piece(self, index: int, progress: Progress) -> PieceT: ...

    @abstractmethod
    def combine(self, pieces: list[PieceT]) -> ResultT:
        """The result, from all pieces' answers in order."""

    @classmethod
    def answer(cls, context: QuestionContext, request: RequestT) -> ResultT:
        """All of the work, in this process."""
        work = cls(context, request)
        return work.combine(work._answer_pieces(range(len(work.costs()))))

    def parts(self) -> list[range]:
        """Runs of pieces of about equal cost. A short question has only one."""
        costs = self.costs()
        least = max(MIN_PART_COST, sum(costs) / MAX_PARTS)
        parts, start, cost = [], 0, 0
        for index, each in enumerate(costs):
            cost += each
            if cost >= least or index == len(costs) - 1:
                parts.append(range(start, index + 1))
                start, cost = index + 1, 0
        return parts

    def steps(self, part: range) -> int:
        return len(part) * self.steps_per_piece

    def answer_part(self, part: range) -> bytes:
        """The context's progress callback is told the steps of this part alone."""
        return encode(self._answer_pieces(part))

    def combine_parts(self, answers: Iterable[bytes]) -> ResultT:
        """The result, from what `answer_part` gave for all parts in order."""
        kind = list[self.piece]  # type: ignore[name-defined]
        with collector_paused():
            return self.combine([piece for each in answers for piece in from_json(kind, each)])

    def _answer_pieces(self, part: range) -> list[PieceT]:
        def report(finished: int, done: int, total: int) -> None:
            share = (self.steps_per_piece - 1) * min(done, total) // max(total, 1)
            self.context.progress(finished * self.steps_per_piece + share, self.steps(part))

        pieces: list[PieceT] = []
        for index in part:
            with collector_paused():
                pieces.append(self.answer_piece(index, partial(report, len(pieces))))
            report(len(pieces), 0, 0)
        return pieces
