"""Index entries: the facts about a placed pod that other pods' rules count (labels, ports, terms, volumes).

Each entry is filed under a few index keys. A query names the keys to look under and says which entries
there it counts, so neither a new query nor a new pod has to look at everything. Where several keys would do,
the index takes those that the fewest pods have.
"""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Literal, dataclass_transform

from msgspec import Struct

from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.links import readable_bandwidth, readable_latency
from scheduler_core.objects.network_annotations import network_rules
from scheduler_core.objects.pod import ANY_ADDRESS, addresses_overlap
from scheduler_core.objects.policy import NAMESPACE_NAME
from scheduler_core.objects.selectors import EVERYTHING, NOTHING, Selector
from scheduler_core.objects.unmodelled import UNMODELLED

IndexKeys = tuple[Hashable, ...]
TermRole = Literal["required", "forbidden", "preferred"]

ALL_NETWORK_TERMS = "network terms"
ANY_PEER_TERMS = "network terms that any one peer meets"
_ALL_PODS = "pods"


@dataclass_transform(frozen_default=True)
class HashedStruct(Struct, frozen=True, cache_hash=True, dict=True):
    """An immutable struct that is compared by type and content, and caches its hash."""


class IndexEntry(HashedStruct):
    """One fact about a pod that other pods' rules can count."""

    @property
    def index_keys(self) -> IndexKeys:
        return ()

    @property
    def key_choices(self) -> Sequence[IndexKeys]:
        """For a rule about other pods: the `key_choices` of a query for those pods."""
        return ()


class IndexQuery(HashedStruct):
    """A question for the index: which entries to count, and under which keys to find them."""

    @property
    def index_keys(self) -> IndexKeys:
        """The keys to look under. No entry may be under two of them, or it would be counted twice."""
        raise NotImplementedError

    @property
    def key_choices(self) -> Sequence[IndexKeys]:
        """Each of these would do as the `index_keys`."""
        return (self.index_keys,)

    def accepts(self, entry: IndexEntry) -> bool:
        raise NotImplementedError


class Exactly(IndexQuery):
    """A query for one entry."""

    entry: IndexEntry

    @property
    def index_keys(self) -> IndexKeys:
        return (self.entry,)

    def accepts(self, entry: IndexEntry) -> bool:
        return entry == self.entry


class PodIdentity(IndexEntry):
    """The entry with all that a label selector can see of a pod."""

    namespace: str
    label_items: tuple[tuple[str, str], ...]
    terminating: bool

    @cached_property
    def labels(self) -> dict[str, str]:
        return dict(self.label_items)

    @cached_property
    def index_keys(self) -> IndexKeys:
        return (_ALL_PODS, ("namespace", self.namespace), *(("label", *item) for item in self.label_items))

    @cached_property
    def term_keys(self) -> IndexKeys:
        """The index keys of the affinity terms that could match this pod."""
        return rule_keys(AffinityTerm, self.index_keys)


def rule_keys(kind: type[IndexEntry], pod_keys: IndexKeys) -> IndexKeys:
    """The index keys of the rules of a kind that are about the pods under `pod_keys`."""
    return tuple((kind, key) for key in pod_keys)


def _pod_key_choices(namespaces: frozenset[str] | None, selector: Selector) -> list[IndexKeys]:
    """`namespaces` is None if they cannot be listed."""
    choices: list[IndexKeys] = [tuple(("label", *label) for label in labels) for labels in selector.anchors]
    return [
        *choices,
        (_ALL_PODS,) if namespaces is None else tuple(("namespace", each) for each in namespaces),
    ]


class NamespaceSet(HashedStruct):
    """The namespaces listed, and those with no Namespace object whose name the selector accepts."""

    listed: frozenset[str]
    selector: Selector = NOTHING
    with_objects: frozenset[str] = frozenset()

    def __contains__(self, name: str) -> bool:
        return name in self.listed or (
            name not in self.with_objects and self.selector.matches({NAMESPACE_NAME: name})
        )


ALL_NAMESPACES = NamespaceSet(frozenset(), EVERYTHING)


class PodsMatching(IndexQuery):
    """The pods that match every one of some selectors, each in its namespaces."""

    scopes: tuple[tuple[NamespaceSet, Selector], ...]
    with_terminating: bool = True

    @staticmethod
    def within(namespace: str, selector: Selector, with_terminating: bool = True) -> "PodsMatching":
        return PodsMatching(((NamespaceSet(frozenset([namespace])), selector),), with_terminating)

    @cached_property
    def key_choices(self) -> Sequence[IndexKeys]:
        return [
            choice
            for names, selector in self.scopes
            for choice in _pod_key_choices(names.listed if names.selector == NOTHING else None, selector)
        ]

    def accepts(self, entry: IndexEntry) -> bool:
        return (
            isinstance(entry, PodIdentity)
            and (self.with_terminating or not entry.terminating)
            and all(
                entry.namespace in names and selector.matches(entry.labels) for names, selector in self.scopes
            )
        )


class AffinityTerm(IndexEntry):
    """One pod affinity or anti-affinity term. A preferred term has a weight, negative when it repels."""

    role: TermRole
    topology_key: str
    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector
    weight: int = 0

    @cached_property
    def index_keys(self) -> IndexKeys:
        rules = self.selector.requirements + self.namespace_selector.requirements
        return (UNMODELLED,) if any(each.key == UNMODELLED for each in rules) else ()

    @cached_property
    def key_choices(self) -> Sequence[IndexKeys]:
        return _pod_key_choices(
            self.namespaces if self.namespace_selector == NOTHING else None, self.selector
        )

    def matches(self, pod: PodIdentity, namespace_labels: Mapping[str, str]) -> bool:
        in_scope = pod.namespace in self.namespaces or self.namespace_selector.matches(namespace_labels)
        return in_scope and self.selector.matches(pod.labels)


class HostPort(IndexEntry):
    """The entry for a host port that a pod uses."""

    protocol: str
    port: int
    address: str

    @property
    def index_keys(self) -> IndexKeys:
        return (("port", self.protocol, self.port),)

    def clashes(self, other: IndexEntry) -> bool:
        return (
            isinstance(other, HostPort)
            and (self.protocol, self.port) == (other.protocol, other.port)
            and addresses_overlap(self.address, other.address)
        )

    def __str__(self) -> str:
        return f"{'' if self.address == ANY_ADDRESS else self.address + ':'}{self.port}/{self.protocol}"


class InlineDisk(IndexEntry):
    """A disk named in the pod itself, which two pods on a node cannot both write to."""

    source: str
    name: str
    read_only: bool = False
    monitors: frozenset[str] | None = None

    @property
    def index_keys(self) -> IndexKeys:
        return (("disk", self.source, self.name),)

    def clashes(self, other: IndexEntry) -> bool:
        return (
            isinstance(other, InlineDisk)
            and (self.source, self.name) == (other.source, other.name)
            and not (self.read_only and other.read_only)
            and (self.monitors is None or not self.monitors.isdisjoint(other.monitors or ()))
        )

    def __str__(self) -> str:
        return f"{self.source} disk {self.name}"


class ConflictsWith(IndexQuery):
    """A query for the host ports and inline disks that conflict with the wanted ones."""

    wanted: tuple[HostPort | InlineDisk, ...]

    @cached_property
    def _by_key(self) -> dict[Hashable, list[HostPort | InlineDisk]]:
        return grouped((each.index_keys[0], each) for each in self.wanted)

    @property
    def index_keys(self) -> IndexKeys:
        return tuple(self._by_key)

    def accepts(self, entry: IndexEntry) -> bool:
        return any(each.clashes(entry) for key in entry.index_keys for each in self._by_key.get(key, ()))


class ClaimUse(IndexEntry):
    """The entry for a PersistentVolumeClaim that a pod uses."""

    namespace: str
    name: str

    @property
    def index_keys(self) -> IndexKeys:
        return (("claim", self.name),)


class ClaimsNamed(IndexQuery):
    """A query for uses of claims with these names, in any namespace."""

    names: frozenset[str]

    @property
    def index_keys(self) -> IndexKeys:
        return tuple(("claim", name) for name in self.names)

    def accepts(self, entry: IndexEntry) -> bool:
        return isinstance(entry, ClaimUse) and entry.name in self.names


class Marker(IndexEntry):
    """An entry that says only that a pod has something, so that such pods can be counted."""

    name: str


ATTACHABLE = Marker("attachable volume")
"""A pod has it once for each volume that may count against a node's attach limit."""
SHARES_GPU = Marker("part of a GPU")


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
        return (ALL_NETWORK_TERMS, ANY_PEER_TERMS) if self.any_peer else (ALL_NETWORK_TERMS,)

    @property
    def key_choices(self) -> Sequence[IndexKeys]:
        return self.peers.key_choices

    @staticmethod
    def keys_concerning(pod: PodIdentity) -> IndexKeys:
        return rule_keys(NetworkTerm, pod.index_keys)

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
    """Parses the annotation. A bad one gives no terms; PreFilter reports it while the pod is pending."""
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
