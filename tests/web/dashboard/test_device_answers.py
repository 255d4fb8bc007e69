"""The devices in a what-if's answer reach REST and the result's page."""

import pytest

from tests.support.builders import node
from tests.support.callers import new_cluster
from tests.support.devices import DRIVER, claim_template, claiming_pod, device_class, gpu_slice
from tests.web.dashboard.answering import answered
from tests.web.dashboard.visiting import Visitor, words

pytestmark = pytest.mark.django_db


def test_a_saved_answer_shows_the_devices_given_and_those_that_are_lacking():
    prod = new_cluster("prod", node("n"), device_class(), gpu_slice("n"))
    route = answered(prod, manifests=[claim_template(), claiming_pod("a"), claiming_pod("b")])
    given, lacking = sorted(prod.get(route.replace("results", "analyses"))["result"]["placements"], key=str)
    assert given["claimed_devices"][0]["device"] == "gpu-0"
    assert lacking["diagnosis"]["shortages"][0]["obstacle"] == "in-use"
    page = words(Visitor().get(route))
    assert f"{DRIVER}/n/gpu-0" in page
    assert "Devices held by Pod default/a (1)" in page
    assert "as Kubernetes 1.34" in page
