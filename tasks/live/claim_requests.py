"""The API requests that allocate, reserve and release ResourceClaims.

Each write is a patch that carries the uid and resourceVersion of the claim as it was just read. So it keeps
the fields that Stowage does not store, and it fails if anyone else wrote in between.
"""

from collections.abc import Callable
from functools import cache, cached_property
from http import HTTPStatus
from typing import cast

import msgspec

from scheduler_core.objects.device_claims import (
    CLAIM_FINALIZER,
    EXTENDED_CLAIM,
    as_consumer,
    is_extended_claim,
)
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.releases import Release
from scheduler_core.store.models import Write
from scheduler_core.store.outbox import device_names
from tasks.live.claim_bodies import Json, allocation_body, extended_claim_status, new_claim_body
from tasks.live.client import ApiError
from tasks.live.delivery import TargetGoneError
from tasks.live.gate import WriteGate, path_of
from tasks.live.listing import locate

_TRIES_ON_CONFLICT = 5


class ClaimRequests:
    """Sends the writes of one batch, in the version that the server has now. Any thread may use it.

    The writes can be repeated. Each returns the claim's resourceVersion, or "" if there is no claim.
    """

    def __init__(self, gate: WriteGate, release: Release) -> None:
        self._gate = gate
        self._release = release
        self._class_config = cache(self._read_class_config)

    def reserve(self, pod: Pod, claim: ResourceClaim, *, may_allocate: bool) -> str:
        """Makes the server's claim have the allocation of this one, and the pod among its consumers."""
        version = _despite_conflicts(lambda: self._reserve(pod, claim, may_allocate))
        if is_extended_claim(claim):
            self._tell_pod(pod.key, pod.metadata.uid, extended_claim_status(pod, claim))
        return version

    def release(self, write: Write) -> str:
        """Takes the pod off the claim, and frees the devices if no consumer is left."""
        return _despite_conflicts(lambda: self._unreserve(write))

    def _reserve(self, pod: Pod, claim: ResourceClaim, may_allocate: bool) -> str:
        served, uid = self._read(self._path(claim.key)), pod.metadata.uid
        if is_extended_claim(claim):
            served = self._own_extended_claim(served, claim, uid)
        elif served and served["metadata"]["uid"] != claim.metadata.uid:
            served = None
        if served is None or served["metadata"].get("deletionTimestamp"):
            raise TargetGoneError(f"claim {claim.key} got deleted in the meantime")
        status: Json = {}
        if _status(served).get("allocation"):
            if _devices(served) != device_names(claim):
                raise TargetGoneError(f"claim {claim.key} got allocated elsewhere in the meantime")
        else:
            if not may_allocate:
                raise TargetGoneError(f"claim {claim.key} got deallocated elsewhere in the meantime")
            status["allocation"] = allocation_body(claim, served, self._class_config, self._release)
            if CLAIM_FINALIZER not in _finalizers(served):
                served = self._patch(served, metadata={"finalizers": [*_finalizers(served), CLAIM_FINALIZER]})
        if all(each["uid"] != uid for each in _consumers(served)):
            status["reservedFor"] = [*_consumers(served), as_consumer(pod)]
        return _version(self._patch(served, status=status) if status else served)

    def _own_extended_claim(self, served: Json | None, claim: ResourceClaim, pod_uid: str) -> Json:
        if served and not _is_extended_claim_of(served, pod_uid):
            raise TargetGoneError(f"the name of claim {claim.key} is taken")
        if served and (_devices(served) or served["metadata"].get("deletionTimestamp")):
            return served
        if served:  # An earlier attempt made it, perhaps with the requests for another node.
            self._delete(served)
        body = new_claim_body(claim, self._root.removeprefix("/apis/"))
        return _decoded(self._gate.write("POST", self._path(claim.key).rpartition("/")[0], body))

    def _unreserve(self, write: Write) -> str:
        detail, served = write.detail, self._read(self._path(write.subject))
        uid = detail.get("pod_uid")
        pod = self._read(path_of("pods", detail["pod"])) if served and uid else None
        pod = pod if pod and pod["metadata"]["uid"] == uid else None
        if pod and pod["spec"].get("nodeName"):
            raise TargetGoneError(f"the pod is bound to {pod['spec']['nodeName']}, and keeps its devices")
        if served is None:
            return ""
        if _is_extended_claim_of(served, uid):
            if pod and _status(pod).get("extendedResourceClaimStatus"):
                self._tell_pod(detail["pod"], detail["pod_uid"], None)
            return self._delete(served)
        before = _consumers(served)
        others = [each for each in before if each["uid"] != uid]
        if "stale" in detail:
            frees = (served["metadata"]["uid"], _devices(served)) == (write.uid, detail["stale"])
        else:  # As the claim controller does. Without the finalizer, no scheduler made the allocation.
            frees = (
                others != before and CLAIM_FINALIZER in _finalizers(served) and not detail["keeps_devices"]
            )
        if frees and not others and _status(served).get("allocation"):
            served = self._patch(served, status=dict.fromkeys(("allocation", "reservedFor", "devices")))
        elif others != before and "stale" not in detail:
            served = self._patch(served, status={"reservedFor": others})
        if _status(served).get("allocation"):
            return _version(served)
        return _version(self._without_finalizer(served))

    def _without_finalizer(self, served: Json) -> Json:
        kept = [each for each in _finalizers(served) if each != CLAIM_FINALIZER]
        return served if kept == _finalizers(served) else self._patch(served, metadata={"finalizers": kept})

    def _delete(self, served: Json) -> str:
        metadata = self._without_finalizer(served)["metadata"]
        if metadata.get("deletionTimestamp"):
            return _version(served) if metadata.get("finalizers") else ""
        guard = {name: metadata[name] for name in ("uid", "resourceVersion")}
        self._gate.write("DELETE", self._path(_key(served)), {"preconditions": guard})
        return ""

    def _patch(self, served: Json, *, metadata: Json | None = None, status: Json | None = None) -> Json:
        guard = {name: served["metadata"][name] for name in ("uid", "resourceVersion")}
        patch = {"metadata": guard | (metadata or {})} | ({"status": status} if status else {})
        return _decoded(self._gate.write("PATCH", self._path(_key(served)) + "/status" * bool(status), patch))

    def _tell_pod(self, key: str, uid: str, claim_status: Json | None) -> None:
        patch = {"metadata": {"uid": uid}, "status": {"extendedResourceClaimStatus": claim_status}}
        self._gate.write("PATCH", f"{path_of('pods', key)}/status", patch)

    def _read_class_config(self, name: str) -> list[Json]:
        if (served := self._read(f"{self._root}/deviceclasses/{name}")) is None:
            raise TargetGoneError(f"device class {name} got deleted in the meantime")
        return served.get("spec", {}).get("config") or []

    def _read(self, path: str) -> Json | None:
        try:
            return _decoded(self._gate.client.get(path, seconds=10))
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
        return None

    def _path(self, key: str) -> str:
        namespace, _, name = key.partition("/")
        return f"{self._root}/namespaces/{namespace}/resourceclaims/{name}"

    @cached_property
    def _root(self) -> str:
        if (path := locate(self._gate.client, ResourceClaim)) is None:
            raise TargetGoneError("the API server does not serve ResourceClaims")
        return path.rpartition("/")[0]


def _despite_conflicts(write: Callable[[], str]) -> str:
    """Drivers and controllers write to claims too. Each try reads the claim again."""
    for _ in range(_TRIES_ON_CONFLICT - 1):
        try:
            return write()
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise
    return write()


def _decoded(reply: bytes) -> Json:
    try:
        return cast(Json, msgspec.json.decode(reply, type=dict))
    except msgspec.DecodeError:
        raise ApiError(0, "the reply is not a JSON object") from None


def _key(served: Json) -> str:
    return "{namespace}/{name}".format_map(served["metadata"])


def _version(served: Json) -> str:
    return str(served["metadata"]["resourceVersion"])


def _finalizers(served: Json) -> list[str]:
    return served["metadata"].get("finalizers") or []


def _status(served: Json) -> Json:
    return served.get("status") or {}


def _consumers(served: Json) -> list[Json]:
    return _status(served).get("reservedFor") or []


def _devices(served: Json) -> list[str]:
    results = (_status(served).get("allocation") or {}).get("devices", {}).get("results") or ()
    return ["{driver}/{pool}/{device}".format_map(each) for each in results]


def _is_extended_claim_of(served: Json, pod_uid: str | None) -> bool:
    metadata = served["metadata"]
    owners = [each["uid"] for each in metadata.get("ownerReferences") or () if each.get("controller")]
    return EXTENDED_CLAIM in (metadata.get("annotations") or ()) and pod_uid in owners
