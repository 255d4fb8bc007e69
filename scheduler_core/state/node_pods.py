"""Which pods are on which node. Held by node name, so it is untouched when nodes come and go."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from math import inf
from typing import Self

from rpds import HashTrieMap, HashTrieSet

from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.requests import Amounts
from scheduler_core.state.index_entries import IndexEntry, IndexKeys, IndexQuery, rule_keys
from scheduler_core.state.pod_info import PodInfo

_NOWHERE: "HashTrieMap[str, int]" = HashTrieMap()
_NO_ENTRIES: "HashTrieSet[IndexEntry]" = HashTrieSet()


def start_time(info: PodInfo) -> float:
    """When the pod started. One that has not started sorts after all that have."""
    started = info.pod.status.start_time
    return started.timestamp() if started else inf


class NodePods:
    """The pods of one node, and their summed usage. Never changed in place."""

    def __init__(self, pods: tuple[PodInfo, ...] = (), totals: Amounts | None = None) -> None:
        self.pods = pods
        if totals is None:
            totals = {}
            for info in pods:
                for name, amount in info.shape.usage.items():
                    totals[name] = totals.get(name, 0) + amount
        self.totals: Amounts = totals

    def find(self, key: str) -> PodInfo:
        # Most changes are to the pod that came last.
        return next(each for each in reversed(self.pods) if each.key == key)

    def replaced(self, old: PodInfo, new: PodInfo) -> "NodePods":
        """With a new version of a pod, which has the same usage."""
        position = self.pods.index(old)
        return NodePods((*self.pods[:position], *self.pods[position + 1 :], new), self.totals)

    def changed(self, info: PodInfo, sign: int) -> "NodePods":
        totals = self.totals.copy()
        for name, amount in info.shape.usage.items():
            totals[name] = totals.get(name, 0) + sign * amount
        pods = (*self.pods, info) if sign > 0 else tuple(each for each in self.pods if each.key != info.key)
        return NodePods(pods, totals)

    @cached_property
    def by_importance(self) -> list[PodInfo]:
        """Higher priority first, then earlier start. Upstream leaves full ties in reverse name order."""
        reverse_names = sorted(self.pods, key=lambda info: info.key, reverse=True)
        return sorted(reverse_names, key=lambda info: (-info.priority, start_time(info)))

    @cached_property
    def totals_by_priority(self) -> dict[int, Amounts]:
        by_priority = grouped((info.priority, info) for info in self.pods)
        return {priority: NodePods(tuple(infos)).totals for priority, infos in by_priority.items()}


NO_PODS = NodePods()


class PodIndex:
    """An index from each entry to its count on each node. Its maps are persistent, so a fork is cheap."""

    def __init__(self, pods: Iterable[PodInfo] = ()) -> None:
        # Inserting into persistent maps is slow, so additions wait here until someone asks for them.
        self._arrivals: dict[IndexEntry, list[str]] = {}
        self._unfiled: dict[Hashable, set[IndexEntry]] = {}
        nodes = grouped((entry, info.pod.spec.node_name) for info in pods for entry in info.index_entries)
        by_key = grouped((key, entry) for entry in nodes for key in entry.index_keys)
        self._nodes = HashTrieMap(
            {entry: HashTrieMap(dict(Counter(names))) for entry, names in nodes.items()}
        )
        self._by_key = _persistent(by_key)
        rules = grouped((key, entry) for entry in nodes for key in self._keys_for_rule(entry))
        self._by_key = self._by_key.update(_persistent(rules))
        self.rule_count = sum(bool(entry.key_choices) for entry in nodes)
        """How many different rules about other pods there are."""

    def fork(self) -> Self:
        for entry in list(self._arrivals):
            self.nodes_with(entry)
        for key in list(self._unfiled):
            self.entries_at(key)
        fork = copy(self)
        fork._arrivals, fork._unfiled = {}, {}
        return fork

    def __contains__(self, entry: IndexEntry) -> bool:
        return entry in self._arrivals or entry in self._nodes

    def entries_at(self, key: Hashable) -> Iterable[IndexEntry]:
        """The entries filed under a key. An entry is also a key, which finds only itself."""
        if isinstance(key, IndexEntry):
            return (key,) if key in self else ()
        if key in self._unfiled:
            entries = self._by_key.get(key, _NO_ENTRIES).update(self._unfiled.pop(key))
            self._by_key = self._by_key.insert(key, entries)
        return self._by_key.get(key, ())

    def nodes_with(self, entry: IndexEntry) -> "HashTrieMap[str, int]":
        """The same object until a pod with the entry comes, goes or changes."""
        nodes = self._nodes.get(entry, _NOWHERE)
        if entry in self._arrivals:
            counts: dict[str, int] = {}
            for node in self._arrivals.pop(entry):
                counts[node] = (counts.get(node) or nodes.get(node, 0)) + 1
            nodes = nodes.update(counts)
            self._nodes = self._nodes.insert(entry, nodes)
        return nodes

    def matching(self, query: IndexQuery, keys: IndexKeys | None = None) -> list[IndexEntry]:
        """`keys` is one of the query's `key_choices`, by default the narrowest."""
        keys = self.narrowest(query.key_choices) if keys is None else keys
        return [entry for key in keys for entry in self.entries_at(key) if query.accepts(entry)]

    def narrowest(self, choices: Sequence[IndexKeys]) -> IndexKeys:
        """The keys that have the fewest entries."""
        if len(choices) == 1:
            return choices[0]
        sizes = [0] * len(choices)
        for position, keys in enumerate(choices):
            for key in keys:
                sizes[position] += len(self._by_key.get(key, ())) + len(self._unfiled.get(key, ()))
        return choices[sizes.index(min(sizes))]

    def add(self, entry: IndexEntry, node: str) -> None:
        if entry not in self:
            self.rule_count += bool(entry.key_choices)
            for key in (*entry.index_keys, *self._keys_for_rule(entry)):
                self._unfiled.setdefault(key, set()).add(entry)
        self._arrivals.setdefault(entry, []).append(node)

    def remove(self, entry: IndexEntry, node: str) -> None:
        before = self.nodes_with(entry)
        count = before[node] - 1
        if after := before.insert(node, count) if count else before.remove(node):
            self._nodes = self._nodes.insert(entry, after)
            return
        self._nodes = self._nodes.remove(entry)
        self.rule_count -= bool(entry.key_choices)
        # Which keys were the narrowest for a rule may have changed since it was filed.
        possible = (key for keys in entry.key_choices for key in rule_keys(type(entry), keys))
        for key in (*entry.index_keys, *possible):
            if entry in (unfiled := self._unfiled.get(key, set())):
                unfiled.remove(entry)
                if not unfiled:
                    del self._unfiled[key]
            elif entry in (entries := self._by_key.get(key, _NO_ENTRIES)):
                rest = entries.remove(entry)
                self._by_key = self._by_key.insert(key, rest) if rest else self._by_key.remove(key)

    def _keys_for_rule(self, entry: IndexEntry) -> IndexKeys:
        """A rule is filed where the fewest pods will look."""
        return rule_keys(type(entry), self.narrowest(choices)) if (choices := entry.key_choices) else ()


def _persistent(
    by_key: Mapping[Hashable, list[IndexEntry]],
) -> "HashTrieMap[Hashable, HashTrieSet[IndexEntry]]":
    return HashTrieMap({key: HashTrieSet(entries) for key, entries in by_key.items()})
