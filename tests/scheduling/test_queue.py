from datetime import UTC, datetime, timedelta

import pytest

from scheduler_core.engine import make_scheduler
from scheduler_core.objects.kinds import from_stored
from scheduler_core.scheduling import backlog
from scheduler_core.scheduling.queue import SchedulingQueue
from scheduler_core.state import ClusterState
from tests.support.builders import node, pod

START = datetime(2030, 1, 1, tzinfo=UTC)
FIT = frozenset(["NodeResourcesFit"])


def at(seconds):
    return START + timedelta(seconds=seconds)


class Bench:
    def __init__(self):
        self.state, self.rules, self.revision = ClusterState(), make_scheduler(), 0
        self.queue = SchedulingQueue(self.state, self.rules)
        self.hints = 0
        could_help = self.rules.could_help

        def counting(*arguments):
            self.hints += 1
            return could_help(*arguments)

        self.rules.could_help = counting

    def put(self, *manifests, now=START):
        self._observe([self.state.put(from_stored(each["kind"], each)) for each in manifests], now)

    def delete(self, manifest, now=START):
        self._observe([self.state.delete(from_stored(manifest["kind"], manifest).ref)], now)

    def reject_all(self, plugins=FIT, now=START):
        for entry in list(iter(self.queue.pop, None)):
            self.queue.fail(entry.pod.key, now, "no room", plugins)

    def popped(self):
        return [entry.pod.name for entry in iter(self.queue.pop, None)]

    def place(self, name):
        return self.queue.get(f"default/{name}").queue

    def _observe(self, changes, now):
        self.revision += 1
        self.queue.observe(changes, now, self.revision)


@pytest.fixture
def bench():
    return Bench()


def test_pods_come_by_priority_then_in_the_order_given(bench):
    bench.put(pod("c"), pod("a"), pod("high", priority=5))
    bench.put(pod("b"), pod("placed", nodeName="n1"))
    assert bench.popped() == ["high", "c", "a", "b"]


def test_backoff_doubles_up_to_its_limit_and_ends_on_a_whole_second(bench):
    bench.put(pod("a"))
    waits = []
    for _ in range(6):
        bench.reject_all(None, at(0.5))
        waits.append((bench.queue.next_retry_at() - START).total_seconds())
        bench.queue.flush(at(60))
    assert waits == [2, 3, 5, 9, 11, 11]


def test_a_fault_sits_out_its_backoff_but_a_rejection_need_not(bench):
    bench.put(pod("faulty"))
    bench.reject_all(None)
    bench.put(pod("rejected"))
    bench.reject_all()
    bench.put(node("n1"), pod("new"))
    assert (bench.place("faulty"), bench.place("rejected")) == ("backoff", "backoff")
    assert bench.popped() == ["new", "rejected"]
    bench.queue.flush(at(2))
    assert bench.popped() == ["faulty"]


def test_a_retried_pod_goes_behind_its_equals(bench):
    bench.put(pod("a"), pod("b"))
    bench.queue.fail(bench.queue.pop().pod.key, START, "no room", FIT)
    bench.put(node("n1"), now=at(5))
    assert bench.popped() == ["b", "a"]


def test_only_an_event_that_could_help_wakes_a_pod(bench):
    bench.put(pod("small", cpu="2"), pod("large", cpu="20"))
    bench.reject_all()
    bench.put(pod("placed", nodeName="n0"), node("n1", cpu="4"), now=at(5))
    assert (bench.place("small"), bench.place("large")) == ("active", "unschedulable")


@pytest.mark.parametrize("leaves", [pod("b", nodeName="n1", status={"phase": "Succeeded"}), pod("b")])
def test_a_pod_that_finishes_or_loses_its_node_frees_room(bench, leaves):
    bench.put(node("n1"), pod("a"), pod("b", nodeName="n1"))
    bench.reject_all()
    bench.put(leaves, now=at(5))
    assert bench.place("a") == "active"


def test_a_lost_nomination_wakes_only_pods_it_kept_out(bench):
    nominee = pod("nominee", priority=5, status={"nominatedNodeName": "n1"})
    bench.put(node("n1"), pod("low", priority=5), pod("high", priority=6), nominee)
    bench.reject_all()
    bench.delete(nominee, at(5))
    assert bench.popped() == ["low"]


def test_the_flush_retries_a_pod_after_five_minutes(bench):
    bench.put(pod("a"))
    bench.reject_all()
    bench.queue.flush(at(299))
    assert (bench.place("a"), bench.queue.next_retry_at()) == ("unschedulable", at(330))
    bench.queue.flush(at(330))
    assert bench.popped() == ["a"]


def test_a_gated_pod_waits_until_its_last_gate_is_removed(bench):
    bench.put(pod("a", schedulingGates=[{"name": "quota"}]), node("n1"))
    bench.queue.flush(at(1000))
    assert (bench.place("a"), bench.popped()) == ("gated", [])
    assert "scheduling gates" in bench.queue.get("default/a").message
    bench.put(pod("a"))
    assert (bench.queue.get("default/a").message, bench.popped()) == ("", ["a"])


def test_a_deleted_pod_leaves_the_queue(bench):
    bench.put(pod("a"), pod("b"))
    bench.reject_all()
    bench.delete(pod("a"))
    bench.put(node("n1"), now=at(5))
    assert bench.popped() == ["b"]
    assert [entry.pod.name for entry in bench.queue.take_changed()] == ["b"]


def test_replicas_share_a_hint_and_placements_ask_for_none(bench):
    bench.put(*(pod(f"big-{index}", cpu="20") for index in range(500)))
    bench.reject_all()
    bench.put(*(pod(f"placed-{index}", nodeName=f"n{index}") for index in range(500)))
    bench.put(node("n1"), node("n2"))
    assert (bench.hints, bench.popped()) == (2, [])


def test_a_pod_is_retried_once_one_revisions_hints_cost_more_than_an_attempt(bench):
    bench.put(pod("big", cpu="20"))
    bench.reject_all()
    bench.put(*(node(f"n{index}") for index in range(100)))
    assert (bench.hints, bench.popped()) == (100, [])
    bench.put(*(node(f"m{index}") for index in range(200)))
    assert (bench.hints, len(bench.popped())) == (100, 1)


def test_pods_are_retried_unasked_when_hints_would_cost_more(bench, monkeypatch):
    monkeypatch.setattr(backlog, "MAX_HINTS", 8)
    bench.put(*(pod(f"big-{index}", cpu=str(20 + index)) for index in range(3)))
    bench.reject_all()
    bench.put(node("n1"), node("n2"), node("n3"))
    assert (bench.hints, len(bench.popped())) == (0, 3)
