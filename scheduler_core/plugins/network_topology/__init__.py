from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.events import Event, only_status_changed
from scheduler_core.framework.plugin import (
    MAX_SCORE,
    SKIP,
    Cluster,
    Plugin,
    Refused,
    Rejection,
    Reservation,
    Skip,
)
from scheduler_core.framework.recording import RecordingCluster
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.network import Network
from scheduler_core.network.app_groups import AppGroups
from scheduler_core.network.demand import UnmetNeed
from scheduler_core.network.ledger import Flow, ledger_of
from scheduler_core.network.rules import TermFinder
from scheduler_core.network.wiring import SOURCE_KINDS
from scheduler_core.objects.app_groups import AppGroup
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.network_annotations import (
    NETWORK_AFFINITY,
    HeldPath,
    PathRecord,
    network_rules,
    path_record,
    with_path_record,
)
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.network_topology.args import NetworkTopologyArgs
from scheduler_core.plugins.network_topology.distances import SCALE, pulls_of, remoteness
from scheduler_core.plugins.network_topology.prefilter import PreFilterState
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Column, Ints
from scheduler_core.state.index_entries import ANY_PEER_TERMS, NetworkTerm, network_terms
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.state.view import NodeView

__all__ = ["NetworkTopology", "network_of"]


class NetworkTopology(Plugin):
    """Places pods by the latency and free bandwidth of the paths to their peers."""

    name = "NetworkTopology"
    args_type = NetworkTopologyArgs
    args: NetworkTopologyArgs
    treats_replicas_alike = True
    wakes_on = Event.ANY & ~Event.STORAGE
    awaits = "a link or node changes, a network peer arrives or leaves, or bandwidth is freed"

    def __init__(self, args: NetworkTopologyArgs) -> None:
        super().__init__(args)
        self.assumptions = args.assumptions

    def rearrange(self, state: ClusterState, waiting: Iterable[tuple[Pod, int]]) -> dict[str, int]:
        return dict(AppGroups.of(state.catalog).rearranged(waiting))

    def could_help(self, state: ClusterState, pod: Pod, change: Change) -> bool:
        old, new = change
        if isinstance(old, Node) and isinstance(new, Node):
            # An uncordoned node helps too, but then the plugin that rejected that node says so.
            return old.metadata.labels != new.metadata.labels
        if not isinstance(change.subject, Pod):
            return isinstance(change.subject, (Node, AppGroup, *SOURCE_KINDS))
        if old is None and not _new_pod_could_help(state, pod):
            return False
        if only_status_changed(change) or _is_same_to_rules(change):
            return False
        rules, info = TermFinder(state), PodInfo(pod)
        terms, role = _hard_terms(rules, info), rules.role(info)
        if isinstance(old, Pod) and (old.spec.node_name or old.status.nominated_node_name):
            other = PodInfo(old)
            if any(term.matches(other.identity) for term in terms):
                return True
            if any(term.matches(info.identity) for term in rules.terms_of(other)):
                return True
            if _has_bandwidth(terms) and _has_bandwidth(_hard_terms(rules, other)):
                return True
            if role and any(each.on.pods.accepts(other.identity) for each in role.dependencies):
                return True
        if isinstance(new, Pod) and new.spec.node_name:
            other = PodInfo(new)
            return any(term.any_peer and term.matches(other.identity) for term in terms) or bool(
                role and any(each.on.pods.accepts(other.identity) for each in role.dependencies)
            )
        return False

    def is_settled(self, cycle: Cycle) -> bool:
        return not (cycle.info.network_terms or TermFinder.in_use(cycle.state))

    def pre_filter(self, cycle: Cycle) -> Skip | Rejection | None:
        if (annotation := cycle.pod.metadata.annotations.get(NETWORK_AFFINITY)) is not None:
            try:
                network_rules(annotation)
            except ValueError as error:
                message = f"pod has an invalid {NETWORK_AFFINITY} annotation: {error}"
                return Rejection.of("NetworkRuleInvalid", message, unresolvable=True)
        prepared = self._prepared(cycle)
        return None if prepared and prepared.filters else SKIP

    def filter(self, cycle: Cycle, nodes: NodeView) -> Column | None:
        prepared = self._prepared(cycle)
        return prepared.codes(nodes) if prepared else None

    def rejection(self, cycle: Cycle, code: int) -> Rejection:
        prepared: PreFilterState = cycle.notes[self.name]
        return prepared.code_table[code].rejection(prepared.graph)

    def details(self, cycle: Cycle, row: int, code: int) -> list[str]:
        prepared: PreFilterState = cycle.notes[self.name]
        if prepared.costs and prepared.code_table[code].kind == "Cost":
            return prepared.costs.details(row)
        found = prepared.demand.solve(row)
        if isinstance(found, UnmetNeed):
            return [found.explain(prepared.graph)]
        return super().details(cycle, row, code)

    def pre_score(self, cycle: Cycle, nodes: NodeView) -> Skip | None:
        return None if self._prepared(cycle) else SKIP

    def score(self, cycle: Cycle, nodes: NodeView) -> Ints | int:
        if (prepared := self._prepared(cycle)) is None:
            return 0
        costs: Column | None = prepared.costs.column() if prepared.costs else None
        if pulls := pulls_of(prepared.term_matches, cycle.info.key):
            ledger = prepared.ledger or ledger_of(cycle.state, self.assumptions, cycle.info.key)
            used = ledger.used if ledger.in_use else None
            column = remoteness(prepared.graph, pulls, self.args.score_weights, used)
            costs = column if costs is None else column + costs * (SCALE / max(costs.max(), 1))
        return 0 if costs is None else nodes.take(costs).astype(np.int64)

    def normalize_score(self, cycle: Cycle, scores: Ints) -> Ints:
        """The nearest node gets 100 and the furthest 0, rounded as NetworkOverhead rounds."""
        lowest, highest = int(scores.min()), int(scores.max())
        if not highest:
            return scores
        return MAX_SCORE - (scores - lowest) * MAX_SCORE // max(highest - lowest, 1)

    def reserve(self, cycle: Cycle, reservation: Reservation, cluster: Cluster) -> None:
        prepared = self._prepared(cycle)
        if prepared is None or not prepared.holds_bandwidth:
            return
        # Victims may have left since the filter ran, and a question may reserve on a fork.
        state = cluster.state if isinstance(cluster, RecordingCluster) else cycle.state
        if state is not cycle.state or not prepared.is_current():
            prepared = self._prepare(state, cycle.info)
        pod = cluster.get(Pod, reservation.pod)
        if prepared is None or pod is None:
            return
        paths = prepared.demand.solve(state.nodes.row_of[reservation.node])
        if isinstance(paths, UnmetNeed):
            raise Refused(paths.explain(prepared.graph))
        links = prepared.graph.links
        peers = {
            need.peer.key: HeldPath(
                need.peer.info.pod.metadata.uid,
                need.peer.info.pod.spec.node_name,
                need.bandwidth,
                tuple([links[each].name for each in route]),
            )
            for need, route in paths
        }
        cluster.put(with_path_record(pod, PathRecord(reservation.uid, reservation.node, peers)))
        reservation.notes[self.name] = True
        if prepared.ledger and isinstance(cluster, RecordingCluster):
            flows = (Flow(pod.key, need.peer.key, need.bandwidth, route, True) for need, route in paths)
            prepared.ledger.take_record(pod.key, flows)

    def unreserve(self, reservation: Reservation, cluster: Cluster) -> None:
        if found := self._recorded(reservation, cluster):
            cluster.put(with_path_record(found[0], None))

    def post_bind(self, reservation: Reservation, cluster: Cluster) -> None:
        if (found := self._recorded(reservation, cluster)) and not found[1].bound:
            cluster.put(with_path_record(found[0], replace(found[1], bound=True)))

    def _recorded(self, reservation: Reservation, cluster: Cluster) -> tuple[Pod, PathRecord] | None:
        pod = cluster.get(Pod, reservation.pod) if self.name in reservation.notes else None
        record = path_record(pod) if pod else None
        ours = record and (record.uid, record.node) == (reservation.uid, reservation.node)
        return (pod, record) if pod and record and ours else None

    def _prepared(self, cycle: Cycle) -> PreFilterState | None:
        """The attempt's state. Whichever stage runs first builds it, as a profile may omit PreFilter."""
        if self.name not in cycle.notes:
            cycle.notes[self.name] = self._prepare(cycle.state, cycle.info)
        prepared: PreFilterState | None = cycle.notes[self.name]
        return prepared

    def _prepare(self, state: ClusterState, pod: PodInfo) -> PreFilterState | None:
        if not (pod.network_terms or TermFinder.in_use(state)):
            return None
        rules = TermFinder(state)
        term_matches = rules.term_matches(pod)
        if not (term_matches or rules.role(pod)):
            return None
        return PreFilterState(rules, pod, term_matches, self.assumptions)


def network_of(state: ClusterState, scheduler: Scheduler) -> Network:
    """The network as a scheduler sees it, with the figures that its configuration assumes."""
    plugins = (profile.plugins.get(NetworkTopology.name) for profile in scheduler.profiles.values())
    plugin = next((each for each in plugins if isinstance(each, NetworkTopology)), None)
    return Network(state, plugin.assumptions) if plugin else Network(state)


def _new_pod_could_help(state: ClusterState, pod: Pod) -> bool:
    """Asked for every pod that is placed, so it must be cheap. Under `match: All` a new peer never helps."""
    rules = pod.metadata.annotations.get(NETWORK_AFFINITY)
    own = network_terms(pod.namespace, rules) if rules else ()
    return bool(
        any(term.any_peer for term in own)
        or state.pod_index.entries_at(ANY_PEER_TERMS)
        or state.catalog.count(AppGroup)
    )


def _is_same_to_rules(change: Change) -> bool:
    def view(pod: object) -> object:
        if not isinstance(pod, Pod) or not pod.spec.node_name:
            return pod
        return (
            pod.spec.node_name,
            pod.finished,
            pod.metadata.labels,
            pod.metadata.annotations.get(NETWORK_AFFINITY),
        )

    return view(change.old) == view(change.new)


def _hard_terms(rules: TermFinder, pod: PodInfo) -> list[NetworkTerm]:
    return [
        term for term in (*rules.terms_of(pod), *(term for term, _ in rules.terms_about(pod))) if term.hard
    ]


def _has_bandwidth(terms: list[NetworkTerm]) -> bool:
    return any(term.min_bandwidth_bps for term in terms)
