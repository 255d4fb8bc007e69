"""The two annotations of network-aware placement: what a pod asks for, and the paths that it was given."""

from functools import lru_cache
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from scheduler_core.objects.decoding import explain
from scheduler_core.objects.links import bits_per_second
from scheduler_core.objects.meta import Model, decoded_annotation, with_annotation
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import nanoseconds
from scheduler_core.objects.selectors import LabelSelector

NETWORK_AFFINITY = "stowage.dev/network-affinity"
NETWORK_PATHS = "stowage.dev/network-paths"

_MAX_TERMS = 64
_EXAMPLE = '[{"labelSelector": {"matchLabels": {"app": "db"}}, "maxLatency": "100us"}]'


class _StrictSelector(LabelSelector, forbid_unknown_fields=True):
    """A label selector that refuses unknown fields. With a typo it would be empty and match every pod."""


class NetworkRule(Model, forbid_unknown_fields=True):
    """One entry of the network-affinity annotation: some peers, and how near they must be."""

    label_selector: _StrictSelector
    namespaces: tuple[str, ...] = ()
    max_latency: str | int | float | None = None
    min_bandwidth: str | int | float | None = None
    weight: Annotated[int, Meta(ge=0, le=100)] | None = None
    match: Literal["All", "Any"] = "All"

    @property
    def latency_ns(self) -> int | None:
        return None if self.max_latency is None else nanoseconds(str(self.max_latency))

    @property
    def bandwidth_bps(self) -> int:
        return 0 if self.min_bandwidth is None else bits_per_second(str(self.min_bandwidth))


_decode_rules = msgspec.json.Decoder(tuple[NetworkRule, ...]).decode


@lru_cache(maxsize=4096)
def network_rules(text: str) -> tuple[NetworkRule, ...]:
    """Raises ValueError, saying what is wrong and where."""
    try:
        rules = _decode_rules(text) if text.strip() else ()
    except msgspec.ValidationError as error:
        place, message = explain(error, tuple[NetworkRule, ...])
        raise ValueError(f"{place}: {message}" if place else f"must be a JSON list like {_EXAMPLE}") from None
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        cause = str(error).removeprefix("JSON is malformed: ")
        raise ValueError(f"not valid JSON ({cause}); write it like {_EXAMPLE}") from None
    if len(rules) > _MAX_TERMS:
        raise ValueError(f"has more than the limit of {_MAX_TERMS} terms")
    for index, rule in enumerate(rules):
        _check(rule, f"[{index}]")
    return rules


def _check(rule: NetworkRule, place: str) -> None:
    if rule.max_latency is None and rule.min_bandwidth is None and rule.weight is None:
        raise ValueError(f"{place}: asks for nothing; give maxLatency, minBandwidth or weight")
    for field, figure, parse in (
        ("maxLatency", rule.max_latency, nanoseconds),
        ("minBandwidth", rule.min_bandwidth, bits_per_second),
    ):
        try:
            if figure is not None:
                parse(str(figure))
        except ValueError as error:
            raise ValueError(f"{place}.{field}: {error}") from None


class HeldPath(Struct, frozen=True, gc=False):
    """The links on which a pod holds bandwidth to one peer."""

    uid: str
    node: str
    """With `uid`, the peer as it was placed."""
    bandwidth: Annotated[int, Meta(ge=0)]
    links: tuple[str, ...]
    """In order, from the pod to its peer."""


class PathRecord(Struct, frozen=True, gc=False):
    """The network-paths annotation. It names the pod's uid and node, so a copy on another pod is ignored."""

    uid: str
    node: str
    peers: dict[str, HeldPath]
    bound: bool = False


def path_record(pod: Pod) -> PathRecord | None:
    text = pod.metadata.annotations.get(NETWORK_PATHS)
    record = decoded_annotation(text, PathRecord) if text else None
    return record if record and record.uid == pod.metadata.uid and record.node == pod.spec.node_name else None


def with_path_record(pod: Pod, record: PathRecord | None) -> Pod:
    return with_annotation(pod, NETWORK_PATHS, msgspec.json.encode(record).decode() if record else None)
