"""Earlier revisions, and stored decisions replayed."""

import random
from datetime import timedelta

import pytest
from django.utils import timezone

from scheduler_core.objects.errors import InputError
from scheduler_core.objects.node import Node
from scheduler_core.store import log, past
from scheduler_core.store.models import Cluster
from tasks import clusters
from tasks.replays import replay
from tests.support.builders import ZONE, deployment, node, pod, priority_class, spread
from tests.support.jobs import gang, volcano_job
from tests.support.sandbox import Stored

CONFIG = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}


@pytest.fixture
def stored(db):
    return Stored("prod")


def nodes_at(stored, revision):
    return [each.name for each in past.snapshot_at(stored.cluster, revision).state.catalog.all(Node)]


def compact(name):
    cluster = Cluster.objects.get(name=name)
    log.checkpoint(cluster, 1)
    log.compact(cluster, timezone.now() + timedelta(seconds=1))


def test_every_decision_of_a_busy_history_replays_to_what_was_stored(stored, drain):
    chance = random.Random(3)
    stored.apply(priority_class("high", 100))
    for step in range(6):
        # Nodes come out of order and go, so that the warm state's rows have a history of their own.
        stored.apply(
            node(f"n{chance.randrange(100)}", zone=chance.choice("abc")), node(f"m{9 - step}", zone="a")
        )
        rule = [spread(ZONE, {"app": f"web{step}"}, hard=step % 2 == 0)]
        stored.apply(
            deployment(f"web{step}", 5, terminationGracePeriodSeconds=0, topologySpreadConstraints=rule),
            pod(f"huge{step}", cpu="9"),
            pod(f"small{step}", cpu="500m"),
        )
        drain()
        stored.apply(*(pod(f"urgent{step}-{n}", cpu="3", priorityClassName="high") for n in range(step // 2)))
        drain()
        if step == 2:
            stored.delete("Node", "m8")
    attempts = list(stored.cluster.attempts.order_by("id"))
    assert {each.outcome for each in attempts if each.position} == {"scheduled", "unschedulable", "preempts"}
    victims = []
    for attempt in attempts:
        again = replay(attempt)
        assert (again["exact"], again["caveats"]) == (True, [])
        assert (again["node"], again["summary"]) == (attempt.node, attempt.summary)
        assert sum(each["feasible"] for each in again["nodes"].values()) == attempt.summary["feasible"]
        victims += [again["victims"]] if again["victims"] else []
    assert victims == list(stored.cluster.preemptions.order_by("id").values_list("victims", flat=True))


def test_a_replay_uses_the_config_of_its_time(stored, drain):
    stored.apply(node("a"), node("b", cpu="8"), pod("p"))
    drain()
    no_fit = {"score": {"disabled": [{"name": "NodeResourcesFit"}]}}
    clusters.set_config(stored.cluster, CONFIG | {"profiles": [{"plugins": no_fit}]})
    again = replay(stored.cluster.attempts.get())
    assert again["exact"]
    assert "NodeResourcesFit" in again["nodes"]["a"]["scores"]


@pytest.mark.parametrize(
    ("stored_otherwise", "caveat"),
    [({"engine_version": "0.0.1"}, "decided by engine 0.0.1"), ({"node": "z"}, "was stored, in: node.")],
)
def test_a_replay_says_why_it_is_not_exact(stored, drain, stored_otherwise, caveat):
    stored.apply(node("a"), pod("p"))
    drain()
    stored.cluster.attempts.update(**stored_otherwise)
    again = replay(stored.cluster.attempts.get())
    assert (again["exact"], again["node"]) == (False, "a")
    assert caveat in again["caveats"][0]


@pytest.mark.parametrize("job", [list(gang("train", 5)), [volcano_job("train", 5)]], ids=["gang", "volcano"])
def test_a_gang_members_replay_is_not_called_exact(stored, drain, job):
    stored.apply(node("a"), *job)
    drain()
    attempt = stored.cluster.attempts.order_by("id").first()
    again = replay(attempt)
    assert (attempt.outcome, again["outcome"], again["exact"]) == ("unschedulable", "scheduled", False)
    assert "whole gang" in again["caveats"][0]


def test_a_replay_of_a_sampled_search_is_not_called_exact(stored, drain):
    clusters.set_config(stored.cluster, CONFIG | {"percentageOfNodesToScore": 10})
    stored.apply(*(node(f"n{index}") for index in range(120)), pod("p"))
    drain()
    assert "only some of the nodes" in replay(stored.cluster.attempts.get())["caveats"][0]


def test_a_past_state_is_private_and_few_are_rebuilt_or_kept(stored, monkeypatch):
    for name in "abcdefg":
        stored.apply(node(name))
    rebuilt, rebuild = [], log.rebuild
    monkeypatch.setattr(log, "rebuild", lambda *where: rebuilt.append(where[1]) or rebuild(*where))
    state = past.snapshot_at(stored.cluster, 2).state
    state.delete(state.get(Node, "a").ref)
    assert (nodes_at(stored, 2), rebuilt) == (["a", "b"], [2])
    assert [len(nodes_at(stored, revision)) for revision in (0, 1, 3, 4, 2)] == [0, 1, 3, 4, 2]
    assert rebuilt == [2, 0, 1, 3, 4, 2]


def test_a_compacted_revision_is_refused_even_if_it_is_still_in_memory(stored, drain):
    stored.apply(node("a"), pod("p"))
    drain()
    assert nodes_at(stored, 1) == ["a"]
    compact("prod")
    floor = stored.apply(node("b")).revision - 1
    assert nodes_at(stored, floor) == ["a"]
    for ask in (
        lambda: nodes_at(stored, 1),
        lambda: nodes_at(stored, 0),
        lambda: replay(stored.cluster.attempts.get()),
    ):
        with pytest.raises(past.CompactedError, match=f"no longer kept; the oldest is {floor}"):
            ask()
    with pytest.raises(InputError, match=f"there is no revision 99; prod is at {floor + 1}"):
        nodes_at(stored, 99)
