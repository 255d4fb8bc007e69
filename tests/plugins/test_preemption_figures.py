"""Each rule that decides a preemption gives the two figures that it compared."""

import msgspec
import pytest

from api.cli.placement_text import preemption_lines
from scheduler_core.framework.report import PreemptionReport
from scheduler_core.planning.what_if.question import QUESTION
from tests.planning.clusters import asked
from tests.plugins.test_default_preemption import CLASSES, WEB, budget, running, urgent
from tests.support.asking import answer, placement, state_of
from tests.support.builders import node, priority_class
from tests.support.jobs import Story, cluster_queue, flavor, kueue_job, volcano_deployment, volcano_queue

LEAST = priority_class("least", -(2**31))


@pytest.mark.parametrize(
    ("figures", "pods"),
    [
        (
            "budget violations: 0 for b against 1 for a",
            [running("x", "a", labels=WEB), running("y", "b", priority="mid"), budget(0)],
        ),
        (
            "highest victim priority: 1 for b against 5 for a",
            [running("x", "a", priority="mid"), running("y", "b")],
        ),
        (
            "sum of priorities: 1 over 1 victim for b against 2 over 2 victims for a",
            [running("w", "a", "2"), running("x", "a", "2"), running("y", "b")],
        ),
        (
            "victims: 1 for b against 2 for a",
            [LEAST, running("w", "a", "2", "least"), running("x", "a", "2"), running("y", "b")],
        ),
        (
            "start time: 2026-01-01 00:20:00 UTC for b against 2026-01-01 00:01:00 UTC for a",
            [running("x", "a", minute=1), running("y", "b", minute=20)],
        ),
        ("start time, the last rule: 2026-01-01 00:00:00 UTC for ", [running("x", "a"), running("y", "b")]),
    ],
)
def test_a_rule_among_nodes_has_the_figures_of_the_winner_and_the_runner_up(figures, pods):
    stored = placement([*CLASSES, node("a"), node("b"), *pods], urgent())["preemption"]
    assert f"({figures}" in msgspec.convert(stored, PreemptionReport).rule.explained

    unexplained = asked(QUESTION, state_of([*CLASSES, node("a"), node("b"), *pods]), manifests=[urgent()])
    assert [f"({figures}" in each.rule for each in unexplained.details().preemptions.values()] == [True]

    # An earlier release stored no figures.
    stored["rule"] = {name: stored["rule"][name] for name in ("code", "message")}
    for candidate in stored["candidates"]:
        del candidate["violations"]
    assert f"({figures}" in next(preemption_lines(msgspec.convert(stored, PreemptionReport)))


def rule_of(cluster, running_jobs, newcomer):
    state = Story(node("n1", "8", "64Gi"), *cluster).submit(*running_jobs).state
    report = next(each["preemption"] for each in answer(state, [newcomer])["placements"] if each["victims"])
    return msgspec.convert(report, PreemptionReport).rule.explained


def test_a_queue_that_reclaims_shows_what_each_queue_had_against_its_due():
    lender = cluster_queue("a", 4, cohortName="ab", preemption={"reclaimWithinCohort": "Any"})
    kueue = [flavor("plain"), *lender, *cluster_queue("b", 4, cohortName="ab")]
    assert rule_of(kueue, [kueue_job("b", "b", 7)], kueue_job("a", "a", 4)).endswith(
        "(cpu used of nominal quota in plain: 0 of 4 for a against 7 of 4 for b)"
    )
    volcano = [volcano_queue("one", deserved={"cpu": 2}), volcano_queue("two", deserved={"cpu": 6})]
    first, second = volcano_deployment("first", 8, "one"), volcano_deployment("second", 1, "two")
    assert rule_of(volcano, [first], second).endswith(
        "(cpu held of deserved: 0 of 6 for two against 8 of 2 for one)"
    )


def test_a_job_that_outranks_another_shows_both_priorities():
    kueue = [
        *CLASSES,
        flavor("plain"),
        *cluster_queue("q", 4, preemption={"withinClusterQueue": "LowerPriority"}),
    ]
    low, high = (kueue_job(name, "q", 4, priorityClassName=name) for name in ("low", "high"))
    assert rule_of(kueue, [low], high).endswith(
        "(priority: 10 for Job default/high against 1 for Job default/low)"
    )
