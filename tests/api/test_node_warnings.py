"""A node that has no room to give is valid, but gets a warning at each way in."""

import json

import pytest
from click.testing import CliRunner

from tests.support.builders import listing, node, pod, resource
from tests.support.callers import new_cluster
from web.main import main

pytestmark = pytest.mark.django_db

WHOLE = {"cpu": "4", "memory": "8Gi", "pods": "110"}
NO_CPU = "Node n1: has no cpu in status.allocatable, so no pod that requests cpu fits on the node"


def sized(name="n1", uid="", **status):
    return resource("v1", "Node", name, status=status, metadata={"uid": uid} if uid else {})


@pytest.mark.parametrize("uid", ["", "from-a-cluster"])
@pytest.mark.parametrize(
    ("status", "warning"),
    [
        ({"allocatable": {"memory": "8Gi", "pods": "110"}, "capacity": WHOLE}, NO_CPU),
        ({"capacity": WHOLE | {"cpu": "0m"}}, NO_CPU),
        ({"allocatable": {"cpu": "4", "pods": "110"}}, "so no pod that requests memory fits"),
        ({"allocatable": WHOLE | {"pods": "0"}}, "has no pods in status.allocatable, so no pod fits"),
        ({}, "has no status.allocatable, so no pod fits"),
        ({"capacity": WHOLE}, None),
    ],
)
def test_what_a_node_lacks_is_named(status, warning, uid):
    warnings = new_cluster().apply(sized(uid=uid, **status))["warnings"]
    assert [warning in each for each in warnings] == ([True] if warning else [])


def test_an_edit_that_takes_the_cpu_away_is_warned_of_and_a_later_label_is_not():
    prod = new_cluster("prod", node("n1"))
    assert prod.apply(node("n1", cpu="0"))["warnings"] == [NO_CPU]
    assert prod.apply(resource("v1", "Node", "n1", labels={"a": "b"}))["warnings"] == []


def test_the_nodes_of_a_file_share_one_warning(tmp_path):
    (tmp_path / "cluster.json").write_text(json.dumps(listing(node("n1", cpu="0"), node("n2", cpu="0"))))
    asked = CliRunner().invoke(
        main, ["whatif", "-o", "json", "-c", str(tmp_path / "cluster.json"), "-"], json.dumps(pod("a"))
    )
    assert json.loads(asked.stdout)["warnings"] == [f"{NO_CPU} (and 1 more)"]
