"""Signs in a cluster's own objects that Stowage may be missing something about the pods in an answer."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.inspection.given_devices import devices_of
from scheduler_core.objects import kueue, membership, pod_groups, policy, storage, topologies, volcano
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.device_claims import uses_devices
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.interrupts import check_interrupt
from scheduler_core.objects.meta import KubeObject, Ref
from scheduler_core.objects.node import Node
from scheduler_core.objects.owners import controller_of, workload_above, workload_of
from scheduler_core.objects.pod import Pod, PodSpec, is_healthy
from scheduler_core.objects.scheduler_messages import is_transient, kind_of_reason, reasons_in
from scheduler_core.objects.selectors import Selector
from scheduler_core.objects.unknowns import Unknown
from scheduler_core.objects.unmodelled import REDACTED, UNMODELLED, UnmodelledField, known_part, unmodelled_in
from scheduler_core.planning.answer import PlacementReport
from scheduler_core.planning.device_gaps import (
    SEARCH_CUT_SHORT,
    FailureDoubts,
    allocation_gaps,
    marked_device_objects,
)
from scheduler_core.planning.question import some
from scheduler_core.state import ClusterState
from scheduler_core.state.index_entries import AffinityTerm
from scheduler_core.state.nodes import BLOCKING_EFFECTS
from scheduler_core.state.pod_info import PodInfo

_Found = Iterator[tuple[KubeObject, UnmodelledField]]
_SCANNED_KINDS: tuple[type[KubeObject], ...] = (
    policy.LimitRange,
    policy.ResourceQuota,
    policy.PodDisruptionBudget,
    policy.PriorityClass,
    policy.RuntimeClass,
    storage.CSIStorageCapacity,
    kueue.ResourceFlavor,
    kueue.Cohort,
    kueue.ClusterQueue,
    kueue.LocalQueue,
    volcano.VolcanoQueue,
    volcano.VolcanoGroup,
    topologies.HyperNode,
    pod_groups.UpstreamGroup,
)
"""The kinds that a pod does not lead to by a simple look-up. Their marked objects are listed once."""


def contradictions(placements: Iterable[PlacementReport]) -> list[str]:
    """Warnings for the pending pods of which the cluster's own scheduler says something else.

    Call it only if the pods were tried on the cluster as it is: after a change, the two may well differ.
    """
    found = []
    for placement in placements:
        pod = placement.subject
        if pod and (said := pod.status.scheduler_message) and (ours := _other_opinion(pod, placement)):
            found.append(((ours, said), pod.key))
    return [
        f'the cluster\'s scheduler disagrees about {some(keys)}: here {ours}, but it says "{said}". '
        "The input may be stale or incomplete, or that scheduler may be set up differently (--config)"
        for (ours, said), keys in grouped(found).items()
    ]


def _other_opinion(pod: Pod, placement: PlacementReport) -> str:
    if is_transient(pod.status.scheduler_message):
        return ""
    if placement.outcome == "unschedulable":
        ours, theirs = (
            set(map(kind_of_reason, reasons_in(each)))
            for each in (placement.message, pod.status.scheduler_message)
        )
        return "it is unschedulable for other reasons" if ours and theirs - ours else ""
    if placement.outcome == "gated" or pod.status.nominated_node_name:  # It only waits for its victims.
        return ""
    return "it fits" if placement.outcome == "scheduled" else "it fits by preemption"


def unmodelled_fields(
    before: ClusterState,
    after: ClusterState,
    placements: Sequence[PlacementReport],
    rolled_out: Iterable[str] = (),
    *,
    new_taints: bool = True,
) -> list[Unknown]:
    """The newer or redacted values in stored objects that could change what becomes of these pods.

    `before` and `after` are the states that the question began and ended with. `rolled_out` names the
    workloads that were updated, such as "Deployment shop/web". `new_taints` looks at every node.
    """
    finder = _FieldFinder(before, after)
    found = [each for report in placements for each in finder.about(report, [report.node or ""])]
    found += finder.about_new_taints() if new_taints else ()
    for name in rolled_out:
        kind, _, key = name.partition(" ")
        for state in (before, after):
            found += _fields(state.catalog.find(Ref(kind, key)), "rollout")
    placed = ((each.subject, [each.node]) for each in placements if each.subject and each.node)
    given = [device for each in placements for device in each.claimed_devices]
    return [
        *_as_unknowns(after.catalog, found),
        *_unlabelled_new_nodes(before, after, placed),
        *allocation_gaps(before, after.catalog, given),
        *([SEARCH_CUT_SHORT] if any(each.timed_out for each in placements) else ()),
    ]


def doubted_failures(
    before: ClusterState, after: ClusterState, scheduler: Scheduler, placements: Iterable[PlacementReport]
) -> dict[str, list[Unknown]]:
    """By pod, the unknowns that may be all that keeps it from a node. It is then not known to fail."""
    catalog, doubts, found = after.catalog, FailureDoubts(before.catalog, after, scheduler), {}
    for report in placements:
        if report.outcome == "unschedulable" and (pod := report.subject) and uses_devices(catalog, pod):
            check_interrupt()
            marks = [
                each for obj in marked_device_objects(catalog, pod, ()) for each in _fields(obj, "placing")
            ]
            unknowns = [*doubts.about(pod, report.message), *_as_unknowns(catalog, marks)]
            if unknowns and doubts.fits_otherwise(pod):
                found[report.pod] = unknowns
    return found


def unmodelled_fields_of_replicas(
    before: ClusterState, after: ClusterState, samples: Sequence[Pod], nodes: Collection[str]
) -> list[Unknown]:
    """The same for pods like the samples, which were placed on these nodes."""
    finder = _FieldFinder(before, after)
    reports = (PlacementReport.of(pod, "scheduled") for pod in samples)
    found = [each for report in reports for each in finder.about(report, nodes)]
    placed = ((pod, nodes) for pod in samples)
    claims = (
        each for each in after.catalog.all(ResourceClaim) if before.get(ResourceClaim, each.key) is not each
    )
    given = [device for each in claims for device in devices_of(after.catalog, each)]
    return [
        *_as_unknowns(after.catalog, found),
        *_unlabelled_new_nodes(before, after, placed),
        *allocation_gaps(before, after.catalog, given),
    ]


def _unlabelled_new_nodes(
    before: ClusterState, after: ClusterState, placed: Iterable[tuple[Pod, Collection[str]]]
) -> list[Unknown]:
    """Anti-affinity lets any number of pods onto a node without its label. A real node would have it."""
    old, found = before.nodes, dict[tuple[str, str], None]()
    for pod, names in placed if old.size else ():
        new = [node for name in names if name not in old.row_of and (node := after.get(Node, name))]
        for key in (each.topology_key for each in pod.spec.affinity.pod_anti_affinity.required):
            if any(key not in node.metadata.labels for node in new) and old.domains(key).present.all():
                found[str(workload_of(after.catalog, pod) or pod.ref), key] = None
    why = "its anti-affinity is by the label {}, which every node has but the new ones; give them that label"
    return [Unknown("unmodelled-field", subject, why.format(key)) for subject, key in found]


def _as_unknowns(catalog: Catalog, found: list[tuple[KubeObject, UnmodelledField]]) -> list[Unknown]:
    """Replicas share their workload's fields, so it is named once in place of each of them."""
    first: dict[tuple[Ref, str, str], UnmodelledField] = {}
    for obj, field in found:
        subject = workload_of(catalog, obj) if isinstance(obj, Pod) else workload_above(obj)
        first.setdefault((subject or obj.ref, field.path.rpartition(".")[2], field.value), field)
    return [Unknown("unmodelled-field", str(key[0]), _message(field)) for key, field in first.items()]


def _message(field: UnmodelledField) -> str:
    if field.value == REDACTED:
        return f"{field.path} is redacted, and could change the answer; supply a dump that has the real value"
    what = f"is `{field.value}`, which is" if field.value else "is a field that is"
    return (
        f"{field.path} {what} newer than Stowage knows, and could change the answer; "
        "check that it does not stand in the way, then pass --accept unmodelled-field"
    )


def _fields(obj: KubeObject | None, *occasions: str) -> _Found:
    if obj is not None:
        yield from ((obj, each) for each in unmodelled_in(obj) if each.matters_at in occasions)


def _marked(catalog: Catalog) -> list[KubeObject]:
    return catalog.derived(
        "objects with unmodelled fields",
        _SCANNED_KINDS,
        lambda: [obj for kind in _SCANNED_KINDS for obj in catalog.all(kind) if unmodelled_in(obj)],
        reads_status=False,
    )


class _FieldFinder:
    """Follows a pod to the marked objects that bear on it."""

    def __init__(self, before: ClusterState, after: ClusterState) -> None:
        self._before = before
        self._after = after
        self._marked = _marked(after.catalog)
        self._has_marked_terms = bool(after.pod_index.entries_at(UNMODELLED))
        self._rules: dict[int, tuple[PodSpec, list[str], list[str]]] = {}
        """By the id of a spec, which replicas share."""
        self._owners: dict[Ref | None, list[KubeObject]] = {}

    def about(self, placement: PlacementReport, node_names: Iterable[str]) -> _Found:
        check_interrupt()
        if (pod := placement.subject) is None:
            return
        nodes = [node for name in node_names if (node := self._after.get(Node, name))]
        evicted = self._before.get(Pod, placement.pod) if placement.evicted_from else None
        others = [each for each in self._marked if _applies(self._after.catalog, each, pod)]
        for obj in filter(unmodelled_in, (*self._owners_of(pod), pod, *filter(None, [evicted]), *others)):
            yield from _fields(obj, *self._occasions(placement, evicted))
            yield from _tolerations_used(obj, nodes)
        if pod.spec.volumes:
            yield from self._about_volumes(pod)
        if placement.claimed_devices or pod.spec.resource_claims:
            for obj in marked_device_objects(self._after.catalog, pod, placement.claimed_devices):
                yield from _fields(obj, "placing")
        yield from self._redactions(pod, nodes)
        if self._has_marked_terms:
            yield from self._about_neighbours(pod, nodes)
        for node in filter(unmodelled_in, nodes):
            yield from _taints_met(pod, node)

    def _occasions(self, placement: PlacementReport, evicted: Pod | None) -> list[str]:
        stored = self._before.get(Pod, placement.pod)
        happens = {
            "placing": True,
            "creation": stored is None or not stored.pending,
            "preemption": placement.outcome != "scheduled",
            "eviction": evicted is not None,
            "unready-eviction": evicted is not None and not is_healthy(evicted),
        }
        return [name for name, is_so in happens.items() if is_so]

    def about_new_taints(self) -> _Found:
        """A pod that stays on a newly tainted node may owe that to a stand-in."""
        if self._before.catalog.version(Node) == self._after.catalog.version(Node):
            return
        for node in (info.node for info in self._after.nodes.infos):
            if node.spec.taints and (old := self._before.get(Node, node.key)) and old is not node:
                new = [each for each in node.spec.taints if each not in old.spec.taints]
                keys = {each.key for each in new if each.effect == "NoExecute"}
                for info in self._after.node_pods(node.name).pods if keys else ():
                    yield from (each for each in _fields(info.pod, "taint") if each[1].taint_key in keys)

    def _owners_of(self, pod: Pod) -> list[KubeObject]:
        """Also as they were: a value that others set outlives a manifest, though its mark does not."""
        if (owner := controller_of(pod)) not in self._owners:
            refs = filter(None, (workload_of(self._after.catalog, pod), owner))
            found = (state.catalog.find(ref) for ref in refs for state in (self._before, self._after))
            self._owners[owner] = list(filter(None, found))
        return self._owners[owner]

    def _redactions(self, pod: Pod, nodes: list[Node]) -> _Found:
        """Values that were different are all the same once they are redacted."""
        if id(spec := pod.spec) not in self._rules:
            keys = [each.topology_key for each in spec.affinity.pod_terms]
            keys += [each.topology_key for each in spec.topology_spread_constraints]
            self._rules[id(spec)] = spec, _redacted_rules(spec), keys
        _, redacted, keys = self._rules[id(spec)]
        for name in redacted:
            yield pod, UnmodelledField(f"spec.{name}", REDACTED)
        for key in keys:
            if node := next((each for each in nodes if REDACTED in each.metadata.labels.get(key, "")), None):
                yield node, UnmodelledField(f"metadata.labels.{key}", REDACTED)

    def _about_volumes(self, pod: Pod) -> _Found:
        for name in filter(None, (each.claim_name(pod.name) for each in pod.spec.volumes)):
            key = f"{pod.namespace}/{name}"
            if (claim := self._after.get(storage.PersistentVolumeClaim, key)) is None:
                continue
            earlier = self._before.get(storage.PersistentVolumeClaim, key)
            occasions = ["placing"] if earlier and earlier.bound else ["placing", "binding"]
            capacities = (each for each in self._marked if isinstance(each, storage.CSIStorageCapacity))
            for obj in (
                claim,
                self._after.get(storage.PersistentVolume, claim.spec.volume_name),
                self._after.get(storage.StorageClass, claim.storage_class),
                *(each for each in capacities if each.storage_class_name == claim.storage_class),
            ):
                yield from _fields(obj, *occasions)

    def _about_neighbours(self, pod: Pod, nodes: list[Node]) -> _Found:
        """A placed pod's anti-affinity keeps others away too."""
        state, identity = self._after, PodInfo(pod).identity
        for term in (each for key in identity.term_keys for each in state.pod_index.entries_at(key)):
            if not (
                isinstance(term, AffinityTerm) and term.role == "forbidden" and UNMODELLED in term.index_keys
            ):
                continue
            selectors = known_part(term.selector), known_part(term.namespace_selector)
            widest = replace(term, selector=selectors[0], namespace_selector=selectors[1])
            domains = {node.metadata.labels.get(term.topology_key) for node in nodes} - {None}
            if domains and widest.matches(identity, state.namespace_labels(pod.namespace)):
                everywhere = (info.node for info in state.nodes.infos)
                near = (each for each in everywhere if each.metadata.labels.get(term.topology_key) in domains)
                for info in (info for each in near for info in state.node_pods(each.name).pods):
                    if term in info.shape.terms:
                        yield from _fields(info.pod, "placing")


def _applies(catalog: Catalog, obj: KubeObject, pod: Pod) -> bool:
    if obj.namespaced and obj.namespace != pod.namespace:
        return False
    match obj:
        case policy.PodDisruptionBudget():
            return known_part(Selector.of(obj.spec.selector)).matches(pod.metadata.labels)
        case policy.PriorityClass():
            return obj.name == pod.spec.priority_class_name
        case policy.RuntimeClass():
            return obj.name == pod.spec.runtime_class_name
        case kueue.LocalQueue():
            return obj.name == membership.local_queue_of(pod)
        case kueue.ClusterQueue():
            queue = catalog.get(kueue.LocalQueue, f"{pod.namespace}/{membership.local_queue_of(pod)}")
            return queue is not None and queue.spec.cluster_queue == obj.name
        case kueue.ResourceFlavor() | kueue.Cohort():
            return bool(membership.local_queue_of(pod))
        case volcano.VolcanoQueue() | topologies.HyperNode():
            return membership.uses_volcano(pod)
        case volcano.VolcanoGroup() | pod_groups.UpstreamGroup():
            return (job := membership.job_of(pod)) is not None and job.name == obj.name
    return isinstance(obj, policy.LimitRange | policy.ResourceQuota)


def _tolerations_used(obj: KubeObject, nodes: list[Node]) -> _Found:
    keys = {each.key for node in nodes for each in node.spec.taints if each.effect in BLOCKING_EFFECTS}
    return (each for each in _fields(obj, "taint") if keys and each[1].taint_key in ("", *keys))


def _taints_met(pod: Pod, node: Node) -> _Found:
    """Only a toleration of any effect and any value is sure to cover a taint of a newer kind."""
    for _, field in _fields(node, "taint"):
        blanket = (each for each in pod.spec.tolerations if each.operator == "Exists" and not each.effect)
        if not any(each.key in ("", field.taint_key) for each in blanket):
            yield node, field


def _redacted_rules(spec: PodSpec) -> list[str]:
    rules = {
        "nodeSelector": spec.node_selector,
        "affinity": spec.affinity,
        "tolerations": spec.tolerations,
        "topologySpreadConstraints": spec.topology_spread_constraints,
    }
    return [name for name, rule in rules.items() if _is_redacted(rule)] if _is_redacted(rules) else []


def _is_redacted(value: object) -> bool:
    return REDACTED.encode() in msgspec.json.encode(value)
