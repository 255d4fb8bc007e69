"""What a network is made of. Latencies are one way, in nanoseconds; bandwidths are bits a second."""

from typing import Literal, NamedTuple

from scheduler_core.objects.links import LinkEnd
from scheduler_core.state.arrays import Ints


class Vertex(NamedTuple):
    """A point of the network: a node, a switch or a label domain."""

    kind: Literal["node", "switch", "domain"]
    name: str
    """Unique within its kind. A domain's is `label=value`."""

    @staticmethod
    def of(end: LinkEnd) -> "Vertex":
        if end.label:
            return Vertex("domain", f"{end.label}={end.value}")
        return Vertex("node", end.node) if end.node else Vertex("switch", end.switch)


class Link(NamedTuple):
    """A connection between two vertices."""

    name: str
    ends: tuple[Vertex, Vertex]
    latency_ns: int
    bandwidth_bps: int
    assumed: bool = False
    """Derived from labels or another scheduler's objects, and not given as a TopologyLink."""

    def __str__(self) -> str:
        return f"{'assumed ' if self.assumed else ''}link {self.name}"


class NetworkPath(NamedTuple):
    """A route between two nodes, with its latency and bandwidth."""

    vertices: list[Vertex]
    """From the source to the target, both included."""
    links: list[Link]
    latency_ns: int
    bandwidth_bps: int | None
    """That of the narrowest link. None when the path has no link, so that nothing limits it."""
    free_bps: int | None

    @property
    def assumed(self) -> bool:
        return any(link.assumed for link in self.links)


class NetworkDomain(NamedTuple):
    """A set of nodes that are close together, such as a rack."""

    name: str
    rows: Ints
    """Its nodes, as ascending rows of the state's node table."""


class Tier(NamedTuple):
    """One level of the network's hierarchy, with its domains."""

    name: str
    """A label key, a HyperNode tier's name, or `tier-N`."""
    level: int
    """Higher is wider. For HyperNodes it is their `spec.tier`."""
    domains: list[NetworkDomain]


class LinkSpeed(NamedTuple):
    """A link's latency and bandwidth."""

    latency_ns: int
    bandwidth_bps: int


DEFAULT_FIGURES = {
    "node": LinkSpeed(10_000, 25 * 10**9),
    "rack": LinkSpeed(20_000, 400 * 10**9),
    "block": LinkSpeed(50_000, 1600 * 10**9),
    "zone": LinkSpeed(500_000, 400 * 10**9),
    "region": LinkSpeed(15_000_000, 100 * 10**9),
}
"""For the link that leads up from a node, or from a domain of each size."""


class NetworkAssumptions(NamedTuple):
    """The settings for deriving a graph when the cluster has no TopologyLinks."""

    figures: tuple[tuple[str, int | None, int | None], ...] = ()
    """Latency and bandwidth in place of the defaults, by size, label key or HyperNode tier name."""
    levels: tuple[str, ...] = ()
    """The labels to derive the graph from, widest first, in place of those that are recognised."""
    weights_name: str = "UserDefined"
    network_topology_name: str = "nt-default"

    def uplink(self, size: str, tier: str = "") -> LinkSpeed:
        latency, bandwidth = DEFAULT_FIGURES[size]
        for wanted in (size, tier):
            for name, own_latency, own_bandwidth in self.figures:
                if name == wanted:
                    latency = latency if own_latency is None else own_latency
                    bandwidth = bandwidth if own_bandwidth is None else own_bandwidth
        return LinkSpeed(latency, bandwidth)


DEFAULT_ASSUMPTIONS = NetworkAssumptions()
