"""Where Kueue, Volcano or KAI might not do with a job what an answer says."""

from collections.abc import Iterator, Sequence

from scheduler_core.objects import membership as marks
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.gpus import share_of
from scheduler_core.objects.kueue import LocalQueue, WorkloadPriorityClass
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import as_int64
from scheduler_core.objects.workloads import Job
from scheduler_core.planning.question import some
from scheduler_core.plugins.batch.tiers import knows_level
from scheduler_core.state import ClusterState

_UNHONOURED = frozenset(
    [
        "kueue.x-k8s.io/podset-slice-required-topology",
        "kueue.x-k8s.io/podset-slice-required-topology-constraints",
        "kueue.x-k8s.io/podset-group-name",
        "kueue.x-k8s.io/podset-unconstrained-topology",
        "kueue.x-k8s.io/job-min-parallelism",
        "scheduling.volcano.sh/group-min-resources",
        "kai.scheduler/topology-required-placement",
        "kai.scheduler/topology-preferred-placement",
    ]
)
_KAI_QUEUE = "kai.scheduler/queue"


def job_caveats(state: ClusterState, pods: Sequence[Pod]) -> list[str]:
    catalog = state.catalog
    any_queues = catalog.count(LocalQueue) > 0
    found: dict[str, list[str]] = {}
    for pod in pods:
        if any_queues or pod.metadata.annotations or marks.job_of(pod) or _KAI_QUEUE in pod.metadata.labels:
            for remark in _remarks(catalog, pod):
                found.setdefault(remark, []).append(pod.key)
    return [*(f"{remark} {some(keys)}" for remark, keys in found.items()), *_unknown_levels(state, pods)]


def _unknown_levels(state: ClusterState, pods: Sequence[Pod]) -> Iterator[str]:
    """A required level that is unknown refuses the job. A preferred one would be ignored silently."""
    asking: dict[str, list[str]] = {}
    for pod in pods:
        for key in marks.PREFERRED_TOPOLOGY:
            if (level := pod.metadata.annotations.get(key)) and not level.isdecimal():
                asking.setdefault(level, []).append(pod.key)
    for level, keys in asking.items():
        if not knows_level(state, level):
            yield f"no node has the preferred topology level {level}, so it has no effect on {some(keys)}"


def _remarks(catalog: Catalog, pod: Pod) -> Iterator[str]:
    """The pods' names are added to the end of each."""
    labels, annotations, queue = pod.metadata.labels, pod.metadata.annotations, marks.local_queue_of(pod)
    owner = pod.metadata.controller
    job = catalog.get(Job, f"{pod.namespace}/{owner.name}") if owner and owner.kind == "Job" else None
    for key in sorted(_UNHONOURED.intersection([*annotations, *(job.metadata.annotations if job else ())])):
        yield f"{key} is not honoured for"
    for key in (*marks.REQUIRED_TOPOLOGY, *marks.PREFERRED_TOPOLOGY):
        if job and key in job.metadata.annotations and key not in annotations:
            yield f"{key} belongs on the pod template, not on the Job, so it has no effect on"
    if _KAI_QUEUE in labels:
        yield f"{_KAI_QUEUE} is not honoured for"
    if (queue or marks.uses_volcano(pod)) and share_of(annotations):
        yield "GPU shares count against no queue's quota or share:"
    if (minimum := annotations.get(marks.VOLCANO_MINIMUM)) is not None and as_int64(minimum) is None:
        yield f"{marks.VOLCANO_MINIMUM} is not a number, so there is no gang for"
    if queue and (name := labels.get(marks.KUEUE_PRIORITY)) and not catalog.get(WorkloadPriorityClass, name):
        yield f"there is no WorkloadPriorityClass {name}, so the pods' own priority was used for"
    if job and not queue and catalog.get(LocalQueue, f"{pod.namespace}/default"):
        yield f"Kueue may put a Job that names no queue in LocalQueue {pod.namespace}/default, unlike here:"
