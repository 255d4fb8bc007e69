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
        for namespace, owner_kind, name in txn.controllers_named_after(Pod, workload):
            if owner_kind == kind.kind and txn.get(kind, f"{namespace}/{name}") is None:
                owner = kind(ObjectMeta(name=name, namespace=namespace))
                selector = workload.pod_selector
                pods += [
                    pod for pod in txn.controlled_by(Pod, owner) if selector.matches(pod.metadata.labels)
                ]
    return pods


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
