import numpy as np
import pytest

from scheduler_core.engine import make_scheduler
from scheduler_core.framework.recording import RecordingCluster
from scheduler_core.objects.errors import InputError
from scheduler_core.sdk import (
    SKIP,
    Declined,
    Nomination,
    Plugin,
    Pod,
    Reads,
    Refused,
    Rejection,
    Wait,
    node_filter,
    node_score,
)
from tests.support.asking import (
    admitted,
    answer,
    disabled,
    enabled,
    feasible,
    placement,
    profile,
    scores,
    state_of,
)
from tests.support.builders import node, pod, priority_class

NODES = [node("a"), node("b"), node("c")]


def using(*plugins):
    return {"plugins": plugins, "config": profile(multiPoint=enabled(*(each.name for each in plugins)))}


def plugin(name, **members):
    return type(name, (Plugin,), {"name": name, **members})


def raising(error):
    def stage(*_):
        raise error

    return stage


def test_every_stage_runs_in_order_from_init_to_close():
    calls = []

    def logged(stage, result=None):
        return lambda *_: calls.append(stage) or result

    stages = ["pre_enqueue", "pre_filter", "filter", "pre_score", "score", "normalize_score"]
    stages += ["reserve", "permit", "pre_bind", "bind", "post_bind", "close"]
    results = {"score": 7, "normalize_score": np.array([70]), "bind": SKIP}
    members = {stage: logged(stage, results.get(stage)) for stage in stages}
    witness = plugin(
        "Witness", **members, __init__=lambda self, args: Plugin.__init__(self, args) or calls.append("init")
    )
    config = profile(multiPoint=enabled("Witness"), bind=enabled("Witness"))
    state = state_of(NODES)
    cluster, subject = RecordingCluster(state), admitted(state, pod("p"))
    with make_scheduler(config, plugins=[witness]) as scheduler:
        assert scheduler.gate(subject) is None
        decision = scheduler.decide(state, subject)
        assert decision.summary()["top"][0]["scores"]["Witness"] == 70
        reservation = scheduler.reserve(cluster, decision)
        for stage in (scheduler.permit, scheduler.pre_bind, scheduler.bind, scheduler.post_bind):
            assert stage(cluster, reservation) is None
    assert calls == ["init", *stages]
    # Reserve put it on its node, and DefaultBinder stored it again.
    assert [each.new.spec.node_name for each in cluster.changes] == [decision.node] * 2


def test_a_refused_reserve_unreserves_in_reverse_and_frees_the_node():
    undone = []
    first = plugin("First", unreserve=lambda self, *_: undone.append(self.name))
    second = plugin("Second", reserve=raising(Refused("no licence")), unreserve=first.unreserve)
    options, state = using(first, second), state_of(NODES)
    scheduler = make_scheduler(options["config"], plugins=options["plugins"])
    decision = scheduler.decide(state, admitted(state, pod("p")))
    with pytest.raises(Refused, match=r"^0/1 nodes are available: 1 no licence\.$"):
        scheduler.reserve(RecordingCluster(state), decision)
    assert undone == ["Second", "First"]
    assert state.requested_on(decision.node) == {}
    assert state.get(Pod, "default/p").pending


def test_a_question_reports_permits_refusals_and_waits():
    denying = placement(NODES, pod("p"), **using(plugin("Deny", permit=raising(Refused("frozen")))))
    assert (denying["outcome"], denying["message"]) == ("unschedulable", "0/1 nodes are available: 1 frozen.")
    waiting = placement(NODES, pod("p"), **using(plugin("Hold", permit=lambda *_: Wait(10**6))))
    assert (waiting["outcome"], waiting["message"]) == (
        "unschedulable",
        "0/1 nodes are available: 1 rejected due to timeout after waiting 900s at plugin Hold.",
    )


@pytest.mark.parametrize(
    ("stage", "context"),
    [
        ("pre_filter", 'running PreFilter plugin "Faulty"'),
        ("filter", 'running "Faulty" filter plugin'),
        ("pre_score", 'running PreScore plugin "Faulty"'),
        ("score", 'running Score plugins: plugin "Faulty" failed with'),
        ("reserve", 'running Reserve plugin "Faulty"'),
    ],
)
def test_a_plugin_that_throws_fails_only_its_pod(stage, context):
    def throw_for_one(self, cycle, *_):
        return {"default/fine": 0 if stage == "score" else None}[cycle.pod.key]

    result = answer(NODES, [pod("bad"), pod("fine")], **using(plugin("Faulty", **{stage: throw_for_one})))
    assert [(each["outcome"], each["message"]) for each in result["placements"]] == [
        ("unschedulable", f"{context}: KeyError: 'default/bad'"),
        ("scheduled", ""),
    ]


@pytest.mark.parametrize(
    ("result", "complaint"),
    [
        (101, "invalid score 101"),
        (np.array([1, -1, 1]), "invalid score -1"),
        (np.array([1, 2]), "2 scores for 3 nodes"),
        (np.array([0.5, 1, 2]), "Cannot cast"),
    ],
)
def test_a_bad_score_is_an_error(result, complaint):
    assert complaint in placement(NODES, pod("p"), **using(plugin("Bad", score=lambda *_: result)))["message"]


def test_pre_filters_narrow_to_the_nodes_that_all_name():
    one = plugin("One", pre_filter=lambda *_: frozenset("ab"))
    assert feasible(
        placement(NODES, pod("p"), **using(one, plugin("Two", pre_filter=lambda *_: frozenset("bc"))))
    ) == ["b"]
    message = placement(NODES, pod("p"), **using(one, plugin("Two", pre_filter=lambda *_: frozenset("c"))))[
        "message"
    ]
    assert message.startswith(
        "0/3 nodes are available: node(s) didn't satisfy plugin(s) [One Two] simultaneously."
    )


def test_a_later_post_filter_can_nominate_a_node():
    options = using(plugin("Shy", post_filter=lambda *_: Declined("not me")))
    assert placement(NODES, pod("p", cpu="9"), **options)["message"].endswith("for scheduling., not me")
    result = placement(
        NODES, pod("p", cpu="9"), **using(plugin("Bold", post_filter=lambda *_: Nomination("b")))
    )
    assert (result["outcome"], result["node"]) == ("preempts", "b")


def test_a_queue_sort_plugin_sets_the_order():
    by_name = plugin("ByName", sort_key=lambda self, pod, position: (pod.name,))
    config = profile(queueSort=enabled("ByName") | disabled("*"))
    result = answer(NODES, [pod("z"), pod("m"), pod("a")], config=config, plugins=[by_name])
    assert [each["pod"] for each in result["placements"]] == ["default/a", "default/m", "default/z"]


def test_replicas_have_only_the_changed_node_evaluated_again():
    sizes = []
    counting = plugin(
        "Counting", reads=Reads.OWN_NODE, filter=lambda self, cycle, nodes: sizes.append(len(nodes))
    )
    answer([node(f"n{i}") for i in range(20)], [pod(f"p{i}") for i in range(4)], **using(counting))
    assert sizes == [20, 1, 1, 1]


def test_a_one_node_filter_takes_part_in_preemption():
    @node_filter("OnePodEach")
    def one_pod_each(pod, candidate):
        return "node(s) had a pod" if candidate.pods else None

    cluster = [node("a"), priority_class("high", 10), pod("old", nodeName="a")]
    result = placement(cluster, pod("p", priorityClassName="high"), **using(one_pod_each))
    assert (result["message"], result["victims"]) == (
        "0/1 nodes are available: 1 node(s) had a pod.",
        ["default/old"],
    )


def test_one_node_functions_see_only_the_nodes_still_in_the_running():
    seen = []
    watch = node_filter("Watch")(lambda pod, candidate: seen.append(candidate.node.name))
    rate = node_score("Rate")(lambda pod, candidate: 90 if candidate.node.name == "c" else 10)
    result = placement([node("a", unschedulable=True), node("b"), node("c")], pod("p"), **using(watch, rate))
    assert seen == ["b", "c"]
    assert (scores(result, "Rate"), result["node"]) == ({"b": 10, "c": 90}, "c")


def test_a_filter_chooses_among_its_rejections():
    rejections = tuple(
        Rejection.of(word, f"node(s) were {word}", unresolvable=True) for word in ("hot", "cold")
    )
    weather = plugin("Weather", rejections=rejections, filter=lambda *_: np.array([2, 1, 2]))
    result = placement(NODES, pod("p"), **using(weather))
    assert result["message"].startswith("0/3 nodes are available: 1 node(s) were hot, 2 node(s) were cold.")
    assert result["nodes"]["b"] == {
        "feasible": False,
        "plugin": "Weather",
        "reasons": ["node(s) were hot"],
        "codes": ["hot"],
    }


def test_plugins_made_before_a_failing_one_are_closed():
    closed = []
    good = plugin("Good", filter=lambda *_: None, close=lambda self: closed.append(self.name))
    options = using(good, plugin("Broken", filter=lambda *_: None, __init__=raising(OSError("no such file"))))
    with pytest.raises(InputError, match='initializing plugin "Broken": no such file'):
        make_scheduler(options["config"], plugins=options["plugins"])
    assert closed == ["Good"]
