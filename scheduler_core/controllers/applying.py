"""Applies a bundle. Controllers act on manifests; an object that has a uid is only recorded."""

from typing import Any

from msgspec.structs import replace

from scheduler_core.controllers import (
    budgets,
    defaults,
    input_checks,
    naming,
    pods,
    queued,
    quotas,
    reactions,
    volcano_jobs,
    volumes,
    workloads,
)
from scheduler_core.controllers.admission import AdmissionController, RejectedError
from scheduler_core.controllers.transaction import CatalogTransaction, too_many_pods
from scheduler_core.manifests import Bundle
from scheduler_core.objects import gpus
from scheduler_core.objects.errors import Problem
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.limits import MAX_NEW_PODS
from scheduler_core.objects.links import TopologyLink
from scheduler_core.objects.membership import KUEUE_QUEUE, keeping_admission
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.network_annotations import keeping_paths
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Container, Pod, PodSpec, PodStatus, Resources
from scheduler_core.objects.policy import LimitRange, Namespace, PodDisruptionBudget
from scheduler_core.objects.quantity import from_milli, milli
from scheduler_core.objects.storage import PersistentVolume, PersistentVolumeClaim, Volume
from scheduler_core.objects.volcano import VolcanoJob
from scheduler_core.objects.workloads import CronJob, DaemonSet, Job, Replicated, Workload

_ALWAYS_DEFAULTED = Node | Namespace | LimitRange | Replicated
_TEMPLATE_PARENTS: dict[type, str] = {CronJob: "spec.jobTemplate.spec", VolcanoJob: "spec.tasks"}
_NO_STATUS = PodStatus()


class BundleApplier:
    """Writes one bundle's objects to a transaction, and then runs the controllers on them."""

    def __init__(self, txn: CatalogTransaction, bundle: Bundle) -> None:
        self._txn = txn
        self._bundle = bundle
        self._objects = list(bundle.objects)
        self._positions: dict[type[KubeObject], list[int]] = {kind: [] for kind in KINDS.values()}
        for position, obj in enumerate(self._objects):
            self._positions[type(obj)].append(position)
        self._is_dump = any(self._objects[each].metadata.uid for each in self._positions[Pod])
        self._to_reconcile: list[tuple[int, Workload, Any]] = []
        """Each with its position in the bundle, and the object that it updates."""
        self._volcano_jobs: list[tuple[int, VolcanoJob, Any]] = []
        self._recorded: list[Workload] = []
        self._new_pods: list[Pod] = []

    def run(self) -> dict[str, int]:
        """Returns each new pod's position in the bundle, if any workload made pods."""
        txn = self._txn
        self._generate_names()
        for kind, positions in self._positions.items():
            for position in positions if kind is not Pod else ():
                self._put(position, self._objects[position])
        links: list[Any] = [
            (self._objects[each], self._source(each)) for each in self._positions[TopologyLink]
        ]
        input_checks.check_link_ends(txn, links)
        input_checks.check_queue_depth(txn)
        self._put_pods()
        self._label_queued_pods()
        order = self._reconcile()
        txn.findings.raise_problems()
        self._follow_nodes()
        given = (self._objects[each] for each in self._positions[PodDisruptionBudget])
        budgets.update(txn, as_given=[each.key for each in given if self._keeps_status(each)])
        quotas.warn_of_refusals(txn, [pod for pod in self._new_pods if pod.pending] + txn.made_pods)
        input_checks.warn(txn, self._recorded, self._new_pods)
        return order

    def _generate_names(self) -> None:
        unnamed = [position for position, obj in enumerate(self._objects) if not obj.metadata.name]
        taken = {(type(obj), obj.key) for obj in self._objects} if unnamed else set()
        counts: dict[tuple[str, str], int] = {}
        for position in unnamed:
            obj = self._objects[position]
            series = (obj.namespace, obj.metadata.generate_name)
            while not obj.name or (type(obj), obj.key) in taken or self._txn.used(type(obj), obj.key):
                counts[series] = counts.get(series, 0) + 1
                name = naming.generated_name(series[1], f"given {counts[series]}")
                obj = replace(obj, metadata=replace(obj.metadata, name=name))
            taken.add((type(obj), obj.key))
            self._objects[position] = obj

    def _put(self, position: int, obj: KubeObject) -> None:
        txn = self._txn
        if isinstance(obj, TopologyLink):
            obj = input_checks.with_typed_ends(txn, obj)
        old: Any = txn.get(type(obj), obj.key)
        acted_on = not obj.metadata.uid or self._is_edited_export(obj, old)
        if acted_on:
            obj = defaults.with_defaults(txn, obj, old)
            obj = txn.put(_in_place_of(obj, old)) if old else txn.create(obj)
        else:
            txn.put(self._recorded_form(obj, old))
        if isinstance(obj, VolcanoJob) and acted_on:
            self._volcano_jobs.append((position, obj, old))
        elif isinstance(obj, Workload) and (acted_on or queued.awaits_admission(obj)):
            self._to_reconcile.append((position, obj, old))
        elif isinstance(obj, Workload):
            self._recorded.append(obj)
            if queued.awaits_admission(old):
                # Kueue has let the real Job run, so its own pods take over from the simulated ones.
                for pod in filter(naming.made_here, txn.controlled_by(Pod, obj)):
                    pods.discard(txn, pod)

    def _source(self, position: int) -> str:
        sources = self._bundle.sources
        return sources[position] if len(sources) == len(self._objects) else ""

    def _is_edited_export(self, obj: KubeObject, old: Any) -> bool:
        """Whether a person edited an exported object: its spec changed, but its generation did not."""
        if self._is_dump or old is None or not isinstance(obj, Workload | PodDisruptionBudget):
            return False
        same = (old.metadata.uid, old.metadata.generation) == (obj.metadata.uid, obj.metadata.generation)
        rehashed = isinstance(obj, Workload) and obj.template_hash != old.template_hash
        return same and (rehashed or obj.spec != old.spec)  # type: ignore[union-attr]

    def _recorded_form(self, obj: KubeObject, old: Any) -> KubeObject:
        same = old is not None and old.metadata.uid == obj.metadata.uid
        if same and isinstance(obj, PersistentVolumeClaim):
            return volumes.keeping_volume(obj, old) if old.bound and not obj.spec.volume_name else obj
        if same and isinstance(obj, PersistentVolume):
            return volumes.keeping_claim(obj, old)
        # These defaults change nothing in a real dump, and complete one that was written by hand.
        return defaults.with_defaults(self._txn, obj, None) if isinstance(obj, _ALWAYS_DEFAULTED) else obj

    def _keeps_status(self, given: Any) -> bool:
        budget = self._txn.get(PodDisruptionBudget, given.key)
        return given.status is not None and budget is not None and budget.status is not None

    def _put_pods(self) -> None:
        txn, admission = self._txn, AdmissionController.of(self._txn)
        any_known = txn.base.count(Pod) > 0
        for position in self._positions[Pod]:
            pod: Any = self._objects[position]
            key = pod.key
            old = txn.get(Pod, key) if any_known else None
            try:
                if pod.metadata.uid:
                    txn.given_pods[key] = _put_stored_pod(txn, admission, pod, old)
                    continue
                txn.given_pods[key], is_new = _put_pod_manifest(txn, admission, pod, old)
            except RejectedError as error:
                self._refuse(position, "spec", error)
            else:
                if is_new:
                    self._new_pods.append(txn.given_pods[key])

    def _label_queued_pods(self) -> None:
        """Copies a real Job's queue to its pods, which use its quota but do not name the queue."""
        txn = self._txn
        for job in self._recorded:
            if isinstance(job, Job) and KUEUE_QUEUE in job.metadata.labels:
                for pod in txn.controlled_by(Pod, job):
                    txn.put(replace(pod, metadata=queued.with_queue_of(txn, job, pod.metadata)))

    def _reconcile(self) -> dict[str, int]:
        txn = self._txn
        # A ReplicaSet or Job that has an owner does what the owner says.
        due = sorted(
            each for each in self._to_reconcile if not isinstance(txn.controller_of(each[1]), Workload)
        )
        nodes = len(txn.all(Node)) if any(isinstance(each[1], DaemonSet) for each in due) else 0
        tasks = sum(task.replicas for _, job, _ in self._volcano_jobs for task in job.spec.tasks)
        if tasks + sum(workloads.size(each[1], nodes) for each in due) > MAX_NEW_PODS + txn.base.count(Pod):
            raise too_many_pods()
        order = {}
        for position, owner, old in due + self._volcano_jobs:
            made = len(txn.made_pods)
            try:
                if isinstance(owner, VolcanoJob):
                    volcano_jobs.reconcile(txn, owner, old)
                else:
                    workloads.reconcile(txn, owner, old)
            except RejectedError as error:
                self._refuse(position, f"{_TEMPLATE_PARENTS.get(type(owner), 'spec')}.template.spec", error)
            order.update(dict.fromkeys((pod.key for pod in txn.made_pods[made:]), position))
        if order:
            order.update({self._objects[each].key: each for each in self._positions[Pod]})
        return order

    def _follow_nodes(self) -> None:
        txn = self._txn
        settled = {each.key for each in (self._objects[position] for position in self._positions[DaemonSet])}

        def concerns(workload: DaemonSet, node: Node) -> bool:
            # A real cluster's DaemonSets have dealt with its nodes, whether or not the dump shows it.
            both_real = not (naming.made_here(workload) or naming.made_here(node))
            imported = both_real and (self._is_dump or txn.base.get(Node, node.key) is None)
            return workload.key not in settled and not imported

        reactions.follow_nodes(txn, txn.edited(Node), concerns)

    def _refuse(self, position: int, spec_path: str, error: RejectedError) -> None:
        source, subject = self._source(position), str(self._objects[position].ref)
        self._txn.findings.refuse(Problem(error.message, source, subject, f"{spec_path}.{error.field}"))


def _in_place_of(obj: KubeObject, old: KubeObject) -> KubeObject:
    metadata = obj.metadata.updating(old.metadata)
    if isinstance(obj, PodDisruptionBudget) and obj.metadata.uid:
        return replace(obj, metadata=metadata, status=None)
    return replace(obj, metadata=metadata)


def _put_stored_pod(
    txn: CatalogTransaction, admission: AdmissionController, pod: Pod, old: Pod | None
) -> Pod:
    """Records a pod from a dump. If it is pending there, it keeps its node here. Raises RejectedError."""
    if pod.spec.priority is None and pod.pending:
        # Admission sets every pod's priority, so this one was typed with its uid and never stored.
        pod = replace(pod, spec=admission.admit(pod.spec, pod.namespace, pod.metadata.labels))
    if old is not None and pod.pending and old.metadata.uid == pod.metadata.uid:
        pod, node = keeping_admission(pod, old), old.spec.node_name
        if node and replace(pod.spec, node_name=node) == old.spec and txn.get(Node, node):
            metadata = replace(pod.metadata, deletion_timestamp=old.metadata.deletion_timestamp)
            pod = Pod(metadata, old.spec, old.status)
    return txn.put(keeping_paths(gpus.keeping_devices(pod, old), old) if old else pod)


def _put_pod_manifest(
    txn: CatalogTransaction, admission: AdmissionController, pod: Pod, old: Pod | None
) -> tuple[Pod, bool]:
    """The pod as stored, and whether it is new. Raises RejectedError."""
    metadata, status = pod.metadata, pod.status
    spec = admission.admit(pod.spec, metadata.namespace, metadata.labels)
    if old is not None and (
        updated := _updated_pod(txn, keeping_admission(replace(pod, spec=spec), old), old)
    ):
        return txn.put(keeping_paths(gpus.keeping_devices(updated, old), old)), False
    if old is not None:
        pods.discard(txn, old)
        message = "is deleted and created anew, as a placed pod's spec cannot change in this way"
        txn.findings.warn(f"{pod.ref}: {message}", message)
    if status == _NO_STATUS:
        status = pods.first_status(txn, spec)
    elif not status.phase:
        first = pods.first_status(txn, spec)
        status = replace(status, phase=first.phase, start_time=status.start_time or first.start_time)
    pod = txn.put(Pod(txn.new_metadata(Pod, metadata, old.metadata.uid if old else ""), spec, status))
    if spec.volumes:
        volumes.create_ephemeral_claims(txn, pod)
    return pod, True


def _updated_pod(txn: CatalogTransaction, pod: Pod, old: Pod) -> Pod | None:
    spec, status = pod.spec, pod.status
    if old.spec.node_name:
        spec = replace(spec, node_name=spec.node_name or old.spec.node_name)
        same_share = gpus.share_of(pod.metadata.annotations) == gpus.share_of(old.metadata.annotations)
        if not same_share or _immutable_part(spec) != _immutable_part(old.spec):
            return None
        spec = replace(spec, scheduling_gates=())
    if status == _NO_STATUS or (status.phase == "Pending" and not pod.spec.node_name):
        restarts = spec.node_name != old.spec.node_name or spec.scheduling_gates != old.spec.scheduling_gates
        status = pods.first_status(txn, spec) if restarts else old.status
    else:
        status = replace(
            status,
            phase=status.phase or old.status.phase,
            start_time=status.start_time or old.status.start_time,
        )
    deleted_at = old.metadata.deletion_timestamp or pod.metadata.deletion_timestamp
    metadata = replace(pod.metadata.updating(old.metadata), deletion_timestamp=deleted_at)
    updated = Pod(metadata, spec, status)
    volumes.create_ephemeral_claims(txn, updated)
    return updated


def _immutable_part(spec: PodSpec) -> PodSpec:
    """The spec without what may change on a placed pod, and without the service account's volume."""
    return replace(
        spec,
        containers=tuple(map(_immutable_container, spec.containers)),
        init_containers=tuple(map(_immutable_container, spec.init_containers)),
        volumes=tuple(each for each in spec.volumes if each != Volume(name=each.name)),
        resources=_by_value(spec.resources),
        tolerations=(),
        scheduling_gates=(),
        active_deadline_seconds=None,
    )


def _immutable_container(container: Container) -> Container:
    return replace(container, image="", resources=_by_value(container.resources))


def _by_value(resources: Resources) -> Resources:
    """The resources in one notation, so that 0.5 equals 500m."""
    sides = (resources.requests, resources.limits)
    return Resources(*({name: from_milli(milli(each)) for name, each in side.items()} for side in sides))
