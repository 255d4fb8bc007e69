"""Random arrivals, departures and preemptions, judged by a ledger kept apart from the plugin's."""

import random
from collections import Counter
from fractions import Fraction

import pytest

from scheduler_core.engine import make_scheduler
from scheduler_core.inspection.gpus import gpu_usage
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.simulation import Simulation
from scheduler_core.plugins.gpus.waste import gpu_demand
from scheduler_core.state import ClusterState
from tests.plugins.gpus.builders import gpu_node, gpu_pod, only
from tests.support.asking import NOW, admitted, state_of
from tests.support.builders import priority_class

SIZES = [0.1, 0.25, 0.3, 0.5, 0.7, 0.9, "3000", "8000", "20000", 1, 1, 2, 4]
CONFIGS = [None, only("GPUPacking"), only("GPUFragmentation")]


class Ledger:
    def __init__(self, nodes):
        self.nodes, self.pods = nodes, {}

    def part(self, size, node):
        if isinstance(size, str):
            return Fraction(int(size), self.nodes[node][1] or 1)
        return min(Fraction(str(size)), 1)

    def use(self, at_least=0):
        use = Counter()
        for size, priority, node, devices in self.pods.values():
            use.update({(node, index): self.part(size, node) for index in devices if priority >= at_least})
        return use

    def fits(self, size, count, at_least=0):
        use = self.use(at_least)
        return any(
            sum(use[node, index] + self.part(size, node) <= 1 for index in range(gpus)) >= count
            for node, (gpus, _) in self.nodes.items()
        )


@pytest.mark.parametrize("seed", range(12))
def test_no_device_is_overcommitted_and_no_pod_that_fits_is_refused(seed):
    dice = random.Random(seed)
    ledger = Ledger({f"n{n}": (dice.choice([1, 2, 4]), dice.choice([None, 16000, 24000])) for n in range(3)})
    classes = [priority_class(f"c{n}", n) for n in range(3)]
    state = state_of([*classes, *(gpu_node(name, *size) for name, size in ledger.nodes.items())])
    simulation, refs = (
        Simulation(QuestionContext(state, make_scheduler(CONFIGS[seed % 3]), NOW), diagnose=False),
        {},
    )
    # Seen from the start, so that the typical requests are learnt once.
    requests = [(dice.choice(SIZES), dice.randrange(3), dice.choice([1, 1, 1, 2])) for _ in range(40)]
    pods = [
        admitted(
            state, gpu_pod(f"p{n}", size, count=type(size) is not int and count, priorityClassName=f"c{rank}")
        )
        for n, (size, rank, count) in enumerate(requests)
    ]
    for each in pods:
        state.put(each)
    for pod, (size, priority, count) in zip(pods, requests, strict=True):
        if ledger.pods and dice.random() < 0.25:
            del ledger.pods[key := dice.choice(sorted(ledger.pods))]
            state.delete(refs[key])
        count = size if isinstance(size, int) else count
        possible = ledger.fits(size, count), ledger.fits(size, count, at_least=priority)
        result = simulation.place(pod)
        assert (result.outcome == "scheduled", result.outcome != "unschedulable") == possible
        for victim in result.victims:
            del ledger.pods[victim]
        if result.node:
            assert len(set(result.devices) & set(range(ledger.nodes[result.node][0]))) == count
            ledger.pods[pod.key], refs[pod.key] = (size, priority, result.node, result.devices), pod.ref
        assert max(ledger.use().values(), default=0) <= 1
    restarted = ClusterState(state.catalog)
    assert restarted.pod_counts(gpu_demand) == state.pod_counts(gpu_demand)
    usage = gpu_usage(restarted)
    assert usage == gpu_usage(state)
    found = {
        (each.node, one.index): one.allocated for each in usage.nodes for one in each.devices if one.holders
    }
    assert found == pytest.approx({device: float(use) for device, use in ledger.use().items()}, abs=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_placing_among_imported_pods_overcommits_nothing_and_moves_nobody(seed):
    dice = random.Random(seed)
    running = []
    for device in range(4):
        cuts = [0, *sorted(dice.sample(range(1, 21), 3))]
        running += [gpu_pod(f"old-{device}-{n}", (cuts[n + 1] - cuts[n]) / 20, "n") for n in range(3)]
    state = state_of([gpu_node("n", 4), *running])
    simulation = Simulation(QuestionContext(state, make_scheduler(), NOW), diagnose=False)
    before = [{each.pod for each in device.holders} for device in gpu_usage(state).nodes[0].devices]
    for n in range(10):
        simulation.place(admitted(state, gpu_pod(f"new-{n}", dice.randint(1, 6) / 20)))
    devices = gpu_usage(state).nodes[0].devices
    assert all(device.allocated <= 1 for device in devices)
    assert [{each.pod for each in device.holders if "old" in each.pod} for device in devices] == before
