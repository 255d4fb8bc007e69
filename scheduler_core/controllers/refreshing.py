"""Refreshing a sandbox from a newer dump: what the dump replaces, and how the rest fits in afterwards."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from scheduler_core.controllers import (
    daemons,
    deleting,
    lifecycle,
    pods,
    refreshing_devices,
    volumes,
    workloads,
)
from scheduler_core.controllers.dump_scope import DumpScope
from scheduler_core.controllers.origin import ObjectOrigin, Origins, is_dumped
from scheduler_core.controllers.priority_classes import is_system_class
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.objects import gpus
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.cluster_version import is_observed
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.meta import KubeObject, Ref, with_annotation
from scheduler_core.objects.network_annotations import with_path_record
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod, occupied_node
from scheduler_core.objects.requests import counted, pod_requests, thousandths
from scheduler_core.objects.selectors import Selector
from scheduler_core.objects.storage import (
    BIND_COMPLETED,
    BOUND_BY_CONTROLLER,
    SELECTED_NODE,
    CSINode,
    PersistentVolume,
    PersistentVolumeClaim,
    PhaseStatus,
)
from scheduler_core.objects.workloads import DaemonSet, Workload


class Refresh:
    """Sorts a catalog's objects by what a dump does to them."""

    def __init__(self, catalog: Catalog, given: Sequence[KubeObject], *, whole: bool = False) -> None:
        self._before = catalog
        self._given = {each.ref: each for each in given}
        self._scope = DumpScope(given, whole=whole)
        recorded = frozenset(ref for ref, each in self._given.items() if is_dumped(each))
        self._origins = Origins(catalog, recorded)
        self.superseded: list[KubeObject] = []
        """What the dump has a version of, or shows to be gone, and what Stowage made for those."""
        self.own: list[KubeObject] = []
        """What was made in Stowage, and stays."""
        self.outside: list[KubeObject] = []
        """What came from an earlier dump, and stays because this one does not cover it."""
        for obj in self._origins.objects:
            if (ref := obj.ref) in recorded:
                self.superseded.append(obj)
            elif ref not in self._given and not is_system_class(obj) and not is_observed(obj):
                self._list_for(obj).append(obj)

    def _list_for(self, obj: KubeObject) -> list[KubeObject]:
        origin = self._origins.of(obj)
        if origin is ObjectOrigin.USER or (origin is ObjectOrigin.DERIVED and self._serves_own_node(obj)):
            return self.own
        if origin is ObjectOrigin.DUMP:
            gone = self._scope.covers(obj)
        elif isinstance(obj, PersistentVolume) and (claim := obj.spec.claim_ref):
            gone = self._supersedes_claim(f"{claim.namespace}/{claim.name}")
        else:
            gone = self._scope.covers_pods(obj.namespace)
        return self.superseded if gone else self.outside

    def _supersedes_claim(self, key: str) -> bool:
        claim = self._before.get(PersistentVolumeClaim, key)
        return claim is None or claim.ref in self._given or self._list_for(claim) is self.superseded

    def _serves_own_node(self, obj: KubeObject) -> bool:
        """Whether this is the pod of an unchanged DaemonSet on a node that was added in Stowage."""
        link = obj.metadata.controller
        if not (isinstance(obj, Pod) and link and link.kind == DaemonSet.kind):
            return False
        ref, node = (
            Ref(DaemonSet.kind_id, f"{obj.namespace}/{link.name}"),
            self._before.get(Node, daemons.node_of(obj)),
        )
        old, new = self._before.find(ref), self._given.get(ref)
        if not (node and isinstance(old, DaemonSet) and isinstance(new, DaemonSet)):
            return False
        unchanged = (old.metadata.uid, old.template_hash) == (new.metadata.uid, new.template_hash)
        return unchanged and self._origins.of(node) is ObjectOrigin.USER

    def clear(self, txn: CatalogTransaction) -> None:
        """Comes before the dump is applied, so that it is recorded as in an empty cluster."""
        for obj in self.superseded:
            txn.delete(obj)
            if not (is_dumped(obj) or obj.metadata.controller) and obj.ref in self._given:
                message = "was made in Stowage, and is replaced by the dump's object of that name"
                txn.findings.warn(f"{obj.ref}: {message}", message)

    def settle(self, txn: CatalogTransaction) -> list[Pod]:
        """Fits what stayed into a catalog that has the dump. Returns the user's own pods."""
        gone = {each.name for each in self._before.all(Node) if txn.get(Node, each.name) is None}
        for csi_node in filter(None, (txn.get(CSINode, name) for name in gone)):
            if csi_node.ref not in self._given:
                txn.delete(csi_node)
        self._mend_volumes(txn)
        for displaced in refreshing_devices.displaced(txn, self._before, self._given):
            _requeue(txn, displaced)
        self._make_room(txn, gone)
        deleting.clear_nodes(txn, gone - {occupied_node(each) for each in self._given.values()})
        self._run_daemons(txn)
        return [pod for each in self.own if isinstance(each, Pod) and (pod := txn.get(Pod, each.key))]

    def _mend_volumes(self, txn: CatalogTransaction) -> None:
        """The dump knows nothing of a binding between one of its objects and one of the user's."""
        for obj in self.own:
            if isinstance(obj, PersistentVolumeClaim) and obj.bound:
                self._keep_or_unbind(txn, obj)
            elif isinstance(obj, PersistentVolume) and (named := obj.spec.claim_ref):
                claim = txn.get(PersistentVolumeClaim, key := f"{named.namespace}/{named.name}")
                reset = claim != self._before.get(PersistentVolumeClaim, key)
                chosen_here = BOUND_BY_CONTROLLER in obj.metadata.annotations
                if reset and chosen_here and not (claim and claim.spec.volume_name == obj.name):
                    free = replace(
                        obj, spec=replace(obj.spec, claim_ref=None), status=PhaseStatus("Available")
                    )
                    txn.put(with_annotation(free, BOUND_BY_CONTROLLER, None))

    def _keep_or_unbind(self, txn: CatalogTransaction, claim: PersistentVolumeClaim) -> None:
        old = self._before.get(PersistentVolume, claim.spec.volume_name)
        new = txn.get(PersistentVolume, claim.spec.volume_name)
        if old is None or (new and new.spec.claim_ref == old.spec.claim_ref):
            return
        if new and new.spec.claim_ref is None:
            txn.put(volumes.keeping_claim(new, old))
            return
        for marker in (BIND_COMPLETED, BOUND_BY_CONTROLLER, SELECTED_NODE):
            claim = with_annotation(claim, marker, None)
        txn.put(replace(claim, spec=replace(claim.spec, volume_name=""), status=PhaseStatus("Pending")))
        txn.findings.warn(f"{claim.ref}: is unbound, as its volume {old.name} is gone or taken in the dump")
        for pod in filter(occupied_node, txn.pods_using(claim.namespace, claim.name)):
            _requeue(txn, pod)

    def _make_room(self, txn: CatalogTransaction, gone: Collection[str]) -> None:
        """The dump's pods are facts. Any other pod keeps its node only if it still fits there."""
        own = {each.key for each in self.own if isinstance(each, Pod)}
        stayed = own | {each.key for each in self.outside if isinstance(each, Pod)}
        placed = ((name, pod) for pod in (txn.all(Pod) if stayed else ()) if (name := occupied_node(pod)))
        for name, here in grouped(placed).items():
            leftovers = [pod for pod in here if pod.key in stayed]
            if name in gone:
                displaced = [pod for pod in leftovers if not _is_tied_to_node(pod)]
            elif leftovers and (node := txn.get(Node, name)):
                facts = [pod for pod in here if pod.key not in stayed]
                displaced = self._displaced(node, facts, leftovers, own)
            else:
                continue
            for pod in displaced:
                _requeue(txn, pod)

    def _displaced(self, node: Node, facts: list[Pod], leftovers: list[Pod], own: set[str]) -> list[Pod]:
        old = self._before.get(Node, node.name)
        arrivals = [pod for pod in facts if _footprint(self._before.get(Pod, pod.key)) != _footprint(pod)]
        if old == node and not arrivals:
            return []
        room = Counter(counted(thousandths(node.status.allocatable)))
        room["pods"] = thousandths(node.status.allocatable).get("pods", 0) // 1000
        for pod in facts:
            room.subtract(_requests(pod))
        is_tighter = bool(arrivals) or old is None or old.status.allocatable != node.status.allocatable
        displaced = []
        for pod in sorted(leftovers, key=lambda p: (not _is_tied_to_node(p), p.key in own, -p.priority)):
            requests = _requests(pod)
            too_big = is_tighter and any(amount > room[name] for name, amount in requests.items() if amount)
            unsuited = pod.key in own and old != node and not _may_stay(pod, node)
            if too_big or unsuited or _may_clash(pod, arrivals):
                displaced.append(pod)
            else:
                room.subtract(requests)
        return displaced

    def _run_daemons(self, txn: CatalogTransaction) -> None:
        """The dump's DaemonSets have never seen the nodes that were added in Stowage."""
        added = [each.name for each in self.own if isinstance(each, Node)]
        for workload in txn.all(DaemonSet) if added else ():
            if workload.ref in self._given and self._scope.covers_pods(workload.namespace):
                with workloads.rejection_as_warning(txn, workload):
                    workloads.daemon_rollout(txn, workload, added).sync_nodes(txn)


def _requests(pod: Pod) -> dict[str, int]:
    return {**pod_requests(pod.spec, pod.status), "pods": 1}


def _footprint(pod: Pod | None) -> object:
    return pod and (pod.metadata.uid, occupied_node(pod), pod.spec, pod.status.container_statuses)


def _is_tied_to_node(pod: Pod) -> bool:
    link = pod.metadata.controller
    return link is not None and link.kind in (DaemonSet.kind, Node.kind)


def _may_stay(pod: Pod, node: Node) -> bool:
    return _is_tied_to_node(pod) or (node.ready and daemons.should_run(pod.spec, node)[1])


def _may_clash(pod: Pod, arrivals: Iterable[Pod]) -> bool:
    """Whether a pod that is new on the node may have taken its host port or GPU, or may not run beside it.

    A doubt is enough, as the scheduler then decides.
    """
    ports = {port[:2] for port in pod.spec.host_ports()}
    return any(
        not ports.isdisjoint(port[:2] for port in other.spec.host_ports())
        or (gpus.DEVICES in pod.metadata.annotations and _uses_gpu(other))
        or (not is_dumped(pod) and (_repels(pod, other) or _repels(other, pod)))
        for other in arrivals
    )


def _uses_gpu(pod: Pod) -> bool:
    return gpus.share_of(pod.metadata.annotations) is not None or gpus.GPU in pod_requests(pod.spec)


def _repels(pod: Pod, other: Pod) -> bool:
    terms = pod.spec.affinity.pod_anti_affinity.required
    return any(Selector.of(term.label_selector).matches(other.metadata.labels) for term in terms)


def _requeue(txn: CatalogTransaction, pod: Pod) -> None:
    """Takes a pod off its node. It keeps its name, and no Job counts a failure."""
    owner, link = txn.controller_of(pod), pod.metadata.controller
    never_scheduled = (link and link.kind == Node.kind) or (
        isinstance(owner, Workload) and owner.template.spec.node_name
    )
    if pod.terminating or never_scheduled:
        lifecycle.remove(txn, pod)
        return
    spec = daemons.pinned(pod.spec, pod.spec.node_name) if _is_tied_to_node(pod) else pod.spec
    pending = Pod(pod.metadata, replace(spec, node_name=""), pods.PENDING)
    txn.put(with_path_record(gpus.with_devices(pending, ()), None))
