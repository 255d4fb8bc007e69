"""The nodes as an answer leaves them. A saved result keeps this, so its map needs no revision's state."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.state import ClusterState
from scheduler_core.state.pod_info import PodInfo

DETAIL_NODES = 120
"""A map of more nodes than this shows no single pods."""
RESOURCES = ("cpu", "memory")
"""Every list of amounts here is in this order."""

NodeChange = Literal["", "new", "deleted", "failed", "cordoned"]
PodMove = Literal["stays", "arrives", "leaves"]


class Copies(NamedTuple):
    """Replicas of a pod that an answer has counted, and has not put in its state."""

    name: str
    sample: Pod
    by_node: Mapping[str, int]


class BeforeAndAfter(NamedTuple):
    """The state that a question was asked of, and the one that its answer leaves. Neither may change."""

    before: ClusterState
    after: ClusterState
    copies: Sequence[Copies] = ()


class PodAfterwards(Struct, array_like=True):
    """A pod that is on a node afterwards, or has left it."""

    key: str
    move: PodMove
    requests: list[int]


class NodeAfterwards(Struct, omit_defaults=True):
    """One node afterwards. A deleted one is as it was, without its pods."""

    name: str
    zone: str
    allocatable: list[int]
    requested: list[int]
    requested_before: list[int]
    arriving: list[int]
    """The part of `requested` that is of pods that arrive."""
    pods: int
    arrived: int = 0
    left: int = 0
    change: NodeChange = ""
    ready: bool = True
    cordoned: bool = False
    tainted: bool = False
    residents: list[PodAfterwards] | None = None
    """None above DETAIL_NODES."""


def nodes_afterwards(states: BeforeAndAfter) -> list[NodeAfterwards]:
    """Every node, with those that are added and those that are deleted, in name order."""
    names = sorted({*states.before.nodes.names, *states.after.nodes.names})
    return [_node(states, name, detailed=len(names) <= DETAIL_NODES) for name in names]


def _node(states: BeforeAndAfter, name: str, detailed: bool) -> NodeAfterwards:
    before, after, copies = states
    old, new = before.get(Node, name), after.get(Node, name)
    table = (after if new else before).nodes
    info = table.infos[table.row_of[name]]
    had, has = before.node_pods(name), after.node_pods(name)
    entry = NodeAfterwards(
        name,
        info.node.zone,
        allocatable=_amounts(info.allocatable),
        requested=_amounts(has.totals),
        requested_before=_amounts(had.totals),
        arriving=_amounts({}),
        pods=len(has.pods),
        change=_change(old, new),
        ready=info.node.ready,
        cordoned=info.node.spec.unschedulable,
        tainted=bool(info.node.spec.taints),
    )
    pods = list(_moves(had.pods, has.pods)) if detailed or had is not has else []
    for pod in pods:
        if pod.move == "arrives":
            entry.arrived, entry.arriving = entry.arrived + 1, _plus(entry.arriving, pod.requests)
        entry.left += pod.move == "leaves"
    for each in copies:
        if count := each.by_node.get(name, 0):
            copy = PodAfterwards(each.name, "arrives", _amounts(PodInfo(each.sample).shape.usage))
            entry.pods, entry.arrived = entry.pods + count, entry.arrived + count
            entry.requested = _plus(entry.requested, copy.requests, count)
            entry.arriving = _plus(entry.arriving, copy.requests, count)
            pods += [copy] * count * detailed
    entry.residents = pods if detailed else None
    return entry


def _moves(had: Sequence[PodInfo], has: Sequence[PodInfo]) -> Iterator[PodAfterwards]:
    """A pod that is made again under its old name has left, and another has arrived."""
    old, new = ({(info.key, info.pod.metadata.uid): info for info in pods} for pods in (had, has))
    for identity, info in sorted((old | new).items()):
        move: PodMove = "leaves" if identity not in new else "stays" if identity in old else "arrives"
        yield PodAfterwards(info.key, move, _amounts(info.shape.usage))


def _change(old: Node | None, new: Node | None) -> NodeChange:
    if old is None or new is None:
        return "deleted" if old else "new"
    if old.ready and not new.ready:
        return "failed"
    return "cordoned" if new.spec.unschedulable and not old.spec.unschedulable else ""


def _amounts(by_resource: Mapping[str, int]) -> list[int]:
    return [by_resource.get(name, 0) for name in RESOURCES]


def _plus(amounts: list[int], more: list[int], times: int = 1) -> list[int]:
    return [amount + each * times for amount, each in zip(amounts, more, strict=True)]
