"""Which job a pod belongs to, and what its admission to a quota has done to it."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from scheduler_core.objects.kueue import ResourceFlavor
from scheduler_core.objects.meta import Model, with_annotation
from scheduler_core.objects.pod import Pod, Toleration

COSCHEDULING_GROUP = "scheduling.x-k8s.io/pod-group"
VOLCANO_GROUP = "scheduling.k8s.io/group-name"
VOLCANO_QUEUE = "scheduling.volcano.sh/queue-name"
VOLCANO_MINIMUM = "scheduling.volcano.sh/group-min-member"
VOLCANO_TASK = "volcano.sh/task-spec"
KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"
KUEUE_ADMITTED_TO = "kueue.x-k8s.io/local-queue-name"
"""Kueue puts this on the pods of every kind of job that it admits."""
KUEUE_PRIORITY = "kueue.x-k8s.io/priority-class"
KUEUE_GROUP = "kueue.x-k8s.io/pod-group-name"
KUEUE_GROUP_SIZE = "kueue.x-k8s.io/pod-group-total-count"
KUEUE_GATES = ("kueue.x-k8s.io/admission", "kueue.x-k8s.io/topology")
REQUIRED_TOPOLOGY = ("stowage.dev/required-topology", "kueue.x-k8s.io/podset-required-topology")
PREFERRED_TOPOLOGY = ("stowage.dev/preferred-topology", "kueue.x-k8s.io/podset-preferred-topology")
ADMISSION = "stowage.dev/admission"

Dialect = Literal["coscheduling", "volcano", "kueue", "workload", "upstream", "controller", "pod"]

_CRITICAL_PRIORITY = 2_000_000_000
_TOPOLOGY = frozenset([*REQUIRED_TOPOLOGY, *PREFERRED_TOPOLOGY])
_MARKERS = _TOPOLOGY | {
    COSCHEDULING_GROUP,
    VOLCANO_GROUP,
    VOLCANO_QUEUE,
    VOLCANO_MINIMUM,
    KUEUE_QUEUE,
    KUEUE_ADMITTED_TO,
    KUEUE_GROUP,
}


class JobId(NamedTuple):
    """The name of a job, with the project whose labels or fields declare it."""

    dialect: Dialect
    namespace: str
    name: str


def job_of(pod: Pod) -> JobId | None:
    """The pod's job, or None if it asks for no gang and no queue, as is true of nearly all pods."""
    metadata, spec = pod.metadata, pod.spec
    labels, annotations, namespace = metadata.labels, metadata.annotations, metadata.namespace
    if reference := spec.workload_ref:
        parts = (reference.name, reference.pod_group, reference.pod_group_replica_key)
        return JobId("workload", namespace, "/".join(filter(None, parts)))
    if spec.scheduling_group:
        return JobId("upstream", namespace, spec.scheduling_group.pod_group_name)
    if _MARKERS.isdisjoint(labels) and _MARKERS.isdisjoint(annotations) and spec.scheduler_name != "volcano":
        return None
    if name := annotations.get(VOLCANO_GROUP):
        return JobId("volcano", namespace, name)
    if name := labels.get(COSCHEDULING_GROUP):
        return JobId("coscheduling", namespace, name)
    if name := labels.get(KUEUE_GROUP) or annotations.get(KUEUE_GROUP):
        return JobId("kueue", namespace, name)
    owner = metadata.controller
    # Kueue admits a Job as a whole, but a Deployment's pods one by one.
    one_by_one = KUEUE_QUEUE in labels and _TOPOLOGY.isdisjoint(annotations)
    if owner and (owner.kind == "Job" or not one_by_one):
        return JobId("controller", namespace, f"{owner.kind}/{owner.name}")
    return JobId("pod", namespace, metadata.name)


def local_queue_of(pod: Pod) -> str:
    labels = pod.metadata.labels
    return labels.get(KUEUE_QUEUE) or labels.get(KUEUE_ADMITTED_TO, "")


def uses_volcano(pod: Pod) -> bool:
    """Whether the pod belongs to a Volcano queue. If it names a Kueue queue too, Kueue wins."""
    annotations = pod.metadata.annotations
    marked = VOLCANO_GROUP in annotations or VOLCANO_QUEUE in annotations or VOLCANO_MINIMUM in annotations
    return (marked or pod.spec.scheduler_name == "volcano") and not local_queue_of(pod)


def is_protected(pod: Pod) -> bool:
    """Whether Volcano would never evict it."""
    critical = pod.namespace == "kube-system" or pod.priority >= _CRITICAL_PRIORITY
    return critical or pod.metadata.annotations.get("volcano.sh/preemptable") == "false"


class AdmissionRecord(Model):
    """The record of a pod's admission: each resource's flavor, and what the flavors added to the pod."""

    flavors: dict[str, str]
    node_selector: tuple[str, ...] = ()
    tolerations: tuple[Toleration, ...] = ()


def admission_of(pod: Pod) -> AdmissionRecord | None:
    record = pod.metadata.annotations.get(ADMISSION)
    return _decoded(record) if record else None


@lru_cache(maxsize=1024)
def _decoded(record: str) -> AdmissionRecord | None:
    try:
        return msgspec.json.decode(record, type=AdmissionRecord)
    except msgspec.DecodeError:
        return None


def admitted(pod: Pod, flavors: dict[str, str], objects: Iterable[ResourceFlavor]) -> Pod:
    """The pod as Kueue releases it to the scheduler."""
    spec, selector, tolerations = pod.spec, dict[str, str](), list[Toleration]()
    for flavor in objects:
        selector |= {
            key: value for key, value in flavor.spec.node_labels.items() if key not in spec.node_selector
        }
        tolerations += [
            each for each in flavor.spec.tolerations if each not in (*spec.tolerations, *tolerations)
        ]
    record = msgspec.json.encode(AdmissionRecord(flavors, tuple(selector), tuple(tolerations))).decode()
    spec = replace(
        spec,
        node_selector=spec.node_selector | selector,
        tolerations=(*spec.tolerations, *tolerations),
        scheduling_gates=tuple(gate for gate in spec.scheduling_gates if gate.name not in KUEUE_GATES),
    )
    return with_annotation(replace(pod, spec=spec), ADMISSION, record)


def keeping_admission(pod: Pod, old: Pod) -> Pod:
    """Copies the admission of `old` to a pod that is submitted again unchanged."""
    if admission_of(old) is None or admission_of(pod) is not None:
        return pod
    submitted = replace(
        unadmitted(old).spec, node_name=pod.spec.node_name, scheduling_gates=pod.spec.scheduling_gates
    )
    if submitted != pod.spec or local_queue_of(pod) != local_queue_of(old):
        return pod
    spec = replace(old.spec, node_name=pod.spec.node_name)
    return with_annotation(replace(pod, spec=spec), ADMISSION, old.metadata.annotations[ADMISSION])


def unadmitted(pod: Pod) -> Pod:
    """The pod as it was submitted."""
    admission = admission_of(pod)
    if admission is None:
        return pod
    spec = replace(
        pod.spec,
        node_selector={
            key: each for key, each in pod.spec.node_selector.items() if key not in admission.node_selector
        },
        tolerations=tuple(each for each in pod.spec.tolerations if each not in admission.tolerations),
    )
    return with_annotation(replace(pod, spec=spec), ADMISSION, None)
