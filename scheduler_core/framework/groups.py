"""What a plugin is given, and what it returns, when it schedules several pods together."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Self

from scheduler_core.framework.decision import Placement
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.pod import Pod
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask

if TYPE_CHECKING:
    from scheduler_core.framework.scheduler import Scheduler


@dataclass(frozen=True)
class GroupCycle:
    """One turn of a group: the pods to which a plugin's `group_key` gave the same key."""

    key: Hashable
    pods: Sequence[Pod]
    """The group's pods in the queue, in their order of arrival."""
    ready: Collection[str]
    """The keys of those that are due for an attempt. The others only keep their places in line."""
    state: ClusterState
    """Read it, but change only its forks. Each decision is in it before the next is asked for."""
    scheduler: "Scheduler"
    now: datetime
    _place: Callable[[ClusterState, Pod, Mask | None, bool], Placement]

    def place(
        self, fork: ClusterState, pod: Pod, *, within: Mask | None = None, preempt: bool = False
    ) -> Placement:
        """Tries a pod on a fork of `state`, from PreFilter to Permit. If it fits, it stays in the fork."""
        return self._place(fork, pod, within, preempt)

    def bind_together(
        self, placements: Iterable[Placement], name: str, timeout_seconds: float, *, spare: bool = False
    ) -> None:
        """Makes placed pods a gang: all are bound, or none. The gang does not wait for `spare` pods."""
        for reservation in filter(None, (each.reservation for each in placements)):
            reservation.gang = f"{name} {self.now.isoformat()}"
            reservation.gang_timeout, reservation.spare = timeout_seconds, spare


@dataclass
class GroupDecision:
    """A plugin's decision for some of a group's pods, which the loop carries out as a whole.

    If it has victims, they are evicted and the pods are only nominated. A later turn places them.
    """

    placements: list[Placement]
    updates: Sequence[KubeObject] = field(default_factory=list)
    """Objects to write first, such as the pods as their quota admits them."""

    @classmethod
    def refusal(cls, pods: Iterable[Pod], plugin: str, message: str, cause: str = "") -> Self:
        """Leaves the pods pending with this message, until an event that wakes the plugin.

        Pending pods are grouped by `cause`, a code. Without one, all that the plugin refuses are one group.
        """
        rejected_by = frozenset([plugin])
        return cls([Placement(pod, message=message, rejected_by=rejected_by, cause=cause) for pod in pods])

    @property
    def placed(self) -> list[Placement]:
        return [each for each in self.placements if each.node]

    @property
    def victims(self) -> list[Pod]:
        return [victim for each in self.placements for victim in each.victims]
