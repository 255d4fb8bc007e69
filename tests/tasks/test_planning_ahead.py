"""On PostgreSQL the next cycle is planned while the database stores the last."""

import pytest
from django.db import OperationalError

from scheduler_core.store import bulk, leases
from scheduler_core.store.models import Tally
from tasks.scheduling import driver
from tests.support.builders import node, pod

pytestmark = pytest.mark.tools


@pytest.fixture
def decided(monkeypatch):
    """The names of the pods that were tried, whether or not that was stored. A cycle tries two."""
    names, describe = [], driver._ServiceHooks.describe

    def noting(self, decision, placement):
        names.append(placement.pod.name)
        describe(self, decision, placement)

    monkeypatch.setattr(driver, "BATCH_PODS", 2)
    monkeypatch.setattr(driver, "BATCH_SECONDS", 60)
    monkeypatch.setattr(driver._ServiceHooks, "describe", noting)
    return names


@pytest.fixture
def scheduling(box, decided):
    box.apply(node("n1"), *(pod(name, cpu="1") for name in "abcd"))
    made = driver.SchedulingDriver(leases.SCHEDULERS.acquire(box.id, "worker"))
    yield made
    made.close()


def test_the_next_cycle_is_planned_once_and_stored_in_its_own_turn(box, scheduling, decided):
    assert scheduling.run_cycle()
    assert (decided, box.nodes()) == (list("abcd"), {"a": "n1", "b": "n1", "c": "", "d": ""})
    assert not scheduling.run_cycle()
    assert (decided, set(box.nodes().values())) == (list("abcd"), {"n1"})
    assert list(box.cluster.attempts.order_by("id").values_list("revision", flat=True)) == [1, 1, 2, 2]


def test_a_cycle_that_was_planned_ahead_cannot_use_room_that_was_taken_since(box, scheduling):
    scheduling.run_cycle()
    box.apply(pod("static", cpu="1", nodeName="n1"))
    while scheduling.run_cycle():
        pass
    assert (box.states()["c"], box.states()["d"]) == ("binding", "unschedulable")


def test_neither_cycle_is_stored_when_the_writes_fail(box, scheduling, decided, monkeypatch):
    def fail(buffer):
        if buffer:
            raise OperationalError

    monkeypatch.setattr(bulk.WriteBuffer, "send", fail)
    with pytest.raises(OperationalError):
        scheduling.run_cycle()
    assert (decided, set(box.states().values())) == (list("abcd"), {"active"})


def test_a_query_sees_the_writes_that_were_held_back_before_it(box):
    row = {"cluster_id": box.id, "name": "100%s;'", "profile": "", "value": 2}
    with (writes := bulk.WriteBuffer()).collecting():
        for _ in range(2):
            bulk.upsert(Tally, [row], ["cluster_id", "name", "profile"], add=True)
        assert writes
        assert box.cluster.tallies.get(name=row["name"]).value == 4
