"""What a job asks of the scheduler, in one form for Volcano, Kueue, Coscheduling and Kubernetes."""

from dataclasses import dataclass, field, replace
from datetime import datetime

from scheduler_core.objects import membership
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.kueue import WorkloadPriorityClass
from scheduler_core.objects.membership import JobId
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_groups import CoschedulingGroup, GroupPolicy, UpstreamGroup, UpstreamWorkload
from scheduler_core.objects.policy import PriorityClass
from scheduler_core.objects.quantity import ResourceList
from scheduler_core.objects.selectors import as_int64
from scheduler_core.objects.volcano import DEFAULT_QUEUE, VolcanoGroup, VolcanoNetworkTopology
from scheduler_core.objects.workloads import Job

_TOPOLOGY_MODE = "volcano.sh/network-topology-mode"
_HIGHEST_TIER = "volcano.sh/network-topology-highest-tier"


@dataclass(frozen=True)
class TopologyRequest:
    """How near to each other a gang's pods must, or should, be."""

    required: bool
    level: str | int | None = None
    """A node label, a tier's name or a tier's number. None is any."""


@dataclass(frozen=True)
class JobTerms:
    """What a job needs before it can start: its minimum size, resources, topology and queue."""

    name: str
    """For messages: "PodGroup ml/train"."""
    minimum: int = 1
    task_minimums: dict[str, int] = field(default_factory=dict)
    min_resources: ResourceList = field(default_factory=dict)
    topology: TopologyRequest | None = None
    priority: int = 0
    volcano_queue: str = ""
    timeout_seconds: int | None = None
    created: datetime | None = None
    missing: str = ""
    """What must exist before the job can be scheduled, if anything."""


def terms_of(catalog: Catalog, job: JobId, pod: Pod, size: int) -> JobTerms:
    """Reads a job's terms. `pod` is any of its pods; `size` counts those not failed or evicted."""
    annotations = pod.metadata.annotations
    terms = JobTerms(
        _name(job),
        topology=_annotated_topology(annotations),
        priority=pod.priority,
        volcano_queue=annotations.get(membership.VOLCANO_QUEUE, DEFAULT_QUEUE)
        if membership.uses_volcano(pod)
        else "",
        created=pod.metadata.creation_timestamp,
    )
    terms = _DIALECTS.get(job.dialect, _implied)(catalog, job, pod, size, terms)
    if priority := catalog.get(WorkloadPriorityClass, pod.metadata.labels.get(membership.KUEUE_PRIORITY, "")):
        terms = replace(terms, priority=priority.value)
    return terms


def _name(job: JobId) -> str:
    if job.dialect == "controller":
        kind, _, name = job.name.partition("/")
        return f"{kind} {job.namespace}/{name}"
    kind = {"pod": "Pod", "workload": "Workload", "kueue": "pod group"}.get(job.dialect, "PodGroup")
    return f"{kind} {job.namespace}/{job.name}"


def _annotated_topology(annotations: dict[str, str]) -> TopologyRequest | None:
    for required, keys in ((True, membership.REQUIRED_TOPOLOGY), (False, membership.PREFERRED_TOPOLOGY)):
        for key in keys:
            if level := annotations.get(key):
                return TopologyRequest(
                    required, int(level) if level.isdecimal() and len(level) < 9 else level
                )
    if mode := annotations.get(_TOPOLOGY_MODE):
        return TopologyRequest(mode != "soft", as_int64(annotations.get(_HIGHEST_TIER)))
    return None


def _class_priority(catalog: Catalog, name: str, otherwise: int) -> int:
    priority_class = catalog.get(PriorityClass, name)
    return priority_class.value if priority_class else otherwise


def _absent(terms: JobTerms) -> JobTerms:
    return replace(terms, missing=f"{terms.name} does not exist")


def _implied(catalog: Catalog, job: JobId, pod: Pod, size: int, terms: JobTerms) -> JobTerms:
    """The terms of a job with no PodGroup. It is a gang if it names a size or asks for a topology."""
    annotations = pod.metadata.annotations
    stated = as_int64(
        annotations.get(membership.KUEUE_GROUP_SIZE if job.dialect == "kueue" else membership.VOLCANO_MINIMUM)
    )
    if job.dialect == "kueue" and stated is None:
        return replace(terms, missing=f"{terms.name} needs the annotation {membership.KUEUE_GROUP_SIZE}")
    # A Job keeps its place in line whenever its pods were made.
    owner = (
        catalog.get(Job, f"{job.namespace}/{job.name.removeprefix('Job/')}")
        if job.name.startswith("Job/")
        else None
    )
    created = (owner and owner.metadata.creation_timestamp) or terms.created
    return replace(terms, minimum=stated or (size if terms.topology else 1), created=created)


def _coscheduling(catalog: Catalog, job: JobId, pod: Pod, size: int, terms: JobTerms) -> JobTerms:
    group = catalog.get(CoschedulingGroup, f"{job.namespace}/{job.name}")
    if group is None:
        return _absent(terms)
    spec = group.spec
    return replace(
        terms,
        minimum=spec.min_member,
        min_resources=spec.min_resources,
        timeout_seconds=spec.schedule_timeout_seconds,
    )


def _volcano(catalog: Catalog, job: JobId, pod: Pod, size: int, terms: JobTerms) -> JobTerms:
    group = catalog.get(VolcanoGroup, f"{job.namespace}/{job.name}")
    if group is None:
        return _absent(terms)
    spec = group.spec
    return replace(
        terms,
        minimum=spec.min_member,
        # Volcano ignores the tasks' minimums when together they exceed the group's.
        task_minimums=spec.min_task_member if sum(spec.min_task_member.values()) <= spec.min_member else {},
        min_resources=spec.min_resources,
        topology=_tier_bound(spec.network_topology) if spec.network_topology else terms.topology,
        priority=_class_priority(catalog, spec.priority_class_name, terms.priority),
        volcano_queue=terms.volcano_queue and (spec.queue or DEFAULT_QUEUE),
        created=group.metadata.creation_timestamp,
    )


def _tier_bound(bound: VolcanoNetworkTopology) -> TopologyRequest:
    level = bound.highest_tier_name or bound.highest_tier_allowed
    return TopologyRequest(True, level) if bound.mode == "hard" else TopologyRequest(False)


def _minimum(policy: GroupPolicy) -> int:
    return policy.gang.min_count if policy.gang else 1


def _workload(catalog: Catalog, job: JobId, pod: Pod, size: int, terms: JobTerms) -> JobTerms:
    name, group_name = [*job.name.split("/"), ""][:2]
    workload = catalog.get(UpstreamWorkload, f"{job.namespace}/{name}")
    group = (
        next((each for each in workload.spec.pod_groups if each.name == group_name), None)
        if workload
        else None
    )
    return replace(terms, minimum=_minimum(group.policy)) if group else _absent(terms)


def _upstream(catalog: Catalog, job: JobId, pod: Pod, size: int, terms: JobTerms) -> JobTerms:
    group = catalog.get(UpstreamGroup, f"{job.namespace}/{job.name}")
    if group is None:
        return _absent(terms)
    spec = group.spec
    keys = spec.scheduling_constraints.topology
    priority = terms.priority if spec.priority is None else spec.priority
    return replace(
        terms,
        minimum=_minimum(spec.scheduling_policy),
        topology=TopologyRequest(True, keys[0].key) if keys else terms.topology,
        priority=_class_priority(catalog, spec.priority_class_name, priority),
    )


_DIALECTS = {"coscheduling": _coscheduling, "volcano": _volcano, "workload": _workload, "upstream": _upstream}
