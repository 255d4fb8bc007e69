"""How many pods there are of each class, placed or not. A count costs nothing until it is asked for."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from copy import copy
from typing import Any, Self, TypeVar

from scheduler_core.objects.catalog import Catalog, Change
from scheduler_core.objects.pod import Pod

K = TypeVar("K", bound=Hashable)
Classify = Callable[[Pod], K | None]
"""A pod's class, or None to leave it out. It is also the count's name, so define it once."""


class PodCounts:
    """Counts of pods by class, kept up to date once they have been asked for."""

    def __init__(self) -> None:
        self._expected: Mapping[str, Pod] = {}
        self._counts: dict[Classify[Any], Counter[Any]] = {}

    def fork(self) -> Self:
        fork = copy(self)
        fork._counts = dict(self._counts)
        return fork

    def expect(self, pods: Iterable[Pod]) -> None:
        self._expected = {**self._expected, **{pod.key: pod for pod in pods}}
        self._counts.clear()

    def counts(self, catalog: Catalog, classify: Classify[K]) -> Mapping[K, int]:
        if classify not in self._counts:
            held = catalog.derived(classify, (Pod,), lambda: _count(catalog.all(Pod), classify))
            absent = [pod for key, pod in self._expected.items() if catalog.get(Pod, key) is None]
            self._counts[classify] = held + _count(absent, classify) if absent else held
        return self._counts[classify]

    def follow(self, change: Change) -> None:
        if not self._counts or not isinstance(change.subject, Pod):
            return
        pods = [each if isinstance(each, Pod) else self._expected.get(change.subject.key) for each in change]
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
