"""Changing an in-memory state in a way that can be stored or undone."""

from collections.abc import Iterable
from typing import TypeVar

from scheduler_core.objects.catalog import Change
from scheduler_core.objects.meta import KubeObject
from scheduler_core.state import ClusterState

T = TypeVar("T", bound=KubeObject)


class RecordingCluster:
    """A state and the list of changes made to it. Plugins write through it from Reserve on."""

    def __init__(self, state: ClusterState) -> None:
        self.state = state
        self.changes: list[Change] = []

    def get(self, kind: type[T], key: str) -> T | None:
        return self.state.get(kind, key)

    def put(self, obj: KubeObject) -> None:
        self.changes.append(self.state.put(obj))

    bind = put

    def apply(self, changes: Iterable[Change]) -> None:
        for change in changes:
            if made := self.state.put(change.new) if change.new else self.state.delete(change.subject.ref):
                self.changes.append(made)

    def undo(self, position: int = 0) -> list[Change]:
        """Goes back to when there were this many changes. Returns those undone, which `apply` would redo."""
        undone, self.changes[position:] = self.changes[position:], []
        self.state.apply(Change(new, old) for old, new in reversed(undone))
        return undone
