"""Edits that open a node to a pod: tolerations, a wider selector, an uncordon."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from scheduler_core.framework.plugin import Plugin
from scheduler_core.objects.node import Node, Taint
from scheduler_core.objects.selectors import NodeSelectorRequirement, NodeSelectorTerm, Requirement
from scheduler_core.planning.fixes.model import Edit, EditKind, Edits
from scheduler_core.planning.fixes.patches import dig
from scheduler_core.planning.obstacles import FilterFailures
from scheduler_core.planning.question import Manifest, OneManifest
from scheduler_core.planning.scenarios import Step
from scheduler_core.plugins.node_unschedulable import CORDON
from scheduler_core.plugins.taint_toleration import blocking_taints

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"

# These say that the node is sick or on its way out, so no pod should be sent there.
_AILMENTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeleted",
    "karpenter.sh/disrupted",
)
_CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
_PLATFORM = ("kubernetes.io/os", "kubernetes.io/arch")


def tolerations(obstacles: FilterFailures, plugin: Plugin, row: int) -> Iterator[Edits]:
    node = obstacles.nodes.table.node(row)
    taints = blocking_taints(obstacles.cycle.pod, node)
    if not any(each.key.startswith(_AILMENTS) and each != CORDON for each in taints):
        yield tuple(_uncordon(node) if each == CORDON else _tolerate(each) for each in taints)


def uncordon(obstacles: FilterFailures, plugin: Plugin, row: int) -> Iterator[Edits]:
    yield (_uncordon(obstacles.nodes.table.node(row)),)


def wider_selector(obstacles: FilterFailures, plugin: Plugin, row: int) -> Iterator[Edits]:
    node, spec = obstacles.nodes.table.node(row), obstacles.cycle.pod.spec
    edits = [
        Edit(
            EditKind.SELECTOR,
            f"drop {key}={value} from the nodeSelector",
            partial(_drop_selector, key),
            drastic=key in _PLATFORM,
        )
        for key, value in spec.node_selector.items()
        if node.metadata.labels.get(key) != value
    ]
    required = spec.affinity.node_affinity.required
    if required is not None and not required.matches(node.name, node.metadata.labels):
        terms = [each for each in required.node_selector_terms if each.match_expressions or each.match_fields]
        nearest = min(terms, key=lambda term: len(_unmet(term, node)), default=None)
        edits.append(
            _widen(nearest, required.node_selector_terms.index(nearest), node)
            if nearest
            else no_node_affinity()
        )
    if edits:
        yield tuple(edits)


def no_node_affinity() -> Edit:
    return Edit(
        EditKind.SELECTOR, "drop the required node affinity, which matches no node", _drop_node_affinity
    )


def _tolerate(taint: Taint) -> Edit:
    match = {"operator": "Equal", "value": taint.value} if taint.value else {"operator": "Exists"}
    toleration = {"key": taint.key, **match, "effect": taint.effect}
    return Edit(
        EditKind.TOLERATION,
        f"tolerate {taint}",
        lambda manifest: manifest["spec"].setdefault("tolerations", []).append(toleration),
        drastic=taint.key in _CONTROL_PLANE,
    )


def _uncordon(node: Node) -> Edit:
    taints = tuple(each for each in node.spec.taints if each != CORDON)
    opened = replace(node, spec=replace(node.spec, unschedulable=False, taints=taints))
    return Edit(EditKind.UNCORDON, f"uncordon {node.name}", steps=(Step(apply=OneManifest.of(opened)),))


def _drop_selector(key: str, manifest: Manifest) -> None:
    manifest["spec"].get("nodeSelector", {}).pop(key, None)


def _drop_node_affinity(manifest: Manifest) -> None:
    dig(manifest, "spec", "affinity", "nodeAffinity").pop(REQUIRED, None)


def _unmet(term: NodeSelectorTerm, node: Node) -> dict[tuple[str, int], NodeSelectorRequirement]:
    checks = [("matchExpressions", term.match_expressions), ("matchFields", term.match_fields)]
    return {
        (field, index): each
        for field, requirements in checks
        for index, each in enumerate(requirements)
        if not _as_rule(each).accepts(
            node.name if field == "matchFields" else node.metadata.labels.get(each.key)
        )
    }


def _as_rule(requirement: NodeSelectorRequirement) -> Requirement:
    return Requirement(requirement.key, requirement.operator, requirement.values)


def _widen(term: NodeSelectorTerm, position: int, node: Node) -> Edit:
    """An In list gains the node's value; any other unmet requirement goes."""
    unmet, labels = _unmet(term, node), node.metadata.labels
    gains = {
        place: labels[each.key]
        for place, each in unmet.items()
        if place[0] == "matchExpressions" and each.operator == "In" and each.key in labels
    }

    def rewrite(manifest: Manifest) -> None:
        written = manifest["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"][position]
        for field, index in reversed(unmet):
            if (field, index) in gains:
                written[field][index]["values"].append(gains[field, index])
            else:
                del written[field][index]
        if not any(written.values()):
            _drop_node_affinity(manifest)

    parts = (
        f"allow {each.key}={gains[place]}" if place in gains else f"drop {_as_rule(each)}"
        for place, each in unmet.items()
    )
    drastic = any(each.key in _PLATFORM for each in unmet.values())
    return Edit(EditKind.SELECTOR, f"{' and '.join(parts)} in the node affinity", rewrite, drastic=drastic)
