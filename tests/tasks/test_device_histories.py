"""Whatever happens to a sandbox, its claims stay sound, and a what-if foretells who gets which device."""

import random

import pytest

from scheduler_core.manifests import read_manifests
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.simulation import Simulation
from scheduler_core.planning.what_if.placing import simulate
from scheduler_core.store import past, warm
from tasks.analyses.questions import context_for
from tasks.scheduling import driver
from tests.support.builders import deployment, node, priority_class
from tests.support.device_checks import check_claims, gpu_nodes, version
from tests.support.devices import claim, claim_template, claiming_pod, claims, device_class, gpu_slice, holder
from tests.support.jobs import gang, volcano_job

FABRIC = [device_class("imex"), gpu_slice(None, 2, "imex", pool="fabric", allNodes=True)]


def state_of(box):
    state = warm.snapshot(box.cluster).state
    check_claims(state)
    return state


def devices_by_pod(state):
    held = {
        (consumer.name, each.id)
        for one in state.catalog.all(ResourceClaim)
        for consumer in one.status.reserved_for
        for each in one.devices
    }
    return {each.name: each.spec.node_name for each in state.catalog.all(Pod)}, held


def random_workload(rng, name):
    size, spec = (
        rng.randint(1, 3),
        {"cpu": rng.choice("124"), "priorityClassName": rng.choice(["low", "high"])},
    )
    asks = rng.choice([claims(), claims(template="two"), claims("model"), claims("channel", template="gpu")])
    match rng.choice(["deployment", "backed", "gang", "refused gang", "volcano"]):
        case "deployment":
            return [deployment(name, size, **spec, **asks)]
        case "backed":
            return [deployment(name, size, extra={"nvidia.com/gpu": "1"}, **spec)]
        case "volcano":
            job = volcano_job(name, size, **spec)
            job["spec"]["tasks"][0]["template"]["spec"] |= asks
            return [job]
        case kind:
            members = gang(name, size + 1, **spec, **asks)
            if kind == "refused gang":
                members[-1]["metadata"]["labels"] = members[-1]["metadata"]["labels"] | {"permit": "reject"}
            return members


def disturb(box, rng):
    """Ends a pod, or replaces a node and its devices."""
    state = state_of(box)
    running = [each.key for each in state.catalog.all(Pod) if each.spec.node_name and not each.finished]
    action = rng.choice(["finish", "delete", "node"] if running else ["node"])
    if action == "node":
        box.delete("Node", name := rng.choice(state.nodes.names))
        state_of(box)
        box.apply(node(name, "8", "64Gi"), gpu_slice(name, rng.randint(1, 4)))
    elif action == "finish":
        box.finish(rng.choice(running))
    else:
        box.delete("Pod", rng.choice(running))


@pytest.mark.parametrize("seed", range(2))
def test_claims_stay_sound_and_a_what_if_agrees_with_the_sandbox(
    box, moody, later, settings, monkeypatch, seed
):
    settings.MAX_GRACE_SECONDS = 0
    monkeypatch.setattr(driver, "BATCH_SECONDS", 600)
    rng = random.Random(seed)
    shared = [claim("model"), claim("channel", device_class="imex"), claim_template("two", count=2)]
    classes = [priority_class("low", 1), priority_class("high", 9)]
    box.apply(version("1.36"), *gpu_nodes("nvidia.com/gpu", a=4, b=3, c=2), *FABRIC, *shared, *classes)
    change = [each for index in range(5) for each in random_workload(rng, f"first{index}")]
    box.cluster.refresh_from_db()
    with context_for(box.cluster, past.snapshot_at(box.cluster, None)) as context:
        simulation = Simulation(context.fork())
        simulate(simulation, read_manifests(change, ""), None)
    check_claims(simulation.state)
    box.apply(*change)
    later(0)
    assert devices_by_pod(state_of(box)) == devices_by_pod(simulation.state)
    assert devices_by_pod(simulation.state)[1]

    settings.MAX_GRACE_SECONDS = 5
    for index in range(6):
        disturb(box, rng) if rng.random() < 0.6 else box.apply(*random_workload(rng, f"later{index}"))
        state_of(box)
        later(11)
        state_of(box)


@pytest.mark.parametrize("members", [[claiming_pod("new")], gang("new", 2, **claims())])
def test_a_freed_device_wakes_the_pods_that_wait_for_it(box, later, members):
    box.apply(*gpu_nodes(a=len(members[1:]) or 1), *holder("old", "a"), *members)
    later(0)
    assert set(box.nodes().values()) == {"a", ""}
    box.delete("Pod", "default/old")
    later(2)
    assert set(box.nodes().values()) == {"a"}


def test_a_gang_that_is_refused_before_bind_gives_back_every_device(box, moody, later):
    members = gang("train", 3, **claims("channel", template="gpu"))
    members[-1]["metadata"]["labels"] = members[-1]["metadata"]["labels"] | {"pre-bind": "reject"}
    box.apply(*gpu_nodes(a=2, b=2), *FABRIC, claim("channel", device_class="imex"), *members)
    later(0)
    assert len(moody.unreserved) == 3
    assert not devices_by_pod(state_of(box))[1]
