"""A pod compiled for scheduling. Replicas share one PodShape and one PodIdentity, so they compile once."""

from collections.abc import Iterator
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from scheduler_core.objects.gated_fields import as_scheduled, resize_status
from scheduler_core.objects.gpus import share_of
from scheduler_core.objects.network_annotations import NETWORK_AFFINITY
from scheduler_core.objects.pod import Pod, PodAffinityTerm, PodSpec, PodStatus
from scheduler_core.objects.releases import DEFAULT_RELEASE, Release
from scheduler_core.objects.requests import NON_ZERO_DEFAULTS, Amounts, pod_requests
from scheduler_core.objects.selectors import Selector
from scheduler_core.objects.storage import Volume
from scheduler_core.state.index_entries import (
    ATTACHABLE,
    SHARES_GPU,
    AffinityTerm,
    ClaimUse,
    HostPort,
    IndexEntry,
    InlineDisk,
    NetworkTerm,
    PodIdentity,
    TermRole,
    network_terms,
)

PODS = "pods"
NON_ZERO = {"cpu": "non-zero cpu", "memory": "non-zero memory"}
"""Totals kept beside the real resources, in which a container that requests nothing still counts."""

_encode = msgspec.json.Encoder(order="deterministic").encode
_decode_spec = msgspec.json.Decoder(PodSpec).decode
_decode_status = msgspec.json.Decoder(PodStatus).decode


class PodShape:
    """What scheduling needs from a pod's spec, apart from its node and volumes. Replicas share one.

    It holds only what the release reads, so releases share a shape exactly when they see a pod alike.
    """

    __slots__ = (
        "host_ports",
        "index_entries",
        "node_rules",
        "requests",
        "scored_requests",
        "size",
        "spec",
        "terms",
        "toleration_key",
        "usage",
    )

    def __init__(self, namespace: str, spec: PodSpec, status: PodStatus | None) -> None:
        self.spec = spec
        self.requests = pod_requests(spec)
        """What must be free on a node."""
        plain = not spec.resources.requests and all(
            "cpu" in each.resources.requests and "memory" in each.resources.requests
            for each in (*spec.containers, *spec.init_containers)
        )
        self.scored_requests = (
            self.requests if plain else pod_requests(spec, missing=NON_ZERO_DEFAULTS, pod_level=False)
        )
        """What NodeResourcesFit scores by. Upstream leaves pod-level requests out of it."""
        held = self.requests if status is None else pod_requests(spec, status)
        non_zero = held if plain and status is None else _non_zero(spec, status, held)
        self.usage: Amounts = {
            **held,
            PODS: 1,
            **{total: non_zero.get(name, 0) for name, total in NON_ZERO.items()},
        }
        """What it adds to its node's totals."""
        self.size = _encode((self.requests, self.scored_requests, held))
        """Equal for pods that ask for the same amounts."""
        self.host_ports = tuple(HostPort(*each) for each in spec.host_ports())
        self.terms = tuple(_terms(namespace, spec))
        self.index_entries: tuple[IndexEntry, ...] = (*self.host_ports, *self.terms)
        self.toleration_key = _encode(spec.tolerations)
        self.node_rules = _encode((spec.node_selector, spec.affinity.node_affinity.required))
        """Equal for pods with the same nodeSelector and required node affinity."""


class PodInfo:
    """A pod with everything that scheduling derives from it."""

    __slots__ = ("identity", "index_entries", "key", "network_terms", "pod", "priority", "shape")

    def __init__(self, pod: Pod, release: Release = DEFAULT_RELEASE) -> None:
        metadata, spec = pod.metadata, pod.spec
        self.pod = pod
        self.key = pod.key
        self.priority = spec.priority or 0
        self.identity = _identity(
            metadata.namespace, tuple(metadata.labels.items()), metadata.deletion_timestamp is not None
        )
        shared = replace(spec, node_name="", volumes=()) if spec.node_name or spec.volumes else spec
        resizing = resize_status(spec, pod.status, release)
        self.shape = _shape_of(metadata.namespace, shared, _encode(resizing) if resizing else None, release)
        self.index_entries: tuple[IndexEntry, ...] = (self.identity, *self.shape.index_entries)
        if spec.volumes:
            self.index_entries += tuple(_volume_entries(metadata.namespace, spec.volumes))
        self.network_terms: tuple[NetworkTerm, ...] = ()
        if annotations := metadata.annotations:
            if share_of(annotations):
                self.index_entries += (SHARES_GPU,)
            if rules := annotations.get(NETWORK_AFFINITY):
                self.network_terms = network_terms(metadata.namespace, rules)
                self.index_entries += self.network_terms


@lru_cache(maxsize=32768)
def _identity(namespace: str, labels: tuple[tuple[str, str], ...], terminating: bool) -> PodIdentity:
    return PodIdentity(namespace, tuple(sorted(labels)), terminating)


_MAX_RECENT = 4096
_recent: dict[int, tuple[tuple[str, PodSpec, bytes | None, Release], PodShape]] = {}


def _shape_of(namespace: str, spec: PodSpec, status: bytes | None, release: Release) -> PodShape:
    """The spec's shape. Replicas mostly share their containers, and comparing is quicker than encoding."""
    source, hint = (namespace, spec, status, release), id(spec.containers)
    known = _recent.get(hint)
    if known is None or known[0] != source:
        if len(_recent) >= _MAX_RECENT:
            _recent.clear()
        known = _recent[hint] = source, _shape(namespace, _encode(as_scheduled(spec, release)), status)
    return known[1]


@lru_cache(maxsize=32768)
def _shape(namespace: str, spec: bytes, status: bytes | None) -> PodShape:
    return PodShape(namespace, _decode_spec(spec), _decode_status(status) if status else None)


def _non_zero(spec: PodSpec, status: PodStatus | None, held: Amounts) -> Amounts:
    missing = NON_ZERO_DEFAULTS
    if spec.resources.requests:
        missing = {name: amount for name, amount in missing.items() if name not in held}
    return pod_requests(spec, status, missing)


def _terms(namespace: str, spec: PodSpec) -> Iterator[AffinityTerm]:
    attract, repel = spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity
    for term in attract.required:
        yield _term(namespace, "required", term)
    for term in repel.required:
        yield _term(namespace, "forbidden", term)
    for sign, side in ((1, attract), (-1, repel)):
        for preferred in side.preferred:
            yield _term(namespace, "preferred", preferred.pod_affinity_term, sign * preferred.weight)


def _term(namespace: str, role: TermRole, term: PodAffinityTerm, weight: int = 0) -> AffinityTerm:
    own_namespace = not term.namespaces and term.namespace_selector is None
    return AffinityTerm(
        role,
        term.topology_key,
        Selector.of(term.label_selector),
        frozenset([namespace] if own_namespace else term.namespaces),
        Selector.of(term.namespace_selector),
        weight,
    )


def _volume_entries(namespace: str, volumes: tuple[Volume, ...]) -> Iterator[IndexEntry]:
    for volume in volumes:
        if claim := volume.persistent_volume_claim:
            yield ClaimUse(namespace, claim.claim_name)
        if ebs := volume.aws_elastic_block_store:
            yield InlineDisk("EBS", ebs.volume_id)
        if gce := volume.gce_persistent_disk:
            yield InlineDisk("GCE", gce.pd_name, gce.read_only)
        if iscsi := volume.iscsi:
            yield InlineDisk("iSCSI", iscsi.iqn, iscsi.read_only)
        if rbd := volume.rbd:
            yield InlineDisk("RBD", f"{rbd.pool}/{rbd.image}", rbd.read_only, frozenset(rbd.monitors))
        migrated_to_csi = ebs or gce or volume.azure_disk or volume.cinder or volume.portworx_volume
        if claim or volume.ephemeral or migrated_to_csi:
            yield ATTACHABLE
