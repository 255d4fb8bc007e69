"""An answer's unknowns, as the command line and the dashboard list them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.unknowns import Unknown
from scheduler_core.planning.question import some


class UnknownRow(NamedTuple):
    """The unknowns of one kind that say the same."""

    subjects: str
    code: str
    message: str
    accept: str
    """Their kind, which `accept` takes to turn them into warnings."""
    every_subject: Sequence[str] = ()

    def __str__(self) -> str:
        return f"{self.subjects} ({self.code}): {self.message}"


def unknown_rows(unknowns: Iterable[Unknown]) -> list[UnknownRow]:
    groups = grouped(((each.code, each.message, each.kind), each.subject) for each in unknowns)
    return [UnknownRow(some(subjects), *shared, subjects) for shared, subjects in groups.items()]
