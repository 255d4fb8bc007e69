"""The real kube-scheduler's speed, by its own metrics."""

import ssl
import time
import urllib.request
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.workloads import Json, Workload
from tests.oracle.controlplane import Client, ControlPlane, free_port, object_path

_RUNS = 3
_CONNECTIONS = 8
_NEEDED_FIRST = ("Namespace", "PriorityClass")
_UNREAD = ("Deployment", "DaemonSet", "ResourceQuota")
"""kube-scheduler does not watch these kinds."""
_POD = {"apiVersion": "v1", "kind": "Pod"}
_CLAIM = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim"}
_PATIENCE_SECONDS = 1800
_POLL_SECONDS = 0.25
_ATTEMPTS = ("scheduling_algorithm_duration_seconds_count", "")
_BOUND = ("schedule_attempts_total", "scheduled")


class Speed(NamedTuple):
    decisions_per_second: float
    """Counts only its filtering, scoring and preemption: not its queue, its watches or its bindings."""
    bound_per_second: float
    """By the clock, from its first attempt to its last stored binding. A preempting workload binds none."""


def decisions_per_second(workload: Workload, percent: int) -> float:
    return measure(workload, percent).decisions_per_second


def measure(workload: Workload, percent: int) -> Speed:
    """The median of three runs, each by a new scheduler. They share a control plane, as it fills slowly."""
    with ControlPlane() as plane:
        # Every pod exists before the scheduler starts, so creating them costs it nothing.
        create_all(plane, [_quick_to_create(each) for each in workload.cluster if _is_read(each)])
        _submit(plane, workload)
        runs = [_run(plane, workload, percent)]
        while len(runs) < _RUNS:
            _restore(plane, workload)
            runs.append(_run(plane, workload, percent))
    return Speed(*map(median, zip(*runs, strict=True)))


def create_all(plane: ControlPlane, objects: list[Json]) -> None:
    # The API server refuses an object whose namespace or priority class it lacks.
    for needed_first in (True, False):
        batch = [each for each in objects if (each["kind"] in _NEEDED_FIRST) == needed_first]
        _for_each(plane, Client.create, [each for each in batch if each["metadata"]["name"] != "kube-system"])


def _for_each(plane: ControlPlane, call: Callable[[Client, Json], object], objects: list[Json]) -> None:
    def share(start: int) -> None:
        api = plane.client()
        for obj in objects[start::_CONNECTIONS]:
            call(api, obj)

    with ThreadPoolExecutor(_CONNECTIONS) as pool:
        list(pool.map(share, range(_CONNECTIONS)))


def _is_read(obj: Json) -> bool:
    """kube-scheduler looks a ReplicaSet up only for its pods."""
    return obj["kind"] not in _UNREAD and not (obj["kind"] == "ReplicaSet" and obj["spec"]["replicas"] == 0)


def _quick_to_create(obj: Json) -> Json:
    """Without what kube-scheduler ignores: a status takes a second request, and addresses are slow."""
    if obj["kind"] == "Service":
        return obj | {"spec": obj["spec"] | {"clusterIP": "None"}}
    keeps_status = obj["kind"] in ("Node", "PodDisruptionBudget", "ResourceClaim")
    return obj if keeps_status else {key: value for key, value in obj.items() if key != "status"}


def _restore(plane: ControlPlane, workload: Workload) -> None:
    """Makes the pods pending again, and brings their victims back."""
    changed = []
    if workload.preempts:
        pods = plane.client().call("GET", "/api/v1/pods")["items"]
        victims = {object_path(_POD | each) for each in pods if "deletionTimestamp" in each["metadata"]}
        changed = [each for each in workload.cluster if object_path(each) in victims]
    _for_each(plane, Client.remove, [*changed, *workload.pending, *_new_claims(plane, workload)])
    create_all(plane, changed)
    _submit(plane, workload)


def _new_claims(plane: ControlPlane, workload: Workload) -> list[Json]:
    """The templates, and the claims that the cluster did not start with."""
    if not workload.claims:
        return []
    listed = plane.client().call("GET", f"/apis/{_CLAIM['apiVersion']}/resourceclaims")["items"]
    old = set(map(object_path, workload.cluster))
    templates = [each for each in workload.claims if each["kind"] == "ResourceClaimTemplate"]
    return templates + [_CLAIM | each for each in listed if object_path(_CLAIM | each) not in old]


def _submit(plane: ControlPlane, workload: Workload) -> None:
    """Creates the pending pods, and has the controller make their claims before the scheduler starts."""
    create_all(plane, [*workload.claims, *workload.pending])
    if not any(each["kind"] == "ResourceClaimTemplate" for each in workload.claims):
        return
    api, deadline = plane.client(), time.monotonic() + _PATIENCE_SECONDS
    with plane.controller_manager(["resourceclaim-controller"]):
        while time.monotonic() < deadline:
            pods = api.call("GET", "/api/v1/pods?fieldSelector=spec.nodeName=")["items"]
            if all("resourceClaimStatuses" in each["status"] for each in pods):
                return
            time.sleep(4 * _POLL_SECONDS)
    raise TimeoutError("kube-controller-manager did not make every claim")


def _run(plane: ControlPlane, workload: Workload, percent: int) -> Speed:
    port, certificates = free_port(), plane.folder / "scheduler"
    flags = [
        f"--secure-port={port}",
        f"--cert-dir={certificates}",
        "--authorization-always-allow-paths=/metrics",
    ]
    with plane.scheduler({"percentageOfNodesToScore": percent}, *flags):
        metrics, seconds = _final_metrics(workload, port, certificates)
    busy = metrics["scheduling_algorithm_duration_seconds_sum", ""]
    if workload.preempts:
        busy += metrics["framework_extension_point_duration_seconds_sum", "PostFilter"]
    return Speed(metrics[_ATTEMPTS] / busy, metrics[_BOUND] / seconds)


def _final_metrics(
    workload: Workload, port: int, certificates: Path
) -> tuple[Counter[tuple[str, str]], float]:
    """Also the seconds since an attempt was first seen, which is a little after the first was made."""
    # Without a kubelet victims never exit, so a preemption run ends with its nominations.
    progress = ("preemption_attempts_total", "") if workload.preempts else _BOUND
    deadline, started = time.monotonic() + _PATIENCE_SECONDS, None
    while time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        try:
            metrics = _metrics(port, certificates)
        except OSError:
            continue
        if started and metrics[progress] >= len(workload.pending):
            return metrics, time.monotonic() - started
        if metrics[_ATTEMPTS]:
            started = started or time.monotonic()
    raise TimeoutError("kube-scheduler did not place every pod; does the workload fit on its nodes?")


def _metrics(port: int, certificates: Path) -> Counter[tuple[str, str]]:
    """Totals by name and by result or extension point."""
    context = ssl.create_default_context(cafile=certificates / "kube-scheduler.crt")
    with urllib.request.urlopen(f"https://127.0.0.1:{port}/metrics", context=context, timeout=60) as response:
        lines = response.read().decode().splitlines()
    wanted = "\n".join(line for line in lines if line.startswith("scheduler_") and "_bucket{" not in line)
    totals: Counter[tuple[str, str]] = Counter()
    for family in text_string_to_metric_families(wanted):
        for name, labels, value, *_ in family.samples:
            totals[
                name.removeprefix("scheduler_"), labels.get("result") or labels.get("extension_point", "")
            ] += value
    return totals
