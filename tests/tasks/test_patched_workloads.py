"""The JSON Patch of a fix, sent to a workload that came from a dump."""

import pytest

from tests.support.callers import new_cluster
from tests.support.fleet import fleet, manifests


def dump_with(kind, change):
    """A dump in which one workload's pods are pending, as `change` has spoilt their spec."""
    objects = fleet(3, seed=2)
    workload = next(each for each in objects if each["kind"] == kind and each["spec"]["replicas"] in (2, 3))
    name = workload["metadata"]["name"]
    kept = []
    for each in objects:
        is_own = each["metadata"].get("labels", {}).get("app.kubernetes.io/instance") == name
        if is_own and each["kind"] == "Pod":
            each["spec"] = {key: value for key, value in each["spec"].items() if key != "nodeName"} | change
            each["status"] = {"phase": "Pending"}
        elif is_own and "template" in each["spec"]:
            each["spec"]["template"]["spec"] = each["spec"]["template"]["spec"] | change
        if is_own or each["kind"] not in ("Pod", "Deployment", "ReplicaSet", "StatefulSet"):
            kept.append(each)
    return kept, f"objects/{kind}/{workload['metadata']['namespace']}/{name}/"


HUGE = {"containers": [{"name": "main", "image": "app:1", "resources": {"requests": {"cpu": "40"}}}]}
MISSPELT = {"nodeSelector": {"pool": "genral"}}


@pytest.mark.parametrize(("kind", "change"), [("Deployment", HUGE), ("Deployment", MISSPELT)])
def test_the_patch_of_a_fix_places_the_pods_of_a_workload_from_a_dump(kind, change, later):
    objects, route = dump_with(kind, change)
    prod = new_cluster("prod", *objects)
    later(0)
    assert set(prod.column("pods/", "state")) == {"unschedulable"}
    (in_git,) = (each for each in manifests(objects, bump=True) if each["kind"] == kind)
    answer = prod.post("what-if/?fixes=true", in_git)
    fix = next(each for each in answer["placements"][0]["fixes"] if "scenario" not in each)
    prod.call("PATCH", route, fix["template"]["patch"], 200, "application/json-patch+json")
    for _ in range(8):  # The rollout's steps.
        later(60)
    assert prod.column("pods/", "state") == ["bound"] * in_git["spec"]["replicas"]


def test_the_patch_of_a_fix_places_a_pod_from_a_dump(later):
    prod = new_cluster("prod", *dump_with("StatefulSet", MISSPELT)[0])
    later(0)
    route = "pods/{namespace}/{name}/".format(**prod.get("pods/")["results"][0])
    fix = prod.get(f"{route}describe/?fixes=true")["diagnosis"]["fixes"][0]
    prod.call("PATCH", route, fix["patch"], 200, "application/json-patch+json")
    later(0)
    assert prod.get(route)["state"] == "bound"
