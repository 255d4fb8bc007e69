"""Indexes and counts that higher layers keep over the pods. Each costs nothing until it is asked for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from copy import copy
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar, cast

from scheduler_core.objects.catalog import Catalog, Change
from scheduler_core.objects.pod import Pod
from scheduler_core.state.pod_info import PodInfo

if TYPE_CHECKING:
    from scheduler_core.state.cluster import ClusterState
K = TypeVar("K", bound=Hashable)
Classify = Callable[[Pod], K | None]
"""A pod's class, or None to leave it out. It is also the count's name, so define it once."""


class DerivedIndex(Protocol):
    """An index over the placed pods, which the state tells about every pod that comes or goes."""

    setting: Any

    def __init__(self, setting: Any) -> None: ...

    def follow(self, pod: PodInfo) -> None:
        """The pod has come to its node, or left it. An update is both."""

    def fork(self, state: ClusterState) -> Self:
        """A copy of this index of `state`, for a fork of that state."""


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


class PodCounts:
    """Counts of pods by class, kept up to date once they have been asked for."""

    def __init__(self) -> None:
        self._counts: dict[Classify[Any], Counter[Any]] = {}

    def fork(self) -> Self:
        fork = copy(self)
        fork._counts = dict(self._counts)
        return fork

    def counts(self, catalog: Catalog, classify: Classify[K]) -> Mapping[K, int]:
        if classify not in self._counts:
            self._counts[classify] = catalog.derived(
                classify, (Pod,), lambda: _count(catalog.all(Pod), classify)
            )
        return self._counts[classify]

    def follow(self, change: Change) -> None:
        if not self._counts or not isinstance(change.subject, Pod):
            return
        pods = [each if isinstance(each, Pod) else None for each in change]
        for classify, counts in self._counts.items():
            before, after = (classify(pod) if pod else None for pod in pods)
            if before != after:
                self._counts[classify] = counts = counts.copy()
                counts.subtract([before])
                counts.update([after])
                del counts[None]
                if not counts[before]:
                    del counts[before]


def _count(pods: Iterable[Pod], classify: Classify[K]) -> Counter[K]:
    return Counter(each for each in map(classify, pods) if each is not None)
