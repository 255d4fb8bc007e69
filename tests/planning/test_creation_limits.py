"""Limits count what a question creates, however few bytes ask for it, and refuse it before it is made."""

import pytest

from scheduler_core.controllers import transaction
from scheduler_core.engine import make_scheduler
from scheduler_core.objects.errors import InputError
from scheduler_core.objects.interrupts import watching
from scheduler_core.planning import registry
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.question import read_request
from tests.support.asking import NOW, state_of
from tests.support.builders import deployment, node, pod, resource

WAIT = {"wait": {}}
TOO_MUCH = "together would create more than the limit"


def ask(name, request, *cluster, **limits):
    question = registry.get(name)
    context = QuestionContext(state_of([node("n1"), *cluster]), make_scheduler(None), NOW, **limits)
    return question.ask(context, read_request(question.request, request))


def added(count, **shape):
    return {"addNodes": {"like": "n1", "count": count, **shape}}


def scaled(replicas):
    return {"scale": {"kind": "Deployment", "name": "web", "replicas": replicas}}


def daemon_set(name):
    made = deployment(name, 1, cpu="1m", memory="1Mi") | {"kind": "DaemonSet"}
    del made["spec"]["replicas"]
    return made


@pytest.fixture
def limit_of_20(monkeypatch):
    monkeypatch.setattr(transaction, "MAX_NEW_PODS", 20)


def test_explaining_counts_the_nodes_that_a_scenario_adds():
    request = {"manifests": [deployment("web", 4)], "scenario": [added(9)], "explain": True}
    assert ask("what-if", request, max_verdicts=40).ok
    with pytest.raises(InputError, match="explaining 4 pods on 10 nodes"):
        ask("what-if", request, max_verdicts=39)


def test_explaining_counts_the_pods_of_all_steps():
    steps = [each for name in "abc" for each in ({"apply": deployment(name, 1)}, WAIT)]
    request = {"manifests": [pod("p")], "scenario": steps, "explain": True}
    assert ask("what-if", request, max_verdicts=4).ok
    with pytest.raises(InputError, match="explaining 3 pods on 1 nodes"):
        ask("what-if", request, max_verdicts=2)


@pytest.mark.parametrize("name", ["what-if", "outages", "node-plan", "capacity", "compare"])
def test_scaling_down_gives_nothing_back(name, limit_of_20):
    own = {"capacity": {"manifests": [pod("p")]}, "compare": {"configs": [{"name": "a"}, {"name": "b"}]}}
    request = {"scenario": [scaled(8), scaled(0)] * 3, **own.get(name, {})}
    with pytest.raises(InputError, match=rf"changes\[4\].*{TOO_MUCH}"):
        ask(name, request, deployment("web", 0))


def test_a_scenario_and_the_manifests_share_one_allowance(limit_of_20):
    with pytest.raises(InputError, match=TOO_MUCH):
        ask("what-if", {"scenario": [scaled(15)], "manifests": [deployment("api", 15)]}, deployment("web", 0))


def test_pods_that_a_quota_refuses_do_not_count(limit_of_20):
    quota = resource("v1", "ResourceQuota", "few", "default", spec={"hard": {"pods": "2"}})
    answer = ask("what-if", {"scenario": [scaled(15), WAIT, scaled(16), WAIT]}, deployment("web", 0), quota)
    assert answer.summary["scheduled"] == 2


def test_capacity_counts_each_replicas_claims(limit_of_20):
    claim = {"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}
    volumes = [{"name": f"v{each}", "ephemeral": {"volumeClaimTemplate": claim}} for each in range(5)]
    disks = resource("storage.k8s.io/v1", "StorageClass", "disks", provisioner="example.com/disk")
    disks["volumeBindingMode"], claim["spec"]["storageClassName"] = "WaitForFirstConsumer", "disks"
    with pytest.raises(InputError, match=TOO_MUCH):
        ask("capacity", {"manifests": [pod("p", cpu="1m", memory="1Mi", volumes=volumes)]}, disks)


@pytest.mark.parametrize(
    ("step", "cluster"),
    [
        (added(10_000), [daemon_set(f"d{each}") for each in range(55)]),
        (added(10_000, labels={f"l{each}": "" for each in range(2500)}), []),
    ],
    ids=["daemon_sets_times_nodes", "labels_times_nodes"],
)
def test_added_nodes_are_refused_before_they_are_made(step, cluster):
    checks = []
    with watching(checks.append), pytest.raises(InputError, match=rf"changes\[0\].addNodes.*{TOO_MUCH}"):
        ask("what-if", {"scenario": [step]}, *cluster)
    assert len(checks) < 5000
