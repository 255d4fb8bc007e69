"""What Kueue's and Volcano's own controllers do for ordinary workloads that name a queue."""

from msgspec.structs import replace

from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.objects.membership import KUEUE_PRIORITY, KUEUE_QUEUE, VOLCANO_MINIMUM, VOLCANO_QUEUE
from scheduler_core.objects.meta import KubeObject, ObjectMeta
from scheduler_core.objects.workloads import CronJob, Job

_LABELS = (KUEUE_QUEUE, KUEUE_PRIORITY)
_ANNOTATIONS = (VOLCANO_QUEUE, VOLCANO_MINIMUM)


def with_queue_of(txn: CatalogTransaction, owner: KubeObject, metadata: ObjectMeta) -> ObjectMeta:
    """A pod's metadata with the queue that its workload, or that workload's own owner, names."""
    owners = [owner, txn.controller_of(owner)]
    sources = [
        each.spec.job_template.metadata if isinstance(each, CronJob) else each.metadata
        for each in owners
        if each
    ]
    labels = {key: each.labels[key] for each in sources for key in _LABELS if key in each.labels}
    annotations = {
        key: each.annotations[key] for each in sources for key in _ANNOTATIONS if key in each.annotations
    }
    if not (labels or annotations):
        return metadata
    return replace(metadata, labels=labels | metadata.labels, annotations=annotations | metadata.annotations)


def awaits_admission(obj: object) -> bool:
    """Whether Kueue holds the Job suspended until it has quota. Here its pods are made, and wait."""
    return isinstance(obj, Job) and obj.spec.suspend and KUEUE_QUEUE in obj.metadata.labels


def is_suspended(job: Job) -> bool:
    return job.spec.suspend and not awaits_admission(job)
