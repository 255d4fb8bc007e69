"""A pod's network rules as index entries, so that a peer that arrives later finds them."""

from functools import cached_property, lru_cache

from scheduler_core.objects.links import readable_bandwidth, readable_latency
from scheduler_core.objects.network_annotations import network_rules
from scheduler_core.objects.selectors import Selector
from scheduler_core.state.index_entries import IndexEntry, IndexKeys, NamespaceSet, PodIdentity, PodsMatching

ALL_NETWORK_TERMS = "network terms"
ANY_PEER_TERMS = "network terms that any one peer meets"
_UNANCHORED = "unanchored network terms"


class NetworkTerm(IndexEntry):
    """The index entry for one rule of a pod's network-affinity annotation."""

    selector: Selector
    namespaces: frozenset[str]
    max_latency_ns: int | None = None
    min_bandwidth_bps: int = 0
    weight: int = 0
    any_peer: bool = False
    """One peer that qualifies is enough."""

    @cached_property
    def index_keys(self) -> IndexKeys:
        anchors = self.selector.anchors
        own = [_UNANCHORED] if anchors is None else [("network", *anchor) for anchor in anchors]
        return (ALL_NETWORK_TERMS, *own, *([ANY_PEER_TERMS] if self.any_peer else []))

    @staticmethod
    def keys_concerning(pod: PodIdentity) -> IndexKeys:
        return (_UNANCHORED, *(("network", *item) for item in pod.label_items))

    @cached_property
    def peers(self) -> PodsMatching:
        return PodsMatching(((NamespaceSet(self.namespaces), self.selector),))

    @cached_property
    def hard(self) -> bool:
        return self.max_latency_ns is not None or self.min_bandwidth_bps > 0

    @cached_property
    def rank(self) -> tuple[str, list[str], int]:
        """An order that is the same in every process."""
        return str(self), sorted(self.namespaces), self.weight

    def matches(self, pod: PodIdentity) -> bool:
        return pod.namespace in self.namespaces and self.selector.matches(pod.labels)

    def __str__(self) -> str:
        wants = [] if self.max_latency_ns is None else [f"at most {readable_latency(self.max_latency_ns)}"]
        wants += [readable_bandwidth(self.min_bandwidth_bps)] if self.min_bandwidth_bps else []
        which = "any" if self.any_peer else "every"
        return f"{' and '.join(wants) or 'nearness'} to {which} pod with {self.selector}"


@lru_cache(maxsize=4096)
def network_terms(namespace: str, annotation: str) -> tuple[NetworkTerm, ...]:
    """An annotation that cannot be read gives none. PreFilter reports it while the pod is pending."""
    try:
        rules = network_rules(annotation)
    except ValueError:
        return ()
    terms = (
        NetworkTerm(
            Selector.of(rule.label_selector),
            frozenset(rule.namespaces or [namespace]),
            rule.latency_ns,
            rule.bandwidth_bps,
            rule.weight or 0,
            rule.match == "Any",
        )
        for rule in rules
    )
    return tuple(dict.fromkeys(terms))
