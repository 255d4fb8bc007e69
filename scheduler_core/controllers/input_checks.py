"""The errors and warnings about an input that can be found only with the whole cluster in view."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache

from msgspec.structs import replace

from scheduler_core.controllers import naming, ownership, priority_classes, workloads
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.manifests.schema import did_you_mean
from scheduler_core.manifests.source import printable
from scheduler_core.objects.errors import Problem
from scheduler_core.objects.kueue import Cohort
from scheduler_core.objects.limits import MAX_ANCESTORS
from scheduler_core.objects.links import UNTYPED_ENDS, LinkEnd, TopologyLink
from scheduler_core.objects.meta import with_annotation
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.policy import PriorityClass
from scheduler_core.objects.quantity import milli
from scheduler_core.objects.storage import PersistentVolumeClaim, StorageClass
from scheduler_core.objects.volcano import VolcanoJob, VolcanoQueue
from scheduler_core.objects.workloads import CronJob, Job, Workload


def warn(txn: CatalogTransaction, recorded: list[Workload], new_pods: list[Pod]) -> None:
    """Warns of objects that are valid, but will not behave as their author expects."""
    for workload in recorded:
        _warn_if_podless(txn, workload)
    for _, job in txn.edited(VolcanoJob):
        if job is not None and not naming.made_here(job):
            _warn_if_not_enqueued(txn, job)
    _warn_of_unknown_nodes(txn)
    if any(txn.edited(PriorityClass)):
        _warn_of_several_defaults(txn)
    for before, node in txn.edited(Node):
        if node is not None and (before is None or before.status.allocatable != node.status.allocatable):
            _warn_if_no_room(txn, node)
    for old, claim in txn.edited(PersistentVolumeClaim):
        if old is None and claim is not None and not claim.bound and naming.made_here(claim):
            _warn_if_never_bound(txn, claim)


def _warn_if_podless(txn: CatalogTransaction, workload: Workload) -> None:
    if isinstance(workload, CronJob) or (isinstance(workload, Job) and workload.ended):
        return
    # A DaemonSet may well suit no node, and an owner speaks for its ReplicaSets.
    wanted = workloads.size(workload, nodes=0 if txn.given_pods or txn.base.has(Pod) else 1)
    if not wanted or txn.controller_of(workload):
        return
    if not (ownership.pods_of(txn, workload) or ownership.unowned_pods_of(txn, workload)):
        txn.findings.warn(
            f"{workload.ref}: has no pods, and none are made for a workload that comes from a cluster; "
            "add its pods to the dump, or remove its metadata.uid",
            "podless",
        )


def _warn_if_not_enqueued(txn: CatalogTransaction, job: VolcanoJob) -> None:
    if job.status.state.phase == "Pending" and not txn.controlled_by(Pod, job):
        txn.findings.warn(
            f"{job.ref}: waits in Volcano without pods, so it takes no part; "
            "remove its metadata.uid to have them made",
            "podless Volcano job",
        )


def _warn_of_unknown_nodes(txn: CatalogTransaction) -> None:
    by_node = {pod.spec.node_name: pod for pod in txn.given_pods.values()}
    for name, pod in by_node.items():
        if name and not pod.finished and txn.get(Node, name) is None:
            txn.findings.warn(f"node {name} is not in the cluster, though {pod.ref} is on it", "unknown node")


def _warn_of_several_defaults(txn: CatalogTransaction) -> None:
    defaults = [each for each in txn.all(PriorityClass) if each.global_default]
    if len(defaults) > 1 and (lowest := priority_classes.default_of(defaults)):
        txn.findings.warn(
            f"{len(defaults)} PriorityClasses are the default; the lowest counts, which is {lowest.name}"
        )


def _warn_if_no_room(txn: CatalogTransaction, node: Node) -> None:
    allocatable = node.status.allocatable
    lacking = [name for name in ("cpu", "memory", "pods") if not milli(allocatable.get(name, "0"))]
    if lacking:
        names = " or ".join(lacking)
        what = f"{names} in status.allocatable" if allocatable else "status.allocatable"
        which = "" if "pods" in lacking else f" that requests {names}"
        txn.findings.warn(f"{node.ref}: has no {what}, so no pod{which} fits on the node", f"no {what}")


def _warn_if_never_bound(txn: CatalogTransaction, claim: PersistentVolumeClaim) -> None:
    storage_class = txn.get(StorageClass, claim.storage_class)
    if claim.storage_class and storage_class is None and not claim.spec.volume_name:
        cause = f"there is no StorageClass {claim.storage_class}"
    elif claim.spec.volume_name or storage_class is None or not storage_class.waits_for_consumer:
        cause = "Stowage binds a given claim only when its StorageClass is WaitForFirstConsumer"
    else:
        return
    txn.findings.warn(f"{claim.ref}: stays unbound, so its pods cannot be placed: {cause}", cause)


def with_typed_ends(txn: CatalogTransaction, link: TopologyLink) -> TopologyLink:
    """Resolves a table's bare names. Each is a node if one has, or had, that name, and else a switch."""
    untyped = link.metadata.annotations.get(UNTYPED_ENDS)
    if untyped is None:
        return link
    known = (txn.get(TopologyLink, link.key) or TopologyLink()).spec.ends
    ends = list(link.spec.ends)
    for index, end in enumerate(ends):
        node = LinkEnd(node=end.switch.lower())
        if end.switch and str(index) in untyped and (txn.get(Node, node.node) or node in known):
            ends[index] = node
    return with_annotation(replace(link, spec=replace(link.spec, ends=tuple(ends))), UNTYPED_ENDS, None)


def check_link_ends(txn: CatalogTransaction, given: Sequence[tuple[TopologyLink, str]]) -> None:
    """Checks that the ends of the `given` links, each with its file, exist. Only a new end is refused.

    A link that loses its node later is left out of the graph until the node is back.
    """
    if not given:
        return
    nodes = {node.name: node for node in txn.all(Node)}
    uses = Counter(end for link in txn.all(TopologyLink) for end in link.spec.ends)
    values = cache(lambda key: {node.metadata.labels.get(key, "") for node in nodes.values()})
    for read, source in given:
        link, old = txn.get(TopologyLink, read.key) or read, txn.base.get(TopologyLink, read.key)
        if link.spec.ends[0] == link.spec.ends[1]:
            txn.findings.refuse(Problem("the two ends are the same", source, str(link.ref), "spec.ends"))
        for index, end in enumerate(link.spec.ends):
            untyped = str(index) in read.metadata.annotations.get(UNTYPED_ENDS, "")
            dead_end = bool(end.switch) and uses[end] == 1
            fault = _missing_end(end, nodes, values) or (_dead_end(end, nodes, untyped) if dead_end else None)
            if fault is None:
                continue
            problem = Problem(fault, source, str(link.ref), f"spec.ends[{index}]")
            if read.metadata.uid or (old and end in old.spec.ends) or (dead_end and not untyped):
                txn.findings.warn(str(problem), "dead end" if dead_end else "dangling link")
            else:
                txn.findings.refuse(problem)


def _missing_end(end: LinkEnd, nodes: dict[str, Node], values: Callable[[str], set[str]]) -> str | None:
    if end.node and end.node not in nodes:
        return f"the cluster has no node {end.node}{_hint(end.node, nodes)}"
    if end.label and end.value not in values(end.label):
        return f"no node has the label {end.label}={end.value}{_hint(end.value, values(end.label))}"
    return None


def _dead_end(end: LinkEnd, nodes: dict[str, Node], untyped: bool) -> str:
    name = printable(end.switch)
    if untyped:
        hint = _hint(end.switch, nodes) or f"; write switch:{name} if it is a switch"
        return (
            f"`{name}` is not a node of the cluster, and no other link leads to a switch of that name{hint}"
        )
    return f"no other link leads to switch `{name}`, so this one leads nowhere"


def _hint(name: str, known: dict[str, Node] | set[str]) -> str:
    # Comparing with every name of a large cluster, for every link, would take minutes.
    return did_you_mean(name, sorted(known), cutoff=0.8) if len(known) <= 200 else ""


def check_queue_depth(txn: CatalogTransaction) -> None:
    """Limits the depth of Kueue's cohorts and Volcano's queues, as every decision walks up them."""
    if any(txn.edited(Cohort)):
        _check_ancestors(txn, Cohort.kind, {each.name: each.parent for each in txn.all(Cohort)})
    if any(txn.edited(VolcanoQueue)):
        _check_ancestors(
            txn, VolcanoQueue.kind, {each.name: each.spec.parent for each in txn.all(VolcanoQueue)}
        )


def _check_ancestors(txn: CatalogTransaction, kind: str, parents: dict[str, str]) -> None:
    for name, parent in parents.items():
        ancestors: set[str] = set()
        while parent and parent not in ancestors:
            ancestors.add(parent)
            parent = parents.get(parent, "")
            if len(ancestors) > MAX_ANCESTORS:
                message = f"has more than the limit of {MAX_ANCESTORS} ancestors"
                return txn.findings.refuse(Problem(message, object=f"{kind} {name}"))
    return None
