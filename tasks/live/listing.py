"""Finds where a server keeps each kind, and lists it page by page."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http import HTTPStatus
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from scheduler_core.manifests import Bundle
from scheduler_core.manifests.building import read_served
from scheduler_core.manifests.custom_resources import read_served_custom
from scheduler_core.manifests.declarations import served_kinds
from scheduler_core.manifests.source import printable
from scheduler_core.manifests.version_files import server_version_in
from scheduler_core.objects.cluster_version import API_SERVER, KubernetesVersion, version_record
from scheduler_core.objects.custom import CustomResource, UnlistedKind, UnlistedKindSpec, stored_name
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.kinds import KINDS, catalog_ref
from scheduler_core.objects.meta import KubeObject, ObjectMeta, Ref, api_group, plural_of
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.unread import gap_warnings
from tasks.live.client import ApiClient, ApiError

PAGE_SIZE = 500
ESSENTIAL = (Node, Pod)

Kind = type[KubeObject]


class ServedObject(NamedTuple):
    """One object as the server had it."""

    ref: Ref
    obj: KubeObject | None
    """None when it is deleted, or has a `problem`."""
    version: str
    problem: str = ""
    verdict: str = ""
    """For a pod: its scheduler's message on why it has no node."""


class _ServedMeta(Struct, rename="camel"):
    """The fields of an object's or a list's metadata that listing needs."""

    name: str = ""
    namespace: str = ""
    uid: str = ""
    deletion_timestamp: str | None = None
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class _MetadataOnly(Struct):
    """Any object, with only its metadata decoded."""

    metadata: _ServedMeta


class _ListPage(_MetadataOnly):
    """One page of a list, with its items still as JSON."""

    items: list[Raw] | None = None


class _ConditionMessage(Struct):
    """A pod condition with its message, which the stored form drops."""

    type: str = ""
    message: str = ""


class _PodPart(Struct, rename="camel"):
    """The fields that are read from a served pod's `spec` or `status`."""

    node_name: str = ""
    conditions: list[_ConditionMessage] = []


class ServedPod(_MetadataOnly):
    """A pod as the server has it, decoded just far enough to see whether and why it has a node."""

    spec: _PodPart
    status: _PodPart = msgspec.field(default_factory=_PodPart)


class _DiscoveryEntry(Struct, rename="camel"):
    """One version of an API group, or one resource of a version."""

    group_version: str = ""
    name: str = ""
    kind: str = ""


class _Discovery(Struct):
    """A reply from the discovery API."""

    versions: list[_DiscoveryEntry] = []
    resources: list[_DiscoveryEntry] = []


_decode_head = msgspec.json.Decoder(_MetadataOnly).decode


def identify(kind: Kind, json: Raw) -> ServedObject:
    meta = _decode_head(json).metadata
    key = f"{meta.namespace}/{meta.name}" if kind.namespaced else meta.name
    return ServedObject(catalog_ref(Ref(kind.kind_id, key)), None, meta.resource_version)


def is_of_kind(ref: Ref, kind: Kind) -> bool:
    """Whether the catalog's object is one that a list of this kind would have."""
    if kind is KubernetesVersion:  # The other records do not come from the server.
        return ref == Ref(kind.kind_id, API_SERVER)
    if ref.kind != CustomResource.kind_id:
        return ref.kind == kind.kind_id
    return ref.key.partition("/")[2].startswith(f"{kind.kind_id.lower()}.")


def read(kind: Kind, json: Raw, hash_key: bytes) -> ServedObject:
    ref, _, version, *_ = identify(kind, json)
    try:
        obj = (read_served if kind.kind_id in KINDS else read_served_custom)(kind, json, hash_key)
    except InputError as error:
        first = error.problems[0]
        return ServedObject(ref, None, version, ": ".join(filter(None, (first.field, first.message))))
    except Exception as error:  # Whatever one object holds, the others must still be followed.
        return ServedObject(ref, None, version, type(error).__name__)
    if not (isinstance(obj, Pod) and obj.pending and obj.status.conditions):
        return ServedObject(ref, obj, version)
    conditions = msgspec.json.decode(json, type=ServedPod).status.conditions
    verdict = next((each.message for each in conditions if each.type == "PodScheduled"), "")
    return ServedObject(ref, obj, version, verdict=verdict)


def locate(client: ApiClient, kind: Kind) -> str | None:
    """The path of the kind's collection, at our own version if that is served. None if none is."""
    for root in _roots(client, kind):
        for resource in _discover(client, root).resources:
            if resource.kind == kind.kind and "/" not in resource.name:
                return f"{root}/{resource.name}"
    return None


def _roots(client: ApiClient, kind: Kind) -> Iterator[str]:
    group = api_group(kind.api_version)
    if not group:
        yield "/api/v1"
        return
    served = [each.group_version for each in _discover(client, f"/apis/{group}").versions]
    yield from (f"/apis/{each}" for each in sorted(served, key=lambda each: each != kind.api_version))


def _discover(client: ApiClient, path: str) -> _Discovery:
    try:
        return msgspec.json.decode(client.get_patiently(path), type=_Discovery)
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
    except msgspec.DecodeError:
        raise ApiError(0, f"{client.server} does not answer like a Kubernetes API server") from None
    return _Discovery()


def read_version(client: ApiClient) -> KubernetesVersion | None:
    """The record of the server's version, or None if it names none. Raises ApiError."""
    try:
        record = server_version_in(msgspec.json.decode(client.get_patiently("/version"), type=dict))
    except msgspec.DecodeError:
        return None
    if record and locate(client, ResourceClaim):
        return version_record(API_SERVER, record.spec.version, {"DynamicResourceAllocation": True})
    return record


def list_all(client: ApiClient, kind: Kind, path: str, hash_key: bytes) -> tuple[list[ServedObject], str]:
    """All objects of one kind, and the resourceVersion at which they were listed."""
    items: list[ServedObject] = []
    query: dict[str, object] = {"limit": PAGE_SIZE}
    while True:
        try:
            page = msgspec.json.decode(client.get_patiently(path, query), type=_ListPage)
        except ApiError as error:
            if error.status != HTTPStatus.GONE or "continue" not in query:
                raise
            items, query = [], {}  # The continue token has expired, so ask for everything in one reply.
            continue
        items += (read(kind, each, hash_key) for each in page.items or ())
        if not page.metadata.next_page:
            return items, page.metadata.resource_version
        query["continue"] = page.metadata.next_page


def gap_records(failures: Mapping[Kind, ApiError], unreadable: Mapping[Ref, str]) -> list[UnlistedKind]:
    """The kinds that could not be listed and the objects that could not be read, as objects to store."""
    gaps = [
        UnlistedKindSpec(kind.kind_id, "", _why_unlisted(kind, error)) for kind, error in failures.items()
    ]
    gaps += [UnlistedKindSpec(*ref, f"cannot be read: {problem}") for ref, problem in unreadable.items()]
    return [UnlistedKind(ObjectMeta(name=stored_name(gap.kind, gap.key)), gap) for gap in gaps]


def _why_unlisted(kind: Kind, error: ApiError) -> str:
    if error.status != HTTPStatus.FORBIDDEN:
        return f"cannot be listed: {printable(str(error), 300)}"
    resource = f"{plural_of(kind.kind)}.{api_group(kind.api_version)}".rstrip(".")
    return f"is forbidden; grant `list` and `watch` on {resource}, as deploy/mirror/rbac.yaml does"


def read_cluster(client: ApiClient) -> Bundle:
    """Lists every kind once. Raises InputError unless at least the nodes and pods can be read."""
    failures: dict[Kind, ApiError] = {}

    def fetch(kind: Kind) -> list[ServedObject]:
        try:
            path = locate(client, kind)
            if path is None and kind in ESSENTIAL:
                raise ApiError(0, "it does not answer like a Kubernetes API server")
            return list_all(client, kind, path, b"")[0] if path else []
        except ApiError as error:
            if kind in ESSENTIAL:
                raise InputError(Problem(f"cannot list {kind.kind}s: {error}", client.server)) from None
            failures[kind] = error
            return []

    nodes = fetch(Node)  # First and alone, so that bad credentials fail once.
    with ThreadPoolExecutor(4) as pool:
        lists = pool.map(lambda kind: nodes if kind is Node else fetch(kind), served_kinds())
        items = [item for each in lists for item in each]
    gaps = gap_records(failures, {each.ref: each.problem for each in items if each.problem})
    objects = [*(each.obj for each in items if each.obj), *gaps]
    with suppress(ApiError):  # The kubelets' version then stands in for it.
        objects[:0] = filter(None, [read_version(client)])
    return Bundle(objects, gap_warnings(gaps))
