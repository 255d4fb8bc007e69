from datetime import timedelta

import pytest
from django.utils import timezone

from scheduler_core.objects.node import Node
from scheduler_core.store import history, log, warm
from tasks import upkeep
from tests.support.builders import node, pod
from tests.support.sandbox import Stored


@pytest.fixture
def box(db):
    return Stored("box")


def names(catalog):
    return [each.name for each in catalog.all(Node)]


def compact_all(box):
    box.cluster.refresh_from_db()
    log.checkpoint(box.cluster, 1)
    log.compact(box.cluster, timezone.now() + timedelta(seconds=1))


def test_any_revision_can_be_rebuilt_across_a_checkpoint(box):
    box.apply(node("a"), node("b"))
    box.delete("Node", "a")
    log.checkpoint(box.cluster, 1)
    box.apply(node("c"))
    assert box.cluster.checkpoints.get().revision == 2
    assert [names(log.rebuild(box.id, each)[0]) for each in range(4)] == [[], ["a", "b"], ["b"], ["b", "c"]]


def test_a_revision_before_the_oldest_checkpoint_is_gone(box, drain):
    box.apply(node("a"))
    box.apply(node("b"))
    drain()
    compact_all(box)
    assert (box.cluster.log.count(), names(log.rebuild(box.id, 2)[0])) == (0, ["a", "b"])
    with pytest.raises(log.RevisionGoneError):
        log.rebuild(box.id, 1)


def test_entries_that_the_queue_has_not_seen_are_kept(box, drain):
    box.apply(node("n1"), pod("a"))
    compact_all(box)
    drain()
    assert box.states() == {"a": "bound"}


def test_a_process_behind_a_checkpoint_reloads(box, drain):
    box.apply(node("a"))
    box.apply(node("b"))
    drain()
    compact_all(box)
    assert warm._slots[box.cluster.uid].cache.revision == 1
    assert names(warm.snapshot(box.cluster).state.catalog) == ["a", "b"]


def test_a_warm_state_catches_up_without_loading_and_forks_are_private(box, monkeypatch):
    box.apply(node("a"))
    first = warm.snapshot(box.cluster)
    first.state.delete(first.state.get(Node, "a").ref)
    monkeypatch.delattr(log, "rebuild")
    box.apply(node("b"))
    second = warm.snapshot(box.cluster)
    assert (names(first.state.catalog), names(second.state.catalog), second.revision) == ([], ["a", "b"], 2)


def test_a_refresh_catches_up_and_forgets_a_cluster_that_another_process_deleted(box):
    box.apply(node("a"))
    warm.refresh()
    assert names(warm._slots[box.cluster.uid].cache.state.catalog) == ["a"]
    box.cluster.delete()
    warm.refresh()
    assert box.cluster.uid not in warm._slots


def test_the_least_recently_used_state_is_dropped_under_the_budget(box, settings):
    other = Stored("other")
    for each in (box, other):
        each.apply(node("a"))
        warm.snapshot(each.cluster)
    settings.WARM_BUDGET_BYTES = warm._slots[box.cluster.uid].size
    assert names(warm.snapshot(box.cluster).state.catalog) == ["a"]
    assert (box.cluster.uid in warm._slots, other.cluster.uid in warm._slots) == (True, False)


def test_tidying_keeps_the_newest_history_and_the_totals(box, drain, settings, monkeypatch):
    settings.HISTORY_ROWS = 2
    monkeypatch.setattr(upkeep, "CHECKPOINT_CHANGES", 1)
    box.apply(node("n1"), *(pod(name) for name in "abcd"))
    drain()
    upkeep.tidy()
    for rows in (box.cluster.attempts, box.cluster.events):
        assert sorted(rows.values_list("pod", flat=True)) == ["default/c", "default/d"]
    assert (box.cluster.tallies.get().value, box.cluster.checkpoints.count()) == (4, 1)
    assert names(log.rebuild(box.id, 1)[0]) == ["n1"]


def test_an_event_keeps_a_long_or_odd_message_in_a_form_that_fits(box):
    box.apply(pod("a"))
    subject = next(each for each in warm.catalog(box.cluster) if each.kind == "Pod")
    history.add_events(
        box.id, [history.PodEvent(subject, "FailedScheduling", "\\u0000\x00" + "x" * 2000)], timezone.now()
    )
    message = box.cluster.events.get().message
    assert (message[:6], len(message), message[-5:]) == ("\\u0000", 1024, "x ...")
