import pytest

from tests.support.builders import deployment, node, pod
from tests.support.callers import new_cluster

pytestmark = pytest.mark.django_db

WEB = "objects/Deployment/default/web/"


def tag(caller, route):
    return caller.client.get(caller.prefix + route)["ETag"]


def send(caller, method, route, body, status, etag):
    return caller.call(method, route, body, status, headers={"If-Match": etag})


CHANGES = [
    (WEB, "PUT", "", deployment("web", 1), 200),
    (WEB, "PATCH", "", {"spec": {"replicas": 0}}, 200),
    (WEB, "PATCH", "", [{"op": "replace", "path": "/spec/replicas", "value": 1}], 200),
    (WEB, "POST", "scale/", {"replicas": 0}, 200),
    (WEB, "DELETE", "", "", 204),
    ("pods/default/p/", "POST", "finish/", {}, 200),
    ("config/", "PUT", "", {"percentageOfNodesToScore": 10}, 200),
    ("config/", "DELETE", "", "", 204),
    ("", "PATCH", "", {"name": "prod"}, 200),
    ("", "POST", "objects/", node("n2"), 200),
    ("", "DELETE", "", "", 204),
]


def test_an_old_tag_is_refused_and_the_present_one_is_taken():
    prod = new_cluster("prod", node("n1"), deployment("web", 2), pod("p", nodeName="n1"))
    old = {resource: tag(prod, resource) for resource, *_ in CHANGES}
    prod.apply(deployment("web", 3), pod("p", labels={"a": "b"}, nodeName="n1"))
    prod.put("config/", {"percentageOfNodesToScore": 50})
    for resource, method, action, body, status in CHANGES:
        present = tag(prod, resource)
        assert send(prod, method, resource + action, body, 412, old[resource])["errors"]
        assert tag(prod, resource) == present
        send(prod, method, resource + action, body, status, present)


def test_a_tag_outlives_other_changes_and_each_reply_gives_the_next(drain):
    prod = new_cluster("prod", node("n1"), deployment("web", 2))
    first, config = tag(prod, "nodes/n1/"), tag(prod, "config/")
    prod.apply(node("n2"))
    drain()
    assert (tag(prod, "nodes/n1/"), tag(prod, "config/")) == (first, config)
    reply = prod.client.patch(
        f"{prod.prefix}nodes/n1/", "metadata: {labels: {a: b}}", headers={"If-Match": first}
    )
    assert (reply.status_code, reply["ETag"]) == (200, tag(prod, "nodes/n1/"))
    assert 'labels.a is "b"' in send(prod, "PATCH", "nodes/n1/", {}, 412, first)["detail"]
    for form in ("*", f"W/{reply['ETag']}", f"{first}, {reply['ETag']}", reply["ETag"].strip('"')):
        send(prod, "PATCH", "nodes/n1/", {}, 200, form)


def test_a_tag_of_an_earlier_cluster_of_the_name_matches_nothing():
    prod = new_cluster("prod", node("n1"))
    old = tag(prod, "nodes/n1/")
    prod.delete()
    prod = new_cluster("prod", node("n1"))
    for each in (old, "", '"1"', "nonsense"):
        assert "is not an ETag of prod" in send(prod, "DELETE", "nodes/n1/", "", 412, each)["detail"]
