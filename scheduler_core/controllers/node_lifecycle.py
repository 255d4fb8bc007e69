"""The node lifecycle controller, which keeps a node's taints in step with its cordon and its conditions."""

from msgspec.structs import replace

from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.objects.node import CORDON, Node, Taint

_CONDITION_TAINTS = {
    ("Ready", "False"): "node.kubernetes.io/not-ready",
    ("Ready", "Unknown"): "node.kubernetes.io/unreachable",
    ("MemoryPressure", "True"): "node.kubernetes.io/memory-pressure",
    ("DiskPressure", "True"): "node.kubernetes.io/disk-pressure",
    ("PIDPressure", "True"): "node.kubernetes.io/pid-pressure",
    ("NetworkUnavailable", "True"): "node.kubernetes.io/network-unavailable",
}
_FOLLOWING_READY = [key for (condition, _), key in _CONDITION_TAINTS.items() if condition == "Ready"]


def with_controller_taints(txn: CatalogTransaction, node: Node) -> Node:
    """The node once the controller has seen it. A node that is new, or the same again, is taken as given.

    A condition's taint that someone set without the condition stays: it is how a manifest says "sick".
    """
    old = txn.get(Node, node.key)
    if old is None or old == replace(node, metadata=node.metadata.updating(old.metadata)):
        return node
    before, wanted = taint_causes(old), taint_causes(node)
    ended = {*before, CORDON.key} - wanted.keys()
    taints = [each for each in node.spec.taints if not (each.key in ended and _is_controllers(each))]
    present = {each.key for each in taints if each.effect == "NoSchedule"}
    taints += [Taint(key, "NoSchedule") for key in wanted if key not in present]
    for key, cause in wanted.items():
        if key in before and key not in present and Taint(key, "NoSchedule") in old.spec.taints:
            txn.findings.warn(f"{node.ref}: keeps the taint {key} while {cause}", ("kept taint", key))
    if CORDON in node.spec.taints and CORDON not in old.spec.taints and not node.spec.unschedulable:
        message = f"does not get the taint {CORDON.key}, which only a cordoned node has; cordon it instead"
        txn.findings.warn(f"{node.ref}: {message}", message)
    return replace(node, spec=replace(node.spec, taints=tuple(taints)))


def taint_causes(node: Node) -> dict[str, str]:
    """The key of each taint that the controller wants on the node, with the reason."""
    causes = {
        key: f"its condition {each.type} is {each.status}"
        for each in node.status.conditions
        if (key := _CONDITION_TAINTS.get((each.type, each.status)))
    }
    return causes | ({CORDON.key: "it is cordoned"} if node.spec.unschedulable else {})


def _is_controllers(taint: Taint) -> bool:
    return taint.effect == "NoSchedule" or (taint.effect == "NoExecute" and taint.key in _FOLLOWING_READY)
