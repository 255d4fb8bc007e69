"""The topology graph: paths, latency, bandwidth and domains. `Network` answers questions about it."""

from scheduler_core.network.demand import BrokenRule
from scheduler_core.network.elements import Link, NetworkAssumptions, NetworkDomain, NetworkPath, Tier, Vertex
from scheduler_core.network.queries import CutOff, HeldBandwidth, LinkUsage, Network

__all__ = [
    "BrokenRule",
    "CutOff",
    "HeldBandwidth",
    "Link",
    "LinkUsage",
    "Network",
    "NetworkAssumptions",
    "NetworkDomain",
    "NetworkPath",
    "Tier",
    "Vertex",
]
