"""Applies a bundle. Controllers act on manifests; an object that has a uid is only recorded."""

from collections import Counter
from types import UnionType
from typing import Any, cast

from msgspec.structs import replace

from scheduler_core.controllers import (
    autoscaling,
    budgets,
    defaults,
    device_admission,
    device_taints,
    input_checks,
    kubelet,
    naming,
    pods,
    queued,
    quotas,
    reactions,
    resource_claims,
    samples,
    volcano_jobs,
    volumes,
    workloads,
)
from scheduler_core.controllers.admission import NamespacePolicyError, RejectedError, admit
from scheduler_core.controllers.origin import is_dumped
from scheduler_core.controllers.rollouts import annotate
from scheduler_core.controllers.transaction import CatalogTransaction, too_many_pods
from scheduler_core.manifests import Bundle
from scheduler_core.objects import gpus
from scheduler_core.objects.autoscalers import Autoscaler
from scheduler_core.objects.devices import DEVICE_KINDS, ResourceClaim
from scheduler_core.objects.errors import Problem
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.limits import MAX_NEW_PODS
from scheduler_core.objects.links import TopologyLink
from scheduler_core.objects.membership import KUEUE_QUEUE, keeping_admission
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod, PodSpec, PodStatus, Resources
from scheduler_core.objects.policy import (
    LimitRange,
    Namespace,
    PodDisruptionBudget,
    PriorityClass,
    ResourceQuota,
)
from scheduler_core.objects.quantity import from_milli, milli
from scheduler_core.objects.storage import PersistentVolume, PersistentVolumeClaim, Volume
from scheduler_core.objects.volcano import VolcanoJob
from scheduler_core.objects.workloads import UNFINISHED, CronJob, DaemonSet, Job, Replicated, Workload

_ALWAYS_DEFAULTED = Node | Namespace | LimitRange | Replicated
_EDITABLE: tuple[type | UnionType, ...] = (Workload, PodDisruptionBudget, Autoscaler, *DEVICE_KINDS)
_TEMPLATE_PARENTS: dict[type, str] = {CronJob: "spec.jobTemplate.spec", VolcanoJob: "spec.tasks"}
_NO_STATUS = PodStatus()


class BundleApplier:
    """Writes one bundle's objects to a transaction, and then runs the controllers on them."""

    def __init__(self, txn: CatalogTransaction, bundle: Bundle) -> None:
        self._txn = txn
        self._sources = bundle.sources if len(bundle.sources) == len(bundle.objects) else []
        self._given: dict[type[KubeObject], dict[int, Any]] = {kind: {} for kind in KINDS.values()}
        """Each kind's objects, by their position in the bundle."""
        for position, obj in enumerate(_with_generated_names(txn, bundle.objects)):
            self._given[type(obj)][position] = obj
        # A file may move the default to another class, so the old one is switched off first.
        classes = self._given[PriorityClass].items()
        self._given[PriorityClass] = dict(sorted(classes, key=lambda each: each[1].global_default))
        self._is_dump = any(pod.metadata.uid for pod in self._given[Pod].values())
        self._to_reconcile: list[tuple[int, Workload, Any]] = []
        """Each with its position in the bundle, and the object that it updates."""
        self._volcano_jobs: list[tuple[int, VolcanoJob, Any]] = []
        self._autoscalers: list[tuple[int, Autoscaler]] = []
        self._recorded: list[Workload] = []
        self._new_pods: list[Pod] = []
        self._claims = {each.key: each for each in self._given[ResourceClaim].values()}
        self._may_taint_devices = False
        self._stored_uids: dict[type[KubeObject], set[str]] = {}

    def run(self) -> dict[str, int]:
        """Returns each new pod's position in the bundle, if any workload made pods."""
        txn = self._txn
        for kind, objects in self._given.items():
            for position, obj in objects.items() if kind is not Pod else ():
                self._put(position, obj)
        links = [(link, self._source(position)) for position, link in self._given[TopologyLink].items()]
        input_checks.check_link_ends(txn, links)
        input_checks.check_queue_depth(txn)
        self._put_pods()
        self._label_queued_pods()
        self._resume_after_quotas()
        self._autoscale()
        order = self._reconcile()
        txn.findings.raise_problems()
        self._follow_nodes()
        self._follow_devices()
        kubelet.hand_over_volumes(txn)
        given = self._given[PodDisruptionBudget].values()
        budgets.update(txn, as_given=[each.key for each in given if self._keeps_status(each)])
        input_checks.warn(txn, self._recorded, self._new_pods)
        return order

    def _put(self, position: int, obj: KubeObject) -> None:
        txn = self._txn
        if isinstance(obj, TopologyLink):
            obj = input_checks.with_typed_ends(txn, obj)
        old: Any = txn.get(type(obj), obj.key)
        if old is None and self._is_renamed_export(obj):
            obj = replace(obj, metadata=replace(obj.metadata, uid=""))
        acted_on = not obj.metadata.uid or self._is_edited_export(obj, old)
        if acted_on:
            if type(obj) in DEVICE_KINDS:
                obj = device_admission.admitted(txn, obj, old)
                self._may_taint_devices |= not obj.namespaced
            obj = defaults.with_defaults(txn, obj, old)
            if (old is None or isinstance(obj, PersistentVolumeClaim)) and not self._fits_quota(
                position, obj
            ):
                return
            obj = txn.put(_in_place_of(obj, old)) if old else txn.create(obj)
        else:
            txn.put(self._recorded_form(obj, old))
        if isinstance(obj, VolcanoJob) and acted_on:
            self._volcano_jobs.append((position, obj, old))
        elif isinstance(obj, Autoscaler) and acted_on:
            self._autoscalers.append((position, obj))
        elif isinstance(obj, Workload) and (acted_on or queued.awaits_admission(obj)):
            self._to_reconcile.append((position, obj, old))
        elif isinstance(obj, Workload):
            self._recorded.append(obj)
            if queued.awaits_admission(old):
                # Kueue has let the real Job run, so its own pods take over from the simulated ones.
                for pod in filter(naming.made_here, txn.controlled_by(Pod, obj)):
                    pods.discard(txn, pod)

    def _fits_quota(self, position: int, obj: KubeObject) -> bool:
        try:
            quotas.check(self._txn, obj)
        except quotas.QuotaExceededError as error:
            self._txn.findings.refuse(Problem(error.message, self._source(position), str(obj.ref)))
            return False
        return True

    def _source(self, position: int) -> str:
        return self._sources[position] if self._sources else ""

    def _is_renamed_export(self, obj: KubeObject) -> bool:
        """Whether a person copied a stored object under a new name, and left its uid in."""
        if self._is_dump or not obj.metadata.uid:
            return False
        if (kind := type(obj)) not in self._stored_uids:
            self._stored_uids[kind] = {each.metadata.uid for each in self._txn.base.all(kind)}
        return obj.metadata.uid in self._stored_uids[kind]

    def _is_edited_export(self, obj: KubeObject, old: Any) -> bool:
        """Whether a person edited an exported object: its spec changed, but its generation did not."""
        if self._is_dump or old is None or not isinstance(obj, _EDITABLE):
            return False
        same = (old.metadata.uid, old.metadata.generation) == (obj.metadata.uid, obj.metadata.generation)
        rehashed = isinstance(obj, Workload) and obj.template_hash != old.template_hash
        return same and (rehashed or obj.spec != old.spec)  # type: ignore[attr-defined]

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
        txn = self._txn
        any_known = txn.base.has(Pod)
        for position, pod in self._given[Pod].items():
            key = pod.key
            old = txn.get(Pod, key) if any_known else None
            put = self._put_stored_pod if pod.metadata.uid else self._put_pod_manifest
            try:
                txn.given_pods[key] = put(pod, old)
            except RejectedError as error:
                self._refuse(position, pod, error)
            except quotas.QuotaExceededError as error:
                txn.refused.append((pod, error.message))

    def _put_stored_pod(self, pod: Pod, old: Pod | None) -> Pod:
        """Records a pod from a dump. If it is pending there, it keeps its node here. Raises RejectedError."""
        txn = self._txn
        if pod.spec.priority is None and pod.pending:
            # Admission sets every pod's priority, so this one was typed with its uid and never stored.
            labels, annotations = pod.metadata.labels, pod.metadata.annotations
            pod = replace(pod, spec=admit(txn, pod.spec, pod.namespace, labels, annotations=annotations))
        if old is not None and pod.pending and old.metadata.uid == pod.metadata.uid:
            pod, node = keeping_admission(pod, old), old.spec.node_name
            if node and replace(pod.spec, node_name=node) == old.spec and txn.get(Node, node):
                metadata = replace(pod.metadata, deletion_timestamp=old.metadata.deletion_timestamp)
                pod = Pod(metadata, old.spec, old.status)
        return txn.put(pods.keeping_allocations(pod, old) if old else pod)

    def _put_pod_manifest(self, pod: Pod, old: Pod | None) -> Pod:
        """Updates the old pod if it can, and else creates a new one. Raises RejectedError."""
        txn, metadata, status = self._txn, pod.metadata, pod.status
        spec = admit(txn, pod.spec, metadata.namespace, metadata.labels, annotations=metadata.annotations)
        if old is not None:
            if updated := _updated_pod(txn, keeping_admission(replace(pod, spec=spec), old), old):
                return txn.put(pods.keeping_allocations(updated, old))
            pods.discard(txn, old)
            message = "is deleted and created anew, as a placed pod's spec cannot change in this way"
            txn.findings.warn(f"{pod.ref}: {message}", message)
        if status == _NO_STATUS:
            status = pods.first_status(txn, spec)
        elif not status.phase:
            first = pods.first_status(txn, spec)
            status = replace(status, phase=first.phase, start_time=status.start_time or first.start_time)
        is_described = bool(pod.status.phase)
        pod = Pod(txn.new_metadata(Pod, metadata, old), spec, status)
        if spec.resource_claims:
            pod = self._with_claims(pod, is_described)
        # A pod that is typed with its node describes what runs already.
        if pod.pending:
            quotas.check(txn, pod)
        txn.put(pod)
        if txn.pace == "at-once" and pod.pending:  # Each pod is tried alone.
            quotas.ledger_of(txn, pod.namespace).track(pod.ref, None)
        if spec.volumes:
            volumes.create_ephemeral_claims(txn, pod)
        self._new_pods.append(pod)
        return pod

    def _with_claims(self, pod: Pod, is_described: bool) -> Pod:
        """A new pod that names its node starts only with its devices, unless its status says otherwise."""
        txn = self._txn
        if self._claims:
            resource_claims.adopt(txn, pod, self._claims)
        if is_described or not pod.spec.node_name or not (reason := kubelet.missing_devices(txn, pod)):
            return pod
        txn.findings.warn(f"{pod.ref}: does not start: {reason}", "no devices")
        return replace(pod, status=replace(pod.status, phase="Pending", start_time=None, conditions=()))

    def _follow_devices(self) -> None:
        dumped = {key: None for key, claim in self._claims.items() if is_dumped(claim)}
        resource_claims.keep_reservations(self._txn, dumped)
        if self._may_taint_devices:
            device_taints.evict(self._txn)
        resource_claims.sync(self._txn, as_given=dumped)

    def _label_queued_pods(self) -> None:
        """Copies a real Job's queue to its pods, which use its quota but do not name the queue."""
        txn = self._txn
        for job in self._recorded:
            if isinstance(job, Job) and KUEUE_QUEUE in job.metadata.labels:
                for pod in txn.controlled_by(Pod, job):
                    txn.put(replace(pod, metadata=queued.with_queue_of(txn, job, pod.metadata)))

    def _resume_after_quotas(self) -> None:
        """A real workload that a quota had stopped goes on when a manifest changes that quota."""
        txn = self._txn
        due = {workload.ref for _, workload, _ in self._to_reconcile}
        for position, quota in self._given[ResourceQuota].items():
            old = txn.base.get(ResourceQuota, quota.key)
            if quota.metadata.uid or old is None or old.spec == quota.spec:
                continue
            for workload in samples.real_workloads(txn, quota.namespace):
                rollout = None if workload.ref in due else workloads.rollout_of(txn, workload)
                if rollout and rollout.has_work:
                    due.add(workload.ref)
                    self._to_reconcile.append((position, workload, workload))

    def _autoscale(self) -> None:
        """Moves the replicas of the workloads, and of the autoscalers' targets, within their bounds."""
        txn = self._txn
        if txn.pace == "additive":
            return
        due = {workload.ref for _, workload, _ in self._to_reconcile}
        for position, autoscaler in self._autoscalers:
            target = autoscaling.target_of(txn, autoscaler)
            if target and target.ref not in due and autoscaling.within_bounds(txn, target) is not target:
                due.add(target.ref)
                self._to_reconcile.append((position, target, target))
        for index, (position, workload, old) in enumerate(self._to_reconcile):
            if isinstance(workload, Replicated):
                self._to_reconcile[index] = position, txn.put(autoscaling.within_bounds(txn, workload)), old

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
            except NamespacePolicyError as error:
                if isinstance(owner, VolcanoJob) or txn.pace == "additive":
                    self._refuse(position, owner, error)
                else:
                    annotate(txn, owner, UNFINISHED, error.as_obstacle)
            except RejectedError as error:
                self._refuse(position, owner, error)
            except quotas.QuotaExceededError as error:
                txn.refused.append((cast(Pod, error.refused), error.message))
            order.update(dict.fromkeys((pod.key for pod in txn.made_pods[made:]), position))
        if order:
            order.update({pod.key: position for position, pod in self._given[Pod].items()})
        return order

    def _follow_nodes(self) -> None:
        txn = self._txn
        settled = {each.key for each in self._given[DaemonSet].values()}

        def concerns(workload: DaemonSet, node: Node) -> bool:
            # A real cluster's DaemonSets have dealt with its nodes, whether or not the dump shows it.
            both_real = not (naming.made_here(workload) or naming.made_here(node))
            imported = both_real and (self._is_dump or txn.base.get(Node, node.key) is None)
            return workload.key not in settled and not imported

        reactions.follow_nodes(txn, txn.edited(Node), concerns)

    def _refuse(self, position: int, obj: KubeObject, error: RejectedError) -> None:
        path = "spec" if isinstance(obj, Pod) else f"{_TEMPLATE_PARENTS.get(type(obj), 'spec')}.template.spec"
        problem = Problem(error.message, self._source(position), str(obj.ref), f"{path}.{error.field}")
        self._txn.findings.refuse(problem)


def _with_generated_names(txn: CatalogTransaction, objects: list[KubeObject]) -> list[KubeObject]:
    unnamed = [position for position, obj in enumerate(objects) if not obj.metadata.name]
    taken = {(type(obj), obj.key) for obj in objects} if unnamed else set()
    named, counts = list(objects), Counter[tuple[str, str]]()
    for position in unnamed:
        obj = objects[position]
        series = (obj.namespace, obj.metadata.generate_name)
        while not obj.name or (type(obj), obj.key) in taken or txn.used(type(obj), obj.key):
            counts[series] += 1
            name = naming.generated_name(series[1], f"given {counts[series]}")
            obj = replace(obj, metadata=replace(obj.metadata, name=name))
        taken.add((type(obj), obj.key))
        named[position] = obj
    return named


def _in_place_of(obj: KubeObject, old: KubeObject) -> KubeObject:
    metadata = obj.metadata.updating(old.metadata)
    if isinstance(obj, PodDisruptionBudget) and obj.metadata.uid:
        return replace(obj, metadata=metadata, status=None)
    return replace(obj, metadata=metadata)


def _updated_pod(txn: CatalogTransaction, pod: Pod, old: Pod) -> Pod | None:
    spec, status = pod.spec, pod.status
    if old.spec.node_name:
        spec = replace(spec, node_name=spec.node_name or old.spec.node_name)
        same_share = gpus.share_of(pod.metadata.annotations) == gpus.share_of(old.metadata.annotations)
        before = replace(old.spec, resource_claims=pods.with_claim_sources(old.spec, spec))
        if not same_share or _immutable_part(spec) != _immutable_part(before):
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
    """The spec without what may change on a placed pod, and without the service account's volume.

    Restart rules, image volumes and hostUsers are left out too, as an earlier Stowage did not keep them.
    """
    return replace(
        spec.map_containers(
            lambda each: replace(each, image="", resources=_by_value(each.resources), restart_policy_rules=())
        ),
        volumes=tuple(each for each in spec.volumes if each != Volume(name=each.name, image=each.image)),
        host_users=True,
        resources=_by_value(spec.resources),
        tolerations=(),
        scheduling_gates=(),
        active_deadline_seconds=None,
    )


def _by_value(resources: Resources) -> Resources:
    """The resources in one notation, so that 0.5 equals 500m."""
    sides = (resources.requests, resources.limits)
    return Resources(*({name: from_milli(milli(each)) for name, each in side.items()} for side in sides))
