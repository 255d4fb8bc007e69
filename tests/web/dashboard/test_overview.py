from datetime import UTC, datetime, timedelta

import pytest

from scheduler_core.store import samples
from scheduler_core.store.models import Cluster, Sample
from tests.support.builders import deployment, node, pod
from tests.support.callers import new_cluster
from tests.web.dashboard.visiting import Visitor
from web.dashboard.charts.time_series import charts

pytestmark = pytest.mark.django_db

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)
MINUTE = timedelta(minutes=1)


def test_the_main_cause_is_what_stopped_the_nodes_that_got_furthest(drain):
    nodes = [node("ssd", labels={"disk": "ssd"}), node("n1"), node("n2")]
    big = deployment("big", 4, cpu="9", nodeSelector={"disk": "ssd"})
    prod = new_cluster("prod", *nodes, big, pod("huge", cpu="9"), pod("arm", nodeSelector={"arch": "arm"}))
    drain()
    prod.apply(pod("new"))
    assert [(cause.title, cause.pods) for cause in Visitor().get().context["causes"]] == [
        ("Insufficient cpu", 5),
        ("Nodes didn't match Pod's node affinity/selector", 1),
        ("Not tried yet", 1),
    ]


def test_it_gives_requested_against_allocatable_and_says_when_no_worker_runs(drain):
    new_cluster("prod", node("n1", extra={"example.com/fpga": "2"}), node("n2"), pod("p", cpu="2"))
    drain()
    page = Visitor().read()
    assert "CPU cores 2 of 8 · 25% Memory 1Gi of 16Gi · 6% Pods 1 of 220 · 0% example.com/fpga 0 of 2" in page
    assert "No worker is running for: scheduling" in page


def test_the_charts_count_attempts_in_their_interval_and_carry_depth_forward(drain):
    prod = new_cluster("prod", node("n1"), pod("before"))
    drain()
    samples.take(NOON - 90 * MINUTE)
    prod.apply(pod("a"), pod("b"), pod("big", cpu="9"))
    drain()
    samples.take(NOON - 2.5 * MINUTE)
    throughput, depth = charts(Cluster.objects.get(), 60 * MINUTE, NOON)
    assert [column.title for column in throughput.columns if column.blocks] == [
        "11:57:00 UTC: 2 scheduled, 1 failed"
    ]
    assert [bool(column.blocks) for column in depth.columns[-5:]] == [False, True, True, True, True]


def test_an_idle_cluster_adds_no_samples_and_old_ones_go_but_for_the_one_that_still_holds():
    prod = new_cluster()
    for minute in range(4):
        if minute < 3:
            prod.apply(pod(f"p{minute}"))
        samples.take(NOON + minute * MINUTE)
    assert Sample.objects.count() == 3
    samples.trim(Cluster.objects.get(), NOON + samples.KEPT + 1.5 * MINUTE)
    assert list(Sample.objects.order_by("time").values_list("active", flat=True)) == [2, 3]
