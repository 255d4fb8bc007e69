"""The loop on its own: changes and times go in, and attempts and changes come out."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from scheduler_core import controllers
from scheduler_core.engine import make_scheduler
from scheduler_core.manifests import read_manifests
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.pod import RUN_FOR, Pod, PodStatus
from scheduler_core.objects.policy import PodDisruptionBudget
from scheduler_core.scheduling.controllers import Controller, PodTimers
from scheduler_core.scheduling.loop import SchedulerLoop
from scheduler_core.scheduling.placement import LoopHooks, LoopSettings, Mode
from scheduler_core.state import ClusterState
from tests.planning.clusters import budget
from tests.support.asking import NOW
from tests.support.builders import deployment, node, pod, priority_class
from tests.support.jobs import gang
from tests.support.moody import CONFIG, Moody

FULL = [node("n1"), priority_class("high", 9), pod("low", cpu="4", nodeName="n1")]
URGENT = pod("urgent", priorityClassName="high")


def at(seconds):
    return NOW + timedelta(seconds=seconds)


class Driver:
    def __init__(self, mode, grace=0, unbound=(), extra=(), hooks=None):
        self.state = ClusterState()
        timers = [PodTimers((), lambda keys: set(keys) & set(unbound))] if mode is Mode.SANDBOX else []
        scheduler = make_scheduler(CONFIG, plugins=[Moody])
        self.loop = SchedulerLoop(
            self.state, scheduler, LoopSettings(mode, grace), NOW, controllers=[*timers, *extra], hooks=hooks
        )

    def applied(self, *manifests):
        changes = controllers.plan_apply(
            self.state.catalog, read_manifests(list(manifests), ""), now=NOW
        ).changes
        self.state.apply(changes)
        return changes

    def step(self, *manifests, seconds=0):
        """Each attempt as the pod's name, the outcome and the node."""
        self.cycle = self.loop.step(self.applied(*manifests), at(seconds))
        return [
            (each.placement.pod.name, each.placement.outcome, each.placement.node)
            for each in self.cycle.attempts
        ]

    def due(self):
        due = self.loop.due_at(self.cycle.now)
        return due and (due - NOW).total_seconds()

    def pod(self, name):
        return self.state.get(Pod, f"default/{name}")


@pytest.mark.parametrize("mode", Mode)
def test_a_rejected_pod_is_tried_again_when_a_change_could_help_it(mode):
    driver = Driver(mode)
    assert driver.step(node("n1"), pod("a", cpu="3"), pod("b", cpu="3")) == [
        ("a", "scheduled", "n1"),
        ("b", "unschedulable", ""),
    ]
    assert driver.step(priority_class("unrelated", 1)) == []
    assert driver.step(node("n2")) == [("b", "scheduled", "n2")]
    assert (driver.cycle.attempts[0].number, driver.due()) == (2, None)


@pytest.mark.parametrize(("mode", "due"), [(Mode.SANDBOX, 330), (Mode.QUESTION, None)])
def test_only_the_service_waits_to_retry_a_pod_that_nothing_has_helped(mode, due):
    driver = Driver(mode)
    driver.step(node("n1"), pod("huge", cpu="9"))
    assert driver.due() == due


def test_a_preemptor_is_nominated_until_its_victims_grace_period_is_over():
    driver = Driver(Mode.SANDBOX, grace=2)
    assert driver.step(*FULL, URGENT) == [("urgent", "preempts", "n1")]
    assert (driver.pod("low").terminating, driver.pod("urgent").status.nominated_node_name) == (True, "n1")
    assert driver.due() == 2
    assert (driver.step(seconds=2), driver.pod("low")) == ([], None)
    assert driver.step(seconds=2) == [("urgent", "scheduled", "n1")]


def test_a_preemptor_whose_victims_leave_at_once_is_placed_before_the_next_pod():
    assert Driver(Mode.QUESTION).step(*FULL, pod("next"), URGENT) == [
        ("urgent", "preempts", "n1"),
        ("urgent", "scheduled", "n1"),
        ("next", "scheduled", "n1"),
    ]


def test_a_managed_cluster_is_asked_to_evict_and_starts_its_own_pods():
    driver = Driver(Mode.MANAGED)
    assert driver.step(*FULL, URGENT, pod("small", cpu="0"))[0] == ("urgent", "preempts", "n1")
    assert [(each.victim.name, each.preemptor.name) for each in driver.cycle.evictions] == [("low", "urgent")]
    assert (driver.pod("low").terminating, driver.pod("small").status.phase) == (True, "Pending")


def test_a_victims_replacement_joins_the_queue():
    driver = Driver(Mode.QUESTION)
    driver.step(node("n1"), priority_class("high", 9), deployment("web", 1, cpu="4"))
    driver.step(
        node("n2", labels={"other": "yes"}),
        pod("urgent", priorityClassName="high", nodeSelector={"kubernetes.io/hostname": "n1"}),
    )
    [(name, outcome, where)] = driver.step()
    assert (name.startswith("web-"), outcome, where) == (True, "scheduled", "n2")


@pytest.mark.parametrize(
    ("unbound", "phase", "due"), [((), "Succeeded", None), (["default/a"], "Running", 11)]
)
def test_a_run_ends_on_time_but_not_before_the_pod_is_bound(unbound, phase, due):
    driver = Driver(Mode.SANDBOX, unbound=unbound)
    driver.step(node("n1"), pod("a", annotations={RUN_FOR: "10s"}))
    assert driver.due() == 10
    driver.step(seconds=10)
    assert (driver.pod("a").status.phase, driver.due()) == (phase, due)


@pytest.mark.parametrize("mode", Mode)
def test_a_pod_refused_at_permit_leaves_its_room_to_the_next(mode):
    assert Driver(mode).step(
        node("n1"), pod("a", cpu="4", labels={"permit": "reject"}), pod("b", cpu="4")
    ) == [
        ("a", "unschedulable", ""),
        ("b", "scheduled", "n1"),
    ]


def test_in_a_question_a_pod_waits_at_permit_until_a_change_lets_it_start():
    driver = Driver(Mode.QUESTION)
    driver.step(node("n1"), pod("a", labels={"after": "b"}))
    driver.step()
    assert (driver.pod("a").spec.node_name, driver.pod("a").status.phase, driver.due()) == (
        "n1",
        "Pending",
        30,
    )
    driver.step(pod("b"), seconds=5)
    driver.step(seconds=5)
    assert (driver.pod("a").status.phase, driver.pod("a").status.start_time) == ("Running", at(5))


def test_in_a_question_a_gang_that_waits_too_long_is_released_whole_and_frees_its_room():
    driver, (group, *pods) = Driver(Mode.QUESTION), gang("g", 2, cpu="2")
    pods[1]["metadata"]["labels"] = pods[1]["metadata"]["labels"] | {"permit": "wait"}
    assert [each[1] for each in driver.step(node("n1"), group, *pods, pod("next"))] == [
        "scheduled",
        "scheduled",
        "unschedulable",
    ]
    driver.step()
    driver.step(seconds=driver.due())
    assert [each.pod.name for each in driver.cycle.released] == ["g-0", "g-1"]
    assert driver.step(seconds=30) == [("next", "scheduled", "n1")]
    assert driver.due() is None


def test_a_discarded_cycle_leaves_no_trace_and_can_be_planned_again():
    driver = Driver(Mode.SANDBOX, grace=2)
    driver.loop.observe(driver.applied(*FULL, URGENT, *gang("g", 2, cpu="0")), NOW, 1)
    before = list(driver.state.catalog)
    discarded = driver.loop.plan(NOW)
    planned = [
        (each.placement.pod.name, each.placement.outcome, each.placement.node) for each in discarded.attempts
    ]
    driver.loop.discard(discarded)
    assert (list(driver.state.catalog), len(planned)) == (before, 3)
    assert driver.step() == planned


def test_a_pod_that_starts_while_a_cycle_is_planned_still_counts_for_its_budget():
    driver = Driver(Mode.SANDBOX)
    driver.step(node("n1"), budget("web", minAvailable=1), pod("a", labels={"app": "web", "permit": "wait"}))
    cycle = driver.loop.plan(NOW)
    started = driver.state.put(replace(driver.pod("a"), status=PodStatus("Running", NOW)))
    driver.loop.observe([started], NOW, 5, settled=False)
    driver.loop.accept(cycle, 6)
    assert driver.state.get(PodDisruptionBudget, "default/web").status.current_healthy == 0
    assert (driver.due(), driver.step()) == (0, [])
    assert driver.state.get(PodDisruptionBudget, "default/web").status.current_healthy == 1


def test_a_driver_can_cut_a_cycle_short():
    class TwoAtATime(LoopHooks):
        def should_stop(self, attempts):
            return attempts >= 2

    driver = Driver(Mode.SANDBOX, hooks=TwoAtATime())
    assert (len(driver.step(node("n1"), pod("a"), pod("b"), pod("c"))), driver.due()) == (2, 0)
    assert driver.step() == [("c", "scheduled", "n1")]


class Sweeper(Controller):
    def reconcile(self, state, now):
        return [Change(each, None) for each in state.catalog.all(Pod) if each.name == "litter"]


def test_a_controller_runs_after_changes_until_it_has_nothing_to_do():
    driver = Driver(Mode.QUESTION, extra=[Sweeper()])
    driver.step(node("n1"), pod("litter", cpu="4"), pod("a"))
    assert (driver.step(seconds=driver.due()), driver.pod("litter")) == ([], None)
    assert driver.step(seconds=driver.due()) == [("a", "scheduled", "n1")]
    driver.step(seconds=driver.due())
    assert driver.due() is None


class Broken(Controller):
    def reconcile(self, state, now):
        raise RuntimeError("out of order")


def test_a_broken_controller_fails_a_question_but_does_not_stop_a_sandbox(caplog):
    assert Driver(Mode.SANDBOX, extra=[Broken()]).step(node("n1"), pod("a"), seconds=60) == [
        ("a", "scheduled", "n1")
    ]
    assert "out of order" in caplog.text
    with pytest.raises(RuntimeError, match="out of order"):
        Driver(Mode.QUESTION, extra=[Broken()]).step(seconds=60)


def test_the_drivers_own_error_in_a_controller_ends_the_cycle():
    class Hooks(LoopHooks):
        fatal = (RuntimeError,)

    with pytest.raises(RuntimeError, match="out of order"):
        Driver(Mode.SANDBOX, extra=[Broken()], hooks=Hooks()).step(seconds=60)


@pytest.mark.parametrize(("mode", "due"), [(Mode.SANDBOX, 2), (Mode.QUESTION, None)])
def test_a_pod_that_preempts_and_is_then_refused_does_not_evict_again_at_once(mode, due):
    driver = Driver(mode)
    driver.step(node("n1"), priority_class("high", 9), deployment("web", 1, cpu="4"))
    refused = pod("urgent", priorityClassName="high", labels={"permit": "reject"})
    assert [outcome for _, outcome, _ in driver.step(refused)] == ["preempts", "unschedulable"]
    assert [(name[:3], outcome) for name, outcome, _ in driver.step()] == [("web", "scheduled")]
    assert driver.due() == due
