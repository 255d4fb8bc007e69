import pytest

from tests.support.builders import deployment, node, pod, priority_class
from tests.support.callers import new_cluster

pytestmark = pytest.mark.django_db

JSON_PATCH = "application/json-patch+json"
WEB = "objects/Deployment/default/web/"


def patch(caller, route, operations, status=200):
    return caller.call("PATCH", route, operations, status, JSON_PATCH)


def test_each_fix_of_a_bare_pod_places_it(drain):
    full = node("n1", cpu="2"), pod("low", cpu="1500m", nodeName="n1"), priority_class("high", 9)
    tainted = node("n2", taints=[{"key": "team", "effect": "NoSchedule"}])
    prod = new_cluster("prod", *full, tainted, pod("p", cpu="1", terminationGracePeriodSeconds=0))
    drain()
    fixes = [
        each
        for each in prod.get("pods/default/p/describe/?fixes=true")["diagnosis"]["fixes"]
        if "patch" in each
    ]
    assert {kind for each in fixes for kind in each["kinds"]} == {"requests", "toleration", "priority"}
    for number, fix in enumerate(fixes):
        prod.post("fork/", {"name": f"trial-{number}"}, 201)
        trial = prod.cluster(f"trial-{number}")
        patch(trial, "pods/default/p/", fix["patch"])
        drain()
        placed = trial.get("pods/default/p/")
        assert fix["node"] in (placed["node"], placed["nominated_node"]), fix


DOUBLING = [{"op": "add", "path": "/spec/seed", "value": "x" * 50_000}]
DOUBLING += [{"op": "copy", "from": "/spec", "path": f"/spec/copy{number}"} for number in range(40)]


MISFITS = [
    ([{"op": "test", "path": "/spec/replicas", "value": 9}], 409, "Operation 1 (test /spec/replicas)"),
    ([{"op": "remove", "path": "/spec/absent"}], 409, "the stored manifest lacks"),
    ([{"op": "add", "path": "/spec/replicas/x", "value": 1}], 409, "the stored manifest lacks"),
    ([{"op": "copy", "from": "/absent", "path": "/spec/x"}], 409, "the stored manifest lacks"),
    ([{"op": "add", "path": "spec", "value": 1}], 400, "[1].path: must be a JSON Pointer"),
    ([{"op": "move", "path": "/a", "from": 3}], 400, "[1].from: must be a JSON Pointer"),
    ([{"op": "add", "path": "/a"}], 400, "[1].value: is required"),
    ([{"op": ["merge"], "path": ""}], 400, "[1].op: must be one of add, remove"),
    ([7], 400, "an operation is an object"),
    ([{"op": "replace", "path": "", "value": 1}], 400, "must leave an object"),
    ([{"op": "replace", "path": "/spec/replicas", "value": -1}], 400, "spec.replicas"),
    ([{"op": "replace", "path": "/metadata/name", "value": "other"}], 400, "the address names"),
    (DOUBLING, 400, "copies more than 3 MiB"),
]


def test_a_patch_applies_whole_or_not_at_all():
    prod = new_cluster("prod", deployment("web", 2))
    first = {"op": "replace", "path": "/spec/replicas", "value": 5}
    for operations, status, message in MISFITS:
        assert message in patch(prod, WEB, [first, *operations], status)["detail"]
    assert prod.get()["revision"] == 1


def test_the_media_type_and_the_body_must_agree():
    prod = new_cluster("prod", deployment("web", 2))
    assert "a list of operations" in patch(prod, WEB, {"spec": {"replicas": 1}}, 400)["detail"]
    assert JSON_PATCH in prod.patch(WEB, [], 400)["detail"]
