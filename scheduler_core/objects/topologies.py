"""Other schedulers' descriptions of a network's tiers."""

from collections.abc import Callable
from functools import lru_cache
from typing import ClassVar, Literal

import re2

from scheduler_core.objects.meta import ClusterScopedObject, Model
from scheduler_core.objects.pod import NameReference
from scheduler_core.objects.selectors import LabelSelector


class KueueTopologyLevel(Model):
    """One level of a Kueue Topology, such as the rack."""

    node_label: str


class TopologySpec(Model):
    """The `spec` of a Kueue Topology."""

    levels: tuple[KueueTopologyLevel, ...] = ()
    """Widest first."""


class KueueTopology(ClusterScopedObject):
    """Kueue's Topology: the node labels that form the levels of a data centre."""

    api_version: ClassVar[str] = "kueue.x-k8s.io/v1beta2"
    kind: ClassVar[str] = "Topology"

    spec: TopologySpec = TopologySpec()


class RegexMatch(Model):
    """Selects a HyperNode's members by a pattern of names."""

    pattern: str


class MemberSelector(Model):
    """Selects a HyperNode's members. Exactly one field is set."""

    exact_match: NameReference | None = None
    regex_match: RegexMatch | None = None
    label_match: LabelSelector | None = None


class HyperNodeMember(Model):
    """An entry of a HyperNode's `spec.members`."""

    type: Literal["Node", "HyperNode"]
    selector: MemberSelector = MemberSelector()


class HyperNodeSpec(Model):
    """The `spec` of a HyperNode."""

    tier: int = 0
    """Lower is closer to the nodes."""
    tier_name: str = ""
    members: tuple[HyperNodeMember, ...] = ()


class HyperNode(ClusterScopedObject):
    """Volcano's group of nodes, or of other HyperNodes, that are close on the network."""

    api_version: ClassVar[str] = "topology.volcano.sh/v1alpha1"

    spec: HyperNodeSpec = HyperNodeSpec()


@lru_cache(maxsize=4096)
def name_matcher(pattern: str) -> Callable[[str], object]:
    """Compiles a pattern with RE2, which has Go's syntax and linear time. Raises ValueError."""
    options = re2.Options()
    options.log_errors = False
    try:
        search: Callable[[str], object] = re2.compile(pattern, options).search
    except re2.error:
        raise ValueError("is not a regular expression in Go's syntax") from None
    return search
