"""Why a displaced pod finds no node, in an operator's words. No filter is run again for it."""

from collections.abc import Iterator

import numpy as np

from scheduler_core.controllers.evictions import OUT_OF_SERVICE
from scheduler_core.inspection.causes import without_preemption
from scheduler_core.objects import device_claims
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.node import BETA_ZONE, HOSTNAME, REGION, ZONE
from scheduler_core.objects.pod import Pod, PodAffinityTerm
from scheduler_core.objects.selectors import NodeSelector, NodeSelectorRequirement, NodeSelectorTerm
from scheduler_core.objects.storage import PersistentVolume
from scheduler_core.planning.answer import PlacementReport
from scheduler_core.planning.question import some
from scheduler_core.plugins.claims import claims_of
from scheduler_core.plugins.dynamic_resources import DynamicResources
from scheduler_core.plugins.dynamic_resources.plan import DeviceVerdict
from scheduler_core.state import ClusterState

_DOMAINS = {ZONE: "zone", BETA_ZONE: "zone", REGION: "region", HOSTNAME: "node"}
_ROOM = "NodeResourcesFit"
_NO_DEVICES = DynamicResources.rejections[DeviceVerdict.NO_DEVICES - 1].messages[0]
# In the default order of the filters. Each node is rejected by the first that fails on it.
_FILTERS = (
    "NodeUnschedulable",
    "TaintToleration",
    "NodeAffinity",
    "NodePorts",
    _ROOM,
    "VolumeRestrictions",
    "NodeVolumeLimits",
    "VolumeBinding",
    "VolumeZone",
    "PodTopologySpread",
    "InterPodAffinity",
    "DynamicResources",
    "GPUDevices",
    "NetworkTopology",
)
_LACKS = {
    "NodeUnschedulable": "is schedulable",
    "TaintToleration": "is free of taints that it does not tolerate",
    "NodeAffinity": "matches its node selector or affinity",
    "NodePorts": "has its host port free",
    _ROOM: "has room",
    "VolumeRestrictions": "may use its volume, which another pod holds",
    "NodeVolumeLimits": "can attach another volume",
    "VolumeBinding": "can reach its volume",
    "VolumeZone": "can reach its volume",
    "DynamicResources": "has free devices for its claims",
    "GPUDevices": "has GPUs that suit it",
    "NetworkTopology": "meets its network rules",
}


class UnplacedReasons:
    """Words for the pods that are left without a node. It is valid until the nodes change."""

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._out_of_reach: dict[NodeSelector, list[str] | None] = {}

    def of(self, report: PlacementReport) -> str:
        """The filter that the nodes nearest to fitting failed, or else the scheduler's own message."""
        pod, rejected_by = report.subject, report.rejected_by
        if pod and (reason := self.of_ties(pod)):
            return reason
        if pod is None or not rejected_by or not rejected_by.issubset(_FILTERS):
            return without_preemption(report.message)
        last, rows = max(rejected_by, key=_FILTERS.index), range(self._state.nodes.size)
        if last in ("NodeUnschedulable", "TaintToleration") and not any(map(self._is_left, rows)):
            return "no node is left"
        if last == DynamicResources.name and _NO_DEVICES not in report.message:
            return without_preemption(report.message)  # A claim is missing, or is allocated elsewhere.
        nodes = "node that is left"
        if last != _ROOM and _ROOM in rejected_by:
            nodes = "node with room"
        elif last == _ROOM and "NodeAffinity" in rejected_by:
            nodes = "node that is left and matches its node selector or affinity"
        if last in _LACKS:
            return f"no {nodes} {_LACKS[last]}"
        return f"{_spread(pod) if last == 'PodTopologySpread' else _affinity(pod)} rules out every {nodes}"

    def of_ties(self, pod: Pod) -> str:
        """Empty unless a volume or a reserved claim ties the pod to nodes that are lost or drained."""
        for volume, reach in self._reaches(pod):
            if (names := self._if_out_of_reach(reach)) is not None:
                return self._volume_reason(volume, reach, names)
        for claim in device_claims.claims_of(self._state.catalog, pod):
            selector = claim.status.allocation and claim.status.allocation.node_selector
            if (
                selector
                and claim.status.reserved_for
                and (names := self._if_out_of_reach(selector)) is not None
            ):
                return self._claim_reason(claim, names)
        return ""

    def _if_out_of_reach(self, reach: NodeSelector) -> list[str] | None:
        """The nodes that match, or None if one of them is still in service."""
        if reach not in self._out_of_reach:
            rows = np.flatnonzero(self._state.nodes.matching(reach)).tolist()
            gone = not any(map(self._is_left, rows))
            self._out_of_reach[reach] = [self._state.nodes.names[row] for row in rows] if gone else None
        return self._out_of_reach[reach]

    def _how_gone(self, names: list[str]) -> str:
        table = self._state.nodes
        return "drained" if any(table.node(table.row_of[name]).ready for name in names) else "lost"

    def _claim_reason(self, claim: ResourceClaim, names: list[str]) -> str:
        how, holders = self._how_gone(names), some([each.name for each in claim.status.reserved_for])
        where = f"the {how} node {names[0]}" if len(names) == 1 else f"{how} nodes"
        until = f" until the node is deleted or tainted {OUT_OF_SERVICE}" if how == "lost" and names else ""
        return f"its ResourceClaim {claim.name} ties it to {where}, and stays reserved for {holders}{until}"

    def _is_left(self, row: int) -> bool:
        node = self._state.nodes.node(row)
        return node.ready and not node.spec.unschedulable

    def _reaches(self, pod: Pod) -> Iterator[tuple[str, NodeSelector]]:
        for _, _, claim in claims_of(self._state.catalog, pod):
            volume = self._state.get(PersistentVolume, claim.spec.volume_name) if claim else None
            if volume is None:
                continue
            labels = volume.metadata.labels
            if required := volume.spec.node_affinity.required:
                yield volume.name, required
            elif zones := labels.get(ZONE) or labels.get(BETA_ZONE):
                wanted = (
                    NodeSelectorRequirement(key, "In", tuple(zones.split("__"))) for key in (ZONE, BETA_ZONE)
                )
                yield volume.name, NodeSelector(tuple(NodeSelectorTerm((each,)) for each in wanted))

    def _volume_reason(self, volume: str, reach: NodeSelector, names: list[str]) -> str:
        how = self._how_gone(names)
        conditions = [each for term in reach.node_selector_terms for each in term.match_expressions]
        # Each CSI driver has its own label for the zone.
        zones = [each for each in conditions if each.operator == "In" and each.key.endswith("zone")]
        if zones and all(each in zones or each.key.endswith("region") for each in conditions):
            listed = ", ".join(dict.fromkeys(value for each in zones for value in each.values))
            return f"its volume is in the {how} zone {listed} ({volume})"
        if len(names) > 1:
            return f"its volume {volume} can be reached only from {how} nodes"
        return f"its volume {volume} can be reached from no other node"


def _spread(pod: Pod) -> str:
    hard = (
        each for each in pod.spec.topology_spread_constraints if each.when_unsatisfiable == "DoNotSchedule"
    )
    domains = " and ".join(dict.fromkeys(_DOMAINS.get(each.topology_key, each.topology_key) for each in hard))
    return f"its hard topology spread by {domains}" if domains else "the default topology spread"


def _affinity(pod: Pod) -> str:
    affinity = pod.spec.affinity
    sides: dict[str, tuple[PodAffinityTerm, ...]] = {
        "affinity": affinity.pod_affinity.required,
        "anti-affinity": affinity.pod_anti_affinity.required,
    }
    own = " or ".join(name for name, terms in sides.items() if terms)
    return f"its required pod {own}" if own else "the anti-affinity of other pods"
