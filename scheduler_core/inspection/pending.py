"""The causes of pending pods: each code in words, and the code for what another scheduler says of its pod."""

import re
from functools import lru_cache

from scheduler_core.framework import causes
from scheduler_core.inspection.causes import without_preemption
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.device_claims import missing_claims
from scheduler_core.objects.devices import DeviceClass
from scheduler_core.objects.membership import KUEUE_GATES
from scheduler_core.objects.pod import DEFAULT_SCHEDULER, Pod
from scheduler_core.state import ClusterState
from scheduler_core.state.pod_info import PodInfo

# kube-scheduler's filters in their order. For each code, its words in any release, and its title.
_UPSTREAM = {
    "NodeUnschedulable": {"NodeUnschedulable": ("were unschedulable", "Nodes are cordoned")},
    "NodeName": {"NodeName": ("the requested node name", "No node has the requested name")},
    "TaintToleration": {"UntoleratedTaint": (r"had (untolerated )?taint", "Nodes had untolerated taints")},
    "NodeAffinity": {
        "NodeNotNamed": ("didn't satisfy plugin", "The nodes that it names are not there"),
        "NodeAffinityConflict": ("affinity terms conflict", "Its node affinity terms conflict"),
        "EnforcedNodeAffinity": ("scheduler-enforced node", "Nodes didn't match the profile's node affinity"),
        "NodeAffinity": (
            "Pod's node affinity|match node selector",
            "Nodes didn't match Pod's node affinity/selector",
        ),
    },
    "NodePorts": {"PortInUse": ("have free ports", "Its host port is in use")},
    "NodeResourcesFit": {
        "TooManyPods": ("Too many pods", "Nodes run as many pods as they may"),
        "SidecarsDisabled": ("SidecarContainers feature is disabled", "Sidecar containers are turned off"),
    },
    "VolumeRestrictions": {
        "DiskConflict": ("no available disk", "Its disk is in use"),
        "ClaimInUse": ("ReadWriteOncePod", "Another pod uses its ReadWriteOncePod claim"),
    },
    "NodeVolumeLimits": {
        "VolumeLimit": ("max volume count", "Nodes can attach no more volumes"),
        "CSIDriverMissing": ("CSI driver is not installed", "Nodes lack its CSI driver"),
    },
    "VolumeBinding": {
        "ClaimNotFound": ('persistentvolumeclaim "', "Its PersistentVolumeClaim is missing"),
        "ClaimUnbound": ("unbound immediate", "Its PersistentVolumeClaim is not bound"),
        "VolumeNodeAffinity": (
            "volume node affinity|PersistentVolume's node affinity",
            "Nodes cannot reach its volume",
        ),
        "NoVolume": ("available persistent volumes", "No PersistentVolume is free for its claim"),
        "NoStorageCapacity": ("enough free storage", "Nodes have too little free storage"),
        "VolumeNotFound": ('non-existent pv|persistentvolume "', "Its PersistentVolume is missing"),
    },
    "VolumeZone": {"VolumeZone": ("available volume zone", "Its volume is in another zone")},
    "PodTopologySpread": {
        "SpreadLabelMissing": ("missing required label", "Nodes lack the label that it spreads over"),
        "SpreadSkew": ("topology spread", "It would break its topology spread"),
    },
    "InterPodAffinity": {
        "ExistingAntiAffinity": ("existing pods anti-affinity", "Other pods' anti-affinity keeps it away"),
        "PodAntiAffinity": ("pod anti-affinity", "Nodes didn't match its pod anti-affinity"),
        "PodAffinity": ("pod affinity", "Nodes didn't match its pod affinity"),
    },
    "DynamicResources": {
        "NoDevices": ("cannot allocate all claims", "Nodes lack free devices that meet its claims"),
        "DevicesElsewhere": (
            "resourceclaim not available",
            "Its claim has devices that the nodes cannot reach",
        ),
        "DeviceSearchTimedOut": ("allocat(e|ing) devices", "The search for devices ran out of time"),
        "InvalidDevicePool": ("invalid resource pools", "A driver has published an invalid pool of devices"),
        "DeviceSelectorUnsupported": ("cannot evaluate a selector", "Stowage cannot evaluate its selector"),
        "ExtendedResourceMissing": (
            "cannot fit resource",
            "Nodes lack an extended resource that it requests",
        ),
        "StaleDeviceClaim": (
            "extended resource claim",
            "The claim for its extended resources is out of date",
        ),
        "DeviceClassNotFound": (r"device class \S+ does not exist", "Its DeviceClass is missing"),
        "DeviceClaimNotFound": (
            r"could not find ResourceClaim|resourceclaim\S* \S+ not found",
            "Its ResourceClaim is missing",
        ),
        "DeviceClaimNotCreated": (
            "ResourceClaim not created yet",
            "No claim has been made from its template",
        ),
        "DeviceClaimTerminating": (
            r"resourceclaim \S+ is being deleted",
            "Its ResourceClaim is being deleted",
        ),
        "DeviceClaimNotOwned": ("was not created for [pP]od", "Its ResourceClaim belongs to another pod"),
        "DeviceClaimInUse": (
            "resourceclaim in use|process of being allocated|node allocatable resource claim",
            "Other pods have its ResourceClaim",
        ),
        "DeviceRequestUnsupported": (
            "has subrequests|unknown request type",
            "Its claim needs a feature gate that is off",
        ),
    },
    "NodeDeclaredFeatures": {
        "FeatureNotDeclared": ("required features|declared features", "Nodes lack a feature that it uses"),
    },
    "Coscheduling": {
        causes.GANG_INCOMPLETE: (
            "enough sibling pods|waiting for minCount pods|pod group .* to appear",
            "Its gang lacks members, or its group",
        ),
    },
}
_TITLES = {
    **{code: title for reasons in _UPSTREAM.values() for code, (_, title) in reasons.items()},
    "TooFewGPUs": "Nodes have too few GPUs to share",
    "GPUMemoryUnknown": "Nodes do not state their GPUs' memory",
    "GPUTooSmall": "GPUs have too little memory",
    "NoGPUShare": "No GPU has its share free",
    "NoWholeGPU": "Too few GPUs are wholly free",
    "NetworkNoPath": "Nodes have no network path to its peers",
    "NetworkLatency": "Nodes are too far from its peers",
    "NetworkBandwidth": "Too little bandwidth is free to its peers",
    "NetworkCost": "Nodes exceed its AppGroup's network cost",
    "NetworkRuleInvalid": "Its network rule is not valid",
    "OutsideDomain": "No node is in its gang's domain",
    "Extender": "An extender turned the nodes away",
    causes.NOT_TRIED: "Not tried yet",
    causes.GATED: "Held by a scheduling gate",
    causes.NO_SCHEDULER: "No scheduler has the name that it asks for",
    causes.NO_NODES: "There are no nodes",
    causes.ERROR: "The scheduler met an error",
    causes.AWAITS_VICTIMS: "Waiting for evicted pods to leave",
    causes.GANG_NO_ROOM: "There is no room for its whole gang",
    causes.GANG_TOPOLOGY: "No node has its gang's topology level",
    causes.NOT_ADMITTED: "Waiting for quota",
    causes.OVER_SHARE: "Its queue is at its limit",
    causes.BEHIND_IN_LINE: "Behind another job in its queue",
    causes.QUEUE_UNUSABLE: "Its queue is missing or takes no jobs",
    causes.OTHER: "Unschedulable for another reason",
}
_TITLES_WITH_SUBJECT = {
    "Insufficient": "Insufficient {}",
    causes.REFUSED: "Refused by the plugin {}",
    causes.NOT_TRIED: "Not tried yet by the scheduler {}",
}
_NEXT_REASON = re.compile(r"[:,] (?=\d+ )")
_COUNT = re.compile(r"\d{1,9}(?= )")
_INSUFFICIENT = re.compile(r"Insufficient ([\w./-]{0,320}\w)")


def title_of(code: str) -> str:
    """A code that is not known, such as one of a user's own plugin, is its own title."""
    name, _, subject = code.partition(":")
    if subject and name in _TITLES_WITH_SUBJECT:
        return _TITLES_WITH_SUBJECT[name].format(subject)
    return _TITLES.get(code, code)


def foreign_cause(state: ClusterState, pod: Pod, message: str) -> str:
    """The cause of a pending pod that another scheduler has, from its PodScheduled condition."""
    if gates := pod.spec.scheduling_gates:
        return causes.NOT_ADMITTED if any(each.name == KUEUE_GATES[0] for each in gates) else causes.GATED
    if not message:
        name = pod.spec.scheduler_name
        if name == DEFAULT_SCHEDULER and (held := _held_for_a_claim(state.catalog, pod)):
            return held
        return causes.NOT_TRIED if name == DEFAULT_SCHEDULER else f"{causes.NOT_TRIED}:{name}"
    if (condition := pod.status.condition("PodScheduled")) and condition.reason == causes.ERROR:
        return causes.ERROR
    if pod.status.nominated_node_name:
        return causes.AWAITS_VICTIMS
    return causes.behind_selector(code_in(message), state.nodes, PodInfo(pod))


def _held_for_a_claim(catalog: Catalog, pod: Pod) -> str:
    """kube-scheduler keeps such a pod out of its queue, and writes nothing on it."""
    # Without any DeviceClass, the claims may only not have been read.
    if catalog.has(DeviceClass) and (missing := missing_claims(catalog, pod)):
        return "DeviceClaimNotFound" if missing[0].claim_name else "DeviceClaimNotCreated"
    return ""


@lru_cache(maxsize=1024)
def code_in(message: str) -> str:
    """The code that Stowage would have given. kube-scheduler publishes only the sentence."""
    if message.startswith("no nodes available"):
        return causes.NO_NODES
    reasons = (
        (*known, int(count[0]) if (count := _COUNT.match(part)) else 0)
        for part in _NEXT_REASON.split(without_preemption(message))
        if (known := _plugin_and_code(part))
    )
    return causes.main_code(reasons, list(_UPSTREAM))


def _plugin_and_code(reason: str) -> tuple[str, str] | None:
    if short := _INSUFFICIENT.search(reason):
        return "NodeResourcesFit", f"Insufficient:{short[1]}"
    for plugin, reasons in _UPSTREAM.items():
        for code, (words, _) in reasons.items():
            if re.search(words, reason):
                return plugin, code
    # What Stowage has no model of ran after the filters that it knows.
    return ("", causes.OTHER) if _COUNT.match(reason) else None
