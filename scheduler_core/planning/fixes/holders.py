"""Edits that free devices: deleting claims that no pod uses, and removing the pods that hold the others."""

from collections.abc import Callable, Iterator, Sequence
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

_NODES_TRIED = 3
_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"


def deleted_claims(trials: EditTrials, edits: Edits) -> Edit | None:
    """The fewest allocated claims that no pod uses."""
    if (trial := trials.run(edits)) is None:
        return None
    catalog = trial.state.catalog

    def is_stale(key: str) -> bool:
        claim = catalog.get(ResourceClaim, key)
        # Something other than a pod may be using it.
        return bool(
            claim
            and all(e.resource == "pods" for e in claim.status.reserved_for)
            and not users_of(catalog, key)
        )

    def deleting(keys: Sequence[str]) -> Edit:
        claims = [claim for key in keys if (claim := catalog.get(ResourceClaim, key))]
        summary = f"delete ResourceClaim {some(keys)}, which no pod in the input uses"
        steps, commands = zip(*map(_deletion, claims), strict=True)
        return Edit(EditKind.STALE_CLAIM, summary, steps=steps, commands=commands)

    return _fewest(trials, edits, _held_by_node(trial, is_stale), deleting)


def removed_holders(trials: EditTrials, edits: Edits) -> Edit | None:
    """The fewest pods on one node, of the lowest priority. None is the pod's own replica, or outranks it."""
    if (trial := trials.run(edits)) is None:
        return None
    catalog, pod = trial.state.catalog, trial.pod
    own = workload_of(catalog, pod)

    def may_go(user: Pod) -> bool:
        owner = workload_of(catalog, user)
        is_removable = owner is None or isinstance(catalog.find(owner), Deployment | StatefulSet | Job)
        is_other = owner is None or owner != own
        return is_removable and is_other and user.priority <= pod.priority and trials.is_running(user)

    def is_removable(key: str) -> bool:
        return bool(users := users_of(catalog, key)) and all(map(may_go, users))

    def removing(keys: Sequence[str]) -> Edit:
        return _removal(catalog, list({e.key: e for key in keys for e in users_of(catalog, key)}.values()))

    def worth(key: str) -> tuple[int, int]:
        users = users_of(catalog, key)
        return max(each.priority for each in users), len(users)

    ranked = (sorted(keys, key=worth, reverse=True) for keys in _held_by_node(trial, is_removable))
    return _fewest(trials, edits, ranked, removing)


def _held_by_node(trial: EditTrial, may_go: Callable[[str], bool]) -> Iterator[list[str]]:
    """For each node where that could be enough, the claims in the way that may go. The nearest come first."""
    obstacles = trial.obstacles
    if obstacles is None or (devices := obstacles.devices) is None:
        return
    lasting = obstacles.lasting()
    for row in np.lexsort((obstacles.lack(), obstacles.count())).tolist():
        # DynamicResources' own objection is a lasting one.
        if lasting[row] == 1 and devices.equipped[row] and (found := devices.at(row)):
            keys = list(filter(may_go, distinct(*(each.holders for each in found))))
            claims = filter(None, (trial.state.get(ResourceClaim, key) for key in keys))
            lack = min(each.needed - each.left if each.obstacle == "in-use" else 1 for each in found)
            # One share or partition may stand in the way of several devices.
            if keys and (len(keys) == len(found[0].holders) or sum(len(e.devices) for e in claims) >= lack):
                yield keys


def _fewest(
    trials: EditTrials, edits: Edits, nodes: Iterator[list[str]], edit: Callable[[Sequence[str]], Edit]
) -> Edit | None:
    """On the first node where it helps. Claims that are listed first are spared first."""

    def is_enough(keys: Sequence[str]) -> bool:
        trial = trials.run((*edits, edit(keys))) if keys else None
        return trial is not None and trial.outcome == "scheduled"

    for keys in filter(is_enough, islice(nodes, _NODES_TRIED)):
        for spared in list(keys):
            if is_enough(rest := [each for each in keys if each != spared]):
                keys = rest
        return edit(keys)
    return None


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
        if isinstance(owner, Deployment):  # A StatefulSet can lose only its last pods.
            steps += (_deletion(each)[0] for each in own)
            listed = " ".join(each.name for each in own)
            commands.append(f"kubectl annotate pod {listed} {where} --overwrite {_DELETION_COST}=-1000000")
        steps.append(_scaled(owner, replicas))
        commands.append(f"kubectl scale {owner.kind.lower()} {owner.name} {where} --replicas {replicas}")
    summary = f"free devices on {pods[0].spec.node_name} by {' and '.join(words)}"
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
