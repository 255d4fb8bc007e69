import pytest
import yaml

from tests.api.test_clusters import CONFIG
from tests.support.builders import deployment, node, pod
from tests.support.callers import Caller, new_cluster, with_token


@pytest.fixture
def viewer(db):
    new_cluster("prod", node("full"), node("empty"), pod("old", nodeName="full"))
    return Caller(with_token("viewer")).cluster("prod")


def nodes_of(answer):
    return [each["node"] for each in answer["placements"]]


@pytest.mark.parametrize(
    "body",
    [pod("p"), yaml.safe_dump(pod("p")), {"manifests": [pod("p")], "scenario": None, "config": None}],
    ids=["json", "yaml", "envelope"],
)
def test_a_viewer_gets_an_answer_and_nothing_changes(viewer, body):
    before = viewer.get()
    answer = viewer.post("what-if/", body)
    assert (answer["revision"], answer["summary"]["scheduled"], nodes_of(answer)) == (1, 1, ["empty"])
    assert "nodes" not in answer["placements"][0]
    assert viewer.get() == before


def test_each_tries_every_pod_alone(viewer):
    big = deployment("big", 2, cpu="4")
    assert viewer.post("what-if/", big)["summary"]["scheduled"] == 1
    assert nodes_of(viewer.post("what-if/?each=true", big)) == ["empty", "empty"]


def test_explain_adds_each_nodes_verdict(viewer):
    nodes = viewer.post("what-if/?explain=true", pod("p", cpu="4"))["placements"][0]["nodes"]
    assert (nodes["full"]["plugin"], nodes["full"]["reasons"]) == ("NodeResourcesFit", ["Insufficient cpu"])
    assert nodes["empty"]["feasible"]


@pytest.mark.parametrize(
    "body",
    [{"manifests": [pod("p")], "config": yaml.safe_load(CONFIG)}, f"{CONFIG}---\n{yaml.safe_dump(pod('p'))}"],
    ids=["in_the_envelope", "among_the_manifests"],
)
def test_a_question_may_bring_its_own_config(viewer, body):
    assert nodes_of(viewer.post("what-if/", body)) == ["full"]
    assert nodes_of(viewer.post("what-if/", pod("p"))) == ["empty"]


def test_without_its_own_config_a_question_uses_the_clusters(viewer):
    Caller(with_token("operator")).cluster("prod").put("config/", CONFIG)
    assert nodes_of(viewer.post("what-if/", pod("p"))) == ["full"]


EXTENDER = yaml.safe_load(CONFIG) | {"extenders": [{"urlPrefix": "http://127.0.0.1:1", "filterVerb": "f"}]}


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"manifests": [pod("p")], "scenario": {"changes": [{"drain": {"node": "ful"}}]}}, "mean full"),
        ({"scenario": {"changes": [{"drain": {"nod": "full"}}]}}, "scenario.changes[0].drain"),
        ({"manifests": pod("p")}, "manifests"),
        ({"manifests": [pod("p")], "confg": {}}, "did you mean config"),
        ({"manifests": [pod("p")], "config": "fast"}, "config"),
        ({"manifests": [pod("p")], "config": EXTENDER}, "allow-list"),
        (pod("p", cpu="lots"), "cpu"),
        ("", "request body"),
    ],
)
def test_a_bad_question_is_refused_with_its_cause(viewer, body, named):
    assert named in viewer.post("what-if/", body, 400)["detail"]
