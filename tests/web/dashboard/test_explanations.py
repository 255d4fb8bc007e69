from datetime import timedelta

import pytest
from django.utils import timezone

from scheduler_core.store.models import Preemption, QueueEntry
from tests.support.builders import deployment, node, pod, priority_class
from tests.support.callers import new_cluster
from tests.web.dashboard.visiting import Visitor

pytestmark = pytest.mark.django_db

AT_ONCE = {"terminationGracePeriodSeconds": 0}


def funnel(route):
    return [(stage.plugin, stage.rejected, stage.left) for stage in Visitor().get(route).context["stages"]]


def test_the_funnel_counts_a_node_once_however_many_reasons_it_gives(drain):
    nodes = [node("closed", unschedulable=True), node("tiny", "1", "1Gi"), node("slow", "1"), node("fine")]
    new_cluster("prod", *nodes, *(pod(name, cpu="3", memory="5Gi") for name in ("first", "second")))
    drain()
    assert funnel("pods/default/first/") == [("NodeUnschedulable", 1, 3), ("NodeResourcesFit", 2, 1)]
    assert funnel("pods/default/second/") == [("NodeUnschedulable", 1, 3), ("NodeResourcesFit", 3, 0)]


def test_a_placed_pod_shows_the_scores_it_was_placed_by_and_the_present_table(drain):
    prod = new_cluster("prod", node("small"), node("large", "16", "64Gi"), pod("p"))
    drain()
    prod.apply(node("later", "64", "256Gi"))
    page = Visitor().get("pods/default/p/").context
    assert [row.node for row in page["scores"]] == ["large", "small"]
    assert all(sum(part.amount for part in bar.slices) == row.total for row, bar in page["score_bars"])
    assert [name for name, _, _ in page["rows"]] == ["large", "later", "small"]
    assert [name for name, _, _ in Visitor().get("pods/default/p/", node="SM").context["rows"]] == ["small"]


def test_an_imported_pod_admits_that_no_decision_is_on_record():
    new_cluster("prod", node("n1"), pod("p", nodeName="n1"))
    assert "It is on n1 . No decision is on record" in Visitor().read("pods/default/p/")


def test_a_pod_keeps_its_place_in_the_queue_when_searched_for():
    new_cluster("prod", priority_class("high", 9), pod("a"), pod("b"), pod("c", priorityClassName="high"))
    QueueEntry.objects.update(backoff_until=timezone.now() + timedelta(minutes=1))

    def entries(**query):
        return list(Visitor().get("queues/", **query).context["listed"][0].page)

    assert [(each.place, each.pod[-1]) for each in entries()] == [(1, "c"), (2, "a"), (3, "b")]
    assert [(each.place, each.pod[-1]) for each in entries(q="/b")] == [(3, "b")]
    assert 0 < entries()[0].seconds_left <= 60
    assert "No pod matches the search." in Visitor().read("queues/", q="zz")


def test_each_victim_is_followed_to_its_own_replacement(drain):
    low = deployment("low", 2, cpu="3", **AT_ONCE)
    prod = new_cluster("prod", node("n1", labels={"a": "b"}), node("n2", labels={"a": "b"}), low)
    drain()
    urgent = deployment("urgent", 2, cpu="3", priorityClassName="high", nodeSelector={"a": "b"})
    prod.apply(node("spare"), priority_class("high", 9), urgent)
    drain()
    pages = [Visitor().get(f"preemptions/{each.pk}/").context for each in Preemption.objects.order_by("id")]
    assert sorted(page["fates"][0].successor.node for page in pages) == ["", "spare"]


def test_a_preemption_compares_its_candidates_and_says_that_a_bare_victim_is_gone(drain):
    held = [
        pod("cheap", cpu="3", nodeName="n1", **AT_ONCE),
        pod("dear", cpu="3", nodeName="n2", priorityClassName="middle"),
    ]
    classes = priority_class("middle", 5), priority_class("high", 9)
    new_cluster("prod", node("n1"), node("n2"), *classes, *held, pod("u", cpu="3", priorityClassName="high"))
    drain()
    page = Visitor().read("preemptions/")
    assert "Deciding rule Its most important victim has the lowest priority." in page
    assert "Highest victim priority: 0 for n1 against 5 for n2." in page
    assert "default/cheap 0 None gone" in page
    assert "n2 passed over Budgets violated 0 Top victim priority 5 Victims 1 default/dear Lost to n1" in page
