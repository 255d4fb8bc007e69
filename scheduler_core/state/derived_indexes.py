"""Indexes that higher layers keep over the placed pods. One costs nothing until it is asked for."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar, cast

from scheduler_core.state.pod_info import PodInfo

if TYPE_CHECKING:
    from scheduler_core.state.cluster import ClusterState


class DerivedIndex(Protocol):
    """An index over the placed pods, which the state tells about every pod that comes or goes."""

    setting: Any

    def __init__(self, setting: Any) -> None: ...

    def follow(self, pod: PodInfo) -> None:
        """The pod has come to its node, or left it. An update is both."""

    def fork(self, state: ClusterState) -> Self:
        """A private copy, of the index of `state`."""


F = TypeVar("F", bound=DerivedIndex)


class DerivedIndexes:
    """The derived indexes of one state, by class."""

    def __init__(self, wanted: dict[type[DerivedIndex], Any] | None = None) -> None:
        self.active: dict[type[DerivedIndex], DerivedIndex] = {}
        # Shared by a state and its forks. What one question needed is then built once, for all later ones.
        self._wanted = {} if wanted is None else wanted

    def get(self, kind: type[F], setting: Any) -> F:
        index = self.active.get(kind)
        if index is None or index.setting != setting:
            index = self.active[kind] = kind(setting)
            self._wanted[kind] = setting
        return cast(F, index)

    def fork(self, state: ClusterState) -> DerivedIndexes:
        fork = DerivedIndexes(self._wanted)
        for kind, setting in list(self._wanted.items()):
            fork.active[kind] = self.get(kind, setting).fork(state)
        return fork
