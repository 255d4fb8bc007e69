"""What a run leaves in the database, as plain data. No code of the product reads it."""

import json
import zlib
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from tests.e2e.faults.analyses import Job, Sweeps
from tests.e2e.faults.workload import GPU, Json
from tests.support.rig import Rig

_OUTAGES = ("The database is not available", "Service Unavailable", "Cannot connect to redis", "Couldn't ack")


class Pod(NamedTuple):
    name: str
    uid: str
    node: str
    pool: str
    requests: dict[str, int]
    share: Fraction
    """Of each of its devices."""
    devices: tuple[int, ...]
    queue: str
    admitted: bool
    finished: bool
    terminating: bool

    @property
    def family(self) -> str:
        return self.name.partition("-")[0]

    @property
    def holds_room(self) -> bool:
        return bool(self.node) and not self.finished


class Revision(NamedTuple):
    number: int
    author: str
    nodes: dict[str, bool]
    """Whether each node that it changed now exists."""
    pods: list[tuple[str, Pod | None]]


class Row(NamedTuple):
    pod: Pod
    state: str
    message: str


@dataclass
class Evidence:
    log: list[Revision]
    rows: dict[str, Row]
    queued: set[str]
    reserved: list[str]
    bindings: list[tuple[str, str]]
    """The uid and node of each Scheduled event."""
    victims: set[str]
    jobs: list[Job]
    errors: list[str]
    """Attempts that ended in a fault, exceptions in the processes' output, and processes that died."""


def gather(rig: Rig, sweeps: Sweeps) -> Evidence:
    log = rig.query("SELECT revision, author, payload FROM store_logentry ORDER BY revision")
    rows = rig.query("SELECT name, document, state, message FROM store_pod")
    events = rig.query("SELECT uid, message FROM store_event WHERE reason = 'Scheduled'")
    failed = rig.query("SELECT pod, message FROM store_attempt WHERE outcome = 'error'")
    return Evidence(
        log=[_revision(*each) for each in log],
        rows={name: Row(_pod(json.loads(document)), *rest) for name, document, *rest in rows},
        queued={_name(key) for (key,) in rig.query("SELECT pod FROM store_queueentry")},
        reserved=[key for (key,) in rig.query("SELECT pod FROM store_reservation")],
        bindings=[(uid, message.split()[-1]) for uid, message in events],
        victims={_name(key) for (keys,) in rig.query("SELECT victims FROM store_preemption") for key in keys},
        jobs=sweeps.gather(),
        errors=[
            *(f"{key}: {message}" for key, message in failed),
            *(line for line in rig.service.output().splitlines() if _is_error(line)),
            *(f"{role} exited" for role, process in rig.workers.values() if process.poll() is not None),
        ],
    )


def amount(quantity: str) -> int:
    """In thousandths. It knows only the ways in which the workload writes a quantity."""
    if quantity.endswith("Mi"):
        return int(quantity[:-2]) * 2**20 * 1000
    return int(quantity[:-1]) if quantity.endswith("m") else int(quantity) * 1000


def _is_error(line: str) -> bool:
    return (" ERROR " in line or " CRITICAL " in line) and not any(each in line for each in _OUTAGES)


def _name(key: str) -> str:
    return key.partition("/")[2]


def _revision(number: int, author: str, payload: bytes) -> Revision:
    objects = json.loads(zlib.decompress(payload))["objects"]
    nodes = {key: document is not None for kind, key, document in objects if kind == "Node"}
    pods = [(_name(key), document and _pod(document)) for kind, key, document in objects if kind == "Pod"]
    return Revision(number, author, nodes, pods)


def _pod(document: Json) -> Pod:
    metadata, spec = document["metadata"], document["spec"]
    annotations, resources = metadata.get("annotations", {}), spec["containers"][0]["resources"]
    asked = {"pods": "1"} | resources.get("limits", {}) | resources["requests"]
    node, (recorded_on, _, devices) = (
        spec.get("nodeName", ""),
        annotations.get("stowage.dev/gpu-devices", "").partition(":"),
    )
    return Pod(
        name=metadata["name"],
        uid=metadata["uid"],
        node=node,
        pool=spec["nodeSelector"]["pool"],
        requests={name: amount(str(quantity)) for name, quantity in asked.items()},
        share=Fraction(annotations.get("gpu-fraction", int(GPU in asked))),
        devices=tuple(map(int, devices.split(","))) if node and recorded_on == node else (),
        queue=metadata.get("labels", {}).get("kueue.x-k8s.io/queue-name", ""),
        admitted="stowage.dev/admission" in annotations,
        finished=document.get("status", {}).get("phase") in ("Succeeded", "Failed"),
        terminating="deletionTimestamp" in metadata,
    )
