"""Gangs, and Kueue's and Volcano's queues, for pods that claim devices."""

import pytest

from scheduler_core.inspection.batch import batch_status
from scheduler_core.objects.devices import ResourceClaim
from tests.support.asking import answer, profile
from tests.support.builders import node, pod, priority_class
from tests.support.device_checks import check_claims, gpu_nodes, version
from tests.support.devices import (
    DRIVER,
    allocated,
    claim,
    claim_template,
    claims,
    device_class,
    first_available,
    gpu_slice,
    holder,
    request,
)
from tests.support.jobs import RACK, Story, cluster_queue, flavor, gang, kueue_job, volcano_job, volcano_queue

ONE_GPU = {"nvidia.com/gpu": "1"}
IN_A_RACK = {"stowage.dev/required-topology": RACK}
LIMIT = f"deviceclass/{DRIVER}"


def mapped(**more):
    return profile(
        {"Quota": {"deviceClassMappings": [{"name": "gpu", "deviceClassNames": [DRIVER], **more}]}}
    )


def gpu_queue(name, gpus, **spec):
    queue, local = cluster_queue(name, 100, **spec)
    [group] = queue["spec"]["resourceGroups"]
    group["coveredResources"].append("gpu")
    group["flavors"][0]["resources"].append({"name": "gpu", "nominalQuota": gpus})
    return [queue, local]


def volcano(name, replicas, *names, template=None, **spec):
    job = volcano_job(name, replicas, **spec)
    job["spec"]["tasks"][0]["template"]["spec"] |= claims(*names, template=template)
    return job


def checked(story):
    check_claims(story.state)
    return dict(story.running())


def test_a_gang_gets_all_its_devices_or_none_and_starts_when_one_is_freed():
    story = Story(*gpu_nodes(a=2, b=1), *holder("old", "b")).submit(*gang("train", 3, **claims()))
    assert checked(story) == {"old": 1}
    assert "only 2 fit" in story.message("train")
    assert checked(story.finish(*story.pods("old"))) == {"train": 3}


def test_a_gang_shares_one_network_claim():
    channel = [device_class("imex"), gpu_slice(None, 1, "imex", pool="domain", allNodes=True)]
    story = Story(*gpu_nodes(a=2, b=2), *channel, claim("channel", device_class="imex"))
    assert checked(story.submit(*gang("train", 4, **claims("channel", template="gpu")))) == {"train": 4}
    assert len(story.state.get(ResourceClaim, "default/channel").status.reserved_for) == 4


def test_a_gang_is_not_held_by_an_allocation_that_nobody_uses():
    cluster = [*gpu_nodes(a=1, b=1), pod("full", cpu="8", nodeName="a"), allocated(claim("model"), "a")]
    result = answer(cluster, gang("serve", 2, **claims("model")))
    assert [each["node"] for each in result["placements"]] == ["b", "b"]


def test_the_member_that_claims_most_is_tried_first_if_the_given_order_fails():
    group, small, large = gang("train", 2, **claims())
    large["spec"] |= claims(template="two")
    cluster = [*gpu_nodes(a=2, b=1), claim_template("two", count=2), pod("busy", cpu="5", nodeName="b")]
    assert checked(Story(*cluster).submit(group, small, large))["train"] == 2


@pytest.mark.parametrize("asks", [claims(), {"extra": ONE_GPU}])
def test_a_gang_takes_the_rack_with_the_fewest_devices_that_holds_it(asks):
    sizes = {"a": 8, "b": 1, "c": 3, "d": 4}
    racks = [
        each
        for name, gpus in sizes.items()
        for each in (node(name, "9", "99Gi", labels={RACK: name}), gpu_slice(name, gpus))
    ]
    story = Story(
        version("1.36"), *gpu_nodes("nvidia.com/gpu"), *racks, *holder("old", "c", "gpu-0", "gpu-1")
    )
    assert story.submit(*gang("train", 2, annotations=IN_A_RACK, **asks)).nodes("train") == ["d", "d"]


def test_kueue_counts_the_claims_of_running_and_waiting_jobs():
    story = Story(*gpu_nodes(a=8), flavor("plain"), *gpu_queue("q", 3), config=mapped())
    story.submit(kueue_job("first", "q", 2, **claims())).submit(kueue_job("second", "q", 2, **claims()))
    assert checked(story) == {"first": 2}
    assert "it needs 2 gpu of flavor plain, 1 available (2 in use of a nominal 3)" in story.message("second")
    assert checked(story.finish(*story.pods("first"))) == {"second": 2}


def test_kueue_charges_a_mapped_extended_resource_once_under_its_mapped_name():
    cluster = [version("1.36"), *gpu_nodes("nvidia.com/gpu", a=8), flavor("plain"), *gpu_queue("q", 1)]
    story = Story(*cluster, config=mapped())
    story.submit(kueue_job("first", "q", extra=ONE_GPU)).submit(kueue_job("second", "q", extra=ONE_GPU))
    assert checked(story) == {"first": 1}
    assert "needs 1 gpu" in story.message("second")


def test_kueue_takes_back_devices_with_the_quota():
    rules = {"cohortName": "all", "preemption": {"reclaimWithinCohort": "Any"}}
    queues = [*gpu_queue("own", 2, **rules), *gpu_queue("guest", 0, **rules)]
    story = Story(*gpu_nodes(a=2), flavor("plain"), *queues, config=mapped())
    story.submit(kueue_job("borrower", "guest", 2, **claims())).submit(
        kueue_job("owner", "own", 2, **claims())
    )
    assert checked(story) == {"owner": 2}
    assert len(story.evicted) == 2


@pytest.mark.parametrize(
    ("wanted", "why"),
    [
        (claim("gpu"), "names a ResourceClaim"),
        (claim_template(count="All"), "allocationMode All"),
        (claim_template("gpu", first_available("any", request())), "firstAvailable"),
        (claim_template(device_class="other"), "DeviceClass other is not in Kueue's deviceClassMappings"),
    ],
)
def test_kueue_never_admits_some_claims(wanted, why):
    cluster = [device_class(), node("a"), gpu_slice("a"), flavor("plain"), *gpu_queue("q", 3), wanted]
    asks = claims("gpu") if wanted["kind"] == "ResourceClaim" else claims()
    assert why in Story(*cluster, config=mapped()).submit(kueue_job("job", "q", **asks)).message("job")


@pytest.mark.parametrize(
    ("config", "flavor_spec", "subjects"),
    [
        (None, {}, ["ClusterQueue q"]),
        (mapped(), {}, []),
        (mapped(sources=[{"counter": {"name": "memory"}}]), {}, ["ClusterQueue q"]),
        (
            mapped(),
            {"topologyName": "racks", "nodeLabels": {"kubernetes.io/hostname": "a"}},
            ["ResourceFlavor plain"],
        ),
    ],
)
def test_what_is_not_known_of_kueues_devices_is_unknown(config, flavor_spec, subjects):
    cluster = [*gpu_nodes(a=1), flavor("plain", **flavor_spec), *gpu_queue("q", 3)]
    result = answer(cluster, [kueue_job("job", "q", **claims()), kueue_job("plain", "q")], config)
    assert [each["subject"] for each in result["unknowns"]] == subjects
    assert not any("plain-" in each["message"] for each in result["unknowns"])


def test_volcano_limits_devices_up_the_tree_and_counts_a_shared_claim_once():
    queues = [volcano_queue("org", capability={LIMIT: 3}), volcano_queue("team", parent="org")]
    story = Story(*gpu_nodes(a=8), *queues, claim("model"))
    story.submit(volcano("shared", 3, "model", queue="team")).submit(volcano("own", 2, queue="team"))
    assert checked(story.submit(volcano("late", 1, queue="team"))) == {"shared": 3, "own": 2}
    assert f"1 {LIMIT} with 0 left under Queue org's capability of 3" in story.message("late")
    org = batch_status(story.state, story.scheduler).fair_queues[0]
    assert (org.resources[-1].allocated, org.resources[-1].demand, org.resources[-1].ceiling) == (3, 4, 3)


def test_a_volcano_job_takes_the_devices_and_the_quota_of_a_lesser_one():
    story = Story(*gpu_nodes(a=2), volcano_queue("q", capability={LIMIT: 2}), priority_class("high", 9))
    story.submit(volcano("low", 2, queue="q")).submit(volcano("high", 2, queue="q", priorityClassName="high"))
    assert checked(story) == {"high": 2}


def test_what_is_not_known_of_volcanos_devices_is_unknown():
    queue = volcano_queue("q", capability={f"memory.{LIMIT}": "80Gi"})
    backed = volcano_job("backed", 1)
    backed["spec"]["tasks"][0]["template"]["spec"]["containers"][0]["resources"]["limits"] = ONE_GPU
    cluster = [version("1.36"), *gpu_nodes("nvidia.com/gpu", a=4), queue]
    result = answer(cluster, [volcano("limited", 1, queue="q"), volcano("free", 1), backed])
    assert sorted(each["subject"] for each in result["unknowns"]) == [f"DeviceClass {DRIVER}", "Queue q"]
