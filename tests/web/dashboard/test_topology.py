"""Topology: spreads that cannot work, the namespace filter, and following the cluster."""

import json
import re
from html import unescape

import pytest
from click.testing import CliRunner

from tests.api.graphql.asking import Asker
from tests.support.builders import ZONE, deployment, listing, node, pod, spread
from tests.support.callers import new_cluster
from tests.web.dashboard.visiting import Visitor
from web.main import main

pytestmark = pytest.mark.django_db

WEB = {"app": "web"}


def spread_web(*constraints, namespace="default", **spec):
    return deployment("web", 2, namespace, topologySpreadConstraints=list(constraints), **spec)


@pytest.mark.parametrize(
    ("web", "said", "bound"),
    [
        (
            spread_web(spread("rack", WEB)),
            "rack No node has the label rack. With DoNotSchedule, new pods stay",
            0,
        ),
        (
            spread_web(spread("rack", WEB, hard=False)),
            "rack No node has the label rack. With ScheduleAnyway, pods are still scheduled",
            2,
        ),
        (spread_web(spread(ZONE, WEB), spread("rack", WEB)), f"{ZONE} No node has the label rack.", 0),
        (
            spread_web(spread(ZONE, WEB, nodeAffinityPolicy="Ignore"), nodeSelector={"pool": "edge"}),
            f"No node that the pods may use has the label {ZONE}. With DoNotSchedule",
            0,
        ),
    ],
)
def test_a_spread_over_a_missing_label_is_shown_with_what_the_scheduler_then_does(drain, web, said, bound):
    prod = new_cluster("prod", node("n1", zone="a"), node("n2", labels={"pool": "edge"}), web)
    drain()
    page = Visitor().read("topology/", workload="Deployment default/web")
    assert said in page
    assert " met " not in page
    assert len(prod.column("pods/?state=bound")) == bound


def test_graphql_and_describe_say_the_same_of_a_missing_label(tmp_path):
    objects = [node("n1", zone="a"), spread_web(spread("rack", WEB), spread(ZONE, WEB, hard=False))]
    found = Asker(new_cluster("prod", *objects).client)("spreadConstraints { results { problem } }")
    rack, zone = (each["problem"] for each in found["spreadConstraints"])
    assert (rack.startswith("No node has the label rack."), zone) == (True, "")
    (tmp_path / "cluster.json").write_text(json.dumps(listing(*objects)))
    described = CliRunner().invoke(main, f"describe deployment web -c {tmp_path}/cluster.json").output
    assert rack in described
    assert f"{ZONE}, ScheduleAnyway: skew 0 of at most 1, over 1 domain" in described


def lit(response):
    """The vertices that stand out, as a refresh brings them."""
    picture = json.loads(unescape(re.search('data-picture="([^"]*)"', response.text)[1]))
    return [each["name"] for each in picture["vertices"] if each["lit"]]


def test_topology_follows_the_namespace_filter():
    web = spread_web(spread(ZONE, WEB), namespace="shop", nodeName="n1")
    new_cluster("prod", node("n1", zone="a"), node("n2", zone="b"), web, pod("other", nodeName="n2"))
    visitor = Visitor()
    assert lit(visitor.get("topology/", ns="shop")) == ["n1"]
    assert "Spread constraints in shop Deployment shop/web" in visitor.read("topology/")
    assert lit(visitor.get("topology/", ns="default")) == ["n2"]


def test_every_domain_of_a_spread_can_be_reached():
    new_cluster("prod", *(node(f"n{index:02}") for index in range(14)), deployment("web", 1, nodeName="n13"))
    asked = {"workload": "Deployment default/web"}
    assert "n13 1 n00 0" in Visitor().read("topology/", **asked)
    assert "n11 0 n12 0 Fullest first. The emptiest has 0. 13 to 14 of 14" in Visitor().read(
        "topology/", **asked, domains0=2
    )
