"""Edits that make room: a higher priority, moving other pods, more nodes."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import TypeVar

from scheduler_core.objects.meta import ObjectMeta
from scheduler_core.objects.node import HOSTNAME, Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.policy import PriorityClass
from scheduler_core.objects.quantity import readable
from scheduler_core.planning.fixes.model import Edit, EditKind, Edits
from scheduler_core.planning.fixes.trials import EditTrials
from scheduler_core.planning.question import Manifest, OneManifest, some
from scheduler_core.planning.rebalance.making_room import moves_for
from scheduler_core.planning.rebalance.mover import Mover
from scheduler_core.planning.rebalance.protections import EvictionProtections
from scheduler_core.planning.scenarios import AddNodes, Step
from scheduler_core.plugins.spread_rules import HARD, own_rules
from scheduler_core.state.nodes import NodeInfo, NodeTable

T = TypeVar("T")
Finisher = Callable[[EditTrials, Edits], Edit | None]
"""Finds the one further edit that makes room for the pod, after some others."""

_HIGHEST_USER_PRIORITY = 10**9
_CLASSES_TRIED = 8


def higher_priority(trials: EditTrials, edits: Edits) -> Edit | None:
    """The lowest class that lets the pod preempt, or else a new one just high enough."""
    if (trial := trials.run(edits)) is None or trial.outcome == "preempts":
        return None
    catalog, pod = trial.state.catalog, trial.pod
    classes = [
        each
        for each in sorted(catalog.all(PriorityClass), key=lambda each: each.value)
        if pod.priority <= each.value <= _HIGHEST_USER_PRIORITY and each.preemption_policy != "Never"
    ]

    def preempts(edit: Edit) -> bool:
        return (tried := trials.run((*edits, edit))) is not None and tried.outcome == "preempts"

    def new_class(value: int) -> Edit:
        names = (f"priority-{value}" + "-new" * repeat for repeat in count())
        name = next(each for each in names if not catalog.get(PriorityClass, each))
        return _with_class(PriorityClass(ObjectMeta(name=name), value), is_new=True)

    if not preempts(new_class(_HIGHEST_USER_PRIORITY)):
        return None
    priorities = {
        info.priority for name in trial.state.nodes.names for info in trial.state.node_pods(name).pods
    }
    values = sorted(each + 1 for each in priorities if pod.priority <= each + 1 <= _HIGHEST_USER_PRIORITY)
    options = [_with_class(each, is_new=False) for each in _spaced(classes)] + list(
        map(new_class, _spaced(values))
    )
    return next(filter(preempts, options), None)


def moved_pods(trials: EditTrials, edits: Edits) -> Edit | None:
    if (trial := trials.run(edits)) is None:
        return None
    mover = Mover(trial.state, trial.scheduler, trials.now)
    relocations = moves_for(mover, trial.pod, EvictionProtections(mover))
    if not relocations or not all(trials.is_running(each.pod) for each in relocations):
        return None
    words = some([f"{each.pod.key} to {each.node}" for each in relocations])
    steps = tuple(Step(apply=OneManifest.of(each.pod.on_node(each.node))) for each in relocations)
    return Edit(EditKind.MOVE, f"move {words}, off {relocations[0].pod.spec.node_name}", steps=steps)


def more_nodes(likes: Sequence[Node], number: int = 1) -> Edit:
    """Copies of each of the nodes in turn."""
    counts = [len(range(first, number, len(likes))) for first in range(min(number, len(likes)))]
    shares = list(zip(likes, counts, strict=False))
    parts = (
        f"{each:,} node{'' if each == 1 else 's'} like {like.name} ({_size(like)})" for like, each in shares
    )
    return Edit(
        EditKind.NODES,
        f"add {some(list(parts))}",
        steps=tuple(Step(add_nodes=AddNodes(like=like.name, count=each)) for like, each in shares),
        amount=number,
        resized=partial(more_nodes, likes),
    )


def counterparts(table: NodeTable, like: Node, pod: Pod) -> list[Node]:
    """The node, and its nearest match in each other domain that the pod's replicas must spread over."""
    keys = [each.constraint.topology_key for each in own_rules(pod, HARD)]
    keys += [each.topology_key for each in pod.spec.affinity.pod_anti_affinity.required]
    key = next((each for each in keys if each != HOSTNAME and each in like.metadata.labels), None)

    def resemblance(node: Node) -> tuple[bool, bool, int]:
        shared = node.metadata.labels.items() & like.metadata.labels.items()
        return (
            node.spec.taints == like.spec.taints,
            node.status.allocatable == like.status.allocatable,
            len(shared),
        )

    best: dict[str, Node] = {}
    for node in (like, *sorted((each.node for each in table.infos), key=resemblance, reverse=True)):
        if key and key in node.metadata.labels:
            best.setdefault(node.metadata.labels[key], node)
    return list(best.values()) or [like]


def _size(node: Node) -> str:
    allocatable = NodeInfo(node).allocatable
    return ", ".join(f"{readable(name, allocatable.get(name, 0))} {name}" for name in ("cpu", "memory"))


def _spaced(items: list[T]) -> list[T]:
    """The lowest few, and the highest."""
    return items if len(items) <= _CLASSES_TRIED else [*items[: _CLASSES_TRIED - 1], items[-1]]


def _with_class(chosen: PriorityClass, is_new: bool) -> Edit:
    def rewrite(manifest: Manifest) -> None:
        spec = manifest["spec"]
        spec["priorityClassName"] = chosen.name
        # Admission fills these in, and refuses any that disagree with the class.
        if "priority" in spec or manifest["metadata"].get("uid"):
            spec["priority"] = chosen.value
        if "preemptionPolicy" in spec:
            spec["preemptionPolicy"] = chosen.preemption_policy

    summary = f"use {'a new ' if is_new else ''}PriorityClass {chosen.name} ({chosen.value})"
    return Edit(EditKind.PRIORITY, summary, rewrite, (Step(apply=OneManifest.of(chosen)),) if is_new else ())
