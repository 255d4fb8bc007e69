"""The forms that make a pod from a few figures, on a cluster whose GPUs are claimed."""

import pytest

from tasks.analyses import running
from tests.support.builders import node
from tests.support.callers import new_cluster
from tests.support.devices import DRIVER, device_class, gpu_slice
from tests.web.dashboard.visiting import Visitor, inputs


@pytest.mark.usefixtures("db", "no_progress_reports")
def test_the_forms_claim_gpus_where_no_node_has_the_device_plugin():
    prod = new_cluster("prod", node("n1"), gpu_slice("n1", 5), device_class("compute-domain"), device_class())
    visitor = Visitor()
    assert inputs(visitor.get("what-if/"))["device_class"] == [DRIVER]

    def outcomes(**form):
        job = visitor.post("what-if/", name="a", replicas="3", gpus="2", **form).context["job"]
        return sorted(each["outcome"] for each in prod.get(f"analyses/{job.pk}/")["result"]["placements"])

    assert outcomes(device_class=DRIVER) == ["scheduled", "scheduled", "unschedulable"]
    assert outcomes() == ["unschedulable"] * 3

    job = visitor.post("capacity/", gpus="2", device_class=DRIVER).context["job"]
    assert running.run_next()
    assert prod.get(f"analyses/{job.pk}/")["result"]["count"] == 2
