"""More replicas of a workload or a pod, made as its controller would make them."""

from collections.abc import Iterator
from datetime import datetime
from itertools import chain, count
from typing import Any

from msgspec.structs import replace

from scheduler_core import controllers
from scheduler_core.controllers import evidence, merging, naming, ownership
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.manifests import Bundle
from scheduler_core.objects.caching import cached_property
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.interrupts import check_interrupt
from scheduler_core.objects.meta import KubeObject, ObjectMeta
from scheduler_core.objects.owners import stood_in_for
from scheduler_core.objects.pod import Pod, PodStatus, is_active
from scheduler_core.objects.storage import PersistentVolumeClaim
from scheduler_core.objects.unknowns import Unknown
from scheduler_core.objects.workloads import CronJob, Job, JobSpec, Replicated, Workload
from scheduler_core.state import ClusterState

_LARGEST_BATCH = 4096


class ReplicaSource:
    """Makes more replicas, without end. Place each before taking the next. Present pods stay as they are."""

    def __init__(self, state: ClusterState, subject: Pod | Workload, now: datetime, share: int = 0) -> None:
        self.name = (
            str(stood_in_for(subject)) if subject.name else f"{subject.ref}{subject.metadata.generate_name}"
        )
        self.share = share or _written_size(subject, state)
        """Its part in a mix."""
        self.warnings: list[str] = []
        self.unknowns: list[Unknown] = []
        self.sample_claims: list[PersistentVolumeClaim | ResourceClaim] = []
        """The claims that were made for the first replica."""
        self._state = state
        self._now = now
        self._pods = self._copies(subject) if isinstance(subject, Pod) else self._scaled(subject)

    @cached_property
    def sample(self) -> Pod:
        """The first replica."""
        return next(self._pods)

    def __iter__(self) -> Iterator[Pod]:
        return chain([self.sample], self._pods)

    def _copies(self, pod: Pod) -> Iterator[Pod]:
        prefix = pod.metadata.generate_name or f"{pod.name}-"
        names = naming.free_names(prefix, lambda name: bool(self._state.get(Pod, f"{pod.namespace}/{name}")))
        fresh = replace(pod.metadata, uid="", creation_timestamp=None, deletion_timestamp=None)
        spec = replace(pod.spec, node_name="", scheduling_gates=())
        claims = sum(1 for each in spec.volumes if each.ephemeral) + len(spec.resource_claims)
        for size in _batch_sizes():
            check_interrupt(creating=size * max(claims, 1))
            batch = dict.fromkeys(next(names) for _ in range(size))
            copies: list[KubeObject] = [Pod(replace(fresh, name=name), spec, PodStatus()) for name in batch]
            yield from self._made(copies, size == 1)

    def _scaled(self, workload: Workload) -> Iterator[Pod]:
        if workload.template.spec.node_name:
            raise InputError(Problem("names its node, so it is never scheduled", object=str(workload.ref)))
        scalable: Any = self._scalable(workload)
        present = ownership.pods_of(CatalogTransaction(self._state.catalog, self._now), scalable)
        known: Any = self._state.get(type(scalable), scalable.key)
        total = max(sum(map(is_active, present)), known.spec.replicas if known else 0)
        for size in _batch_sizes():
            total += size
            sizes = {"parallelism": total} if isinstance(scalable, Job) else {"replicas": total}
            yield from self._made([replace(scalable, spec=replace(scalable.spec, **sizes))], size == 1)

    def _scalable(self, workload: Workload) -> Replicated | Job:
        """The workload to scale up. It gets another name if the cluster's own object cannot be scaled."""
        known = self._state.get(type(workload), workload.key)
        if known is not None:
            txn = CatalogTransaction(self._state.catalog, self._now)
            workload = evidence.with_learned(txn, merging.merged(txn, workload, known), known)
        metadata = ObjectMeta(
            workload.name or f"{workload.metadata.generate_name}new",
            namespace=workload.namespace,
            annotations=workload.metadata.annotations,
        )
        scales = known and known.template_hash == workload.template_hash and not known.metadata.controller
        if not isinstance(workload, Replicated) or (known and not scales):
            metadata = replace(metadata, name=naming.generated_name(f"{metadata.name[:40]}-", "more"))
        if isinstance(workload, Replicated):
            return replace(workload, metadata=metadata)
        return Job(metadata, JobSpec(template=workload.template))

    def _made(self, objects: list[KubeObject], first: bool) -> Iterator[Pod]:
        plan = controllers.plan_trial(self._state.catalog, Bundle(objects), now=self._now, pace="additive")
        # Later batches are larger than what will be placed, so their warnings would mislead.
        if first:
            self.warnings, self.unknowns = plan.warnings, plan.unknowns
            self.sample_claims = [
                new
                for old, new in plan.changes
                if isinstance(new, PersistentVolumeClaim | ResourceClaim) and not old
            ]
        pods = []
        for change in plan.changes:
            if isinstance(change.new, Pod) and change.old is None:
                pods.append(change.new)
            else:
                self._state.apply([change])
        if not pods and not first:
            raise InputError(Problem("makes no further pods", object=self.name))
        return iter(pods)


def _batch_sizes() -> Iterator[int]:
    return (min(4**step, _LARGEST_BATCH) for step in count())


def _written_size(subject: Pod | Workload, state: ClusterState) -> int:
    if isinstance(subject, Replicated):
        known = state.get(type(subject), subject.key)
        return subject.spec.replicas or (known and known.spec.replicas) or 1
    if isinstance(subject, Job | CronJob):
        return (subject.spec if isinstance(subject, Job) else subject.spec.job_template.spec).parallelism or 1
    return 1
