"""The report of a preemption. It is stored as JSON, and names pods by key, so it can outlive them."""

from typing import Literal

from msgspec import Struct

Cause = Literal["unresolvable", "no-victims", "still-unfit", "passed-over"]


class Victim(Struct):
    """A pod that a preemption evicts, or would have evicted."""

    pod: str
    priority: int
    workload: str = ""
    """"Deployment shop/web", or empty for a bare pod."""
    started: str | None = None
    violates_budget: bool = False


class Candidate(Struct):
    """A node on which preemption would work, with its victims."""

    node: str
    victims: list[Victim]
    lost_by: str = ""
    """The code of the rule at which it fell behind the winner. Empty for the winner."""
    violations: int | None = None
    """The budget violations that it was ranked by. Older reports lack it."""

    @property
    def budget_violations(self) -> int:
        return (
            sum(each.violates_budget for each in self.victims) if self.violations is None else self.violations
        )

    @property
    def top_priority(self) -> int | None:
        return max((each.priority for each in self.victims), default=None)


class ComparedFigure(Struct):
    """One side of a comparison: a node, a job or a queue, and its value in words."""

    subject: str
    value: str


class TieBreakRule(Struct):
    """One of the rules by which preemption chooses among candidate nodes."""

    code: str
    message: str
    measure: str = ""
    """What it compares."""
    figures: list[ComparedFigure] = []
    """The winner's and the runner-up's. Empty if there was nothing to compare."""

    @property
    def explained(self) -> str:
        """The message, with the figures."""
        figures = " against ".join(f"{each.value} for {each.subject}" for each in self.figures)
        return f"{self.message} ({self.measure}: {figures})" if figures else self.message


class UnhelpfulNodes(Struct):
    """Nodes on which no eviction would let the pod fit, for one reason."""

    cause: Cause
    plugin: str
    reasons: list[str]
    message: str
    count: int
    nodes: list[str]


class BrokenWorkloadRule(Struct):
    """A rule of a victim's own workload that the eviction breaks."""

    kind: Literal["budget", "spread"]
    workload: str
    message: str


class PreemptionReport(Struct):
    """Why a preemption chose its node and victims, and why the other nodes lost."""

    preemptor: str
    priority: int
    node: str
    victims: list[Victim]
    rule: TieBreakRule
    """The rule that decided between the winner and the runner-up."""
    candidate_count: int
    candidates: list[Candidate]
    """The best ones, winner first."""
    unhelpful: list[UnhelpfulNodes]
    breaks: list[BrokenWorkloadRule]
