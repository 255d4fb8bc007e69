"""From a plan to the changes that carry it out in a sandbox."""

from datetime import datetime
from hashlib import blake2b
from typing import Any

import msgspec

from scheduler_core.controllers import Plan, budgets
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.devices import (
    DEVICE_KINDS,
    ResourceClaim,
)
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.rebalance.mover import ImmovableError, Mover
from scheduler_core.planning.rebalance.plan import Move, RebalanceResult
from scheduler_core.state import ClusterState

_HASHED_BY_SPEC: tuple[Any, ...] = tuple(each for each in DEVICE_KINDS if each is not ResourceClaim)


class StalePlanError(InputError):
    """The cluster is no longer the one that the plan was made for."""


def fingerprint(catalog: Catalog) -> str:
    """A hash of the nodes, devices and placed pods. Heartbeats and pending pods do not change it."""
    nodes = [
        (each.name, each.metadata.labels, each.spec, each.status.allocatable) for each in catalog.all(Node)
    ]
    placed = (each for each in catalog.all(Pod) if each.spec.node_name and not each.finished)
    pods = [
        (each.key, each.metadata.labels, each.metadata.annotations, each.terminating, each.spec)
        for each in placed
    ]
    devices: list[object] = [(each.key, each.spec) for kind in _HASHED_BY_SPEC for each in catalog.all(kind)]
    devices += [(each.key, each.devices) for each in catalog.all(ResourceClaim) if each.devices]
    encoded = msgspec.json.encode((nodes, pods, *devices), order="deterministic")
    return blake2b(encoded, digest_size=16).hexdigest()


def plan_changes(catalog: Catalog, plan: RebalanceResult, scheduler: Scheduler, *, now: datetime) -> Plan:
    """Checks every move again, budgets and filters included. Raises StalePlanError."""
    if plan.fingerprint != fingerprint(catalog):
        raise _stale("its nodes or placed pods have changed")
    mover = Mover(ClusterState(catalog), scheduler, now)
    mover.cordon(plan.emptied)
    try:
        if plan.fitted:
            _make_room(mover, plan.moves, plan.fitted.pod, plan.fitted.node)
        else:
            for move in plan.moves:
                mover.relocate(_leaver(mover, move), move.target)
    except ImmovableError as error:
        raise _stale(f"a pod can no longer move, as {error}") from None
    txn = CatalogTransaction(catalog, now)
    for change in mover.cluster.changes:
        (txn.put if change.new else txn.delete)(change.subject)
    budgets.update(txn)
    return Plan(txn.changes(), [])


def _make_room(mover: Mover, moves: list[Move], key: str, node: str) -> None:
    leavers = [_leaver(mover, move) for move in moves]
    if held := mover.held_back(leavers):
        raise ImmovableError(held)
    replacements = list(map(mover.evict, leavers))
    # A pod that was only asked about is not created; its room is left free.
    if (pod := mover.state.get(Pod, key)) and pod.pending:
        mover.land(pod, node)
    for move, replacement in zip(moves, replacements, strict=True):
        mover.land(replacement, move.target)


def _leaver(mover: Mover, move: Move) -> Pod:
    pod = mover.state.get(Pod, move.pod)
    if pod is None or pod.spec.node_name != move.source or not move.target:
        raise _stale(f"{move.pod[:320]} is not on {move.source[:253]}")
    return pod


def _stale(reason: str) -> StalePlanError:
    return StalePlanError(Problem(f"the plan is out of date: {reason}; make a new one"))
