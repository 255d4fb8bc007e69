"""The cases marked as Volcano's restate worked examples from its user guides and design notes."""

import pytest

from scheduler_core.inspection.batch import batch_status
from scheduler_core.plugins.batch.shares import fill
from tests.support.builders import node, pod, priority_class
from tests.support.jobs import Story, volcano_deployment, volcano_job, volcano_queue

EIGHT_CORES = [node("a", memory="16Gi"), node("b", memory="16Gi")]


def test_volcanos_capacity_example_lends_an_idle_share_and_reclaims_it():
    queues = [
        volcano_queue("one", deserved={"cpu": 2, "memory": "8Gi"}),
        volcano_queue("two", deserved={"cpu": 6, "memory": "24Gi"}),
    ]
    story = Story(*EIGHT_CORES, *queues).submit(volcano_deployment("first", 8, "one", memory="4Gi"))
    assert story.running() == {"first": 8}
    assert story.submit(volcano_deployment("second", 8, "two", memory="4Gi")).running() == {
        "first": 2,
        "second": 6,
    }
    assert len(story.evicted) == 6


def test_volcanos_weight_example_reclaims_the_larger_job():
    story = Story(node("a")).submit(volcano_job("small", 1, "1"), volcano_job("large", 1, "3"))
    assert story.running() == {"small": 1, "large": 1}
    story.submit(volcano_queue("test", weight=3), volcano_job("new", 1, "3", queue="test"))
    assert story.running() == {"small": 1, "new": 1}
    assert "left under Queue default's fair share of 1" in story.message("large")


@pytest.mark.parametrize("default", [[], [volcano_queue("default", deserved={"cpu": 1})]])
def test_volcanos_weight_example_has_the_same_outcome_with_stated_shares(default):
    story = Story(node("a"), *default).submit(volcano_job("small", 1, "1"), volcano_job("large", 1, "3"))
    assert story.running() == {"small": 1, "large": 1}
    story.submit(volcano_queue("test", deserved={"cpu": 3}), volcano_job("new", 1, "3", queue="test"))
    assert (story.running(), story.evicted) == ({"small": 1, "new": 1}, ["default/large-w-0"])


def test_volcanos_guarantee_example_keeps_room_for_an_idle_queue():
    queues = [volcano_queue("one", guarantee={"resource": {"cpu": 5}}), volcano_queue("two")]
    queues.append(volcano_queue("three", capability={"cpu": 10}))
    for queue, most in {"one": 30, "two": 25, "three": 10}.items():
        story = Story(node("a", cpu="30", memory="64Gi"), *queues).submit(
            volcano_deployment("job", 40, queue)
        )
        assert story.running() == {"job": most}


def test_dominant_resource_fairness_gives_the_textbook_split():
    jobs = [volcano_job("a", 9, "1", "4Gi", minAvailable=1), volcano_job("b", 9, "3", "1Gi", minAvailable=1)]
    assert Story(node("n", cpu="9", memory="18Gi")).submit(*jobs).running() == {"a": 3, "b": 2}


@pytest.mark.parametrize(
    ("weights", "floors", "caps", "shares"),
    [
        ([2, 4], [0, 0], [99, 99], [4, 8]),
        ([1, 1, 2], [0, 0, 0], [1, 99, 6], [1, 5, 6]),
        ([1, 5], [4, 0], [99, 99], [4, 8]),
        ([1, 1], [0, 0], [2, 3], [2, 3]),
        ([1, 1], [9, 9], [99, 99], [9, 9]),
    ],
)
def test_twelve_units_are_divided_by_weight_within_floors_and_caps(weights, floors, caps, shares):
    assert fill(12, weights, floors, caps) == shares


def test_a_queue_that_is_not_reclaimable_keeps_what_it_has():
    story = Story(*EIGHT_CORES, volcano_queue("one", reclaimable=False), volcano_queue("two"))
    story.submit(volcano_deployment("first", 8, "one")).submit(volcano_deployment("second", 8, "two"))
    assert story.running() == {"first": 8}


def test_reclaim_takes_a_gang_whole_and_only_for_a_gang_that_then_fits():
    story = Story(*EIGHT_CORES, volcano_queue("one"), volcano_queue("two")).submit(
        volcano_job("old", 8, queue="one")
    )
    assert story.submit(volcano_job("huge", 1, "5", queue="two")).evicted == []
    assert story.submit(volcano_job("new", 2, queue="two")).running() == {"new": 2}


def test_a_parents_capability_binds_its_children_and_siblings_reclaim_from_each_other():
    queues = [volcano_queue("team", capability={"cpu": 6}, deserved={"cpu": 6})]
    queues += [
        volcano_queue(name, parent="team", deserved={"cpu": cpu})
        for name, cpu in {"dev": 2, "prod": 4}.items()
    ]
    story = Story(*EIGHT_CORES, *queues).submit(volcano_deployment("dev", 8, "dev"))
    assert story.running() == {"dev": 6}
    assert "Queue team's capability of 6" in story.message("dev")
    assert story.submit(volcano_deployment("prod", 8, "prod")).running() == {"dev": 2, "prod": 4}
    dev = batch_status(story.state, story.scheduler).fair_queues[0]
    assert (dev.name, dev.mode, dev.resources[0].allocated, dev.resources[0].demand) == (
        "dev",
        "capacity",
        2000,
        8000,
    )


def test_priority_counts_inside_a_queue_at_its_limit():
    story = Story(*EIGHT_CORES, volcano_queue("q", capability={"cpu": 4}), priority_class("high", 9))
    story.submit(volcano_job("low", 4, queue="q")).submit(
        volcano_job("high", 3, queue="q", priorityClassName="high")
    )
    assert story.running() == {"high": 3}


def test_a_fifo_queue_lets_nothing_pass_its_head():
    jobs = [volcano_job("head", 9, queue="q"), volcano_job("small", 1, queue="q")]
    assert Story(*EIGHT_CORES, volcano_queue("q")).submit(*jobs).running() == {"small": 1}
    assert Story(*EIGHT_CORES, volcano_queue("q", dequeueStrategy="fifo")).submit(*jobs).running() == {}


@pytest.mark.parametrize(
    ("queues", "message"),
    [
        ([], "Queue q does not exist"),
        ([volcano_queue("q") | {"status": {"state": "Closed"}}], "Queue q is Closed"),
        (
            [volcano_queue("q"), volcano_queue("child", parent="q")],
            "Queue q has child queues, so it takes no jobs itself",
        ),
        ([volcano_queue("q", parent="r"), volcano_queue("r", parent="q")], "or is its own ancestor"),
    ],
)
def test_a_queue_that_takes_no_jobs_says_why(queues, message):
    assert (
        Story(*EIGHT_CORES, *queues).submit(volcano_job("job", 1, queue="q")).message("job").endswith(message)
    )


def test_queues_that_state_different_resources_do_not_evict_each_other_for_ever():
    queues = [volcano_queue("a", deserved={"cpu": 4}), volcano_queue("b", deserved={"cpu": 4})]
    story = Story(node("n", cpu="8", memory="4Gi"), *queues).submit(
        volcano_job("first", 1, "1", "3Gi", queue="a")
    )
    assert story.submit(volcano_job("second", 1, "1", "3Gi", queue="b")).running() == {"first": 1}
    assert story.evicted == []


def test_a_queue_reclaims_a_resource_that_only_it_deserves():
    queues = [
        volcano_queue("a", deserved={"cpu": 4}),
        volcano_queue("b", deserved={"cpu": 4, "memory": "3Gi"}),
    ]
    story = Story(node("n", cpu="8", memory="4Gi"), *queues).submit(
        volcano_job("first", 1, "1", "3Gi", queue="a")
    )
    assert story.submit(volcano_job("second", 1, "1", "3Gi", queue="b")).running() == {"second": 1}
    assert len(story.evicted) == 1


def test_priority_does_not_count_across_queues():
    queues = [volcano_queue("one", reclaimable=False), volcano_queue("two"), priority_class("high", 9)]
    story = Story(node("a"), *queues).submit(volcano_job("low", 4, queue="one"))
    assert story.submit(volcano_job("high", 1, queue="two", priorityClassName="high")).running() == {"low": 4}
    assert "1 node(s) had victims that their queue protects" in story.message("high")


def test_a_pods_priority_does_not_undo_its_jobs():
    def job(name, of_job, of_pods):
        manifest = volcano_job(name, 1, "3", priorityClassName=of_job)
        manifest["spec"]["tasks"][0]["template"]["spec"]["priorityClassName"] = of_pods
        return manifest

    story = Story(node("a"), node("b", cpu="2"), priority_class("low", 1), priority_class("high", 9))
    assert story.submit(job("minor", "low", "high")).submit(job("major", "high", "low")).running() == {
        "major": 1
    }


@pytest.mark.parametrize(("preemptable", "running"), [("true", "job"), ("false", "plain")])
def test_a_job_evicts_an_ordinary_pod_unless_it_is_not_preemptable(preemptable, running):
    plain = pod("plain", cpu="4", nodeName="a", annotations={"volcano.sh/preemptable": preemptable})
    story = Story(node("a"), priority_class("high", 9), plain)
    assert story.submit(volcano_job("job", 1, priorityClassName="high")).running() == {running: 1}
