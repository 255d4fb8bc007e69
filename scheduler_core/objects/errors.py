"""Errors in input, described so that its author can find and fix them."""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import NamedTuple

from scheduler_core.objects.limits import MAX_PROBLEMS, MAX_WARNINGS
from scheduler_core.objects.unknowns import Unknown


class Problem(NamedTuple):
    """One error in the input, and where it is."""

    message: str
    source: str = ""
    """The file, or whatever else the input came from."""
    object: str = ""
    field: str = ""
    line: int | None = None

    def __str__(self) -> str:
        place = f"{self.source}:{self.line}" if self.source and self.line else self.source
        return ": ".join(part for part in (place, self.object, self.field, self.message) if part)


class InputError(Exception):
    """The input is refused as a whole: HTTP 400, or exit status 2."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class Findings:
    """Gathers problems, unknowns and warnings, so that one run reports several."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self.unknowns: list[Unknown] = []
        self._warnings: dict[Hashable, str] = {}
        self._repeats: Counter[Hashable] = Counter()

    def refuse(self, problem: Problem) -> None:
        self.problems.append(problem)
        if len(self.problems) >= MAX_PROBLEMS:
            raise InputError(*self.problems, Problem(f"stopped after {MAX_PROBLEMS} problems"))

    def doubt(self, unknown: Unknown) -> None:
        if unknown not in self.unknowns:
            self.unknowns.append(unknown)

    def warn(self, text: str | Callable[[], str], topic: Hashable = None) -> None:
        """Warnings on the same topic are shown once, with a count."""
        topic = topic or text
        self._repeats[topic] += 1
        if topic not in self._warnings and len(self._warnings) < MAX_WARNINGS:
            self._warnings[topic] = text if isinstance(text, str) else text()

    def raise_problems(self) -> None:
        if self.problems:
            raise InputError(*self.problems)

    @property
    def warnings(self) -> list[str]:
        told = [
            text
            if topic == text or self._repeats[topic] == 1
            else f"{text} (and {self._repeats[topic] - 1:,} more)"
            for topic, text in self._warnings.items()
        ]
        untold = len(self._repeats) - len(told)
        return [*told, f"{untold:,} more warnings are not shown"] if untold else told
