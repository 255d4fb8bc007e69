"""Large cluster dumps, with pods as a real cluster stores them or with nothing but what is read."""

import json
import random
from pathlib import Path
from typing import Any

from tests.support.builders import node

Json = dict[str, Any]

PODS_PER_NODE = 30
_REPLICAS = 30
_STARTED = "2026-01-01T00:00:00Z"


def write(path: Path, node_count: int, realistic: bool) -> None:
    dice = random.Random(1)
    nodes = [
        node(f"node-{index:05}", cpu="32", memory="128Gi", zone=f"zone-{index % 5}")
        for index in range(node_count)
    ]
    places = [each["metadata"]["name"] for each in nodes] * PODS_PER_NODE
    dice.shuffle(places)
    with path.open("w") as out:
        out.write('{"apiVersion":"v1","kind":"List","items":[' + ",".join(map(json.dumps, nodes)))
        for index, place in enumerate(places):
            pod = _pod(index, place)
            out.write("," + json.dumps(_as_stored(pod, index, dice) if realistic else pod))
        out.write("]}")


def _pod(index: int, place: str) -> Json:
    app = index // _REPLICAS
    requests = {"cpu": f"{50 + app % 90 * 10}m", "memory": f"{128 + app % 50 * 64}Mi"}
    metadata = {
        "name": f"app-{app}-{index}",
        "namespace": f"team-{app % 100}",
        "labels": {"app": f"app-{app}"},
    }
    containers = [{"name": "main", "image": f"app-{app}:1", "resources": {"requests": requests}}]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": {"nodeName": place, "containers": containers},
    }


def _as_stored(pod: Json, index: int, dice: random.Random) -> Json:
    metadata, spec = pod["metadata"], pod["spec"]
    app, token = metadata["labels"]["app"], f"kube-api-access-{dice.getrandbits(20):05x}"
    owner = {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "name": f"{app}-7d4b9c",
        "uid": app,
        "controller": True,
    }
    metadata |= {
        "uid": f"{dice.getrandbits(128):032x}",
        "resourceVersion": str(index),
        "creationTimestamp": _STARTED,
    }
    metadata |= {"ownerReferences": [owner], "labels": {"app": app, "pod-template-hash": "7d4b9c"}}
    container = spec["containers"][0]
    container |= {
        "env": [{"name": f"SETTING_{number}", "value": "on"} for number in range(3)],
        "ports": [{"containerPort": 8080, "protocol": "TCP"}],
        "volumeMounts": [{"name": token, "readOnly": True, "mountPath": "/var/run/secrets"}],
        "imagePullPolicy": "IfNotPresent",
    }
    keys = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
    spec |= {
        "tolerations": [
            {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
            for key in keys
        ],
        "volumes": [{"name": token, "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}],
        "priority": 0,
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
    }
    stages = ("Initialized", "Ready", "ContainersReady", "PodScheduled")
    conditions = [{"type": stage, "status": "True", "lastTransitionTime": _STARTED} for stage in stages]
    running = {
        "name": "main",
        "ready": True,
        "state": {"running": {"startedAt": _STARTED}},
        "restartCount": 0,
    }
    running |= {"resources": container["resources"], "allocatedResources": container["resources"]["requests"]}
    return pod | {
        "status": {
            "phase": "Running",
            "startTime": _STARTED,
            "conditions": conditions,
            "containerStatuses": [running],
        }
    }
