"""The plugin's arguments."""

from typing import Annotated

from msgspec import Meta

from scheduler_core.framework.config import Percentage
from scheduler_core.framework.plugin import Args
from scheduler_core.network.elements import DEFAULT_ASSUMPTIONS, NetworkAssumptions
from scheduler_core.objects.links import bits_per_second
from scheduler_core.objects.quantity import nanoseconds


class AssumedLink(Args):
    """The latency and bandwidth to assume for the derived links of one tier."""

    latency: str | int | float | None = None
    bandwidth: str | int | float | None = None

    def figures(self) -> tuple[int | None, int | None]:
        return (
            None if self.latency is None else nanoseconds(str(self.latency)),
            None if self.bandwidth is None else bits_per_second(str(self.bandwidth)),
        )


class ScoreWeights(Args):
    """How much latency, distance and link use each count in the score."""

    latency: Percentage = 5
    distance: Percentage = 3
    """The number of links."""
    utilisation: Percentage = 2


class NetworkTopologyArgs(Args):
    """NetworkTopology's arguments."""

    assumed: dict[str, AssumedLink] = {}
    levels: Annotated[tuple[str, ...], Meta(max_length=16)] = ()
    score_weights: ScoreWeights = ScoreWeights()
    weights_name: str = DEFAULT_ASSUMPTIONS.weights_name
    network_topology_name: str = DEFAULT_ASSUMPTIONS.network_topology_name

    def __post_init__(self) -> None:
        if len(set(self.levels)) < len(self.levels):
            raise ValueError("levels names a label twice")
        for tier, link in self.assumed.items():
            try:
                link.figures()
            except ValueError as error:
                raise ValueError(f"assumed[{tier!r}]: {error}") from None

    @property
    def assumptions(self) -> NetworkAssumptions:
        figures = tuple((tier, *link.figures()) for tier, link in sorted(self.assumed.items()))
        return NetworkAssumptions(figures, self.levels, self.weights_name, self.network_topology_name)
