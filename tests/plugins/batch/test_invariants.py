"""Random arrivals and departures: no partial gang, no quota passed, and no gang left waiting that fits."""

import random
from collections import Counter

import pytest

from scheduler_core.objects.catalog import Catalog
from scheduler_core.state import ClusterState
from tests.support.builders import node, pod, priority_class
from tests.support.jobs import Story, cluster_queue, flavor, volcano_job, volcano_queue

CLASSES = [priority_class("low", 1), priority_class("high", 9)]


def kueue_gang(name, size, cpu, queue, priority):
    labels = {"kueue.x-k8s.io/pod-group-name": name, "kueue.x-k8s.io/queue-name": queue}
    annotations = {"kueue.x-k8s.io/pod-group-total-count": str(size)}
    return [
        pod(f"{name}-{i}", labels=labels, annotations=annotations, cpu=str(cpu), priorityClassName=priority)
        for i in range(size)
    ]


def volcano_gang(name, size, cpu, queue, priority):
    return [volcano_job(name, size, str(cpu), queue=queue, priorityClassName=priority)]


def play(rng, queues, make_gang, room_in_queue):
    cores = {f"n{index}": rng.randint(4, 10) for index in range(rng.randint(2, 5))}
    story, gangs = Story(*(node(name, str(cpu), "1Ti") for name, cpu in cores.items()), *CLASSES, *queues), {}
    for step in range(14):
        if story.running() and rng.random() < 0.25:
            for each in story.pods(f"{rng.choice(sorted(story.running()))}-"):
                story.state.delete(each.ref)
            story.settle()
        else:
            gangs[f"g{step}"] = shape = rng.randint(1, 5), rng.randint(1, 3), rng.choice("abc")
            story.submit(*make_gang(f"g{step}", *shape, rng.choice(["low", "high"])))
        running, used = story.running(), Counter()
        free = [cpu - story.state.requested_on(name).get("cpu", 0) // 1000 for name, cpu in cores.items()]
        for name, count in running.items():
            size, cpu, queue = gangs[name]
            assert count == size
            used[queue] += size * cpu
        assert min(free) >= 0
        assert all(room_in_queue(used, queue, sum(cores.values())) >= 0 for queue in used)
        for name, (size, cpu, queue) in gangs.items():
            if story.pods(f"{name}-") and not running[name]:
                has_quota = size * cpu <= room_in_queue(used, queue, sum(cores.values()))
                assert not (has_quota and sum(each // cpu for each in free) >= size), story.message(name)
    fresh = ClusterState(Catalog(list(story.state.catalog)))
    assert dict(story.state.jobs.charged) == dict(fresh.jobs.charged)
    assert [(each.job, each.held, each.wanted, each.done) for each in story.state.jobs] == [
        (each.job, each.held, each.wanted, each.done) for each in fresh.jobs
    ]


@pytest.mark.parametrize("seed", range(12))
def test_under_kueues_quota(seed):
    rng = random.Random(seed)
    limits = {
        name: (nominal := rng.randint(2, 10), rng.randint(0, 8), rng.randint(0, nominal)) for name in "abc"
    }
    queues = [flavor("plain")]
    for name, (nominal, borrowing, lending) in limits.items():
        preemption = {
            "reclaimWithinCohort": rng.choice(["Never", "Any"]),
            "withinClusterQueue": rng.choice(["Never", "LowerPriority"]),
        }
        allotment = {"nominalQuota": nominal, "borrowingLimit": borrowing, "lendingLimit": lending}
        queues += cluster_queue(name, allotment, cohortName="all", preemption=preemption)

    def room_in_queue(used, queue, _):
        pool = sum(lent - max(used[name] - (own - lent), 0) for name, (own, _, lent) in limits.items())
        nominal, borrowing, lending = limits[queue]
        return min(max(nominal - lending - used[queue], 0) + pool, nominal + borrowing - used[queue])

    play(rng, queues, kueue_gang, room_in_queue)


@pytest.mark.parametrize("seed", range(12))
def test_under_volcanos_queues(seed):
    rng = random.Random(seed)
    limits = {name: (rng.randint(1, 6), rng.randint(6, 20)) for name in "abc"}
    queues = [
        volcano_queue(name, deserved={"cpu": own}, capability={"cpu": most})
        for name, (own, most) in limits.items()
    ]
    play(rng, queues, volcano_gang, lambda used, queue, total: min(limits[queue][1], total) - used[queue])


@pytest.mark.parametrize("seed", [10, 37, 55, 145, *range(8)])
def test_evictions_come_to_rest_whatever_the_queues_state_and_the_pods_priorities(seed):
    rng = random.Random(seed)
    nodes = [
        node(f"n{i}", str(rng.randint(4, 8)), f"{rng.randint(4, 8)}Gi") for i in range(rng.randint(1, 3))
    ]
    queues = []
    for name in "abc":
        cpu = {"cpu": rng.randint(1, 8)}
        memory = {"memory": f"{rng.randint(1, 8)}Gi"} if rng.random() < 0.5 else {}
        queues.append(volcano_queue(name, deserved=cpu | memory))
    story = Story(*nodes, *CLASSES, *queues)
    for step in range(7):
        size, cpu, memory = rng.randint(1, 4), str(rng.randint(1, 3)), f"{rng.randint(1, 3)}Gi"
        terms = {"queue": rng.choice("abc"), "priorityClassName": rng.choice(["low", "high"])}
        job = volcano_job(f"g{step}", size, cpu, memory, minAvailable=rng.choice([1, size]), **terms)
        if priority := rng.choice([None, None, "low", "high"]):
            job["spec"]["tasks"][0]["template"]["spec"]["priorityClassName"] = priority
        evicted = len(story.submit(job).evicted)
        assert len(story.settle().evicted) == evicted
