"""Scenarios, capacity, outages, node plans and rebalancing, for pods that claim devices."""

import random

import pytest

from scheduler_core.controllers import plan_apply
from scheduler_core.engine import make_scheduler
from scheduler_core.manifests import read_manifests
from scheduler_core.objects.cluster_version import release_of
from scheduler_core.objects.custom import UnlistedKind, UnlistedKindSpec
from scheduler_core.objects.devices import ResourceClaim, ResourceSlice
from scheduler_core.objects.meta import ObjectMeta
from scheduler_core.planning.capacity.question import QUESTION as CAPACITY
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.node_plan.question import QUESTION as NODE_PLAN
from scheduler_core.planning.outages.question import QUESTION as OUTAGES
from scheduler_core.planning.question import to_json
from scheduler_core.planning.rebalance.applying import StalePlanError, plan_changes
from scheduler_core.planning.rebalance.question import QUESTION as REBALANCE
from scheduler_core.planning.scenarios import play
from scheduler_core.planning.scenarios.model import parse_scenario
from scheduler_core.planning.scenarios.node_devices import SIZED_NODES_WARNING
from scheduler_core.planning.simulation import Simulation
from scheduler_core.planning.what_if.question import QUESTION as WHAT_IF
from tests.planning.clusters import asked, budget, running, workload
from tests.support.asking import NOW, admitted
from tests.support.builders import ZONE, deployment, node, pod, resource
from tests.support.device_checks import check_claims, gpu_nodes, version
from tests.support.devices import (
    DRIVER,
    claim,
    claim_template,
    claiming_deployment,
    claiming_pod,
    claims,
    device_class,
    gpu,
    gpu_slice,
    holder,
)

CLASS = f"deviceclass.resource.kubernetes.io/{DRIVER}"
UUID = "GPU-4cbf87f3-433a-6e56-5588-c0a5b6e0d4a{}"
ONE_GPU = {"nvidia.com/gpu": "1"}
SIZE = {"capacity": {"cpu": "64", "memory": "256Gi"}}


def played(state, *changes):
    with make_scheduler(release=release_of(state.catalog)) as scheduler:
        context = QuestionContext(state, scheduler, NOW)
        result = play(Simulation(context), parse_scenario(list(changes)))
    check_claims(state)
    return result


def fabric(devices, zone):
    term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
    return gpu_slice(None, devices, pool="fabric", nodeSelector={"nodeSelectorTerms": [term]})


def on(name, manifest):
    """A Deployment that prefers a node, so that a test knows where it starts."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}
    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": term}]}
    manifest["spec"]["template"]["spec"]["affinity"] = {"nodeAffinity": preferred}
    return manifest


def more(state, *manifests, like="a", count=1):
    scenario = [{"addNodes": {"like": like, "count": count}}]
    return asked(WHAT_IF, state, manifests=list(manifests), scenario=scenario)


def test_new_nodes_get_free_copies_of_their_models_devices():
    state = running(*gpu_nodes(a=2), *holder("old", "a", "gpu-0", "gpu-1"))
    answer = more(state, claiming_deployment("train", 5), count=2)
    assert sorted(each.node or "" for each in answer.placements) == ["", *["a-new-1"] * 2, *["a-new-2"] * 2]


def test_a_copy_has_its_own_uuids_but_its_models_clique_and_counters():
    def slices(name, first):
        counters = {"counters": {"memory": {"value": "40Gi"}}}
        clique = {"string": UUID.format("f")[4:] + ".1"}
        attributes = {"parentUUID": {"string": UUID.format(first)}, "cliqueID": clique}
        parts = [
            gpu(i, attributes=attributes, consumesCounters=[{"counterSet": "c", **counters}]) for i in (0, 1)
        ]
        parts[1]["taints"] = [{"key": "gpu.nvidia.com/xid", "effect": "NoSchedule"}]
        return [
            gpu_slice(name, 9, name=f"{name}-stale", generation=0),
            gpu_slice(name, parts, slices=2),
            gpu_slice(
                name, [], name=f"{name}-counters", slices=2, sharedCounters=[{"name": "c", **counters}]
            ),
        ]

    state = running(version("1.36"), *gpu_nodes(a=0, b=0), *slices("a", 0), *slices("b", 1))
    assert sum(bool(each.node) for each in more(state, claiming_deployment("mig", 6)).placements) == 3
    played(state, {"addNodes": {"like": "a"}})
    copies = [each.spec for each in state.catalog.all(ResourceSlice) if each.spec.node_name == "a-new-1"]
    first, second = (device for each in copies for device in each.devices)
    assert first.attributes["parentUUID"] == second.attributes["parentUUID"]
    assert first.attributes["parentUUID"].string not in (UUID.format(0), UUID.format(1))
    assert first.attributes["cliqueID"].string.startswith("4cbf87f3")
    assert not second.taints


def test_a_new_node_reaches_network_devices_and_brings_no_more_of_them():
    state = running(device_class(), claim_template(), node("a", "1", zone="z"), fabric(2, "z"))
    answer = more(state, claiming_deployment("train", 3, cpu="1"), count=2)
    assert sum(bool(each.node) for each in answer.placements) == 2


def test_a_copied_daemon_pod_gets_its_claim():
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "dcgm", "uid": "u", "controller": True}
    daemon = claiming_pod("dcgm-x")
    daemon["metadata"]["ownerReferences"] = [owner]
    result = played(running(*gpu_nodes(a=2), daemon), {"addNodes": {"like": "a"}})
    assert [each.node for each in result.placements] == ["a-new-1"]


@pytest.mark.parametrize("verb", ["drain", "fail"])
def test_displaced_pods_need_free_devices_elsewhere(verb):
    state = running(*gpu_nodes(a=2, b=1), node("c"), on("a", claiming_deployment("train", 2)))
    result = played(state, {verb: {"node": "a"}})
    assert sorted(each.node or "" for each in result.placements) == ["", "b"]
    assert [each.spec.node_name for each in state.catalog.all(ResourceSlice)] == ["a", "b"]


def test_a_drain_moves_a_shared_claim_unless_a_pod_that_stays_has_it():
    cluster = [*gpu_nodes(a=1, b=1), claim("model"), on("a", claiming_deployment("serve", 2, "model"))]
    assert [each.node for each in played(running(*cluster), {"drain": {"node": "a"}}).placements] == [
        "b",
        "b",
    ]
    result = played(running(*cluster, budget("serve", maxUnavailable=1)), {"drain": {"node": "a"}})
    [stuck], [blocked] = result.stuck, result.blocked
    assert stuck.reason == (
        f"its ResourceClaim model ties it to the drained node a, and stays reserved for {blocked.pod[8:]}"
    )


def test_a_failed_node_keeps_a_shared_claim_until_it_is_deleted():
    cluster = [*gpu_nodes(a=1, b=1), claim("model"), on("a", claiming_deployment("serve", 1, "model"))]
    [outage] = asked(OUTAGES, running(*cluster), only=["a"]).outages
    assert "ties it to the lost node a" in outage.stranded_pods[0].reason
    state = running(*cluster)
    result = played(state, {"fail": {"node": "a"}}, {"wait": {}}, {"delete": {"kind": "Node", "name": "a"}})
    assert [each.node for each in result.placements] == ["b"]
    assert not result.stuck
    assert [each.spec.node_name for each in state.catalog.all(ResourceSlice)] == ["b"]


def test_a_drain_frees_a_network_device_and_a_failure_does_not():
    nodes = [node(name, zone="z") for name in "ab"]
    cluster = [
        device_class(),
        claim_template(),
        *nodes,
        fabric(1, "z"),
        on("a", claiming_deployment("io", 1)),
    ]
    assert played(running(*cluster), {"drain": {"node": "a"}}).placements[0].node == "b"
    [outage] = asked(OUTAGES, running(*cluster), only=["a"]).outages
    assert outage.stranded_pods[0].reason == "no node that is left has free devices for its claims"


def test_a_drain_does_not_rely_on_later_nodes_if_others_have_the_devices():
    state = running(
        *gpu_nodes(a=1, b=1), on("a", claiming_deployment("train", 1)), pod("big", cpu="6", nodeName="b")
    )
    result = played(state, {"drain": {"node": "a"}}, {"addNodes": {"like": "a"}})
    assert [each.node for each in result.placements] == ["a-new-1"]
    assert not result.warnings


def test_a_pod_that_a_device_taint_expels_is_reported_as_lost():
    gates = {"DRADeviceTaintRules": True}
    state = running(version("1.36", **gates), *gpu_nodes(a=1), *holder("bare", "a"))
    spec = {"deviceSelector": {"pool": "a"}, "taint": {"key": "example.com/bad", "effect": "NoExecute"}}
    rule = resource("resource.k8s.io/v1beta2", "DeviceTaintRule", "bad", spec=spec)
    assert [each.pod for each in played(state, {"apply": rule}).lost] == ["default/bare"]


def usage(result):
    return {each.resource: (each.allocatable, each.requested, each.added) for each in result.resources}


def test_capacity_is_limited_by_devices_and_says_so():
    tainted = [node(f"t{index}", taints=[{"key": "x", "effect": "NoSchedule"}]) for index in range(3)]
    state = running(*gpu_nodes(a=4, b=2), *tainted, *holder("old", "a"))
    result = asked(CAPACITY, state, manifests=[claiming_deployment("train", 1)])
    assert (result.count, result.nodes, usage(result)[CLASS]) == (5, {"a": 3, "b": 2}, (6, 1, 5))
    assert result.bottleneck.summary == f"Insufficient devices of DeviceClass {DRIVER}"


def test_capacity_counts_neither_an_unfinished_set_nor_a_shared_device_twice():
    state = running(*gpu_nodes(a=5), claim("model"))
    mix = [claiming_deployment("one", 1), claiming_deployment("two", 1)]
    assert usage(asked(CAPACITY, state, manifests=mix))[CLASS] == (5, 0, 4)
    shared = asked(
        CAPACITY, running(*gpu_nodes(a=5, b=5), claim("m")), manifests=[claiming_pod("p", "m", cpu="4")]
    )
    assert (shared.count, len(shared.nodes), usage(shared)[CLASS]) == (2, 1, (10, 0, 1))


def device_quota(devices):
    hard = {f"{DRIVER}.deviceclass.resource.k8s.io/devices": str(devices)}
    return resource("v1", "ResourceQuota", "gpus", "default", spec={"hard": hard})


@pytest.mark.parametrize(("devices", "stranded"), [(1, 1), (2, 0)])
def test_the_claims_on_a_failed_node_still_count_against_a_quota(devices, stranded):
    state = running(*gpu_nodes(a=1, b=1), device_quota(devices), on("a", claiming_deployment("train", 1)))
    [outage] = asked(OUTAGES, state, only=["a"]).outages
    assert ["ResourceClaim not created yet" in each.reason for each in outage.stranded_pods] == [
        True
    ] * stranded


def test_capacity_keeps_to_a_quota_on_devices():
    quota = device_quota(3)
    result = asked(CAPACITY, running(*gpu_nodes(a=8), quota), manifests=[claiming_deployment("train", 1)])
    assert result.count == 3
    assert "gpus" in result.bottleneck.summary


def backed_cluster():
    plugin = node("plugin", extra=ONE_GPU)
    return [version("1.36"), *gpu_nodes(a=2, provides="nvidia.com/gpu"), plugin]


def test_capacity_counts_an_extended_resource_from_plugins_and_from_devices():
    result = asked(CAPACITY, running(*backed_cluster()), manifests=[deployment("train", 1, extra=ONE_GPU)])
    assert result.count == 3
    assert (usage(result)["nvidia.com/gpu"], usage(result)[CLASS]) == ((1, 0, 1), (2, 0, 2))


def test_a_node_plan_tells_nodes_apart_by_their_devices():
    state = running(*gpu_nodes(a=0, b=0, c=1, d=4))
    plan = asked(NODE_PLAN, state, manifests=[claiming_deployment("train", 12)])
    assert [(each.like, each.count, each.devices) for each in plan.add] == [("d", 2, {DRIVER: 4})]
    assert plan.verdict == "yes"
    assert plan.minimal
    assert plan.simulations <= 11  # Plans that bring too few devices are not tried.


def test_a_node_plan_adds_nodes_where_network_devices_are_reached():
    nodes = [node(name, "1", zone="z", labels={"rack": name}) for name in "ab"]
    term = {"matchExpressions": [{"key": "rack", "operator": "In", "values": ["b"]}]}
    pool = gpu_slice(None, 3, pool="fabric", nodeSelector={"nodeSelectorTerms": [term]})
    state = running(device_class(), claim_template(), *nodes, pool)
    plan = asked(NODE_PLAN, state, manifests=[claiming_deployment("io", 3, cpu="1")])
    assert [(each.like, each.count) for each in plan.add] == [("b", 2)]


def test_a_node_plan_finds_the_fewest_nodes_for_a_resource_that_devices_provide():
    plan = asked(NODE_PLAN, running(*backed_cluster()), manifests=[deployment("train", 9, extra=ONE_GPU)])
    assert [(each.like, each.count) for each in plan.add] == [("a", 3)]


def test_nodes_of_a_size_are_said_to_lack_devices_only_when_that_matters():
    state, scenario = running(*gpu_nodes(a=1)), [{"addNodes": {"template": SIZE}}]
    for manifest, matters in (
        (claiming_deployment("train", 2), True),
        (deployment("web", 2, cpu="8"), False),
    ):
        answers = [
            asked(NODE_PLAN, state, manifests=[manifest], nodeTypes=[{"template": SIZE}]),
            asked(CAPACITY, state, manifests=[manifest], scenario=scenario),
            asked(WHAT_IF, state, manifests=[manifest], scenario=scenario),
        ]
        assert [SIZED_NODES_WARNING in each.warnings for each in answers] == [matters] * 3


def apply_plan(state, plan):
    with make_scheduler(release=release_of(state.catalog)) as scheduler:
        state.apply(plan_changes(state.catalog, plan, scheduler, now=NOW).changes)
    check_claims(state)


def test_a_node_is_emptied_only_if_its_pods_claims_can_be_allocated_again():
    train = on("a", claiming_deployment("train", 2))
    assert not asked(REBALANCE, running(*gpu_nodes(a=2, b=1), train), goal="empty", nodes=["a"]).emptied
    state = running(*gpu_nodes(a=2, b=2), train)
    plan = asked(REBALANCE, state, goal="empty", nodes=["a"])
    apply_plan(state, plan)
    assert [each.devices[0].pool for each in state.catalog.all(ResourceClaim)] == ["b", "b"]


def test_a_plan_is_stale_once_the_devices_change():
    state = running(*gpu_nodes(a=2, b=2), on("a", claiming_deployment("train", 1)))
    plan = asked(REBALANCE, state, goal="empty", nodes=["a"])
    state.put(admitted(state, gpu_slice("b", 1, generation=2)))
    with pytest.raises(StalePlanError):
        apply_plan(state, plan)


def test_moving_a_pod_frees_its_device_for_one_that_needs_a_whole_node():
    cluster = [*gpu_nodes(a=2, b=1), claim_template("two", count=2), on("a", claiming_deployment("small", 1))]
    state = running(*cluster, on("a", deployment("web", 1)))
    state.apply(
        plan_apply(
            state.catalog, read_manifests([claiming_pod("large", template="two")], ""), now=NOW
        ).changes
    )
    plan = asked(REBALANCE, state, goal="fit", pod="large")
    assert [(each.pod[8:13], each.target) for each in plan.moves] == [("small", "b")]
    apply_plan(state, plan)
    assert plan.fitted.node == "a"


@pytest.mark.parametrize(
    ("kind", "replicas", "moves"), [("Deployment", 1, 0), ("StatefulSet", 1, 1), ("StatefulSet", 2, 0)]
)
def test_a_named_claim_brings_a_replacement_back_unless_it_is_released_first(kind, replicas, moves):
    serve = on("a", workload(kind, "serve", replicas, cpu="3", **claims("model")))
    state = running(*gpu_nodes(a=1, b=1), claim("model"), serve)
    wants_a = pod("large", cpu="6" if replicas == 1 else "4", nodeSelector={"kubernetes.io/hostname": "a"})
    assert len(asked(REBALANCE, state, goal="fit", manifests=[wants_a]).moves) == moves


def test_a_move_to_a_device_that_its_driver_must_first_attach_is_unknown():
    slow = gpu_slice("b", [gpu(0, bindingConditions=["Attached"], bindingFailureConditions=["Failed"])])
    state = running(version("1.36"), *gpu_nodes(a=1, b=0), slow, on("a", claiming_deployment("train", 1)))
    plan = asked(REBALANCE, state, goal="empty", nodes=["a"])
    assert (plan.emptied, plan.verdict) == (["a"], "unknown")


def test_a_failure_that_may_be_due_to_unread_slices_is_unknown_in_every_question():
    state = running(*gpu_nodes(a=1, b=0), on("a", claiming_deployment("train", 1)))
    requests = [
        (OUTAGES, {}),
        (CAPACITY, {"manifests": [claiming_deployment("more", 1)]}),
        (NODE_PLAN, {"manifests": [claiming_deployment("more", 1)], "nodeTypes": [{"like": "b"}]}),
    ]
    assert [asked(question, state, **given).verdict for question, given in requests] == ["no"] * 3
    state.put(
        UnlistedKind(ObjectMeta(name="slices"), UnlistedKindSpec(ResourceSlice.kind_id, "", "is forbidden"))
    )
    assert [asked(question, state, **given).verdict for question, given in requests] == ["unknown"] * 3


def random_cluster(rng):
    sizes = {name: rng.randint(0, 4) for name in "abcd"}
    channels = [device_class("imex"), gpu_slice(None, 3, "imex", pool="fabric", allNodes=True)]
    wanted = [claim("model"), claim_template("two", count=2), claim_template("channel", device_class="imex")]
    asks = [claims(), claims(template="two"), claims("model"), claims(template="channel"), {"extra": ONE_GPU}]
    workloads = [
        workload(rng.choice(["Deployment", "StatefulSet"]), f"w{index}", rng.randint(1, 2), **each)
        for index, each in enumerate(rng.sample(asks, 4))
    ]
    cluster = [version("1.36"), *gpu_nodes("nvidia.com/gpu", **sizes), *channels, *wanted, *workloads]
    return running(*cluster, budget("w0", maxUnavailable=1)), rng.choice(asks)


@pytest.mark.parametrize("seed", range(3))
def test_questions_keep_claims_sound_and_agree_with_a_what_if(seed):
    rng = random.Random(seed)
    state, asks = random_cluster(rng)
    first, second, model = rng.sample("abcd", 3)
    steps = [{rng.choice(["drain", "fail"]): {"node": first}}, {"addNodes": {"like": model}}, {"wait": {}}]
    steps = [*rng.sample(steps, 3), {"delete": {"kind": "Node", "name": second}}][: rng.randint(1, 4)]
    played(state.fork(), *steps)

    def verdict(replicas, scenario):
        return asked(
            WHAT_IF, state, manifests=[deployment("new", replicas, **asks)], scenario=scenario
        ).verdict

    count = asked(CAPACITY, state, manifests=[deployment("new", 1, **asks)]).count
    assert (verdict(count, None), verdict(count + 1, None)) == ("yes", "no")
    plan = asked(NODE_PLAN, state, manifests=[deployment("new", count + 2, **asks)])
    assert verdict(count + 2, to_json(plan.scenario)) == plan.verdict
    apply_plan(state, asked(REBALANCE, state, goal=rng.choice(["empty", "balance"])))
