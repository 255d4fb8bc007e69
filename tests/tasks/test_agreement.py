"""The service and a what-if drive one loop, so on random clusters they must say the same."""

import random
from collections import Counter, defaultdict

import pytest

from api import questions
from scheduler_core.manifests import read_manifests
from scheduler_core.objects.pod import Pod
from scheduler_core.planning import registry
from scheduler_core.planning.simulation import Simulation
from scheduler_core.planning.what_if.placing import simulate
from scheduler_core.store import leases, past
from tasks import upkeep
from tasks.analyses.questions import context_for, read
from tasks.binding.driver import bind_due
from tasks.scheduling import driver
from tests.support.builders import HOSTNAME, deployment, node, pod, pod_affinity, priority_class
from tests.support.jobs import cluster_queue, flavor, gang, kueue_job, volcano_job, volcano_queue

SEEDS = range(25)
CLASSES = {"low": 1, "middle": 5, "high": 9}


def random_cluster(rng):
    nodes = [
        node(f"n{index}", str(rng.randint(4, 9)), "1Ti", labels={"mood": rng.choice(["good", "bad"])})
        for index in range(rng.randint(3, 5))
    ]
    preemption = {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"}
    quota = [
        each
        for name in "ab"
        for each in cluster_queue(name, rng.randint(3, 7), cohortName="all", preemption=preemption)
    ]
    shares = [volcano_queue(name, deserved={"cpu": rng.randint(2, 7)}) for name in "ab"]
    return [*nodes, *(priority_class(*each) for each in CLASSES.items()), flavor("plain"), *quota, *shares]


def random_workload(rng, name, classes):
    """Its manifests, with the one that owns its pods first if there is one."""
    size, cpu, priority = rng.randint(1, 4), str(rng.randint(1, 3)), rng.choice(classes)
    spec, permit = {"cpu": cpu, "priorityClassName": priority}, {"permit": "reject"}
    match rng.choice(["deployment", "kueue", "kueue", "volcano", "gang", "refused", "waiting", "follower"]):
        case "deployment":
            return [deployment(name, size, **spec)]
        case "kueue":
            return [kueue_job(name, rng.choice("ab"), size, **spec)]
        case "volcano":
            return [volcano_job(name, size, cpu, queue=rng.choice("ab"), priorityClassName=priority)]
        case "gang":
            group, *pods = gang(name, size, rng.randint(1, size), **spec)
            for each in pods if rng.random() < 0.4 else ():
                each["metadata"]["labels"] = each["metadata"]["labels"] | permit
            return [group, *pods]
        case "refused":
            return [pod(name, labels=permit, **spec)]
        case "waiting":
            return [pod(name, labels={"after": f"{name}-b"}, **spec), pod(f"{name}-b", cpu="0")]
        case _:
            beside = pod_affinity("podAffinity", HOSTNAME, {"leads": name})
            return [pod(name, affinity=beside, **spec), pod(f"{name}-b", labels={"leads": name}, cpu="0")]


def fill(box, rng, later):
    """Leaves running work, and nothing pending: a question gives the cluster's own pending pods no turn."""
    box.apply(*random_cluster(rng))
    kept = []
    for index in range(7):
        kept.append(random_workload(rng, f"old{index}", ["low", "middle"]))
        box.apply(*kept[-1])
        later(0)
    while pending := box.cluster.pods.filter(node="").first():
        [manifests] = [each for each in kept if pending.name.startswith(each[0]["metadata"]["name"])]
        for each in read_manifests(manifests, "").objects:
            box.delete(*each.ref)
        later(0)
    later(5)


def run_in_step(box):
    """Runs the service with a binding worker that keeps up: it has its turn after every scheduling cycle."""
    scheduling = driver.SchedulingDriver(leases.SCHEDULERS.acquire(box.id, "in-step"))
    for _ in range(200):
        if not upkeep.to_schedule():
            return
        scheduling.run_cycle()
        bind_due(box.id)
    raise AssertionError("The service never comes to rest.")


def as_the_service_has_it(box, keys, since):
    """By pod: its node, its victims, and the message of the attempt that preempted or else of its last."""
    victims, messages = defaultdict(list), {}
    for each in box.cluster.preemptions.filter(revision__gt=since).order_by("id"):
        victims[each.preemptor] += each.victims
    for each in box.cluster.attempts.filter(revision__gt=since).order_by("id"):
        if each.outcome != "scheduled":
            messages[each.pod] = each.outcome, each.message
        elif messages.get(each.pod, [""])[0] != "preempts" and not victims[each.pod]:
            messages[each.pod] = each.outcome, ""
    nodes = dict(box.cluster.pods.values_list("key", "node"))
    return {key: (nodes[key] or None, victims[key], messages[key][1]) for key in keys if key in nodes}


@pytest.fixture(scope="module")
def seen():
    """What the seeds reached. Checked at the end, so that the test cannot pass on easy clusters alone."""
    counts = Counter()
    yield counts
    if counts["seeds"] == len(SEEDS):
        wanted = ["needs", "ClusterQueue", "not today", "QuotaReclaim", "FairShareReclaim", "victims"]
        assert all(counts[each] for each in wanted), counts


@pytest.mark.parametrize("seed", SEEDS)
def test_a_what_if_foretells_what_the_service_does(
    box, moody, drain, later, settings, monkeypatch, seen, seed
):
    # A question's victims leave at once, and nothing cuts its cycles short.
    settings.MAX_GRACE_SECONDS = 0
    monkeypatch.setattr(driver, "BATCH_SECONDS", 600)
    rng = random.Random(seed)
    fill(box, rng, later)
    change = [each for index in range(6) for each in random_workload(rng, f"new{index}", list(CLASSES))]

    box.cluster.refresh_from_db()
    what_if = registry.get("what-if")
    request = read(box.cluster, what_if, {"manifests": change})
    answer = questions.ask(f"asker-{seed}", box.cluster, what_if, request)
    with context_for(box.cluster, past.snapshot_at(box.cluster, None)) as context:
        simulation = Simulation(context.fork())
        simulate(simulation, request.bundle, None)
    box.apply(*change)
    drain.worker.close()
    run_in_step(box)

    foretold = {each.pod: (each.node, list(each.victims), each.message) for each in answer.placements}
    happened = as_the_service_has_it(box, foretold, answer.revision)
    evicted = {key for key, (_, _, message) in foretold.items() if message.startswith("Preempted by")}
    assert happened == {key: each for key, each in foretold.items() if key not in evicted}
    # This takes in the victims' replacements, which the answer does not list.
    assert {each.name: each.spec.node_name for each in simulation.state.catalog.all(Pod)} == box.nodes()

    seen["seeds"] += 1
    for each in answer.placements:
        seen.update(word for word in ("needs", "ClusterQueue", "not today") if word in each.message)
        seen.update([each.preemption.rule.code, "victims"] if each.preemption else [])
