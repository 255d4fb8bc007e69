import random
from collections import Counter

import pytest

from scheduler_core.network import Network
from scheduler_core.objects.errors import InputError
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.rebalance.mover import Mover
from tests.planning.rebalancing.clusters import applied, budget, obstacles, planned, policy, replicas, routes
from tests.support.asking import profile, state_of
from tests.support.builders import HOSTNAME, ZONE, node, pod, pod_affinity, priority_class, resource, spread
from tests.support.fleet import fleet

TAINT = [{"key": "repair", "value": "disk", "effect": "NoSchedule"}]
LOW = {"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 50}}
PACKING = profile({"NodeResourcesFit": {"scoringStrategy": {"type": "MostAllocated"}}})


def lopsided(seed):
    """Everything runs in the first zone, on a cluster that is under a third full."""
    dice = random.Random(seed)
    nodes = [node(f"{zone}{i}", cpu="16", memory="64Gi", zone=zone) for zone in "abc" for i in range(3)]
    pods = []
    for app in ("web", "api", "db", "jobs"):
        rules = [spread(ZONE, {"app": app}, dice.randint(1, 2))] if app in ("web", "api") else []
        hosts = [f"a{(i + dice.randint(0, 1)) % 3}" for i in range(dice.randint(7, 12))]
        pods += replicas(app, hosts, cpu=dice.choice(["500m", "1"]), topologySpreadConstraints=rules)
    return [*nodes, *pods, budget("db", maxUnavailable=1)]


@pytest.mark.parametrize("seed", range(12))
def test_a_lopsided_cluster_ends_within_thresholds_and_skews_and_a_second_run_plans_nothing(seed):
    state = state_of(lopsided(seed))
    rules = policy(
        LowNodeUtilization={"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 45}},
        RemovePodsViolatingTopologySpreadConstraint={},
        **({"RemoveDuplicates": {}} if seed % 2 else {}),
    )
    plan = planned(state, policy=rules)
    after = applied(state, plan)
    pods = after.catalog.all(Pod)
    assert {each.strategy for each in plan.unresolved} <= {"RemoveDuplicates"}
    assert len(pods) == state.catalog.count(Pod)
    assert all(after.requested_on(name).get("cpu", 0) <= 0.45 * 16000 for name in after.nodes.names)
    assert {each.node: each.after["cpu"] for each in plan.nodes} == {
        name: after.requested_on(name).get("cpu", 0) for name in after.nodes.names
    }
    for each in pods:
        for rule in each.spec.topology_spread_constraints:
            zones = Counter(p.spec.node_name[0] for p in pods if p.metadata.labels == each.metadata.labels)
            assert max(zones.values()) - min(zones[zone] for zone in "abc") <= rule.max_skew
    assert planned(after, policy=rules).moves == []


@pytest.mark.parametrize("seed", range(25))
def test_a_second_run_plans_nothing_even_when_the_policy_cannot_be_met(seed):
    dice = random.Random(seed)
    names = [f"n{i}" for i in range(dice.randint(3, 7))]
    cluster = [
        node(
            name,
            cpu=dice.choice("468"),
            memory="32Gi",
            zone=dice.choice("ab"),
            taints=TAINT * (dice.random() < 0.2),
        )
        for name in names
    ]
    for app in ("a", "b", "c", "d"):
        rule = dice.choice([
            {},
            {"topologySpreadConstraints": [spread(dice.choice([ZONE, HOSTNAME]), {"app": app})]},
            {"affinity": pod_affinity("podAntiAffinity", HOSTNAME, {"app": dice.choice("abcd")})},
            {"affinity": pod_affinity("podAffinity", ZONE, {"app": dice.choice("abcd")})},
            {"nodeSelector": {ZONE: "a"}},
        ])  # fmt: skip
        hosts = dice.choices(names[:3], k=dice.randint(2, 6))
        cluster += replicas(app, hosts, dice.choice(["ReplicaSet", "StatefulSet"]), cpu="700m", **rule)
    state = state_of([*cluster, budget("a", maxUnavailable=dice.randint(0, 1))])
    assert planned(applied(state, planned(state))).moves == []


def test_duplicates_spread_to_an_even_share():
    cluster = [node("n1"), node("n2"), *replicas("web", ["n1"] * 4)]
    assert routes(planned(cluster, policy=policy(RemoveDuplicates={}))) == [("n1", "n2")] * 2
    assert planned(cluster, policy=policy(RemoveDuplicates={"excludeOwnerKinds": ["ReplicaSet"]})).moves == []


def test_a_pod_that_the_scheduler_would_put_back_is_not_evicted():
    plan = planned(
        [node("n1"), node("n2"), *replicas("web", ["n1"] * 3)], PACKING, policy=policy(LowNodeUtilization=LOW)
    )
    assert (plan.moves, plan.ok) == ([], False)
    assert obstacles(plan) == {"the scheduler would put it back on the same node"}


def test_a_move_that_only_shifts_the_overload_is_not_made():
    plan = planned(
        [node("n1"), node("n2"), *replicas("big", ["n1"], cpu="3"), *[pod("x", nodeName="n1")]],
        policy=policy(LowNodeUtilization=LOW),
    )
    assert plan.moves == []
    assert "the scheduler would put it on n2, which LowNodeUtilization would count as worse" in obstacles(
        plan
    )


def test_low_utilization_waits_for_enough_under_used_nodes():
    cluster = [node("n1"), node("n2"), *replicas("web", ["n1"] * 4)]
    assert len(planned(cluster, policy=policy(LowNodeUtilization=LOW)).moves) == 2
    assert planned(cluster, policy=policy(LowNodeUtilization=LOW | {"numberOfNodes": 1})).moves == []
    assert (
        len(planned(cluster, policy=policy(LowNodeUtilization=LOW | {"evictionLimits": {"node": 1}})).moves)
        == 1
    )


def test_high_utilization_packs_with_most_allocated_scoring_and_warns_without():
    cluster = [node("n1"), node("n2"), *replicas("a", ["n1"]), *replicas("b", ["n2", "n2"])]
    rules = policy(HighNodeUtilization={"thresholds": {"cpu": 30}})
    assert routes(planned(cluster, PACKING, policy=rules)) == [("n1", "n2")]
    spreading = planned(cluster, policy=rules)
    assert spreading.moves == []
    assert "needs MostAllocated" in spreading.warnings[0]


@pytest.mark.parametrize(
    ("args", "moves"),
    [
        ({}, 1),
        ({"excludedTaints": ["repair=disk"]}, 0),
        ({"includedTaints": ["other"]}, 0),
        ({"namespaces": {"exclude": ["default"]}}, 0),
        ({"labelSelector": {"matchLabels": {"app": "db"}}}, 0),
    ],
)
def test_a_pod_leaves_a_taint_that_the_policy_counts(args, moves):
    cluster = [node("n1", taints=TAINT), node("n2"), *replicas("web", ["n1"])]
    assert len(planned(cluster, policy=policy(RemovePodsViolatingNodeTaints=args)).moves) == moves


@pytest.mark.parametrize(
    ("rule", "strategy"),
    [
        ({"nodeSelector": {ZONE: "b"}}, "RemovePodsViolatingNodeAffinity"),
        (
            {"affinity": pod_affinity("podAntiAffinity", ZONE, {"app": "x"})},
            "RemovePodsViolatingInterPodAntiAffinity",
        ),
        (
            {"affinity": pod_affinity("podAffinity", ZONE, {"app": "y"})},
            "RemovePodsViolatingInterPodAffinity",
        ),
    ],
)
def test_the_default_policy_mends_a_broken_rule(rule, strategy):
    bare = [pod("x", labels={"app": "x"}, nodeName="n1"), pod("y", labels={"app": "y"}, nodeName="n2")]
    plan = planned(
        [
            node("n1", zone="a"),
            node("n2", zone="b"),
            *bare,
            *replicas("web", ["n1"], cpu="10m", memory="1Mi", **rule),
        ]
    )
    assert [(each.target, each.strategy) for each in plan.moves] == [("n2", strategy)]


def test_a_pod_moves_to_a_node_that_it_prefers():
    term = {
        "weight": 100,
        "preference": {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["b"]}]},
    }
    kind = "preferredDuringSchedulingIgnoredDuringExecution"
    cluster = [
        node("n1", zone="a"),
        node("n2", zone="b"),
        *replicas("web", ["n1"], affinity={"nodeAffinity": {kind: [term]}}),
    ]
    assert routes(
        planned(cluster, policy=policy(RemovePodsViolatingNodeAffinity={"nodeAffinityType": [kind]}))
    ) == [("n1", "n2")]


def test_a_pod_that_another_needs_beside_it_stays():
    needy = pod(
        "needy", cpu="2", nodeName="n1", affinity=pod_affinity("podAffinity", HOSTNAME, {"app": "db"})
    )
    plan = on_a_tainted_node([needy, *replicas("db", ["n1"])])
    assert plan.moves == []
    assert any("RemovePodsViolatingInterPodAffinity" in each for each in obstacles(plan))


def on_a_tainted_node(pods, *more, **options):
    cluster = [node("n1", taints=TAINT), node("n2"), priority_class("high", 1000), *pods, *more]
    return planned(cluster, policy=policy(RemovePodsViolatingNodeTaints={}, **options))


SCRATCH = {"volumes": [{"name": "tmp", "emptyDir": {}}]}
CLAIM = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
RELUCTANT = {"annotations": {"descheduler.alpha.kubernetes.io/prefer-no-eviction": ""}}


@pytest.mark.parametrize(
    ("spec", "evictor", "obstacle"),
    [
        (SCRATCH, {}, "it has local storage"),
        (SCRATCH, {"evictLocalStoragePods": True}, None),
        (SCRATCH, {"podProtections": {"defaultDisabled": ["PodsWithLocalStorage"]}}, None),
        (SCRATCH | {"annotations": {"descheduler.alpha.kubernetes.io/evict": ""}}, {}, None),
        ({"kind": "DaemonSet"}, {}, "it belongs to its node"),
        ({"priorityClassName": "system-node-critical"}, {}, "it is system-critical"),
        (
            {"priorityClassName": "high"},
            {"priorityThreshold": {"name": "high"}},
            "its priority is 1000 or higher",
        ),
        (CLAIM, {"ignorePvcPods": True}, "it uses claim data"),
        ({}, {"podProtections": {"extraEnabled": ["PodsWithoutPDB"]}}, "no disruption budget covers it"),
        ({}, {"minReplicas": 2}, "its controller has fewer than minReplicas 2"),
        ({}, {"minPodAge": "1h"}, "it is younger than minPodAge 1h"),
        (RELUCTANT, {}, None),
        (RELUCTANT, {"noEvictionPolicy": "Mandatory"}, "it asks not to be evicted"),
    ],
)
def test_the_evictor_protects(spec, evictor, obstacle):
    plan = on_a_tainted_node(replicas("web", ["n1"], **spec), evictor=evictor)
    assert (obstacles(plan), len(plan.moves)) == (({obstacle}, 0) if obstacle else (set(), 1))


def test_a_bare_pod_is_never_evicted():
    assert obstacles(on_a_tainted_node([pod("bare", nodeName="n1")])) == {
        "it has no controller to replace it"
    }


def test_a_budget_with_no_slack_blocks_and_one_with_slack_paces():
    pods = replicas("web", ["n1"] * 3)
    [obstacle] = obstacles(on_a_tainted_node(pods, budget("web", minAvailable=3)))
    assert obstacle.startswith("budget default/web holds it")
    assert [each.budget for each in on_a_tainted_node(pods, budget("web", minAvailable=2)).moves] == [
        "default/web"
    ] * 3


@pytest.mark.parametrize("limit", ["Total", "PerNode", "PerNamespace"])
def test_eviction_limits_hold(limit):
    plan = on_a_tainted_node(replicas("web", ["n1"] * 3), top={f"maxNoOfPodsToEvict{limit}": 2})
    assert (len(plan.moves), obstacles(plan)) == (2, {f"maxNoOfPodsToEvict{limit} allows only 2"})


def test_an_unknown_priority_class_in_the_evictor_is_refused():
    with pytest.raises(InputError, match="no PriorityClass gone"):
        on_a_tainted_node([], evictor={"priorityThreshold": {"name": "gone"}})


def test_a_pod_moves_nearer_when_a_link_is_too_slow_for_it():
    rule = '[{"labelSelector": {"matchLabels": {"app": "db"}}, "maxLatency": "100us"}]'
    links = [
        resource(
            "stowage.dev/v1alpha1",
            "TopologyLink",
            name,
            spec={"ends": [{"node": name}, {"switch": "s"}], "latency": latency, "bandwidth": "10G"},
        )
        for name, latency in (("n1", "5ms"), ("n2", "10us"), ("n3", "10us"))
    ]
    database = pod("db", labels={"app": "db"}, cpu="4", nodeName="n2")
    web = replicas("web", ["n1"], annotations={"stowage.dev/network-affinity": rule})
    state = state_of([node("n1"), node("n2"), node("n3"), *links, database, *web])
    plan = planned(state, policy=policy(RemovePodsViolatingNetworkAffinity={}))
    assert (routes(plan), plan.ok) == ([("n1", "n3")], True)
    assert Network(applied(state, plan)).broken_rules() == []


def test_previews_refuse_only_the_moves_that_playing_them_would(monkeypatch):
    state, previews, preview = state_of(fleet(30)), [], Mover.preview
    monkeypatch.setattr(Mover, "preview", lambda *args: previews.append(preview(*args)) or previews[-1])
    quick = planned(state)
    monkeypatch.setattr(Mover, "preview", lambda *_: None)
    played = planned(state)
    assert sum(map(bool, previews)) > 100
    assert quick.moves == played.moves != []
    assert [(each.pod, each.obstacle.split(",")[0]) for each in quick.unresolved] == [
        (each.pod, each.obstacle.split(",")[0]) for each in played.unresolved
    ]
