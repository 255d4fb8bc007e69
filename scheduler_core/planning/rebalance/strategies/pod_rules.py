"""Pods beside those that they must avoid, or far from those that they need."""

from collections.abc import Iterator

from scheduler_core.planning.rebalance.strategies.base import RebalanceStrategy
from scheduler_core.plugins.inter_pod_affinity import targets_of
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask
from scheduler_core.state.index_entries import AffinityTerm, Exactly, IndexQuery
from scheduler_core.state.pod_info import PodInfo


class PodAntiAffinityStrategy(RebalanceStrategy):
    """Moves pods away from pods that they must avoid."""

    name = "RemovePodsViolatingInterPodAntiAffinity"

    def complaint(self, info: PodInfo, row: int) -> str | None:
        term = next(self._broken(info, row), None)
        return f"anti-affinity to {term.selector} is broken in its {term.topology_key}" if term else None

    def strain(self, info: PodInfo, row: int, ends: tuple[int, int]) -> list[int]:
        return [len(list(self._broken(info, row)))]

    def _broken(self, info: PodInfo, row: int) -> Iterator[AffinityTerm]:
        """Its own terms, and other pods' terms against it."""
        for term in info.shape.terms:
            if term.role == "forbidden" and self._has_company(
                info, row, term, targets_of(self.state, [term])
            ):
                yield term
        for term in _concerning(self.state, info, "forbidden"):
            if self._has_company(info, row, term, Exactly(term)):
                yield term

    def _has_company(self, info: PodInfo, row: int, term: AffinityTerm, query: IndexQuery) -> bool:
        near = self.state.nodes.domains(term.topology_key).around(self.state.columns.count(query))[row]
        return bool(near > sum(map(query.accepts, info.index_entries)))


class PodAffinityStrategy(RebalanceStrategy):
    """Moves pods that are not near the pods that they need."""

    name = "RemovePodsViolatingInterPodAffinity"

    def complaint(self, info: PodInfo, row: int) -> str | None:
        term = next((each for each in _required(info) if self._bare(each)[row]), None)
        return f"no pod with {term.selector} is left in its {term.topology_key}" if term else None

    def strain(self, info: PodInfo, row: int, ends: tuple[int, int]) -> list[int]:
        """For its own terms and for those that it satisfies, the pods with no matching pod near."""
        terms = sorted({*_required(info), *_concerning(self.state, info, "required")}, key=repr)
        return [int(self.state.columns.count(Exactly(term)) @ self._bare(term)) for term in terms]

    def _bare(self, term: AffinityTerm) -> Mask:
        counts = self.state.columns.count(targets_of(self.state, [term]))
        bare: Mask = self.state.nodes.domains(term.topology_key).around(counts) == 0
        return bare


def _required(info: PodInfo) -> list[AffinityTerm]:
    return [term for term in info.shape.terms if term.role == "required"]


def _concerning(state: ClusterState, info: PodInfo, role: str) -> list[AffinityTerm]:
    """The placed pods' terms that match this pod."""
    found = [
        entry
        for index_key in info.identity.term_keys
        for entry in state.pod_index.entries_at(index_key)
        if isinstance(entry, AffinityTerm)
        and entry.role == role
        and entry.matches(info.identity, state.namespace_labels(info.identity.namespace))
    ]
    return sorted(found, key=repr) if len(found) > 1 else found
