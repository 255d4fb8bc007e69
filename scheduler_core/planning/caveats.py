"""Where the real cluster, or its Kueue, Volcano or KAI, might not do what an answer says."""

from collections.abc import Iterator, Sequence
from itertools import product

from scheduler_core.controllers.naming import made_here
from scheduler_core.controllers.optional_plugins import written_rules
from scheduler_core.framework.filtering import nodes_to_find
from scheduler_core.framework.profile import Profile
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.objects import membership as marks
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.cluster_version import release_of
from scheduler_core.objects.device_claims import CLASS_RESOURCE_PREFIX, missing_claims, missing_classes
from scheduler_core.objects.gpus import share_of
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.interrupts import interruptible
from scheduler_core.objects.kueue import LocalQueue, WorkloadPriorityClass
from scheduler_core.objects.node import HOSTNAME, Node
from scheduler_core.objects.pod import DEFAULT_SCHEDULER, Pod
from scheduler_core.objects.policy import Namespace
from scheduler_core.objects.requests import pod_requests
from scheduler_core.objects.selectors import as_int64
from scheduler_core.objects.unknowns import Unknown
from scheduler_core.objects.workloads import Deployment, Job
from scheduler_core.planning.answer import PlacementReport
from scheduler_core.planning.claim_problems import unbound_claims
from scheduler_core.planning.device_gaps import claim_gaps
from scheduler_core.planning.question import some
from scheduler_core.planning.suitability import own_node
from scheduler_core.plugins.batch.device_gaps import device_gaps
from scheduler_core.plugins.batch.domains import knows_level
from scheduler_core.plugins.claims import claims_of
from scheduler_core.plugins.default_preemption import DefaultPreemption
from scheduler_core.plugins.gpus.devices import GPUDevices
from scheduler_core.plugins.network_topology.caveats import network_caveats
from scheduler_core.state import ClusterState
from scheduler_core.state.index_entries import PodIdentity
from scheduler_core.state.nodes import NodeTable

_AUTOSCALERS = {"karpenter": "Karpenter", "cluster-autoscaler": "the cluster autoscaler"}
_NAME_LABELS = ("app", "k8s-app", "app.kubernetes.io/name")
_CLOUD_PREFIXES = ("", "aws-", "azure-", "gce-", "clusterapi-")
_MODELLED_SCHEDULERS = (DEFAULT_SCHEDULER, "volcano", "stowage")
_COPIES_LABELS = "PodTopologyLabelsAdmission"
_COPIED_LABELS = ("topology.kubernetes.io/zone", "topology.kubernetes.io/region")
_KAI_QUEUE = "kai.scheduler/queue"
_UNMODELLED_RULES = frozenset(
    [
        "kueue.x-k8s.io/podset-slice-required-topology",
        "kueue.x-k8s.io/podset-slice-required-topology-constraints",
        "kueue.x-k8s.io/podset-group-name",
        "scheduling.volcano.sh/group-min-resources",
        "kai.scheduler/topology-required-placement",
        _KAI_QUEUE,
    ]
)
"""These can hold a pod back, so a yes is not certain."""
_UNHONOURED = frozenset(
    [
        "kueue.x-k8s.io/podset-unconstrained-topology",
        "kueue.x-k8s.io/job-min-parallelism",
        "kai.scheduler/topology-preferred-placement",
    ]
)
"""These only change where a pod goes, or let it start sooner."""


def caveats(
    state: ClusterState,
    scheduler: Scheduler,
    pods: Sequence[Pod],
    placements: Sequence[PlacementReport],
    sampling: bool = True,
) -> list[str]:
    """The warnings for an answer about these pods. `sampling` says whether the choice of node matters."""
    warnings = [
        *_about_pods(scheduler, pods),
        *_about_implicit_names(state.catalog, pods),
        *_about_jobs(state.catalog, pods),
        *_unknown_levels(state, pods),
        *(_about_sampling(state, scheduler, pods, placements) if sampling else ()),
        *network_caveats(state, scheduler, pods),
    ]
    if any(_lacks_a_node(state.catalog, each) for each in placements) and (autoscaler := _autoscaler(state)):
        warnings.append(f"the cluster seems to run {autoscaler}, which may yet add a node for a pending pod")
    return warnings


def unknowns_about(state: ClusterState, scheduler: Scheduler, pods: Sequence[Pod]) -> list[Unknown]:
    """What is not modelled, and could keep these pods from starting. Give only pods that need a node."""
    catalog, any_queues = state.catalog, state.catalog.count(LocalQueue) > 0
    found = grouped(
        (gap, pod.key) for pod in interruptible(pods) for gap in _gaps(catalog, scheduler, pod, any_queues)
    )
    return [
        Unknown("unmodelled-field", subject, f"{what} {some(keys)}; {remedy}")
        for (subject, what, remedy), keys in found.items()
    ] + claim_gaps(catalog, pods)


def _gaps(
    catalog: Catalog, scheduler: Scheduler, pod: Pod, any_queues: bool
) -> Iterator[tuple[str, str, str]]:
    """Each has a subject, the words before the pods' names, and what to supply."""
    if _may_break_namespace_selector(catalog, pod):
        yield (
            f"Namespace {pod.namespace}",
            "its running pods lack its node selector, which may be newer than they are and may apply to",
            "restart one of its pods to find out, or accept Namespace",
        )
    if _is_left_to_a_stranger(scheduler, pod):
        yield (
            f"Scheduler {pod.spec.scheduler_name}",
            "no profile has this schedulerName, so it is not known what places",
            "give a scheduler config with such a profile, or accept Scheduler to go by the first profile",
        )
    if _selects_by_copied_labels(pod) and release_of(catalog).has(_COPIES_LABELS):
        yield (
            f"FeatureGate {_COPIES_LABELS}",
            "Stowage does not copy a node's zone and region to its new pods, but they are selected on by",
            "select the pods by other labels, or accept FeatureGate",
        )
    metadata = pod.metadata
    if not (any_queues or metadata.annotations or marks.job_of(pod) or _KAI_QUEUE in metadata.labels):
        return
    yield from device_gaps(catalog, scheduler, pod)
    job = _job_of(catalog, pod)
    written = [*metadata.labels, *metadata.annotations, *(job.metadata.annotations if job else ())]
    for key in sorted(_UNMODELLED_RULES.intersection(written)):
        yield key, "it is not modelled, and may hold back", f"see that it is met, then accept {key}"
    is_unqueued = job and made_here(job) and not marks.local_queue_of(pod)
    if is_unqueued and catalog.get(LocalQueue, f"{pod.namespace}/default"):
        yield (
            f"LocalQueue {pod.namespace}/default",
            "Kueue may give this queue a Job that names none, and so hold back",
            f"label the Job {marks.KUEUE_QUEUE}=default, or accept LocalQueue",
        )


def _selects_by_copied_labels(pod: Pod) -> bool:
    selectors = [each.label_selector for each in pod.spec.affinity.pod_terms]
    selectors += (each.label_selector for each in pod.spec.topology_spread_constraints)
    return any(
        key in _COPIED_LABELS
        for each in filter(None, selectors)
        for key in (*each.match_labels, *(one.key for one in each.match_expressions))
    )


def _about_implicit_names(catalog: Catalog, pods: Sequence[Pod]) -> Iterator[str]:
    release = release_of(catalog)
    if release.has("DRAExtendedResource") and not release.has("DRAImplicitNamesGetDevices"):
        asked = ((name, pod.key) for pod in pods for name in pod_requests(pod.spec))
        for name, keys in grouped(
            each for each in asked if each[0].startswith(CLASS_RESOURCE_PREFIX)
        ).items():
            yield f"Kubernetes {release} gives no device for {name}, so {some(keys)} would run without one"


def _may_break_namespace_selector(catalog: Catalog, pod: Pod) -> bool:
    """Whether the pod was not given its namespace's node selector, and is not on a node that matches it."""
    namespace = catalog.get(Namespace, pod.namespace)
    if namespace is None or not namespace.metadata.annotations:
        return False
    wanted = written_rules(namespace).node_selector.items()
    node = catalog.get(Node, (catalog.get(Pod, pod.key) or pod).spec.node_name) or Node()
    return not (wanted <= pod.spec.node_selector.items() or wanted <= node.metadata.labels.items())


def _is_left_to_a_stranger(scheduler: Scheduler, pod: Pod) -> bool:
    name = pod.spec.scheduler_name
    if name in scheduler.profiles or name in _MODELLED_SCHEDULERS:
        return False
    # scheduler-plugins runs under any name, and its gangs are modelled.
    return marks.COSCHEDULING_GROUP not in pod.metadata.labels


def _job_of(catalog: Catalog, pod: Pod) -> Job | None:
    owner = pod.metadata.controller
    return catalog.get(Job, f"{pod.namespace}/{owner.name}") if owner and owner.kind == "Job" else None


def _lacks_a_node(catalog: Catalog, placement: PlacementReport) -> bool:
    """False for a pod that is tied to its node, or waits for something else than a node."""
    pod = placement.subject
    if placement.outcome != "unschedulable" or pod is None or placement.rejected_by == {"Quota"}:
        return False
    lacks_claim = any(claim is None for _, _, claim in claims_of(catalog, pod))
    lacks_claim |= bool(missing_claims(catalog, pod) or missing_classes(catalog, pod))
    is_tied = own_node(pod) or HOSTNAME in pod.spec.node_selector
    return not (is_tied or lacks_claim or any(unbound_claims(catalog, pod)))


def pending_note(state: ClusterState) -> list[str]:
    if pending := [pod.key for pod in state.catalog.pending_pods()]:
        which = (
            "pod that was already Pending is" if len(pending) == 1 else "pods that were already Pending are"
        )
        return [f"{len(pending):,} {which} left out: {some(pending)}"]
    return []


def _about_pods(scheduler: Scheduler, pods: Sequence[Pod]) -> Iterator[str]:
    if uncounted := [pod.key for pod in pods if _share_goes_uncounted(scheduler, pod)]:
        yield f"the profile does not run GPUDevices at reserve, so no GPU is given to {some(uncounted)}"
    yield from about_unknown_profiles(scheduler, pods)


def about_unknown_profiles(scheduler: Scheduler, pods: Sequence[Pod]) -> Iterator[str]:
    used = scheduler.first_profile.name
    unmatched = (pod for pod in pods if pod.spec.scheduler_name not in scheduler.profiles)
    modelled = (pod for pod in unmatched if not _is_left_to_a_stranger(scheduler, pod))
    for name, keys in grouped((pod.spec.scheduler_name, pod.key) for pod in modelled).items():
        yield f'no profile has the schedulerName "{name}"; "{used}" was used for {some(keys)}'


def _share_goes_uncounted(scheduler: Scheduler, pod: Pod) -> bool:
    return share_of(pod.metadata.annotations) is not None and not any(
        isinstance(each, GPUDevices) for each in scheduler.profile_named(pod.spec.scheduler_name).reserve
    )


def _about_sampling(
    state: ClusterState, scheduler: Scheduler, pods: Sequence[Pod], placements: Sequence[PlacementReport]
) -> Iterator[str]:
    if placements and not any(each.node for each in placements):
        return
    size = state.nodes.size
    profiles = [scheduler.profile_named(name) for name in sorted({pod.spec.scheduler_name for pod in pods})]
    for profile in profiles:
        wanted = nodes_to_find(size, profile.percentage or 0)
        if wanted < size and profile.percentage is None:
            yield (
                f"all {size} nodes were scored; by default kube-scheduler samples {wanted} feasible ones "
                "(percentageOfNodesToScore), so it may pick another feasible node"
            )
        elif wanted < size:
            yield (
                f"percentageOfNodesToScore is set, so only {wanted} feasible nodes of {size} were scored; "
                "which ones kube-scheduler samples depends on the pods before"
            )
        sought = candidates_sampled(profile, size)
        if any(each.preemption and each.preemption.candidate_count > sought for each in placements):
            yield (
                f"preemption tried every node; kube-scheduler samples up to {sought} candidates "
                "at random, so it may pick another"
            )


def candidates_sampled(profile: Profile, nodes: int) -> int:
    """The most nodes on which kube-scheduler would try preemption."""
    if (plugin := profile.plugins.get(DefaultPreemption.name)) is None:
        return nodes
    share: int = nodes * plugin.args.min_candidate_nodes_percentage // 100
    return max(share, int(plugin.args.min_candidate_nodes_absolute))


def _autoscaler(state: ClusterState) -> str | None:
    """Hosted clusters hide the autoscaler's pods, so the marks that it leaves on nodes count too."""
    node_keys = state.nodes.memo.get("keys on nodes", lambda: _keys_on_nodes(state.nodes))
    catalog = state.catalog
    deployments = catalog.derived(
        "deployment names", (Deployment,), lambda: " ".join(each.name for each in catalog.all(Deployment))
    )
    for program, words in _AUTOSCALERS.items():
        names = [prefix + program for prefix in _CLOUD_PREFIXES]
        labels = product(_NAME_LABELS, names)
        pods = (entry for label in labels for entry in state.pod_index.entries_at(("label", *label)))
        if (
            any(key.startswith(f"{program}.") for key in node_keys)
            or program in deployments
            or any(isinstance(entry, PodIdentity) for entry in pods)
        ):
            return words
    by_taint = any(key.endswith(("ByClusterAutoscaler", "OfClusterAutoscaler")) for key in node_keys)
    return _AUTOSCALERS["cluster-autoscaler"] if by_taint else None


def _keys_on_nodes(table: NodeTable) -> set[str]:
    nodes = [info.node for info in table.infos]
    keys = {key for node in nodes for key in (*node.metadata.labels, *node.metadata.annotations)}
    return keys | {taint.key for node in nodes for taint in node.spec.taints}


def _about_jobs(catalog: Catalog, pods: Sequence[Pod]) -> list[str]:
    any_queues = catalog.count(LocalQueue) > 0
    found: dict[str, list[str]] = {}
    for pod in pods:
        if any_queues or pod.metadata.annotations or marks.job_of(pod):
            for remark in _remarks(catalog, pod):
                found.setdefault(remark, []).append(pod.key)
    return [f"{remark} {some(keys)}" for remark, keys in found.items()]


def _unknown_levels(state: ClusterState, pods: Sequence[Pod]) -> Iterator[str]:
    """A required level that is unknown refuses the job. A preferred one would be ignored silently."""
    asking = ((pod.metadata.annotations.get(key), pod) for pod in pods for key in marks.PREFERRED_TOPOLOGY)
    by_level = grouped((level, pod.key) for level, pod in asking if level and not level.isdecimal())
    for level, keys in by_level.items():
        if not knows_level(state, level):
            yield f"no node has the preferred topology level {level}, so it has no effect on {some(keys)}"


def _remarks(catalog: Catalog, pod: Pod) -> Iterator[str]:
    """The pods' names are added to the end of each."""
    labels, annotations, queue = pod.metadata.labels, pod.metadata.annotations, marks.local_queue_of(pod)
    job = _job_of(catalog, pod)
    for key in sorted(_UNHONOURED.intersection([*annotations, *(job.metadata.annotations if job else ())])):
        yield f"{key} is not honoured for"
    for key in (*marks.REQUIRED_TOPOLOGY, *marks.PREFERRED_TOPOLOGY):
        if job and key in job.metadata.annotations and key not in annotations:
            yield f"{key} belongs on the pod template, not on the Job, so it has no effect on"
    if (queue or marks.uses_volcano(pod)) and share_of(annotations):
        yield "GPU shares count against no queue's quota or share:"
    if (minimum := annotations.get(marks.VOLCANO_MINIMUM)) is not None and as_int64(minimum) is None:
        yield f"{marks.VOLCANO_MINIMUM} is not a number, so there is no gang for"
    if queue and (name := labels.get(marks.KUEUE_PRIORITY)) and not catalog.get(WorkloadPriorityClass, name):
        yield f"there is no WorkloadPriorityClass {name}, so the pods' own priority was used for"
