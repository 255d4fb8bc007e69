"""Edits that free devices: deleting claims that no pod uses, and removing the pods that hold the others."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from msgspec.structs import replace

from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.owners import workload_of
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import Deployment, Job, StatefulSet
from scheduler_core.planning.device_causes import users_of
from scheduler_core.planning.fixes.edits import Edit, EditKind, Edits, EditTrial, EditTrials
from scheduler_core.planning.question import OneManifest, distinct, some
from scheduler_core.planning.scenarios.model import Delete, Step

_MAX_MISSES = 3
_MAX_REPLICAS = 32
_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"


def deleted_claims(trials: EditTrials, edits: Edits) -> Edit | None:
    """The fewest allocated claims that no pod uses."""
    if (trial := trials.run(edits)) is None:
        return None
    catalog = trial.state.catalog

    def cost(key: str) -> tuple[int, ...] | None:
        claim = catalog.get(ResourceClaim, key)
        # Something other than a pod may be using it.
        is_for_pods = claim and all(each.resource == "pods" for each in claim.status.reserved_for)
        return () if is_for_pods and not users_of(catalog, key) else None

    def deleting(keys: Sequence[str]) -> Edit:
        claims = [claim for key in keys if (claim := catalog.get(ResourceClaim, key))]
        summary = f"delete ResourceClaim {some(keys)}, which no pod in the input uses"
        steps, commands = zip(*map(_deletion, claims), strict=True)
        return Edit(EditKind.STALE_CLAIM, summary, steps=steps, commands=commands)

    return _DeviceFreer(trials, edits, trial, deleting).first(cost)


def removed_holders(trials: EditTrials, edits: Edits) -> Edit | None:
    """The fewest pods, of the lowest priority. None is the pod's own replica, or outranks it."""
    if (trial := trials.run(edits)) is None:
        return None
    catalog, pod = trial.state.catalog, trial.pod
    own = workload_of(catalog, pod)

    def may_go(user: Pod) -> bool:
        owner = workload_of(catalog, user)
        is_removable = owner is None or _can_shed(catalog.find(owner), user)
        is_other = owner is None or owner != own
        return is_removable and is_other and user.priority <= pod.priority and trials.is_running(user)

    def removing(keys: Sequence[str]) -> Edit:
        return _removal(catalog, list({e.key: e for key in keys for e in users_of(catalog, key)}.values()))

    def cost(key: str) -> tuple[int, ...] | None:
        users = users_of(catalog, key)
        return (
            (max(each.priority for each in users), len(users)) if users and all(map(may_go, users)) else None
        )

    return _DeviceFreer(trials, edits, trial, removing).first(cost)


def _can_shed(workload: KubeObject | None, pod: Pod) -> bool:
    if isinstance(workload, StatefulSet):  # It can lose only its last pod.
        return (
            pod.name == f"{workload.name}-{workload.spec.ordinals.start + (workload.spec.replicas or 1) - 1}"
        )
    return isinstance(workload, Deployment | Job)


class _DeviceFreer:
    """Finds the claims to release: enough for one pod, and then for one more replica after another."""

    def __init__(
        self, trials: EditTrials, edits: Edits, trial: EditTrial, make: Callable[[Sequence[str]], Edit]
    ) -> None:
        self._trials, self._edits, self._trial, self._make = trials, edits, trial, make
        self._found: list[list[str]] = []
        """For each replica, the keys of the claims that make room for it."""
        self._more: Iterator[list[str]] = iter(())

    def first(self, cost: Callable[[str], tuple[int, ...] | None]) -> Edit | None:
        """`cost` is None for a claim that must stay."""
        self._more = self._rooms(cost)
        self._found += islice(self._more, 1)
        return self._for_replicas(1) if self._found else None

    def _for_replicas(self, number: int) -> Edit:
        self._found += islice(self._more, max(min(number, _MAX_REPLICAS) - len(self._found), 0))
        return dataclasses.replace(self._make(distinct(*self._found[:number])), resized=self._for_replicas)

    def _rooms(self, cost: Callable[[str], tuple[int, ...] | None]) -> Iterator[list[str]]:
        misses = 0
        for keys, needed in self._candidates(cost):
            if not self._is_enough(keys):
                if (misses := misses + 1) == _MAX_MISSES:
                    return
                continue
            fewest = keys
            for spared in reversed(keys):
                if self._is_enough(rest := [each for each in fewest if each != spared]):
                    fewest = rest
            yield fewest
            # The node's other holders may make room for more. The proof shows whether they do.
            room: list[str] = []
            for key in (each for each in keys if each not in fewest):
                room.append(key)
                if self._devices_of(room) >= needed:
                    yield room
                    room = []

    def _candidates(self, cost: Callable[[str], tuple[int, ...] | None]) -> Iterator[tuple[list[str], int]]:
        """Node by node, the claims that may go, cheapest first, and how many devices a replica needs."""
        obstacles = self._trial.obstacles
        if obstacles is None or (devices := obstacles.devices) is None:
            return
        lasting = obstacles.lasting()
        for row in np.lexsort((obstacles.lack(), obstacles.count())).tolist():
            # DynamicResources' own objection is a lasting one.
            if lasting[row] == 1 and devices.equipped[row] and (found := devices.at(row)):
                holders = distinct(*(each.holders for each in found))
                costs = {key: each for key in holders if (each := cost(key)) is not None}
                lack = min(each.needed - each.left if each.obstacle == "in-use" else 1 for each in found)
                # One share or partition may stand in the way of several devices.
                if costs and (len(costs) == len(holders) or self._devices_of(costs) >= lack):
                    yield sorted(costs, key=costs.__getitem__), found[0].needed

    def _devices_of(self, keys: Iterable[str]) -> int:
        return sum(len(claim.devices) for key in keys if (claim := self._trial.state.get(ResourceClaim, key)))

    def _is_enough(self, keys: Sequence[str]) -> bool:
        trial = self._trials.run((*self._edits, self._make(keys))) if keys else None
        return trial is not None and trial.outcome == "scheduled"


def _removal(catalog: Catalog, pods: list[Pod]) -> Edit:
    """A controller would replace a pod that is only deleted, so its workload shrinks or goes."""
    words, steps, commands = list[str](), list[Step](), list[str]()
    for ref, own in grouped((workload_of(catalog, pod) or pod.ref, pod) for pod in pods).items():
        owner, names = catalog.find(ref), some([each.name for each in own])
        assert owner
        if not isinstance(owner, Deployment | StatefulSet):
            step, command = _deletion(owner)
            words.append(f"deleting {ref}")
            steps.append(step)
            commands.append(command)
            continue
        replicas, where = max((owner.spec.replicas or 1) - len(own), 0), f"-n {owner.namespace}"
        words.append(f"scaling {ref} to {replicas:,} without {names}")
        if isinstance(owner, Deployment):
            steps += (_deletion(each)[0] for each in own)
            listed = " ".join(each.name for each in own)
            commands.append(f"kubectl annotate pod {listed} {where} --overwrite {_DELETION_COST}=-1000000")
        steps.append(_scaled(owner, replicas))
        commands.append(f"kubectl scale {owner.kind.lower()} {owner.name} {where} --replicas {replicas}")
    summary = f"free devices on {some(distinct(each.spec.node_name for each in pods))} by {some(words)}"
    return Edit(EditKind.HOLDERS, summary, steps=tuple(steps), commands=tuple(commands), drastic=True)


def _scaled(workload: Any, replicas: int) -> Step:
    """Not a `scale` step, as a scenario with one is no longer about the cluster's pending pods."""
    metadata = replace(workload.metadata, uid="")  # Without its uid it is a manifest.
    return Step(
        apply=OneManifest.of(
            replace(workload, metadata=metadata, spec=replace(workload.spec, replicas=replicas))
        )
    )


def _deletion(obj: KubeObject) -> tuple[Step, str]:
    step = Step(delete=Delete(obj.kind_id, obj.name, obj.namespace))
    return step, f"kubectl delete {obj.kind.lower()} {obj.name} -n {obj.namespace}"
