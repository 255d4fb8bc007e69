"""What the controllers do about changes that someone else made."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime

from scheduler_core.controllers import (
    budgets,
    daemons,
    deleting,
    kubelet,
    lifecycle,
    pods,
    resource_claims,
    volumes,
    workloads,
)
from scheduler_core.controllers.transaction import CatalogTransaction, Plan, PodChange
from scheduler_core.objects.catalog import Catalog, Change
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod, is_active
from scheduler_core.objects.storage import PersistentVolume, PersistentVolumeClaim
from scheduler_core.objects.workloads import DaemonSet

NodeChange = tuple[Node | None, Node | None]


def commit(txn: CatalogTransaction, earlier: Sequence[PodChange] = ()) -> Plan:
    resource_claims.sync(txn, earlier)
    kubelet.hand_over_volumes(txn, earlier)
    budgets.update(txn, earlier)
    return txn.plan()


def settle(catalog: Catalog, changes: Iterable[Change], *, now: datetime) -> Plan:
    """The further reactions to changes that the catalog holds already: a pod placed, a volume claimed."""
    placed: dict[str, Pod] = {}
    others = []
    for change in changes:
        old, new = change
        if not (type(new) is Pod and new.spec.node_name and _was_waiting(old, new)):
            others.append(change)
        elif (pod := catalog.get(Pod, key := new.key)) and pod.spec.node_name and _has_not_started(pod):
            placed[key] = pod
    txn = CatalogTransaction(catalog, now)
    for pod in placed.values():
        kubelet.start(txn, pod)
    _react(txn, others)
    earlier = [change for change in others if isinstance(change.subject, Pod)]
    return commit(txn, earlier)  # type: ignore[arg-type]


def _was_waiting(old: object, new: Pod) -> bool:
    return _has_not_started(new) and (old is None or (type(old) is Pod and old.metadata == new.metadata))


def _has_not_started(pod: Pod) -> bool:
    return pod.status.phase in ("", "Pending") and pod.metadata.deletion_timestamp is None


def _react(txn: CatalogTransaction, changes: list[Change]) -> None:
    nodes: list[NodeChange] = []
    for change in changes:
        old, subject = change.old, change.subject
        current = txn.get(type(subject), subject.key)
        if isinstance(current, PersistentVolume):
            volumes.complete_binding(txn, current)
        elif isinstance(current, PersistentVolumeClaim):
            volumes.provision_on_selected_node(txn, current)
        elif isinstance(current, ResourceClaim):
            resource_claims.react_to_claim(txn, old, current)
        elif isinstance(subject, Node):
            nodes.append((old if isinstance(old, Node) else None, txn.get(Node, subject.key)))
        elif isinstance(old, Pod):
            _react_to_pod(txn, old, change.new if isinstance(change.new, Pod) else None)
    deleting.clear_nodes(txn, {old.name for old, new in nodes if old and not new})
    follow_nodes(txn, nodes)


def _react_to_pod(txn: CatalogTransaction, old: Pod, new: Pod | None) -> None:
    current = txn.get(Pod, old.key)
    if new is None or not is_active(new):
        lifecycle.react_to_departure(txn, old, new)
    elif current is None or not is_active(current):
        return
    elif not current.spec.node_name and current.status.phase == "Running":
        txn.put(Pod(current.metadata, current.spec, pods.PENDING))
    elif current.spec.node_name and not old.spec.node_name and _has_not_started(current):
        kubelet.start(txn, current)


def follow_nodes(
    txn: CatalogTransaction,
    changes: Iterable[NodeChange],
    concerns: Callable[[DaemonSet, Node], bool] = lambda *_: True,
) -> None:
    """Creates or deletes daemon pods on the nodes that a change made eligible or ineligible."""
    changed = [(old, new) for old, new in changes if new is not None]
    for workload in txn.all(DaemonSet) if changed else ():
        spec = daemons.daemon_spec(workload)
        names = [
            new.name
            for old, new in changed
            if concerns(workload, new) and daemons.should_run(spec, old) != daemons.should_run(spec, new)
        ]
        if names:
            with workloads.rejection_as_warning(txn, workload):
                workloads.daemon_rollout(txn, workload, names).sync_nodes(txn)
