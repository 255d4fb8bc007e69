"""Volcano's Jobs: a PodGroup, and a numbered pod for each replica of each task."""

from collections.abc import Iterator

from msgspec.structs import replace

from scheduler_core.controllers import naming, pods
from scheduler_core.controllers.admission import AdmissionController
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.objects.membership import VOLCANO_GROUP, VOLCANO_QUEUE, VOLCANO_TASK
from scheduler_core.objects.meta import ObjectMeta
from scheduler_core.objects.pod import DEFAULT_SCHEDULER, Pod
from scheduler_core.objects.volcano import VolcanoGroup, VolcanoGroupSpec, VolcanoJob, VolcanoTask

_TASK_INDEX = "volcano.sh/task-index"


def reconcile(txn: CatalogTransaction, job: VolcanoJob, old: VolcanoJob | None) -> None:
    """Raises RejectedError if an API server would refuse its pods."""
    group = _put_group(txn, job)
    existing = {_slot(pod): pod for pod in txn.controlled_by(Pod, job) if not pod.terminating}
    before = {name: task.template for name, task in _tasks(old)} if old else {}
    for name, task in _tasks(job):
        outdated = before.get(name, task.template) != task.template
        missing = []
        for index in range(task.replicas):
            pod = existing.pop((name, str(index)), None)
            if pod and outdated:
                pods.discard(txn, pod)
            if pod is None or outdated:
                missing.append(index)
        _make(txn, job, group, name, task, missing)
    for pod in existing.values():
        if pod.key not in txn.given_pods:
            pods.discard(txn, pod)


def delete_dependants(txn: CatalogTransaction, job: VolcanoJob) -> None:
    for pod in txn.controlled_by(Pod, job):
        pods.discard(txn, pod)
    for group in txn.controlled_by(VolcanoGroup, job):
        txn.delete(group)


def _tasks(job: VolcanoJob) -> Iterator[tuple[str, VolcanoTask]]:
    return ((task.name or f"default{index}", task) for index, task in enumerate(job.spec.tasks))


def _slot(pod: Pod) -> tuple[str, str]:
    annotations = pod.metadata.annotations
    return annotations.get(VOLCANO_TASK, ""), annotations.get(_TASK_INDEX, pod.name.rpartition("-")[2])


def _put_group(txn: CatalogTransaction, job: VolcanoJob) -> VolcanoGroup:
    minimums = {
        name: task.replicas if task.min_available is None else task.min_available
        for name, task in _tasks(job)
    }
    spec = VolcanoGroupSpec(
        min_member=job.spec.min_available or sum(minimums.values()),
        min_task_member=minimums,
        queue=job.spec.queue,
        priority_class_name=job.spec.priority_class_name,
        network_topology=job.spec.network_topology,
    )
    for group in txn.controlled_by(VolcanoGroup, job):
        return txn.put(replace(group, spec=spec))
    metadata = ObjectMeta(name=job.name, namespace=job.namespace, owner_references=naming.owned_by(job))
    return txn.create(VolcanoGroup(metadata, spec))


def _make(
    txn: CatalogTransaction,
    job: VolcanoJob,
    group: VolcanoGroup,
    name: str,
    task: VolcanoTask,
    indexes: list[int],
) -> None:
    if not indexes:
        return
    txn.allow_pods(len(indexes), task.template)
    template = task.template
    labels = template.metadata.labels | {"volcano.sh/job-name": job.name, VOLCANO_TASK: name}
    annotations = template.metadata.annotations | {
        VOLCANO_GROUP: group.name,
        VOLCANO_QUEUE: job.spec.queue,
        VOLCANO_TASK: name,
    }
    own_scheduler = template.spec.scheduler_name != DEFAULT_SCHEDULER
    written = replace(
        template.spec,
        scheduler_name=template.spec.scheduler_name if own_scheduler else job.spec.scheduler_name,
        priority_class_name=template.spec.priority_class_name or job.spec.priority_class_name,
    )
    spec = AdmissionController.of(txn).admit(written, job.namespace, labels)
    for index in indexes:
        metadata = ObjectMeta(
            name=f"{job.name}-{name}-{index}",
            generate_name=f"{job.name}-{name}-{index}-",
            namespace=job.namespace,
            labels=labels,
            annotations=annotations | {_TASK_INDEX: str(index)},
            owner_references=naming.owned_by(job),
        )
        pods.add(txn, metadata, spec)
