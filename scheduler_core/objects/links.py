"""TopologyLink: one edge of the network between nodes, switches and label domains."""

from typing import ClassVar

from scheduler_core.objects.meta import ClusterScopedObject, Model
from scheduler_core.objects.quantity import milli

UNTYPED_ENDS = "stowage.dev/untyped-ends"
"""On a link read from a table, until it is stored: the ends that may be a node or a switch, by index."""

_MAX_BANDWIDTH = 10**15
_LEAST_BARE_BANDWIDTH = 10**6
"""A smaller number without a unit was surely meant as megabits or gigabits."""
_RATE_UNITS = (("T", 10**12), ("G", 10**9), ("M", 10**6), ("k", 10**3), ("", 1))
_TIME_UNITS = (("s", 10**9), ("ms", 10**6), ("us", 10**3), ("ns", 1))


def bits_per_second(text: str) -> int:
    shown = repr(text[:40])
    try:
        value = milli(text) // 1000
    except ValueError:
        raise ValueError(f"{shown} is not a bandwidth; write bits a second like 25G or 100M") from None
    if value < 0:
        raise ValueError(f"{shown} is negative")
    bare = not text.strip()[-1].isalpha()
    if milli(text) and value < (_LEAST_BARE_BANDWIDTH if bare else 1000):
        raise ValueError(f"{shown} is in bits a second and needs its unit; write it like 25G or 100M")
    if value > _MAX_BANDWIDTH:
        raise ValueError(f"{shown} is above the limit of 1P bits a second")
    return value


def readable_bandwidth(bits: float) -> str:
    return _in_units(bits, _RATE_UNITS)


def readable_latency(nanoseconds: float) -> str:
    return _in_units(nanoseconds, _TIME_UNITS)


def _in_units(amount: float, units: tuple[tuple[str, int], ...]) -> str:
    unit, size = next((each for each in units if amount >= each[1]), ("", 1))
    return f"{amount / size:.3f}".rstrip("0").rstrip(".") + unit


class LinkEnd(Model):
    """One end of a link: a node, a switch, or a label with its value."""

    node: str = ""
    switch: str = ""
    label: str = ""
    value: str = ""


class LinkSpec(Model):
    """The `spec` of a TopologyLink."""

    ends: tuple[LinkEnd, ...] = ()
    latency: str = ""
    """One way, with its unit: "20us"."""
    bandwidth: str = ""
    """Bits a second, as a quantity: "25G"."""


class TopologyLink(ClusterScopedObject):
    """A network link between two ends, with its latency and bandwidth."""

    api_version: ClassVar[str] = "stowage.dev/v1alpha1"
    kind_id: ClassVar[str] = "TopologyLink"

    spec: LinkSpec = LinkSpec()
