"""A user's plugin can schedule pods together and limit preemption, with nothing but the sdk."""

import inspect
import typing

import pytest

from scheduler_core import sdk
from scheduler_core.sdk import GroupDecision, Plugin
from tests.support.asking import answer, enabled, profile
from tests.support.builders import node, pod, priority_class
from tests.support.jobs import gang

TEAM = {"team": "red"}


class WholeTeam(Plugin):
    name = "WholeTeam"

    def group_key(self, pod):
        return pod.metadata.labels.get("team")

    def schedule_group(self, group):
        fork = group.state.fork()
        placements = [group.place(fork, pod, preempt=True) for pod in group.pods]
        if all(each.node for each in placements):
            group.bind_together(placements, group.key, timeout_seconds=60)
            yield GroupDecision(placements)
        else:
            yield GroupDecision.refusal(group.pods, self.name, f"team {group.key} does not fit whole")


def results(plugin, cluster, pods):
    found = answer(cluster, pods, profile(multiPoint=enabled(plugin.name)), [plugin])["placements"]
    return [(each["outcome"], each["victims"] or each["message"]) for each in found]


def team(size, **spec):
    return [pod(f"p{index}", labels=TEAM, **spec) for index in range(size)]


def test_a_group_is_placed_whole_or_holds_nothing():
    assert results(WholeTeam, [node("n1")], team(4)) == [("scheduled", "")] * 4
    assert results(WholeTeam, [node("n1")], [*team(5), pod("other", cpu="4")]) == [
        *[("unschedulable", "team red does not fit whole")] * 5,
        ("scheduled", ""),
    ]


def test_a_group_evicts_only_if_all_of_it_then_fits():
    cluster = [node("n1"), priority_class("high", 9), pod("low", cpu="4", nodeName="n1")]
    assert results(WholeTeam, cluster, team(2, priorityClassName="high")) == [
        ("preempts", ["default/low"]),
        ("preempts", ""),
    ]
    assert {why for _, why in results(WholeTeam, cluster, team(5, priorityClassName="high"))} == {
        "team red does not fit whole"
    }


def test_it_takes_pods_from_the_built_in_plugins():
    group, *pods = gang("g", 5, minimum=2)
    for each in pods:
        each["metadata"]["labels"] = each["metadata"]["labels"] | TEAM
    assert {outcome for outcome, _ in results(WholeTeam, [node("n1")], [group, *pods])} == {"unschedulable"}


@pytest.mark.parametrize("hook", ["group_key", "schedule_group"])
def test_a_fault_fails_the_groups_pods_and_no_other(hook):
    def broken(self, subject):
        if hook == "schedule_group" or "team" in subject.metadata.labels:
            raise RuntimeError("out of order")

    plugin = type("WholeTeam", (WholeTeam,), {hook: broken})
    why = 'running group plugin "WholeTeam": RuntimeError: out of order'
    assert results(plugin, [node("n1")], [*team(2), pod("other")]) == [
        *[("unschedulable", why)] * 2,
        ("scheduled", ""),
    ]


def test_a_plugin_can_protect_victims_or_add_to_them():
    class Guard(Plugin):
        name = "Guard"

        def protects(self, state, preemptor, victim):
            return victim.name == "precious"

        def evicted_with(self, state, victims):
            return [state.get(sdk.Pod, "default/twin")] if victims[0].name == "cheap" else []

    running = [pod("precious", cpu="4", nodeName="n1"), pod("cheap", cpu="4", nodeName="n2")]
    cluster = [
        node("n1"),
        node("n2"),
        priority_class("high", 9),
        *running,
        pod("twin", cpu="0", nodeName="n1"),
    ]
    [(outcome, victims)] = results(Guard, cluster, [pod("urgent", priorityClassName="high")])
    assert (outcome, sorted(victims)) == ("preempts", ["default/cheap", "default/twin"])


def test_the_sdk_has_every_type_that_a_hook_takes_or_returns():
    hooks = [each for name, each in vars(Plugin).items() if inspect.isfunction(each) and name[0] != "_"]
    for hook in hooks:
        # Resolving names in the sdk and the standard library alone fails on any that the sdk lacks.
        assert "return" in typing.get_type_hints(hook, vars(typing) | vars(sdk))
    assert len(hooks) > 20
