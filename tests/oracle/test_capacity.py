"""Headroom against a running kube-scheduler, which is given more replicas than fit."""

import random
import time

import pytest

from scheduler_core.planning import registry
from tests.oracle.controlplane import ControlPlane
from tests.oracle.recorder import populated
from tests.planning.clusters import asked
from tests.support.asking import state_of
from tests.support.builders import HOSTNAME, ZONE, node, pod, pod_affinity, spread

pytestmark = pytest.mark.tools

APP = {"app": "more"}
SURPLUS = 5
PATIENCE_SECONDS = 120
WITH_PORT = [{"name": "main", "image": "app:1", "ports": [{"containerPort": 80, "hostPort": 80}]}]
SPECS = {
    "cpu": {"cpu": "700m"},
    "memory": {"cpu": "10m", "memory": "2500Mi"},
    "pod count": {"cpu": "0", "memory": "0"},
    "extended resource": {"extra": {"example.com/card": "2"}, "tolerations": [{"operator": "Exists"}]},
    "host port": {"containers": WITH_PORT},
    "selector": {"cpu": "450m", "nodeSelector": {ZONE: "z1"}},
    "anti-affinity": {"affinity": pod_affinity("podAntiAffinity", HOSTNAME, APP)},
    "zone affinity": {"cpu": "600m", "affinity": pod_affinity("podAffinity", ZONE, {"app": "anchor"})},
    "zone spread": {"cpu": "800m", "topologySpreadConstraints": [spread(ZONE, APP, max_skew=2)]},
    "host spread": {"topologySpreadConstraints": [spread(HOSTNAME, APP, nodeTaintsPolicy="Honor")]},
}


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as running:
        yield running


def cluster(seed):
    dice, objects = random.Random(seed), []
    for index in range(9):
        size = {"cpu": dice.choice(["4", "6", "7500m"]), "memory": f"{dice.randint(10, 20)}Gi"}
        taints = [{"key": "pool", "effect": "NoSchedule"}] * (index == 7)
        cards = {"example.com/card": str(dice.randint(0, 5))}
        slots = str(dice.randint(8, 14))
        objects.append(
            node(f"n{index}", **size, pods=slots, zone=f"z{index % 3}", extra=cards, taints=taints)
        )
        labels = {"app": "anchor" if index == 2 else "old"}
        objects.append(
            pod(f"old{index}", labels=labels, cpu=f"{dice.randrange(2500)}m", nodeName=f"n{index}")
        )
    return objects


def bound_once_settled(api):
    """A pod that failed early may fit later, so the count must stand through a backoff."""
    deadline, count, since = time.monotonic() + PATIENCE_SECONDS, None, 0
    while time.monotonic() < deadline:
        pods = api.call("GET", "/api/v1/namespaces/default/pods?labelSelector=app%3Dmore")["items"]
        bound = sum("nodeName" in each["spec"] for each in pods)
        if bound != count or not all(each["status"].get("conditions") for each in pods):
            count, since = bound, time.monotonic()
        elif time.monotonic() - since > 1.5:
            return count
        time.sleep(0.2)
    raise TimeoutError("kube-scheduler did not try every pod")


@pytest.mark.parametrize("name", SPECS)
def test_as_many_replicas_fit_as_kube_scheduler_binds(plane, name):
    objects = cluster(name)
    manifest = pod("more", labels=APP, **SPECS[name])
    ours = asked(registry.get("capacity"), state_of(objects), manifests=[manifest])
    replicas = [pod(f"more-{index}", labels=APP, **SPECS[name]) for index in range(ours.count + SURPLUS)]
    api, quick = plane.client(), {"podMaxBackoffSeconds": 1}
    with populated(api, objects + replicas), plane.scheduler(quick, "--secure-port=0"):
        assert bound_once_settled(api) == ours.count > 0
