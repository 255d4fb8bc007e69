"""Making and discarding the pods of workloads."""

from collections.abc import Sequence

from msgspec.structs import replace

from scheduler_core.controllers import kubelet, naming, queued, quotas, volumes
from scheduler_core.controllers.admission import admit
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.objects import gpus
from scheduler_core.objects.meta import Condition, Labels, ObjectMeta
from scheduler_core.objects.network_annotations import path_record, with_path_record
from scheduler_core.objects.pod import Pod, PodResourceClaim, PodSpec, PodStatus, running_since
from scheduler_core.objects.requests import thousandths
from scheduler_core.objects.selectors import as_int64
from scheduler_core.objects.storage import PersistentVolumeClaim
from scheduler_core.objects.workloads import Workload

PENDING = PodStatus(phase="Pending")
_GATED = PodStatus(phase="Pending", conditions=(Condition("PodScheduled", "False", "SchedulingGated"),))
_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"


def first_status(txn: CatalogTransaction, spec: PodSpec) -> PodStatus:
    if spec.node_name:
        return running_since(txn.now)
    return _GATED if spec.scheduling_gates else PENDING


def add(txn: CatalogTransaction, metadata: ObjectMeta, spec: PodSpec, after: Pod | None = None) -> Pod:
    """Stores a pod that a controller made. Its spec must be admitted already. Raises QuotaExceededError."""
    before = after or txn.base.get(Pod, f"{metadata.namespace}/{metadata.name}")
    pod = Pod(txn.new_metadata(Pod, metadata, before), spec, first_status(txn, spec))
    quotas.check(txn, pod)
    if spec.node_name and not kubelet.admits(txn, pod):
        pod = replace(pod, status=PENDING)
    txn.made_pods.append(txn.put(pod))
    if spec.volumes:
        volumes.create_ephemeral_claims(txn, pod)
    return pod


def free_name(txn: CatalogTransaction, namespace: str, prefix: str, seed: str) -> str:
    name = naming.generated_name(prefix, seed)
    while txn.used(Pod, f"{namespace}/{name}"):
        name = naming.generated_name(prefix, name)
    return name


def keeping_allocations(pod: Pod, old: Pod) -> Pod:
    """Copies the GPUs and network paths of `old` to a new version of the pod that stays on the same node."""
    if (old.metadata.uid, old.spec.node_name) != (pod.metadata.uid, pod.spec.node_name):
        return pod
    if gpus.DEVICES in old.metadata.annotations and gpus.DEVICES not in pod.metadata.annotations:
        pod = gpus.with_devices(pod, gpus.recorded_devices(old))
    record = path_record(old)
    return with_path_record(pod, record) if record and not path_record(pod) else pod


def discard(txn: CatalogTransaction, pod: Pod) -> None:
    """Deletes a pod for good: nothing replaces it."""
    txn.delete(pod)
    for volume in pod.spec.volumes:
        if volume.ephemeral:
            claim = txn.get(PersistentVolumeClaim, f"{pod.key}-{volume.name}")
            if claim and (link := claim.metadata.controller) and (link.kind, link.name) == ("Pod", pod.name):
                volumes.delete_claim(txn, claim)


def discard_surplus(txn: CatalogTransaction, pods: list[Pod], count: int) -> None:
    removable = [pod for pod in in_deletion_order(txn, pods) if pod.key not in txn.given_pods]
    for pod in removable[:count]:
        discard(txn, pod)


def in_deletion_order(txn: CatalogTransaction, pods: Sequence[Pod]) -> list[Pod]:
    """A ReplicaSet's order: unplaced, not running, not ready, cheapest, on a crowded node, newest."""
    crowd: dict[str, int] = {}
    ranks = {}
    oldest_first = sorted(pods, key=lambda pod: pod.metadata.creation_timestamp or txn.now)
    for age, pod in enumerate(oldest_first):
        node = pod.spec.node_name
        crowd[node] = crowd.get(node, 0) + 1
        cost = as_int64(pod.metadata.annotations.get(_DELETION_COST)) or 0
        progress = (bool(node), pod.status.phase == "Running", kubelet.is_ready(txn, pod))
        ranks[pod.key] = (progress, cost, -crowd[node], -age)
    return sorted(pods, key=lambda pod: ranks[pod.key])


def is_unstarted(pod: Pod) -> bool:
    """Whether Stowage made the pod, and has not placed it."""
    return pod.pending and naming.made_here(pod)


class PodFactory:
    """Creates a workload's pods, which share their spec and labels."""

    def __init__(self, txn: CatalogTransaction, owner: Workload, labels: Labels | None = None) -> None:
        self._txn = txn
        self._owner = owner
        self._template = template = owner.template
        metadata = naming.dependant_metadata(
            owner,
            generate_name=f"{owner.name[:252]}-",
            labels=template.metadata.labels | (labels or {}),
            annotations=template.metadata.annotations,
        )
        self.metadata = queued.with_queue_of(txn, owner, metadata)

    def spec(self, labels: Labels) -> PodSpec:
        return admit(self._txn, self._template.spec, self.metadata.namespace, labels, self._owner)

    def taken(self, name: str) -> bool:
        return self._txn.used(Pod, f"{self.metadata.namespace}/{name}")

    def make(self, count: int, existing: int = 0) -> None:
        self._txn.allow_pods(count, self._template)
        spec = self.spec(self.metadata.labels)
        names = naming.free_names(self.metadata.generate_name, self.taken, existing)
        for _ in range(count):
            add(self._txn, replace(self.metadata, name=next(names)), spec)


def with_claim_sources(stored: PodSpec, given: PodSpec) -> tuple[PodResourceClaim, ...]:
    """The stored `resourceClaims`. An earlier Stowage kept only their names, so `given` adds the rest."""
    by_name = {PodResourceClaim(each.name): each for each in given.resource_claims}
    return tuple(by_name.get(each, each) for each in stored.resource_claims)


def resembles(pod: Pod, spec: PodSpec) -> bool:
    """Whether a pod could have come from a template, allowing for what admission and webhooks add."""
    containers = {each.name: each for each in pod.spec.containers + pod.spec.init_containers}
    for wanted in spec.containers + spec.init_containers:
        found = containers.get(wanted.name)
        requests = thousandths(wanted.resources.limits | wanted.resources.requests)
        if not found or found.image != wanted.image:
            return False
        if not requests.items() <= thousandths(found.resources.requests).items():
            return False
    by_daemon_set = (link := pod.metadata.controller) is not None and link.kind == "DaemonSet"
    return (
        spec.node_selector.items() <= pod.spec.node_selector.items()
        and set(spec.resource_claims) <= set(with_claim_sources(pod.spec, spec))
        and spec.priority_class_name in ("", pod.spec.priority_class_name)
        and (
            by_daemon_set
            or (_rules(spec) == _rules(pod.spec) and set(spec.tolerations) <= set(pod.spec.tolerations))
        )
    )


def _rules(spec: PodSpec) -> list[object]:
    """Placement rules without their selectors, which admission narrows."""
    sides = (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity)
    return [
        spec.affinity.node_affinity,
        [replace(each, label_selector=None) for each in spec.topology_spread_constraints],
        [[each.topology_key for each in side.required] for side in sides],
        [[(each.weight, each.pod_affinity_term.topology_key) for each in side.preferred] for side in sides],
    ]
