"""Replicas that are decided together go where they would go if each were decided from scratch."""

from collections import Counter

import pytest

from scheduler_core.engine import make_scheduler
from scheduler_core.framework.streak import Streak
from scheduler_core.objects.catalog import Catalog
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.simulation import Simulation
from scheduler_core.plugins.volume_binding import VolumeBinding
from scheduler_core.state import ClusterState
from tests.state.test_incremental import World, rebuilt, typed
from tests.support.asking import NOW, answer, disabled, profile, state_of
from tests.support.builders import node, pod, resource


def replica(template, number):
    name = f"{template['metadata']['name']}-{number}"
    return typed(template | {"metadata": template["metadata"] | {"name": name}})


def small_pod(world, name):
    manifest = world.pod(name)
    manifest["spec"]["containers"][0]["resources"]["requests"]["cpu"] = world.choice(["100m", "300m", "1"])
    tolerant, picky = (
        {"tolerations": [{"operator": "Exists"}]},
        {"nodeSelector": {"topology.kubernetes.io/zone": "a"}},
    )
    manifest["spec"] |= world.choice([{}, {}, tolerant, picky])
    return manifest


def told(decision):
    explanation = decision.explanation()
    victims = [each.key for each in decision.victims]
    return decision.node, decision.message, victims, decision.summary(), explanation and explanation.nodes()


@pytest.mark.parametrize("seed", range(6))
def test_runs_of_replicas_are_decided_as_one_pod_at_a_time(seed):
    world, scheduler = World(seed), make_scheduler()
    manifests = [world.node() for _ in range(20)] + [world.resident() for _ in range(seed % 3 * 6)]
    state = ClusterState(Catalog(map(typed, manifests)))
    templates = [small_pod(world, f"app-{index}") for index in range(4)]
    template, shortened = templates[0], 0
    for number in range(70):
        if world.random() < 0.3:
            template = world.choice(templates)
        if world.random() < 0.1:
            world.change(state)
        elif world.random() < 0.05:
            state.put(typed(world.other()))
        new = replica(template, number)
        decision = scheduler.decide(state, new)
        assert told(decision) == told(scheduler.fresh().decide(rebuilt(state), new))
        shortened += decision.cycle.profile is not scheduler.first_profile
        if decision.outcome == "scheduled":
            state.put(new.on_node(decision.node))
    assert shortened


PACKING = {"NodeResourcesFit": {"scoringStrategy": {"type": "MostAllocated"}}}


@pytest.mark.parametrize("seed", range(8))
def test_a_streak_leaves_the_cluster_as_whole_attempts_would(seed, monkeypatch):
    world, chosen, choose = World(seed), [], Streak.choose
    monkeypatch.setattr(Streak, "choose", lambda streak, key: chosen.append(key) or choose(streak, key))
    nodes = [node(f"n{i}", cpu=world.choice("468"), unschedulable=i == 3) for i in range(10)]
    if dead := seed == 7:
        nodes[0]["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]
    residents = [
        pod(f"old-{i}", cpu=world.choice("12"), nodeName=f"n{world.randrange(10)}") for i in range(8)
    ]
    covered = {"minAvailable": 5, "selector": {"matchLabels": {"app": "job-1"}}}
    state = state_of(
        [*nodes, *residents, resource("policy/v1", "PodDisruptionBudget", "b", "default", spec=covered)]
    )
    pods = []
    for app in ("job-0", "job-1", "job-2"):
        cpu, memory = world.choice(["10m", "200m", "700m"]), world.choice(["10Mi", "900Mi"])
        template = pod(app, labels={"app": app}, cpu=cpu, memory=memory, priority=10)
        pods += [replica(template, number) for number in range(world.randrange(20, 50))]

    def outcome(explain):
        scheduler = make_scheduler(profile(PACKING if seed % 2 else None))
        simulation = Simulation(QuestionContext(state.fork(), scheduler, NOW), explain, diagnose=False)
        reports = [(each.pod, each.node, each.victims, each.message) for each in simulation.place_all(pods)]
        return reports, simulation.cluster.changes

    one_at_a_time = outcome(explain=True)
    assert not chosen
    assert outcome(explain=False) == one_at_a_time
    assert chosen or dead


def test_a_settled_plugin_is_asked_about_two_replicas_of_each_interleaved_run(monkeypatch):
    asked, pre_filter = Counter(), VolumeBinding.pre_filter

    def counted(plugin, cycle):
        asked[cycle.pod.metadata.labels["app"]] += 1
        return pre_filter(plugin, cycle)

    monkeypatch.setattr(VolumeBinding, "pre_filter", counted)
    state, scheduler = ClusterState(Catalog(typed(node(f"n{i}")) for i in range(5))), make_scheduler()
    for number in range(10):
        for app in ("web", "db"):
            new = replica(pod(app, labels={"app": app}, cpu="10m"), number)
            state.put(new.on_node(scheduler.decide(state, new).node))
    assert asked == {"web": 2, "db": 2}


def test_replicas_that_share_a_disk_start_on_one_node_only_even_without_the_volume_plugins():
    disk = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "csi": {"driver": "d", "volumeHandle": "h"},
    }
    claim = {
        "accessModes": ["ReadWriteOnce"],
        "volumeName": "pv",
        "resources": {"requests": {"storage": "1Gi"}},
    }
    cluster = [
        *(node(name, "10", "100Gi") for name in "ab"),
        resource("v1", "PersistentVolume", "pv", spec=disk),
        resource("v1", "PersistentVolumeClaim", "data", "default", spec=claim),
    ]
    off = disabled(
        "VolumeBinding",
        "VolumeZone",
        "VolumeRestrictions",
        "NodeVolumeLimits",
        "NodeResourcesBalancedAllocation",
    )
    config = profile({"NodeResourcesFit": {"scoringStrategy": {"type": "MostAllocated"}}}, multiPoint=off)
    volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    result = answer(cluster, [pod(f"p{index}", volumes=volumes) for index in range(14)], config)
    assert (result["verdict"], len(result["stuck"])) == ("no", 4)
