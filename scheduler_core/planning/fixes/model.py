"""The edits that a fix is made of."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass, field
from enum import IntEnum

from scheduler_core.planning.question import Manifest, refusal
from scheduler_core.planning.scenarios import Step


class EditKind(IntEnum):
    """What an edit changes, from the least disruptive to the most."""

    REQUESTS = 1
    TOLERATION = 2
    SELECTOR = 3
    SPREAD = 4
    AFFINITY = 5
    NETWORK = 6
    PORT = 7
    UNCORDON = 8
    MOVE = 9
    STORAGE = 10
    NODES = 11
    PRIORITY = 12


@dataclass(frozen=True)
class Edit:
    """One change to the pod, to the cluster, or to both."""

    kind: EditKind
    summary: str
    rewrite: Callable[[Manifest], object] | None = field(default=None, compare=False)
    """Changes the pod's manifest in place."""
    steps: tuple[Step, ...] = field(default=(), compare=False)
    drastic: bool = False
    """Whether it gives up something that the pod probably needs."""
    amount: int = 0
    resized: Callable[[int], "Edit"] | None = field(default=None, compare=False)
    """The same edit with another `amount`, for when several replicas must fit."""


Edits = tuple[Edit, ...]


def rewritten(manifest: Manifest, edits: Iterable[Edit]) -> Manifest:
    """Raises InputError if an edit concerns something that a controller added, not the author."""
    manifest = deepcopy(manifest)
    for edit in edits:
        try:
            if edit.rewrite:
                edit.rewrite(manifest)
        except (LookupError, ValueError):
            raise refusal("", f"the manifest has nowhere to {edit.summary}") from None
    return manifest


def steps_of(edits: Iterable[Edit]) -> tuple[Step, ...]:
    return tuple(step for edit in edits for step in edit.steps)


def kinds_of(edits: Iterable[Edit]) -> frozenset[EditKind]:
    return frozenset(edit.kind for edit in edits)


def disruption(edits: Edits) -> tuple[bool, bool, int, int]:
    """Sorts fixes: those that give something up come last, and before them those that preempt."""
    kinds = kinds_of(edits)
    return any(edit.drastic for edit in edits), EditKind.PRIORITY in kinds, len(kinds), sum(kinds)
