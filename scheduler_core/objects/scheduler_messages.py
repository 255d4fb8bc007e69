"""What a cluster's own scheduler says of a pod that it could not place."""

import re

_FIT_ERROR = re.compile(r"0/\d+ nodes are available: ")
# What follows the filters' reasons comes from PostFilter plugins.
_END_OF_REASONS = re.compile(r"\.(?: |$)")
_SEPARATOR = re.compile(r"(?:^|, )\d+ ")
_TRANSIENT = re.compile(
    "in the process of being allocated|timed out trying to allocate|stop allocating devices"
    "|(?:deallocation|deletion) of ResourceClaim completed"
)
_NO_NODE = "no node fits: "
_BETWEEN = "; "
# Releases word these differently. A cordon shows as a flag or as a taint, whichever is checked first.
_KINDS = (
    # These come first, as they hold names that users choose.
    (re.compile(r"device class \S+ does not exist"), "device class"),
    (
        re.compile(r"could not find ResourceClaim|resourceclaim\S* \S+ not found|not created yet"),
        "device claim",
    ),
    (re.compile(r"was not created for [pP]od"), "device claim's owner"),
    (re.compile(r"allocate all claims|allocate devices|invalid resource pools|being allocated"), "devices"),
    (re.compile(r"ReadWriteOncePod"), "volume in use"),
    (re.compile(r"required features|declared features"), "node features"),
    (re.compile(r"node\.kubernetes\.io/unschedulable|were unschedulable"), "cordon"),
    (re.compile(r"\btaint"), "taint"),
    (re.compile(r"volume node affinity|PersistentVolume's node affinity"), "volume's node affinity"),
    (re.compile(r"node affinity|node selector|satisfy plugin"), "node affinity"),
    (re.compile(r"pods? (?:anti-)?affinity"), "pod affinity"),
    (re.compile(r"topology spread"), "spread"),
    (re.compile(r"unbound immediate|persistentvolumeclaim \""), "claim"),
)


def reasons_in(message: str) -> list[str]:
    """The reasons in a kube-scheduler message, without their counts. Empty for any other message."""
    if message.startswith(_NO_NODE):
        return message.removeprefix(_NO_NODE).split(_BETWEEN)
    if not (start := _FIT_ERROR.match(message)):
        return []
    text = _END_OF_REASONS.split(message[start.end() :], maxsplit=1)[0]
    return sorted(set(filter(None, _SEPARATOR.split(text))))


def without_counts(message: str) -> str:
    """A form of the message that stays the same while only the numbers of nodes change."""
    if reasons := reasons_in(message):
        return _NO_NODE + _BETWEEN.join(reasons)
    return re.sub(r"(?<![\w.-])\d+(?![\w.-])", "N", message)


def is_transient(message: str) -> bool:
    """Whether it comes from a short-lived state of that scheduler, which no object shows."""
    return _TRANSIENT.search(message) is not None


def kind_of_reason(reason: str) -> str:
    """Equal for two reasons that name the same obstacle."""
    return next((kind for pattern, kind in _KINDS if pattern.search(reason)), reason)
