"""Stand-ins for the API server, the controllers and the kubelet, as far as scheduling depends on them.

Every function is pure: it leaves the catalog alone and returns the changes to apply, in order.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime

from scheduler_core.controllers import (
    applying,
    custom_resources,
    deleting,
    lifecycle,
    reactions,
    versions,
    workloads,
)
from scheduler_core.controllers.lifecycle import due_at as due_at
from scheduler_core.controllers.reactions import settle as settle
from scheduler_core.controllers.refreshing import Refresh as Refresh
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.controllers.transaction import Pace as Pace
from scheduler_core.controllers.transaction import Plan as Plan
from scheduler_core.manifests import Bundle
from scheduler_core.objects.bulk import collector_paused
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.cluster_version import UNSTATED, KubernetesVersionSpec
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.meta import KubeObject, Ref
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import WORKLOAD_KINDS


def load(
    bundle: Bundle, *, now: datetime, asked: KubernetesVersionSpec = UNSTATED
) -> tuple[Catalog, list[str]]:
    """Builds a whole cluster from a bundle, as `plan_apply` would on an empty catalog."""
    with collector_paused():
        txn = versions.begin(Catalog(), bundle.objects, now, asked=asked)
        bundle = custom_resources.expand(txn, bundle)
        applying.BundleApplier(txn, bundle).run()
        for pod, reason in txn.refused:
            txn.findings.warn(f"{pod.ref}: is left out: {reason}", "over quota")
        _warn_of_obstacles(txn)
        return Catalog(txn.written()), [*bundle.warnings, *txn.findings.warnings]


def plan_apply(catalog: Catalog, bundle: Bundle, *, now: datetime, prune: bool = False) -> Plan:
    """Creates or updates the bundle's objects. The plan's warnings begin with the bundle's own.

    A rollout only starts here. The loop's `WorkloadController` carries it on.
    """
    with collector_paused():
        txn = versions.begin(catalog, bundle.objects, now, staying=() if prune else None)
        if prune:
            deleting.prune(txn, bundle.objects)
        return txn.plan(*_apply(txn, bundle))


def _apply(txn: CatalogTransaction, bundle: Bundle) -> tuple[dict[str, int], list[str]]:
    """Returns the order of the new pods, and the bundle's warnings."""
    bundle = custom_resources.expand(txn, bundle)
    order = applying.BundleApplier(txn, bundle).run()
    for pod, reason in txn.refused:
        txn.findings.refuse(Problem(reason, object=str(pod.ref)))
    txn.findings.raise_problems()
    _warn_of_obstacles(txn)
    return order, bundle.warnings


def plan_refresh(catalog: Catalog, bundle: Bundle, refresh: Refresh, *, now: datetime) -> Plan:
    """Puts a newer dump in place of the earlier one. `refresh` is made from the same catalog and bundle."""
    with collector_paused():
        txn = versions.begin(catalog, bundle.objects, now, staying=refresh.outside)
        refresh.clear(txn)
        order, warnings = _apply(txn, bundle)
        # A transaction of its own, as the budgets' status must now count on from what the dump gave.
        imported = catalog.fork()
        imported.apply(txn.changes())
        settling = CatalogTransaction(imported, now)
        settled = reactions.commit(settling, [(None, pod) for pod in refresh.settle(settling)])
        for change in settled.changes:
            if change.new is None:
                txn.delete(change.subject)
            else:
                txn.put(change.new)
        return txn.plan(order, [*warnings, *settled.warnings])


def plan_replace(
    catalog: Catalog, objects: Iterable[KubeObject], queue: Sequence[Pod], *, now: datetime
) -> Plan:
    """Leaves exactly these objects, and runs no controller. Pending pods arrive in the order of `queue`."""
    with collector_paused():
        txn = CatalogTransaction(catalog, now)
        for obj in catalog:
            txn.delete(obj)
        for obj in objects:
            txn.put(obj)
        return txn.plan({pod.key: position for position, pod in enumerate(queue)})


def plan_trial(catalog: Catalog, bundle: Bundle, *, now: datetime, pace: Pace) -> Plan:
    """Like `plan_apply`, for a question. What a quota refuses is then part of the answer, and no error."""
    with collector_paused():
        txn = CatalogTransaction(catalog, now, pace)
        return txn.plan(applying.BundleApplier(txn, bundle).run(), bundle.warnings)


def plan_custom(catalog: Catalog, bundle: Bundle, *, now: datetime) -> tuple[Plan, Bundle]:
    """Comes before `plan_trial`. The bundle that it returns has workloads in place of custom resources."""
    txn = CatalogTransaction(catalog, now)
    bundle = custom_resources.expand(txn, bundle, exports=True)
    return txn.plan(), bundle


def _warn_of_obstacles(txn: CatalogTransaction) -> None:
    for kind in WORKLOAD_KINDS:
        for _, workload in txn.edited(kind):
            if workload and (reason := workloads.obstacle_of(workload)):
                txn.findings.warn(f"{workload.ref}: lacks pods: {reason}")


def plan_delete(catalog: Catalog, refs: Iterable[Ref], *, now: datetime) -> Plan:
    """Deletes objects at once, with their dependants. One that is gone already is passed over."""
    txn = CatalogTransaction(catalog, now)
    deleting.delete(txn, [obj for ref in refs if (obj := catalog.find(ref))])
    return reactions.commit(txn)


def plan_finish(catalog: Catalog, pod_key: str, *, now: datetime, succeeded: bool = True) -> Plan:
    pod = catalog.get(Pod, pod_key)
    if pod is None:
        raise InputError(Problem("does not exist", object=f"Pod {pod_key}"))
    if not pod.spec.node_name:
        raise InputError(Problem("cannot finish, as it has not been placed on a node", object=str(pod.ref)))
    txn = CatalogTransaction(catalog, now)
    lifecycle.finish(txn, pod, succeeded)
    return reactions.commit(txn)


def plan_evict(catalog: Catalog, pods: Iterable[Pod], *, now: datetime, grace_seconds: float | None) -> Plan:
    """Evicts a preemption's victims. With `grace_seconds` None, each takes its own grace period."""
    txn = CatalogTransaction(catalog, now)
    for victim in pods:
        pod = txn.get(Pod, victim.key)
        if pod is not None and pod.metadata.uid == victim.metadata.uid:
            lifecycle.evict(txn, pod, grace_seconds)
    return reactions.commit(txn)


def plan_due(catalog: Catalog, pod_keys: Iterable[str], *, now: datetime) -> Plan:
    """Ends those of the pods whose `due_at` has come."""
    txn = CatalogTransaction(catalog, now)
    for key in pod_keys:
        pod = txn.get(Pod, key)
        if pod is not None and (due := due_at(pod)) is not None and due <= now:
            if pod.terminating:
                lifecycle.remove(txn, pod)
            else:
                lifecycle.finish(txn, pod, succeeded=True)
    return reactions.commit(txn)
