"""What an answer says of the devices that a pod gets, and of those that it cannot get."""

import pytest

from api.cli.listing import EVERYTHING
from api.cli.renderers.what_if.table import table
from scheduler_core.engine import make_scheduler
from scheduler_core.manifests import read_manifests
from tests.planning.clusters import running
from tests.support.asking import answer, state_of, what_if
from tests.support.builders import node, priority_class, resource
from tests.support.devices import (
    A100,
    DRIVER,
    claim_template,
    claiming_deployment,
    claiming_pod,
    device_class,
    gpu,
    gpu_slice,
    holder,
)

IS_A100 = f'device.attributes["{DRIVER}"].productName.contains("A100")'


def as_text(state, *manifests):
    return "\n".join(table(what_if(state, read_manifests(list(manifests), ""), make_scheduler()), EVERYTHING))


@pytest.mark.parametrize("each", [False, True])
def test_the_answer_lists_the_devices_given(each):
    cluster = [node("n"), device_class(), gpu_slice("n", 4)]
    result = answer(cluster, [claim_template(count=2), claiming_pod("a"), claiming_pod("b")], each=each)
    given = [[one["device"] for one in placed["claimed_devices"]] for placed in result["placements"]]
    assert given == [["gpu-0", "gpu-1"], ["gpu-0", "gpu-1"] if each else ["gpu-2", "gpu-3"]]


def test_the_table_has_the_models_and_then_each_device():
    state = state_of([node("n"), device_class(), gpu_slice("n", 4)])
    text = as_text(state, claim_template(count=2), claiming_deployment("web", 2))
    assert text.count(f"2 x {A100}") == 1
    assert f"{DRIVER}/n   gpu-2, gpu-3" in text


@pytest.fixture(scope="module")
def mixed():
    """Three nodes whose A100s are mostly taken, two with other GPUs, and one with none."""
    slices = [gpu_slice(f"a{at}", 2) for at in range(3)] + [
        gpu_slice(f"t{at}", [gpu(0, "T4"), gpu(1, "T4")]) for at in range(2)
    ]
    nodes = map(node, ["a0", "a1", "a2", "plain", "t0", "t1"])
    busy = [claim_template("one", where=IS_A100), claiming_deployment("train", 5, template="one")]
    return running(*nodes, *slices, device_class(), priority_class("high", 9), *busy)


def test_the_nodes_are_grouped_by_what_they_lack(mixed):
    asked = [claim_template(count=2, where=IS_A100), claiming_pod("p")]
    diagnosis = answer(mixed, asked)["placements"][0]["diagnosis"]
    found = [(each["obstacle"], each["node_count"], each["holders"]) for each in diagnosis["shortages"]]
    holders = [{"holder": "Deployment default/train", "devices": 5}]
    assert found == [("in-use", 3, holders), ("selector", 2, []), ("class", 1, [])]
    assert "1 of the 2 that match is free" in diagnosis["cause"]
    assert "2 more nodes fail the same rules" in diagnosis["cause"]
    assert "preempts" not in diagnosis["cause"]
    line = f"On 2 nodes (t0, t1): at best, template gpu, request gpu needs 2 devices of class {DRIVER}: "
    assert f"{line}the selector {IS_A100} matches none of 2." in as_text(mixed, *asked)


def test_a_pod_of_high_priority_is_told_that_it_will_not_preempt(mixed):
    asked = [claim_template(count=2, where=IS_A100), claiming_pod("p", priorityClassName="high")]
    assert "never preempts" in answer(mixed, asked)["placements"][0]["diagnosis"]["cause"]


def test_a_bare_pod_that_a_devices_taint_evicts_is_lost():
    newest = resource("stowage.dev/v1alpha1", "KubernetesVersion", "cluster", spec={"version": "1.36"})
    cluster = [newest, node("n"), device_class(), gpu_slice("n"), *holder("h", "n")]
    faulty = gpu_slice("n", [gpu(0, taints=[{"key": "xid", "effect": "NoExecute"}])], generation=2)
    result = answer(cluster, [faulty])
    assert (result["verdict"], [each["pod"] for each in result["lost"]]) == ("no", ["default/h"])


def test_all_that_is_missing_is_named_with_what_was_meant(mixed):
    asked = [claim_template(device_class="gpu.nvidia.co"), claiming_pod("p", "absent", template="gpu")]
    assert answer(mixed, asked)["placements"][0]["diagnosis"]["cause"] == (
        "No node can take it: ResourceClaim absent does not exist in namespace default; "
        f"DeviceClass gpu.nvidia.co does not exist; did you mean {DRIVER}?"
    )
