"""Why a pod is pending, as a code that stays the same whatever names and numbers its message holds.

The code is that of the `Reason` that kept the pod off the nodes, or else one of these. Codes are stored and
are filters in the API, so they never change. A colon sets off a subject, as in `Insufficient:cpu`.
"""

from collections.abc import Iterable, Sequence

from scheduler_core.state.nodes import BLOCKING_EFFECTS, NodeTable
from scheduler_core.state.pod_info import PodInfo

NOT_TRIED = "NotTried"
GATED = "SchedulingGated"
NO_SCHEDULER = "NoSuchScheduler"
NO_NODES = "NoNodes"
ERROR = "SchedulerError"
AWAITS_VICTIMS = "AwaitsVictims"
GANG_INCOMPLETE = "GangIncomplete"
GANG_NO_ROOM = "GangNoRoom"
GANG_TOPOLOGY = "GangTopology"
NOT_ADMITTED = "NotAdmitted"
OVER_SHARE = "OverShare"
BEHIND_IN_LINE = "BehindInLine"
QUEUE_UNUSABLE = "QueueUnusable"
REFUSED = "Refused"
OTHER = "Unschedulable"

ON_ARRIVAL = {"active": NOT_TRIED, "gated": GATED}
"""By the queue that a new pod joins."""

_NARROWING = ("NodeNotNamed", "OutsideDomain", "NotExamined")


def main_code(reasons: Iterable[tuple[str, str, int]], filters: Sequence[str]) -> str:
    """The commonest reason of the last filter that turned nodes away: those nodes came nearest to fitting.

    Each reason is a plugin, a code and a number of nodes. A plugin that is not in `filters` ran after them.
    """

    def rank(reason: tuple[str, str, int]) -> tuple[int, int, str]:
        plugin, code, nodes = reason
        # Nodes that were never meant for the pod are left out before any filter runs.
        place = -1 if code in _NARROWING else filters.index(plugin) if plugin in filters else len(filters)
        return -place, -nodes, code

    return min(reasons, key=rank, default=("", OTHER, 0))[1]


def behind_selector(code: str, table: NodeTable, pod: PodInfo) -> str:
    """A selector is checked after cordons and taints, so it gets the blame when they close its nodes."""
    if code != "NodeAffinity":
        return code
    rows = table.allowed_for(pod.shape).nonzero()[0].tolist()
    tainted = table.untolerated(pod.pod.spec.tolerations, BLOCKING_EFFECTS)
    if any(tainted[row] and not table.node(row).spec.unschedulable for row in rows):
        return "UntoleratedTaint"
    return "NodeUnschedulable" if any(table.node(row).spec.unschedulable for row in rows) else code


def by_default(rejected_by: frozenset[str] | None) -> str:
    """For a failure that has no code of its own: a fault, or else a refusal by these plugins."""
    if rejected_by is None:
        return ERROR
    return f"{REFUSED}:{min(rejected_by)}" if rejected_by else OTHER
