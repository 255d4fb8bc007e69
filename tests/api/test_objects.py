import pytest

from api.changes import merge_patch
from scheduler_core.store.models import LogEntry
from tests.support.builders import deployment, node, pod, priority_class, resource

LINK = {"ends": [{"switch": "spine"}, {"switch": "rack-1"}], "latency": "20us", "bandwidth": "25G"}
OWN_ROUTES = {
    "nodes/": (node("ip-10.ec2.json"), "ip-10.ec2.json/"),
    "pods/": (pod("web.v1", "shop"), "shop/web.v1/"),
    "priority-classes/": (priority_class("high.v1", 10), "high.v1/"),
    "topology-links/": (resource("stowage.dev/v1alpha1", "TopologyLink", "up.1", spec=LINK), "up.1/"),
}


@pytest.mark.parametrize("route", OWN_ROUTES)
def test_an_object_is_made_read_changed_and_deleted_through_the_log(prod, route):
    manifest, address = OWN_ROUTES[route]
    item = route + address
    assert prod.post(route, manifest, 201)["name"] == manifest["metadata"]["name"]
    prod.post(route, manifest, 409)
    assert prod.patch(item, {"metadata": {"labels": {"team": "a"}}})["labels"]["team"] == "a"
    stored = prod.get(item)["manifest"]
    stored["metadata"]["labels"] = {"team": "b"}
    assert prod.put(item, stored)["labels"] == {"team": "b"}
    prod.delete(item)
    assert LogEntry.objects.count() == 4
    prod.get(item, 404)
    prod.put(item, stored, 404)
    prod.patch(item, {}, 404)
    prod.delete(item, 404)


def test_other_kinds_are_found_by_kind_namespace_and_name(prod):
    prod.apply(deployment("web", 2, "shop"), resource("v1", "Namespace", "shop"))
    assert prod.column("objects/?kind=Deployment&namespace=shop") == ["web"]
    assert prod.patch("objects/Namespace/shop/", {"metadata": {"labels": {"a": "b"}}})["labels"]["a"] == "b"
    prod.delete("objects/deployment/shop/web/")
    assert prod.column("pods/") == []
    assert "Deployment" in prod.get("objects/Secret/shop/web/", 404)["detail"]


def test_the_route_supplies_the_kind_and_the_name(prod):
    prod.post("priority-classes/", {"metadata": {"name": "high"}, "value": 5}, 201)
    assert prod.put("priority-classes/high/", {"value": 5, "globalDefault": True})["global_default"]


def test_a_generated_name_comes_back_in_the_reply(prod):
    made = prod.post("pods/", pod("") | {"metadata": {"generateName": "job-"}}, 201)
    assert made["name"].startswith("job-")
    assert prod.column("pods/") == [made["name"]]


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (pod("n1"), "takes one Node"),
        (node("n2"), "the address names Node n1"),
        (node("n1", cpu="lots"), "cpu"),
        (node("n1") | {"metadata": 5}, "metadata"),
    ],
)
def test_a_bad_replacement_changes_nothing(prod, body, named):
    prod.apply(node("n1"))
    before = prod.get("nodes/")
    assert named in prod.put("nodes/n1/", body, 400)["detail"]
    assert prod.get("nodes/") == before


def test_a_misspelt_field_is_answered_with_a_warning(prod):
    (warning,) = prod.post("pods/", pod("p", nodeSelecter={"a": "b"}), 201)["warnings"]
    assert "nodeSelector" in warning


def test_uncordoning_a_node_lets_a_pod_in(prod, drain):
    prod.apply(node("n1", unschedulable=True), pod("p"))
    drain()
    assert prod.get("pods/default/p/")["state"] == "unschedulable"
    prod.patch("nodes/n1/", {"spec": {"unschedulable": None}})
    drain()
    assert prod.get("pods/default/p/")["node"] == "n1"


def test_finishing_a_pod_frees_its_room(prod):
    gpu = {"nvidia.com/gpu": "1"}
    prod.apply(node("n1"), *(pod(name, nodeName="n1", extra=gpu) for name in "abc"))
    finished = prod.post("pods/default/a/finish/", {"succeeded": False})
    assert (finished["state"], finished["manifest"]["status"]["phase"]) == ("finished", "Failed")
    assert prod.get("nodes/n1/")["requested"] == {
        "cpu": 2000,
        "memory": 2**31,
        "nvidia.com/gpu": 2,
        "pods": 2,
    }
    prod.post("pods/default/gone/finish/", status=404)


def test_scaling_and_patching_keep_the_pods_that_are_there(prod):
    web = deployment("web", 2)
    web["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "KEY", "value": "secret"}]
    prod.apply(web)
    before = set(prod.column("pods/"))
    prod.post("objects/Deployment/default/web/scale/", {"replicas": 3})
    prod.patch("objects/Deployment/default/web/", {"metadata": {"labels": {"team": "a"}}})
    after = set(prod.column("pods/"))
    assert (len(after), before < after) == (3, True)


def test_patching_a_template_replaces_the_pods(prod):
    prod.apply(deployment("web", 2))
    before = set(prod.column("pods/"))
    prod.patch(
        "objects/Deployment/default/web/", {"spec": {"template": {"spec": {"nodeSelector": {"a": "b"}}}}}
    )
    after = set(prod.column("pods/"))
    assert (len(after), before & after) == (2, set())


def test_only_a_workload_scales_and_only_within_limits(prod):
    prod.apply(deployment("web", 1), resource("v1", "Service", "web", "default"))
    prod.post("objects/Service/default/web/scale/", {"replicas": 1}, 400)
    for replicas in (-1, 10**12, "many"):
        prod.post("objects/Deployment/default/web/scale/", {"replicas": replicas}, 400)


@pytest.mark.parametrize(
    ("target", "patch", "result"),
    [
        ({"a": {"b": 1, "c": 2}}, {"a": {"b": None, "d": 3}}, {"a": {"c": 2, "d": 3}}),
        ({"a": [1, 2]}, {"a": [3]}, {"a": [3]}),
        ({"a": 1}, {"a": {"b": None}, "c": None}, {"a": {}}),
    ],
)
def test_a_merge_patch_merges_objects_and_replaces_the_rest(target, patch, result):
    assert merge_patch(target, patch) == result


def test_a_patched_pod_goes_through_admission_and_leaves_its_gate(prod, drain):
    prod.apply(node("n1"), priority_class("high", 10), pod("p", schedulingGates=[{"name": "wait"}]))
    item = "pods/default/p/"
    uid = prod.get(item)["manifest"]["metadata"]["uid"]
    prod.patch(item, {"spec": {"priorityClassName": "missing"}}, 400)
    prod.patch(item, {"spec": {"priorityClassName": "high", "priority": None, "schedulingGates": None}})
    drain()
    patched = prod.get(item)
    assert (patched["priority"], patched["node"], patched["manifest"]["metadata"]["uid"]) == (10, "n1", uid)


def test_a_placed_pod_that_is_patched_larger_is_scheduled_anew(prod, drain):
    prod.apply(node("n1"), pod("p"))
    drain()
    item, tolerant = "pods/default/p/", {"spec": {"tolerations": [{"operator": "Exists"}]}}
    assert prod.patch(item, tolerant)["node"] == "n1"
    larger = prod.patch(item, {"spec": pod("p", cpu="9")["spec"]})
    assert (larger["state"], larger["node"], len(larger["warnings"])) == ("active", "", 1)


def test_a_placed_pods_gpu_share_cannot_be_patched(prod):
    share = {"gpu-fraction": "0.25"}
    prod.apply(node("n1", extra={"nvidia.com/gpu": "1"}), pod("p", annotations=share, nodeName="n1"))
    refusal = prod.patch("pods/default/p/", {"metadata": {"annotations": {"gpu-fraction": "0.75"}}}, 400)
    assert "GPU share" in refusal["detail"]
