"""What is not known about a cluster's devices, and could change what becomes of the pods that claim them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from scheduler_core.controllers.origin import is_dumped
from scheduler_core.framework.decision import Decision
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.inspection.given_devices import GivenDevice
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.cluster_version import API_SERVER, KubernetesVersion, release_of
from scheduler_core.objects.custom import UnlistedKind, UnlistedKindSpec
from scheduler_core.objects.device_claims import (
    CLAIMS_UNCHECKED,
    POD_CLAIM_NAME,
    entries_of,
    missing_claims,
    missing_classes,
)
from scheduler_core.objects.devices import (
    DEVICE_KINDS,
    DeviceClass,
    DeviceId,
    DeviceTaintRule,
    ResourceClaim,
    ResourceClaimTemplate,
    ResourceSlice,
)
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.meta import KubeObject, ObjectMeta
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.policy import Namespace
from scheduler_core.objects.unknowns import Unknown, UnknownCode
from scheduler_core.objects.unmodelled import unmodelled_in
from scheduler_core.planning.question import some
from scheduler_core.planning.selector_gaps import unsupported_selectors
from scheduler_core.plugins.dynamic_resources import DynamicResources
from scheduler_core.plugins.dynamic_resources.extended import claimed_resources
from scheduler_core.plugins.dynamic_resources.plan import DeviceVerdict
from scheduler_core.state import ClusterState
from scheduler_core.state.devices import OfferedDevice, inventory

_FEW_NAMESPACES = 3
_GATE = "DynamicResourceAllocation"
_DUMP_THEM = "add deviceclasses, resourceslices, resourceclaims and resourceclaimtemplates to the dump"
_TIMED_OUT, _UNSUPPORTED = (
    DynamicResources.rejections[code - 1].messages[0]
    for code in (DeviceVerdict.TIMED_OUT, DeviceVerdict.UNSUPPORTED)
)
SEARCH_CUT_SHORT = Unknown(
    "unmodelled-field",
    ResourceClaim.kind_id,
    "the search for devices ran out of its budget on some nodes, and kube-scheduler's may end otherwise; "
    "ask for fewer devices, or narrow the selectors",
)


def unchecked_claims(catalog: Catalog, given: Iterable[KubeObject] = ()) -> UnlistedKind | None:
    """A record that makes pods be placed without their claims, if the input lacks the cluster's devices.

    Otherwise every pod with a claim would fail, and hide what can be known. `given` are the manifests.
    """
    if (
        catalog.has(ResourceSlice)
        or catalog.has(ResourceClaim)
        or any(type(o) is ResourceSlice for o in given)
    ):
        return None
    if gap := _unlisted(catalog, ResourceSlice):
        why = f"ResourceSlice {gap.reason}"
    elif holders := [pod.key for pod in _hidden_holders(catalog) if is_dumped(pod)]:
        why = f"the input has no devices or claims, though {some(holders)} run with claims; {_DUMP_THEM}"
    else:
        return None
    gap = UnlistedKindSpec(ResourceClaim.kind_id, "", f"no device is checked: {why}")
    return UnlistedKind(ObjectMeta(name=CLAIMS_UNCHECKED), gap)


def claim_gaps(catalog: Catalog, pods: Sequence[Pod]) -> list[Unknown]:
    """What is unknown about these pods' devices, wherever they go."""
    release, claiming = release_of(catalog), [pod for pod in pods if pod.spec.resource_claims]
    # A pod with no claim gets devices too, if a class provides one of its extended resources.
    users = pods if release.has("DRAExtendedResource") and catalog.has(DeviceClass) else claiming
    if not users or catalog.get(UnlistedKind, CLAIMS_UNCHECKED):
        return []
    if not release.has(_GATE):
        message = (
            f"{_GATE} is off by default in Kubernetes {release}, so the claims of {_names(claiming)} are "
            f"ignored; if the cluster has it on, give --feature-gates {_GATE}=true"
        )
        return [] if _GATE in dict(release.overrides) else [_about_claims("unmodelled-field", message)]
    found = []
    if bare := [pod for pod in claiming if _has_unnamed_claims(pod)]:
        message = (
            f"an earlier Stowage kept only the names of the claims of {_names(bare)}, so no device is "
            "checked; import or apply them again"
        )
        found.append(_about_claims("unmodelled-field", message))
    if len(bare) < len(claiming) and _may_lack_all_kinds(catalog):
        message = (
            "the dump has no DeviceClass, ResourceSlice or claim, and kubectl does not record whether it was "
            f"asked for them; {_DUMP_THEM}, or accept ResourceClaim if the cluster has none"
        )
        found.append(_about_claims("unlisted-kind", message))
    return [*found, *_selector_gaps(catalog, users)]


def search_timed_out(decision: Decision) -> bool:
    """Whether that is why some node was passed over."""
    stages = decision.verdicts.stages if decision.verdicts else ()
    return any(
        each.plugin == DynamicResources.name and (each.codes == DeviceVerdict.TIMED_OUT).any()
        for each in stages
    )


def allocation_gaps(state: ClusterState, after: Catalog, given: Collection[GivenDevice]) -> Iterator[Unknown]:
    """Why the devices that an answer gives out may not be had. `state` is the one that it began with."""
    if not given:
        return
    offered, held = _offered(after), state.allocated.holders
    new = [offered[each.id] for each in given if each.id in offered and not held(each.id)]
    nodes = {each.reach.node_name for each in new}
    # A device on the network may be held from any node.
    holders = [
        pod.key
        for pod in ((*_hidden_holders(state.catalog), *_extended_holders(state, nodes)) if new else ())
        if ("" in nodes or pod.spec.node_name in nodes) and after.get(Pod, pod.key) is pod
    ]
    if holders:
        message = (
            f"the input lacks the claims of {some(holders)}, which may hold devices that the answer gives "
            "out; dump the resourceclaims of all namespaces"
        )
        yield _about_claims("unlisted-kind", message)
    if new and (namespace := _only_namespace(state.catalog)):
        message = (
            f"the dump seems to be of namespace {namespace} alone, and other namespaces' claims may hold "
            "devices that the answer gives out; dump all namespaces, with -A"
        )
        yield _about_claims("unlisted-kind", message)
    if release_of(after).has("DRADeviceBindingConditions"):
        awaited = grouped(
            (device.binding_conditions, str(id_)) for id_, device, _ in new if device.binding_conditions
        )
        for conditions, names in awaited.items():
            message = (
                f"the driver must report {' and '.join(conditions)} of {some(sorted(set(names)))} before "
                "a pod is bound, and may fail to; accept ResourceClaim to assume that it does"
            )
            yield _about_claims("unmodelled-field", message)


def marked_device_objects(catalog: Catalog, pod: Pod, given: Collection[GivenDevice]) -> list[KubeObject]:
    """The objects with unmodelled fields that bear on a pod's claims. Without devices, any slice does."""
    kinds = (DeviceClass, ResourceSlice, DeviceTaintRule)
    marked = catalog.derived(
        "marked device objects",
        kinds,
        lambda: [o for kind in kinds for o in catalog.all(kind) if unmodelled_in(o)],
    )
    sources = list(entries_of(catalog, pod))
    own: list[KubeObject] = [
        obj for each in sources if (obj := each.named or each.claim) and unmodelled_in(obj)
    ]
    if not marked:
        return own
    classes = {each.device_class_name for source in sources for _, each in source.spec.alternatives}
    pools = {(each.driver, each.pool) for each in given}

    def bears(obj: KubeObject) -> bool:
        if isinstance(obj, ResourceSlice):
            return not pools or (obj.spec.driver, obj.spec.pool.name) in pools
        return obj.name in classes or not (sources and isinstance(obj, DeviceClass))

    return own + list(filter(bears, marked))


class FailureDoubts:
    """Looks for signs that a claim fails only on what Stowage lacks."""

    def __init__(self, before: Catalog, state: ClusterState, scheduler: Scheduler) -> None:
        self._before = before
        self._state = state
        self._scheduler = scheduler

    def about(self, pod: Pod, message: str) -> Iterator[Unknown]:
        catalog = self._state.catalog
        yield from claim_gaps(catalog, [pod]) if _may_lack_all_kinds(catalog) else ()
        yield from _selector_gaps(catalog, [pod]) if _UNSUPPORTED in message else ()
        yield from [SEARCH_CUT_SHORT] if _TIMED_OUT in message else ()
        absent: set[type[KubeObject]] = {
            ResourceClaim if each.named else each.kind for each in missing_claims(catalog, pod)
        }
        absent |= {DeviceClass} if missing_classes(catalog, pod) else set()
        for kind in [each for each in DEVICE_KINDS if each in absent] or [ResourceSlice]:
            if gap := _unlisted(catalog, kind):
                yield Unknown("unlisted-kind", gap.kind, gap.reason)
            elif sign := self._signs.get(kind):
                why = f"{sign}; add {kind.kind.lower()}{'es' if kind is DeviceClass else 's'} to the dump"
                yield _about_claims("unlisted-kind", why)

    @cached_property
    def _signs(self) -> dict[type[KubeObject], str]:
        """By kind, what shows that the input leaves it out."""
        before, signs = self._before, dict[type[KubeObject], str]()
        dumped = [each for each in before.all(ResourceClaim) if is_dumped(each)]
        allocated = next((each for each in dumped if each.devices), None)
        made = next((each for each in dumped if POD_CLAIM_NAME in each.metadata.annotations), None)
        for kind, claim, fact in (
            (ResourceSlice, allocated, "has devices"),
            (DeviceClass, allocated, "has devices"),
            (ResourceClaimTemplate, made, "was made from one"),
        ):
            if claim and not before.has(kind):
                signs[kind] = f"the input has no {kind.kind}, though claim {claim.key} {fact}"
        if holders := [pod.key for pod in _hidden_holders(before) if is_dumped(pod)]:
            sign = f"the input lacks the claims of {some(holders)}, and so may lack others"
            signs[ResourceClaim] = sign
            if not before.has(ResourceClaimTemplate):
                signs[ResourceClaimTemplate] = sign
        return signs

    def fits_otherwise(self, pod: Pod) -> bool:
        """Whether some node would take the pod if it claimed nothing."""
        bare = replace(pod, spec=replace(pod.spec, resource_claims=()))
        profile = self._scheduler.profile_named(pod.spec.scheduler_name)
        decision = self._scheduler.fresh().decide(self._state, bare, profile, preempt=False)
        # What is left may be its extended resources. Their filter runs last.
        return decision.outcome in ("scheduled", "error") or DynamicResources.name in decision.rejected_by


def _selector_gaps(catalog: Catalog, pods: Iterable[Pod]) -> list[Unknown]:
    return [_about_claims("unmodelled-field", each) for each in unsupported_selectors(catalog, pods)]


def _about_claims(code: UnknownCode, message: str) -> Unknown:
    """They share one subject, so that `--accept ResourceClaim` takes them all."""
    return Unknown(code, ResourceClaim.kind_id, message)


def _names(pods: Sequence[Pod]) -> str:
    return some([pod.key for pod in pods])


def _has_unnamed_claims(pod: Pod) -> bool:
    """Whether it was stored in format 1, which did not keep what its entries name."""
    return not all(each.source_name for each in pod.spec.resource_claims)


def _unlisted(catalog: Catalog, kind: type[KubeObject]) -> UnlistedKindSpec | None:
    gaps = (each.spec for each in catalog.all(UnlistedKind))
    return next((each for each in gaps if (each.kind, each.key) == (kind.kind_id, "")), None)


def _may_lack_all_kinds(catalog: Catalog) -> bool:
    """A snapshot or a mirror has its server's version, and has asked for every kind."""
    if catalog.has(DeviceClass) or catalog.has(ResourceSlice) or catalog.get(KubernetesVersion, API_SERVER):
        return False
    kinds = (Node, ResourceClaim, ResourceClaimTemplate)

    def build() -> bool:
        nodes, *others = (any(map(is_dumped, catalog.all(kind))) for kind in kinds)
        return nodes and not any(others)

    return catalog.derived("dump without devices", kinds, build, reads_status=False)


def _only_namespace(catalog: Catalog) -> str:
    """For a dump that lists several teams' namespaces, but has the pods of one and none of the system's."""

    def find() -> str:
        listed = [each.name for each in catalog.all(Namespace) if is_dumped(each)]
        if "kube-system" not in listed or catalog.all(Pod, "kube-system"):
            return ""
        teams = [name for name in listed if not name.startswith("kube-")]
        used = [name for name in teams if any(map(is_dumped, catalog.all(Pod, name)))]
        # With fewer, it may as well be all of a small test cluster.
        return used[0] if len(used) == 1 and len(teams) > _FEW_NAMESPACES else ""

    return catalog.derived("only namespace", (Namespace, Pod), find)


def _hidden_holders(catalog: Catalog) -> list[Pod]:
    """The running pods whose claims are absent. Kubernetes does not let a claim in use be deleted."""

    def is_hidden(pod: Pod) -> bool:
        if not pod.spec.node_name or pod.status.phase == "Pending" or pod.finished:
            return False
        return _has_unnamed_claims(pod) or bool(missing_claims(catalog, pod))

    kinds = (Pod, ResourceClaim, UnlistedKind)
    return catalog.derived("hidden holders", kinds, lambda: list(filter(is_hidden, catalog.claiming_pods())))


def _extended_holders(state: ClusterState, nodes: Iterable[str]) -> Iterator[Pod]:
    """In a dump with no claim at all, the pods on these nodes whose extended resources come from devices."""
    catalog, release = state.catalog, release_of(state.catalog)
    if not release.has("DRAExtendedResource") or any(map(is_dumped, catalog.all(ResourceClaim))):
        return
    for name in sorted(state.nodes.row_of.keys() & nodes):
        reported = state.nodes.infos[state.nodes.row_of[name]].allocatable
        for info in (each for each in state.node_pods(name).pods if is_dumped(each.pod)):
            if not all(map(reported.get, claimed_resources(catalog, info, release))):
                yield info.pod


def _offered(catalog: Catalog) -> dict[DeviceId, OfferedDevice]:
    def build() -> dict[DeviceId, OfferedDevice]:
        return {each.id: each for pool in inventory(catalog).pools for each in pool.devices}

    return catalog.derived("offered devices", (ResourceSlice,), build)
