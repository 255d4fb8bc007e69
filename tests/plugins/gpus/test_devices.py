import pytest

from scheduler_core.engine import make_scheduler
from scheduler_core.framework.recording import RecordingCluster
from scheduler_core.inspection.gpus import gpu_usage
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.gpus import DEVICES, GPU, with_devices
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.simulation import Simulation
from scheduler_core.state import ClusterState
from tests.plugins.gpus.builders import gpu_node, gpu_pod, holders, places
from tests.support.asking import NOW, admitted, answer, disabled, placement, profile, state_of
from tests.support.builders import node, pod, priority_class

HIGH = {"priorityClassName": "high"}
CLASSES = [priority_class("high", 9)]
NOWHERE = (None, None)


def fill(cluster, *sizes, **options):
    return places(answer(cluster, [gpu_pod(f"p{n}", size) for n, size in enumerate(sizes)], **options))


def test_a_share_goes_to_the_fullest_device_with_room():
    assert fill([gpu_node("n")], 0.5, 0.7, 0.3, 0.5, 0.1) == [*(("n", [i]) for i in (0, 1, 1, 0)), NOWHERE]


def test_a_share_never_spans_devices():
    assert fill([gpu_node("n")], 0.6, 0.6, 0.6) == [("n", [0]), ("n", [1]), NOWHERE]


def test_whole_gpus_and_shares_keep_off_each_others_devices():
    assert fill([gpu_node("n", 4)], 0.1, 2, 2, 1, 0.95) == [
        ("n", [0]), ("n", [1, 2]), NOWHERE, ("n", [3]), NOWHERE
    ]  # fmt: skip


@pytest.mark.parametrize("sizes", [("8192",) * 3, (0.1,) * 10, (1 / 3,) * 3, (0.5, "12288")], ids=str)
def test_parts_that_add_up_to_a_device_fill_it_exactly(sizes):
    assert fill([gpu_node("n", 1, mib=24576)], *sizes, "1") == [("n", [0])] * len(sizes) + [NOWHERE]


def test_a_share_may_be_of_several_devices():
    pods = [gpu_pod("a", 0.6), gpu_pod("b", 0.5, count=2), gpu_pod("c", 0.5, count=3)]
    assert places(answer([gpu_node("n", 3)], pods)) == [("n", [0]), ("n", [1, 2]), NOWHERE]


@pytest.mark.parametrize(
    ("machine", "size", "detail"),
    [
        (node("n"), 0.5, "needs 0.5 of one GPU, the node has none"),
        (gpu_node("n", 2000), 0.5, "the node has 2000, and only up to 1024 can be shared"),
        (gpu_node("n"), "100", "needs 100 MiB of one GPU, and no nvidia.com/gpu.memory label"),
        (gpu_node("n", mib=1000), "1001", "needs 1001 MiB of one GPU, the node's have 1000 MiB each"),
        (gpu_node("n", mib=1000), "500", "needs 500 MiB of one GPU, at most 400 MiB free on any of 2"),
        (gpu_node("n"), 0.5, "needs 0.5 of one GPU, at most 0.4 free on any of 2"),
        (gpu_node("n"), 1, "needs 1 whole GPU, 0 of 2 wholly free and 0.7 free in all"),
    ],
)
def test_a_refusal_gives_the_numbers(machine, size, detail):
    result = placement([machine, gpu_pod("a", 0.6, "n"), gpu_pod("b", 0.7, "n")], gpu_pod("p", size))
    assert result["nodes"]["n"]["plugin"] == "GPUDevices"
    assert detail in result["diagnosis"]["nearest"][0]["failures"][0]["detail"]


@pytest.mark.parametrize("args", [None, {"NodeResourcesFit": {"ignoredResources": [GPU]}}])
def test_without_shares_the_answer_is_that_of_a_profile_without_the_plugin(args):
    cluster = [
        *CLASSES,
        gpu_node("over", 1),
        gpu_node("n", 4),
        gpu_node("vast", 10**9, cpu="1"),
        node("plain"),
    ]
    cluster += [gpu_pod("a", 3, "over"), gpu_pod("b", 1, "n")]
    pods = [gpu_pod("c", 2), gpu_pod("d", 2), gpu_pod("e", 2), gpu_pod("f", 4, cpu="2", **HIGH), pod("g")]
    ours = answer(cluster, pods, profile(args), explain=True)["placements"]
    theirs = answer(cluster, pods, profile(args, multiPoint=disabled("GPUDevices")), explain=True)[
        "placements"
    ]
    assert [{key: value for key, value in each.items() if key != "devices"} for each in ours] == theirs


def test_imported_pods_are_fitted_where_best_fit_alone_would_fail():
    sizes = (0.4, 0.4, 0.3, 0.3, 0.3, 0.3)
    state = state_of([gpu_node("n"), *(gpu_pod(f"p{n}", size, "n") for n, size in enumerate(sizes))])
    assert [device.allocated for device in gpu_usage(state).nodes[0].devices] == [1, 1]


def test_an_overcommitted_import_is_shown_as_it_is_and_gets_nothing_more():
    state = state_of([gpu_node("n", 1), gpu_pod("a", 0.7, "n", at=0), gpu_pod("b", 0.7, "n", at=0)])
    assert gpu_usage(state).nodes[0].devices[0].allocated == 1.4
    assert fill(state, 0.1) == [NOWHERE]


@pytest.mark.parametrize("record", ["other:1", "n:7", "n:0,1"])
def test_a_record_that_cannot_be_true_is_passed_over(record):
    running = pod("a", annotations={"gpu-fraction": "0.5", DEVICES: record}, nodeName="n")
    assert holders(state_of([gpu_node("n"), running])) == [["a"], []]


def test_the_placeholder_that_kai_keeps_on_a_shared_device_takes_no_second_one():
    placeholder = gpu_pod("gpu-reservation-1", 1, "n", namespace="kai-resource-reservation")
    assert fill([gpu_node("n"), placeholder, gpu_pod("a", 0.5, "n")], 1, 0.5) == [("n", [1]), ("n", [0])]


def test_imported_pods_stay_where_they_were_taken_to_be():
    state = state_of([gpu_node("n"), gpu_pod("a", 0.7, "n"), gpu_pod("b", 0.6, "n")])
    assert holders(state) == [["a"], ["b"]]
    Simulation(QuestionContext(state, make_scheduler(), NOW)).place(admitted(state, gpu_pod("c", 0.3)))
    assert holders(state) == [["a", "c"], ["b"]]
    state.delete(state.get(Pod, "default/a").ref)
    assert holders(state) == holders(ClusterState(state.catalog)) == [["c"], ["b"]]


def test_unreserve_takes_the_record_back():
    state, scheduler = state_of([gpu_node("n"), gpu_pod("p", 0.5)]), make_scheduler()
    waiting, cluster = state.get(Pod, "default/p"), RecordingCluster(state)
    reservation = scheduler.reserve(cluster, scheduler.decide(state, waiting))
    assert state.get(Pod, "default/p").metadata.annotations[DEVICES] == "n:0"
    for _ in range(2):
        scheduler.unreserve(cluster, reservation)
        assert state.get(Pod, "default/p") == waiting


def test_reserve_refuses_what_a_disabled_filter_lets_through():
    assert fill([gpu_node("n", 1)], 0.6, 0.6, 1, config=profile(filter=disabled("*"))) == [
        ("n", [0]), NOWHERE, NOWHERE
    ]  # fmt: skip


def test_a_profile_that_cannot_count_shares_gets_a_warning():
    result = answer([gpu_node("n")], [gpu_pod("p", 0.5)], profile(multiPoint=disabled("GPUDevices")))
    assert any("GPUDevices" in warning and "default/p" in warning for warning in result["warnings"])


@pytest.mark.parametrize("each", [False, True])
@pytest.mark.parametrize(("size", "victims"), [(0.6, ["c"]), (1, ["b", "c"])])
def test_preemption_clears_room_on_one_device(size, victims, each):
    running = [gpu_pod("top", 0.5, "n", 0, **HIGH), gpu_pod("a", 0.5, "n", 0)]
    running += [gpu_pod("b", 0.3, "n", 1), gpu_pod("c", 0.7, "n", 1)]
    result = placement([*CLASSES, gpu_node("n"), *running], gpu_pod("p", size, **HIGH), each=each)
    assert (sorted(result["victims"]), result["devices"]) == ([f"default/{name}" for name in victims], [1])


def test_preemption_does_not_count_on_moving_a_running_pod():
    running = [gpu_pod("a", 0.6, "n", **HIGH), gpu_pod("b", 0.4, "n"), gpu_pod("c", 0.5, "n")]
    cluster = [*CLASSES, gpu_node("n"), *running, gpu_pod("d", 0.3, "n", **HIGH)]
    assert holders(state_of(cluster)) == [["a", "b"], ["c", "d"]]
    assert placement(cluster, gpu_pod("p", 1, **HIGH))["outcome"] == "unschedulable"


def test_a_nominated_share_holds_its_device_against_lower_priorities_only():
    nominee = gpu_pod("nominee", 0.8, status={"nominatedNodeName": "n"}, **HIGH)
    cluster = [*CLASSES, priority_class("top", 99), gpu_node("n"), nominee]
    assert fill(cluster, 2, 0.5, 0.6, 0.2) == [NOWHERE, ("n", [1]), NOWHERE, ("n", [0])]
    assert placement(cluster, gpu_pod("p", 2, priorityClassName="top"))["devices"] == [0, 1]
    assert "nominated default/nominee" in str(placement(cluster, gpu_pod("p", 2))["diagnosis"])


def test_a_nominee_waits_for_the_device_that_its_victim_is_leaving():
    victim = gpu_pod("victim", 0.9, "n", 0)
    victim["metadata"]["deletionTimestamp"] = "2026-06-01T00:00:30Z"
    nominee = gpu_pod("nominee", 1, status={"nominatedNodeName": "n"}, **HIGH)
    assert fill([*CLASSES, gpu_node("n"), victim, gpu_pod("a", 0.5, "n", 1, **HIGH), nominee], 0.1) == [
        ("n", [1])
    ]


def test_only_changes_that_free_or_add_a_suitable_gpu_wake_a_pod():
    cluster = [gpu_node("n", mib=1000), gpu_pod("a", 0.9, "n"), pod("web", nodeName="n"), gpu_pod("p", "800")]
    state = state_of(cluster)
    sharer, web, waiting = (state.get(Pod, f"default/{name}") for name in ("a", "web", "p"))
    changes = {
        "a sharer leaves": Change(sharer, None),
        "a sharer shrinks": Change(sharer, admitted(state, gpu_pod("a", 0.1, "n"))),
        "a suitable node": Change(None, admitted(state, gpu_node("m", mib=800))),
        "a small node": Change(None, admitted(state, gpu_node("m", mib=799))),
        "another pod leaves": Change(web, None),
        "a guess is recorded": Change(sharer, with_devices(sharer, [0])),
    }
    helps = make_scheduler().could_help
    woken = [name for name, change in changes.items() if helps(state, waiting, ["GPUDevices"], change)]
    assert woken == ["a sharer leaves", "a sharer shrinks", "a suitable node"]
