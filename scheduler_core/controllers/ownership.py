"""Which objects a workload's controller acts on, even when a dump lacks the owners in between.

It is stricter than `objects.owners`, which only names a workload: here a pod must match the selector.
"""

from msgspec.structs import replace

from scheduler_core.controllers import naming
from scheduler_core.controllers.transaction import CatalogTransaction, once_per_transaction
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.meta import ObjectMeta
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import Selector
from scheduler_core.objects.workloads import CronJob, Deployment, Job, ReplicaSet, Workload

_BETWEEN: dict[type[Workload], type[Workload]] = {Deployment: ReplicaSet, CronJob: Job}


def children_of(txn: CatalogTransaction, workload: Workload) -> list[Workload]:
    """A Deployment's ReplicaSets, or a CronJob's Jobs."""
    kind = _BETWEEN.get(type(workload))
    return txn.controlled_by(kind, workload) if kind else []


def pods_of(txn: CatalogTransaction, workload: Workload) -> list[Pod]:
    owners = [workload, *children_of(txn, workload)]
    pods = [pod for owner in owners for pod in txn.controlled_by(Pod, owner)]
    if kind := _BETWEEN.get(type(workload)):
        for name in _absent_owners(txn).get((workload.namespace, kind.kind, workload.name), ()):
            owner = kind(ObjectMeta(name=name, namespace=workload.namespace))
            if txn.get(kind, owner.key) is None:
                selector = workload.pod_selector
                pods += [
                    pod for pod in txn.controlled_by(Pod, owner) if selector.matches(pod.metadata.labels)
                ]
    return pods


@once_per_transaction
def _absent_owners(txn: CatalogTransaction) -> dict[tuple[str, str, str], list[str]]:
    """The names of pods' controllers, such as web-7d4b9c, by the workload that they are named after."""
    owners = sorted(txn.controllers(Pod))
    return grouped(((namespace, kind, name.rpartition("-")[0]), name) for namespace, kind, name in owners)


@once_per_transaction
def _unowned_by_label(txn: CatalogTransaction) -> dict[tuple[str, str, str], list[str]]:
    pods = (pod for pod in txn.given_pods.values() if pod.metadata.controller is None)
    return grouped(
        ((pod.namespace, *label), pod.key) for pod in pods for label in pod.metadata.labels.items()
    )


def unowned_pods_of(txn: CatalogTransaction, workload: Workload) -> list[Pod]:
    """The pods that came in the same input, match the workload's selector and name no controller."""
    index, selector = _unowned_by_label(txn), workload.pod_selector
    if isinstance(workload, Job):
        # A Job's template labels are not a selector: other pods may carry them too.
        selector = Selector.of_labels({"job-name": workload.name})
    elif isinstance(workload, CronJob):
        return []
    choices = ([index.get((workload.namespace, *label), []) for label in each] for each in selector.anchors)
    return [
        pod
        for keys in min(choices, key=lambda lists: sum(map(len, lists)), default=[])
        for key in keys
        if (pod := txn.get(Pod, key))
        and not pod.metadata.controller
        and selector.matches(pod.metadata.labels)
    ]


def adopt(txn: CatalogTransaction, pod: Pod, owner: Workload) -> Pod:
    references = pod.metadata.owner_references + naming.owned_by(owner)
    return txn.put(replace(pod, metadata=replace(pod.metadata, owner_references=references)))
