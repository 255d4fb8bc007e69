"""Which changes could let a pod that NetworkTopology rejected find a node."""

from scheduler_core.framework.events import only_status_changed
from scheduler_core.network.rules import TermFinder
from scheduler_core.network.wiring import SOURCE_KINDS
from scheduler_core.objects.app_groups import AppGroup
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.network_annotations import NETWORK_AFFINITY
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.state import ClusterState
from scheduler_core.state.index_entries import ANY_PEER_TERMS, NetworkTerm, network_terms
from scheduler_core.state.pod_info import PodInfo


def could_help(state: ClusterState, pod: Pod, change: Change) -> bool:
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
