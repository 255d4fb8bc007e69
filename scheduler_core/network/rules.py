"""Which network terms a pod has, which of other pods' terms concern it, and where those pods are."""

from typing import NamedTuple

from scheduler_core.network.app_groups import AppGroupRole, AppGroups
from scheduler_core.objects.app_groups import AppGroup
from scheduler_core.objects.pod import Pod
from scheduler_core.state import ClusterState
from scheduler_core.state.index_entries import ALL_NETWORK_TERMS, IndexEntry, IndexQuery, NetworkTerm
from scheduler_core.state.pod_info import PodInfo


class PlacedPod(NamedTuple):
    """A pod with the row of its node."""

    key: str
    row: int
    info: PodInfo


class TermMatch(NamedTuple):
    """One network term that involves a pod, with the other pods that it involves."""

    term: NetworkTerm
    others: list[PlacedPod]
    """The term's peers if it is the pod's own, and otherwise the pods that have it. In key order."""
    own: bool


class TermFinder:
    """Finds network terms and their pods in a state. A pod on a node that the cluster lacks is ignored."""

    __slots__ = ("groups", "state")

    def __init__(self, state: ClusterState) -> None:
        self.state = state
        self.groups = AppGroups.of(state.catalog)

    @staticmethod
    def in_use(state: ClusterState) -> bool:
        """Whether any placed pod can have a term."""
        index = state.pod_index
        return bool(index.rule_count and index.entries_at(ALL_NETWORK_TERMS)) or state.catalog.has(AppGroup)

    def role(self, pod: PodInfo) -> AppGroupRole | None:
        return self.groups.role(pod.identity.namespace, pod.identity.labels)

    def terms_of(self, pod: PodInfo) -> tuple[NetworkTerm, ...]:
        role = self.role(pod)
        return pod.network_terms + role.terms if role else pod.network_terms

    def terms_about(self, pod: PodInfo) -> list[tuple[NetworkTerm, IndexQuery | None]]:
        """Terms that match the pod. One from an AppGroup comes with the query for the pods that have it."""
        pod_index, identity = self.state.pod_index, pod.identity
        found: list[tuple[NetworkTerm, IndexQuery | None]] = [
            (entry, None)
            for key in NetworkTerm.keys_concerning(identity)
            for entry in pod_index.entries_at(key)
            if isinstance(entry, NetworkTerm) and entry.matches(identity)
        ]
        if len(found) > 1:
            found.sort(key=lambda each: each[0].rank)
        if role := self.role(pod):
            found += [(term, owner.pods) for term, owner in role.terms_of_others]
        return found

    def term_matches(self, pod: PodInfo) -> list[TermMatch]:
        term_matches = [TermMatch(term, self.matching(term.peers), True) for term in self.terms_of(pod)]
        for term, owners in self.terms_about(pod):
            if others := self.matching(owners) if owners else self.carrying(term):
                term_matches.append(TermMatch(term, others, False))
        return term_matches

    def with_terms(self) -> list[PlacedPod]:
        """Every placed pod that has a term."""
        found = [
            each
            for entry in self.state.pod_index.entries_at(ALL_NETWORK_TERMS)
            for each in self.carrying(entry)
        ]
        found += [each for role in self.groups.roles() if role.terms for each in self.matching(role.pods)]
        return sorted({each.key: each for each in found}.values())

    def placed(self, key: str) -> PlacedPod | None:
        pod = self.state.get(Pod, key)
        node = pod.spec.node_name if pod else ""
        row = self.state.nodes.row_of.get(node)
        info = next((each for each in self.state.node_pods(node).pods if each.key == key), None)
        return None if row is None or info is None else PlacedPod(key, row, info)

    def matching(self, query: IndexQuery) -> list[PlacedPod]:
        lists = [self.carrying(entry) for entry in self.state.pod_index.matching(query)]
        return lists[0] if len(lists) == 1 else sorted(each for found in lists for each in found)

    def carrying(self, entry: IndexEntry) -> list[PlacedPod]:
        """The placed pods that have this entry. The list is cached, so do not change it."""
        state, table = self.state, self.state.nodes
        nodes = state.pod_index.nodes_with(entry)
        kept: list[tuple[object, list[PlacedPod]]] = table.stable_memo.get(
            ("carriers", entry), lambda: [(None, [])]
        )
        version, found = kept[0]
        if version is not nodes:
            found = sorted(
                PlacedPod(info.key, table.row_of[node], info)
                for node in nodes
                if node in table.row_of
                for info in state.node_pods(node).pods
                if entry in info.index_entries
            )
            kept[0] = nodes, found
        return found
