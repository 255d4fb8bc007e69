"""Searches are shared between nodes and kept between pods. That must never change an answer."""

import random

import pytest
from msgspec.structs import replace

from scheduler_core.engine import make_scheduler
from scheduler_core.framework.recording import RecordingCluster
from scheduler_core.objects.devices import ResourceClaim, ResourceClaimStatus, ResourceSlice
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.releases import Release
from scheduler_core.plugins.dynamic_resources.search import DeviceSearch
from scheduler_core.state import ClusterState
from tests.plugins.devices.test_allocation import ATTRIBUTES, ROOT, cluster, on_version, partitioned
from tests.support.asking import state_of
from tests.support.devices import claim, claiming_pod, gpu, gpu_slice


def random_state(chance):
    def devices():
        shared = {"allowMultipleAllocations": True} if chance.random() < 0.2 else {}
        return [gpu(index, chance.choice("ab"), **shared) for index in range(chance.randint(1, 4))]

    def wish():
        where = chance.choice([(), f'{ATTRIBUTES}.productName != "a"'])
        constraints = chance.choice([[], [{"matchAttribute": ROOT}]])
        share = chance.choice([{}, {"capacity": {"requests": {"memory": "15Gi"}}}])
        return {"count": chance.choice([1, 1, 2]), "where": where, "constraints": constraints, **share}

    wishes = [wish() for _ in range(4)]
    pods = [
        (claim(f"p{each}", **chance.choice(wishes)), claiming_pod(f"p{each}", f"p{each}"))
        for each in range(30)
    ]
    more = [*partitioned("m1"), *partitioned("m2"), gpu_slice(None, 1, pool="remote", allNodes=True)]
    nodes = {f"n{each}": devices() for each in range(10)}
    return state_of(
        on_version("1.36", cluster(*more, *(each for pair in pods for each in pair), m1=0, m2=0, **nodes))
    )


@pytest.mark.parametrize("seed", range(4))
def test_kept_results_equal_a_fresh_search_of_each_node(seed):
    chance, release = random.Random(seed), Release(36)
    state = random_state(chance)
    with make_scheduler(release=release) as scheduler:
        for pod in state.catalog.all(Pod):
            decision = scheduler.decide(state, pod)
            wanted = decision.cycle.notes["DynamicResources"].wanted_at(0)
            fresh = ClusterState(state.catalog).devices(release)
            found = [
                DeviceSearch(wanted, *each).run() is not None
                for each in zip(fresh.nodes, fresh.usage, strict=True)
            ]
            assert decision.verdicts.passed().tolist() == found
            if decision.node:
                scheduler.reserve(RecordingCluster(state), decision)
            luck = chance.random()
            if luck < 0.2:
                state.put(
                    replace(chance.choice(state.catalog.all(ResourceClaim)), status=ResourceClaimStatus())
                )
            elif luck < 0.25:
                state.delete(chance.choice(state.catalog.all(ResourceSlice)).ref)
            elif luck < 0.35:
                state = state.fork()
