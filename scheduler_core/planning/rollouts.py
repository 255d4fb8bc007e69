"""Reports how the rollouts that a question started have ended."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from scheduler_core.controllers import kubelet, workloads
from scheduler_core.controllers.rollouts import Rollout
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.interrupts import interruptible
from scheduler_core.objects.meta import Ref
from scheduler_core.objects.owners import controller_of, stood_in_for, workload_of
from scheduler_core.objects.pod import Pod, is_active
from scheduler_core.objects.workloads import CronJob, Job, Workload
from scheduler_core.planning.answer import PlacementReport, RolloutReport


def rollout_reports(
    txn: CatalogTransaction,
    changed: Mapping[Ref, bool],
    changes: Sequence[Change],
    placements: Mapping[str, PlacementReport],
) -> list[RolloutReport]:
    """A report for each workload that was rolled out, or that cannot get its pods for another reason.

    `changed` says of each workload whether it had pods to replace. `changes` are those made since.
    """
    dips, reports = _deepest_dips(txn, changes) if any(changed.values()) else Counter(), []
    for ref, rolled in interruptible(changed.items()):
        workload = txn.base.find(ref)
        if isinstance(workload, Job | CronJob):
            reports += _refused_jobs(txn, workload)
            continue
        rollout = workloads.rollout_of(txn, workload) if isinstance(workload, Workload) else None
        # A pod that only lacks a node has a placement that says so.
        if rollout and (rolled or rollout.has_work or any(pod.spec.node_name for pod in rollout.awaited())):
            reports.append(_report(txn, rollout, dips[ref], placements))
    return reports


def _report(
    txn: CatalogTransaction, rollout: Rollout[Any], dip: int, placements: Mapping[str, PlacementReport]
) -> RolloutReport:
    updated = sum(key not in rollout.unready for key in rollout.new)
    ready = len(rollout.old) + len(rollout.new) - len(rollout.unready)
    message = f"{updated:,} of {rollout.replicas:,} pods updated"
    if hangs := rollout.has_work or bool(rollout.awaited()):
        message += f", {ready:,} running; {_obstacle(txn, rollout, placements)}"
    return RolloutReport(
        str(stood_in_for(rollout.workload)),
        "hangs" if hangs else "held" if updated < rollout.replicas else "completes",
        rollout.strategy,
        rollout.replicas,
        updated,
        len(rollout.old),
        ready - dip,
        message,
    )


def _obstacle(
    txn: CatalogTransaction, rollout: Rollout[Any], placements: Mapping[str, PlacementReport]
) -> str:
    if refusal := workloads.obstacle_of(rollout.workload):
        return refusal
    pod = next(iter(rollout.awaited()), None)
    if pod is None:
        return "the remaining pods cannot be replaced"
    consequence = f", and {rollout.consequence}" if rollout.has_work and rollout.consequence else ""
    if not pod.pending:
        unscheduled = pod.status.phase == "Pending" and rollout.workload.template.spec.node_name
        cause = kubelet.obstacle(txn, pod) or (kubelet.rejection(txn, pod) if unscheduled else "")
        return f"{pod.key} is not ready{consequence}" + (f": {cause}" if cause else "")
    tried = placements.get(pod.key)
    cause = (tried.diagnosis.cause if tried.diagnosis else tried.message) if tried else ""
    return f"{pod.key} gets no node{consequence}. {cause}".rstrip()


def _refused_jobs(txn: CatalogTransaction, workload: Job | CronJob) -> list[RolloutReport]:
    reports = []
    for job in [workload, *txn.controlled_by(Job, workload)]:
        if reason := workloads.obstacle_of(job):
            wanted, made = workloads.size(job, 0), sum(map(is_active, txn.controlled_by(Pod, job)))
            message = f"{made:,} of {wanted:,} pods created; {reason}"
            reports.append(RolloutReport(str(workload.ref), "hangs", "none", wanted, made, 0, 0, message))
    return reports


def _deepest_dips(txn: CatalogTransaction, changes: Sequence[Change]) -> Counter[Ref | None]:
    """By workload, how far its number of ready pods has been below what it is now."""
    below: Counter[Ref | None] = Counter()
    deepest: Counter[Ref | None] = Counter()
    owners: dict[Ref | None, Ref | None] = {}
    for old, new in interruptible(reversed(changes)):
        if isinstance(pod := old or new, Pod):
            if (link := controller_of(pod)) not in owners:
                owners[link] = workload_of(txn.base, pod)
            was, now = (isinstance(each, Pod) and kubelet.is_ready(txn, each) for each in (old, new))
            below[owner := owners[link]] += now - was
            deepest[owner] = max(deepest[owner], below[owner])
    return deepest
