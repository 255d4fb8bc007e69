"""Edits that add nodes."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

from scheduler_core.objects.meta import Labels
from scheduler_core.objects.node import HOSTNAME, Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import Quantity, ResourceList, from_milli, milli, readable
from scheduler_core.objects.requests import is_scalar
from scheduler_core.planning.causes import FilterFailures
from scheduler_core.planning.fixes.edits import Edit, EditKind
from scheduler_core.planning.fixes.room import quantity_of
from scheduler_core.planning.question import some
from scheduler_core.planning.scenarios.model import AddNodes, NodeTemplate, Step, TemplateTaint
from scheduler_core.planning.scenarios.new_nodes import lasting_taints
from scheduler_core.planning.suitability import PLATFORMS
from scheduler_core.plugins.spread_rules import HARD, own_rules
from scheduler_core.state.nodes import NodeInfo


class AbsentHardware(NamedTuple):
    """An operating system, architecture, devices or huge pages that none of a pod's nodes has."""

    labels: Labels = {}
    resources: ResourceList = {}

    @classmethod
    def of(cls, obstacles: FilterFailures) -> Self:
        table, shape, chosen = obstacles.nodes.table, obstacles.cycle.info.shape, obstacles.chosen
        among = chosen if chosen.any() else ~chosen
        labels = {
            key: value
            for key, value in shape.spec.node_selector.items()
            if value in PLATFORMS.get(key, ()) and value not in table.domains(key).number_of
        }
        resources = {
            name: Quantity(quantity_of(name, amount))
            for name, amount in shape.requests.items()
            if amount and is_scalar(name) and not table.allocatable(name)[among].any()
            if name not in obstacles.backed
        }
        return cls(labels, resources)

    def in_words(self) -> str:
        labels = (f"{key}={value}" for key, value in self.labels.items())
        return " and ".join([*labels, *(f"{amount} {name}" for name, amount in self.resources.items())])


def more_nodes(likes: Sequence[Node], extra: AbsentHardware, number: int = 1) -> Edit:
    """An edit that adds `number` nodes, copying each of `likes` in turn and giving them `extra`."""
    shares = [(like, len(range(first, number, len(likes)))) for first, like in enumerate(likes[:number])]
    parts = [f"{n:,} node{'' if n == 1 else 's'} like {like.name} ({_size(like)})" for like, n in shares]
    return Edit(
        EditKind.NODES,
        f"add {some(parts)}" + (f", but with {extra.in_words()}" if any(extra) else ""),
        steps=tuple(Step(add_nodes=_copies(like, extra, each)) for like, each in shares),
        resized=partial(more_nodes, likes, extra),
    )


def _copies(like: Node, extra: AbsentHardware, number: int) -> AddNodes:
    if not extra.resources:
        return AddNodes(like.name, labels=extra.labels, count=number)
    capacity = {"cpu": Quantity("0")} | like.status.allocatable | extra.resources
    # A template's huge pages come out of its memory.
    pages = sum(milli(each) for name, each in capacity.items() if name.startswith("hugepages-"))
    if pages or "memory" not in capacity:
        capacity["memory"] = from_milli(milli(capacity.get("memory", "0")) + pages)
    labels = {key: value for key, value in like.metadata.labels.items() if key != HOSTNAME}
    taints = tuple(TemplateTaint(each.key, each.effect, each.value) for each in lasting_taints(like))
    return AddNodes(
        template=NodeTemplate(capacity, labels=labels | extra.labels, taints=taints), count=number
    )


def counterparts(models: Sequence[Node], like: Node, pod: Pod) -> list[Node]:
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
    for node in (like, *sorted(models, key=resemblance, reverse=True)):
        if key and key in node.metadata.labels:
            best.setdefault(node.metadata.labels[key], node)
    return list(best.values()) or [like]


def _size(node: Node) -> str:
    allocatable = NodeInfo(node).allocatable
    return ", ".join(f"{readable(name, allocatable.get(name, 0))} {name}" for name in ("cpu", "memory"))
