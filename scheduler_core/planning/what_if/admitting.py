"""Applying manifests to a private state, and finding the pods and workloads that they are about."""

import dataclasses
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import cast

from msgspec.structs import replace

from scheduler_core import controllers
from scheduler_core.controllers import Pace, autoscaling, defaults, naming, ownership, workloads
from scheduler_core.controllers.evictions import TAINT, fate_of
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.manifests import Bundle
from scheduler_core.manifests.template_hashes import whole_part
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.interrupts import interruptible
from scheduler_core.objects.kinds import catalog_ref
from scheduler_core.objects.meta import KubeObject, Ref, kind_id_of, with_annotation
from scheduler_core.objects.owners import stood_in_for
from scheduler_core.objects.pod import Pod, is_active, occupied_node
from scheduler_core.objects.unknowns import Unknown
from scheduler_core.objects.volcano import VolcanoJob
from scheduler_core.objects.workloads import (
    TEMPLATE_HASH,
    UNFINISHED,
    UPDATE_REVISION,
    CronJob,
    DaemonSet,
    Job,
    ReplicaSet,
    Replicated,
    UpdateStrategy,
    Workload,
)
from scheduler_core.planning.answer import AffectedPod
from scheduler_core.planning.question import some
from scheduler_core.planning.what_if.phases import part_of
from scheduler_core.state import ClusterState


@dataclass
class Admitted:
    """What applying some manifests has done to a state, and what it leaves to the scheduler."""

    pods: list[Pod] = field(default_factory=list)
    """The pods asked about. Those that are new and pending are not in the state yet."""
    workloads: list[Ref] = field(default_factory=list)
    """Those that have changed."""
    refused: list[tuple[Pod, str]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unknowns: list[Unknown] = field(default_factory=list)
    frees_room: bool = False
    unverified: list[Ref] = field(default_factory=list)
    """The workloads of which the cluster had only pods. These look up to date, but may not be."""
    lost: list[AffectedPod] = field(default_factory=list)
    """The pods that a device's taint evicts, and that nothing replaces."""


def admit(state: ClusterState, bundle: Bundle, now: datetime, pace: Pace = "at-once") -> Admitted:
    """Applies the manifests, but leaves out their new pending pods."""
    before = state.catalog.fork()
    bundle, unknowns = with_stand_ins(state, _with_exports_as_manifests(before, bundle), now)
    absent = [
        obj.ref
        for obj in bundle.objects
        if isinstance(obj, Replicated | DaemonSet) and not before.find(_source_of(obj))
    ]
    bundle, notes = _without_unchanged(state.catalog, bundle, now)
    plan = controllers.plan_trial(state.catalog, bundle, now=now, pace=pace)
    asked: dict[str, Pod] = {}
    for change in plan.changes:
        if isinstance(change.new, Pod) and change.old is None:
            asked[change.new.key] = change.new
            if change.new.pending:
                continue
        state.apply([change])
    catalog = state.catalog
    for obj in interruptible([*bundle.objects, *filter(None, map(catalog.find, plan.reconciled))]):
        if not (isinstance(obj, Pod) and obj.key in asked):
            asked |= {pod.key: pod for pod in _existing_pods(catalog, obj) if pod.key not in asked}
    pods = [pod for pod in asked.values() if is_active(pod)]
    txn = CatalogTransaction(catalog, now)
    frees_room = any(occupied_node(old) and not occupied_node(new) for old, new in plan.changes)
    return Admitted(
        pods,
        plan.reconciled,
        plan.refused,
        [*plan.warnings, *notes],
        unknowns + plan.unknowns,
        frees_room,
        [ref for ref in absent if _has_real_pods_up_to_date(txn, ref)],
        list(_lost_to_taints(CatalogTransaction(before, now), plan.expelled)),
    )


def _lost_to_taints(before: CatalogTransaction, keys: Iterable[str]) -> Iterator[AffectedPod]:
    for pod in filter(None, (before.get(Pod, key) for key in keys)):
        if (fate := fate_of(before, pod, TAINT)).outcome == "lost":
            yield AffectedPod(pod.key, pod.spec.node_name, f"{TAINT.words}, and {fate.reason}")


def _with_exports_as_manifests(catalog: Catalog, bundle: Bundle) -> Bundle:
    """A workload that was exported from elsewhere, without its pods, would be created here as any other."""
    if any(isinstance(obj, Pod) and obj.metadata.uid for obj in bundle.objects):
        return bundle

    def created(obj: KubeObject) -> KubeObject:
        is_export = (
            isinstance(obj, Replicated | DaemonSet) and obj.metadata.uid and not obj.metadata.controller
        )
        if not is_export or catalog.find(obj.ref):
            return obj
        return replace(obj, metadata=replace(obj.metadata, uid=""))

    return dataclasses.replace(bundle, objects=list(map(created, bundle.objects)))


def _source_of(workload: Workload) -> Ref:
    """Where a catalog has the workload, or the custom resource that it stands in for."""
    link = workload.metadata.controller
    if link is None or stood_in_for(workload) == workload.ref:
        return workload.ref
    return catalog_ref(Ref(kind_id_of(link.api_version, link.kind), f"{workload.namespace}/{link.name}"))


def _has_real_pods_up_to_date(txn: CatalogTransaction, ref: Ref) -> bool:
    workload = txn.base.find(ref)
    if not isinstance(workload, Workload) or UPDATE_REVISION in workload.metadata.annotations:
        return False
    return not all(map(naming.made_here, ownership.pods_of(txn, workload)))


def restart(state: ClusterState, refs: list[Ref], now: datetime) -> Admitted:
    """Starts a rollout of each workload with the template that it has, as a changed `env` would."""
    stored = (cast(Workload, state.catalog.find(ref)) for ref in refs)
    edited = (with_annotation(each, TEMPLATE_HASH, f"restarted {each.template_hash}") for each in stored)
    return admit(state, Bundle(list(edited)), now, "rolling")


def with_stand_ins(state: ClusterState, bundle: Bundle, now: datetime) -> tuple[Bundle, list[Unknown]]:
    """Puts the custom resources in the state, and returns the manifests with their workloads instead."""
    plan, bundle = controllers.plan_custom(state.catalog, bundle, now=now)
    state.apply(plan.changes)
    return bundle, plan.unknowns


def _without_unchanged(catalog: Catalog, bundle: Bundle, now: datetime) -> tuple[Bundle, list[str]]:
    txn = CatalogTransaction(catalog, now)
    same = {
        index
        for index, obj in interruptible(enumerate(bundle.objects))
        if isinstance(obj, Workload) and _is_unchanged(txn, obj)
    }
    if not same:
        return bundle, []
    pending = [
        pod.key
        for index in interruptible(sorted(same))
        for pod in _existing_pods(catalog, bundle.objects[index])
    ]
    rest = part_of(bundle, [index for index in range(len(bundle.objects)) if index not in same])
    note = f"unchanged workloads' pods that are pending already are not asked about: {some(pending)}"
    stored = (cast(Workload, catalog.find(bundle.objects[index].ref)) for index in sorted(same))
    short = [str(each.ref) for each in interruptible(stored) if _lacks_pods(txn, each)]
    lack = f"unchanged workloads already lack some of their pods, which are not asked about: {some(short)}"
    return rest, [note] * bool(pending) + [lack] * bool(short)


def _lacks_pods(txn: CatalogTransaction, workload: Workload) -> bool:
    """A workload with no pod at all gets a warning when the cluster is read."""
    if not isinstance(workload, Replicated):
        return False
    return 0 < sum(map(is_active, ownership.pods_of(txn, workload))) < workloads.size(workload, 0)


def _is_unchanged(txn: CatalogTransaction, workload: Workload) -> bool:
    """Whether the cluster has it with the same template and settings, and is not half-way to that."""
    old = txn.get(type(workload), workload.key)
    if old is None or old.is_progressing or UNFINISHED in old.metadata.annotations:
        return False
    if _sets_new_image(workload, old):  # The commonest change, and plain without merging the two.
        return False
    merged = cast(Workload, defaults.with_defaults(txn, workload, old))
    if isinstance(merged, Replicated):
        merged = autoscaling.within_bounds(txn, merged)
    if (merged.template_hash, _settings(merged)) != (old.template_hash, _settings(old)):
        return False
    rollout = workloads.rollout_of(txn, old)
    return not (rollout and rollout.old and rollout.has_work)


def _sets_new_image(workload: Workload, old: Workload) -> bool:
    images = {each.name: each.image for each in old.template.spec.containers}
    written = (each for each in workload.template.spec.containers if each.image.strip())
    return whole_part(workload.template_hash) != whole_part(old.template_hash) and any(
        each.image != images.get(each.name) for each in written
    )


def _settings(workload: Workload) -> tuple[object, ...]:
    """The parts of its spec, besides the template, that can make its controller act."""
    spec = getattr(workload, "spec", None)
    inner = workload.spec.job_template.spec if isinstance(workload, CronJob) else spec
    fields = ("replicas", "ordinals", "parallelism", "completions", "suspend", "paused")
    update = getattr(spec, "update_strategy", UpdateStrategy())
    holds = (update.type, update.rolling_update.partition)
    return *(getattr(inner, name, None) for name in fields), getattr(spec, "suspend", None), holds


def _existing_pods(catalog: Catalog, obj: KubeObject) -> Iterator[Pod]:
    """The pod that the cluster has under this name, or this workload's pods that are pending in it."""
    if isinstance(obj, Pod) and (pod := catalog.get(Pod, obj.key)):
        yield pod
    elif isinstance(obj, Workload | VolcanoJob):
        for owner in (obj, *catalog.controlled_by(ReplicaSet, obj), *catalog.controlled_by(Job, obj)):
            yield from (pod for pod in catalog.controlled_by(Pod, owner) if pod.pending)
