import pytest

from scheduler_core.controllers import load
from scheduler_core.manifests import read_manifests
from scheduler_core.objects.errors import InputError
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.volcano import VolcanoJob
from scheduler_core.objects.workloads import Job
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.diagnosis import diagnose
from scheduler_core.planning.question import to_json
from tests.support.asking import NOW, answer, disabled, enabled, profile, state_of
from tests.support.builders import node, pod, pod_spec, priority_class, resource
from tests.support.jobs import Story, cluster_queue, flavor, gang, kueue_job, volcano_job

NODES = [node("a"), node("b")]
CLASSES = [priority_class("low", 1), priority_class("high", 10)]


def members(labels=None, annotations=None, **spec):
    return [pod(f"g-{index}", labels=labels, annotations=annotations, cpu="3", **spec) for index in range(3)]


def upstream_group(version):
    group = resource(
        f"scheduling.k8s.io/{version}", "PodGroup", "g", spec={"schedulingPolicy": {"gang": {"minCount": 3}}}
    )
    return [group, *members(schedulingGroup={"podGroupName": "g"})]


WORKLOAD = {"podGroups": [{"name": "workers", "policy": {"gang": {"minCount": 3}}}]}
KUEUE_GROUP = {"kueue.x-k8s.io/pod-group-name": "g", "kueue.x-k8s.io/queue-name": "q"}
DIALECTS = {
    "scheduler-plugins": gang("g", 3, cpu="3"),
    "volcano": [
        resource("scheduling.volcano.sh/v1beta1", "PodGroup", "g", spec={"minMember": 3}),
        *members(annotations={"scheduling.k8s.io/group-name": "g"}, schedulerName="volcano"),
    ],
    "volcano job": [volcano_job("g", 3, cpu="3")],
    "kueue": [
        flavor("plain"),
        *cluster_queue("q", 100),
        *members(
            KUEUE_GROUP,
            {"kueue.x-k8s.io/pod-group-total-count": "3"},
            schedulingGates=[{"name": "kueue.x-k8s.io/admission"}],
        ),
    ],
    "1.35": [
        resource("scheduling.k8s.io/v1alpha1", "Workload", "w", spec=WORKLOAD),
        *members(workloadRef={"name": "w", "podGroup": "workers"}),
    ],
    "1.36": upstream_group("v1alpha2"),
    "1.37": upstream_group("v1beta1"),
}


@pytest.mark.parametrize("manifests", DIALECTS.values(), ids=DIALECTS)
def test_a_gang_lands_whole_or_not_at_all_in_every_dialect(manifests):
    refused = answer(NODES, manifests)
    assert refused["summary"] == {"scheduled": 0, "preempts": 0, "unschedulable": 3}
    for placement in refused["placements"]:
        assert "needs 3 pods at once and only 2 fit; for the next, default/g-" in placement["message"]
        assert "0/2 nodes are available: 2 Insufficient cpu." in placement["message"]
    assert sorted(each["node"] for each in answer([*NODES, node("c")], manifests)["placements"]) == [
        "a",
        "b",
        "c",
    ]


def test_pods_beyond_the_minimum_take_what_room_there_is():
    assert Story(*NODES).submit(*gang("g", 10, minimum=3)).running() == {"g": 8}


def test_of_two_gangs_that_each_half_fit_one_runs():
    first, second = gang("x", 6), gang("y", 6)
    interleaved = [each for pair in zip(first, second, strict=True) for each in pair]
    assert Story(*NODES).submit(*interleaved).running() == {"x": 6}


def test_a_gang_waits_for_its_group_and_its_members():
    group, *pods = gang("g", 3)
    story = Story(*NODES).submit(*pods[:2])
    assert story.message("g") == "PodGroup default/g does not exist"
    assert story.submit(group).message("g") == "PodGroup default/g needs 3 pods at once and has only 2"
    assert story.submit(pods[2]).running() == {"g": 3}


def test_each_asks_about_every_gang_alone_but_whole():
    result = answer(NODES, [*gang("x", 8), *gang("y", 8), *gang("z", 9)], each=True)
    assert result["summary"] == {"scheduled": 16, "preempts": 0, "unschedulable": 9}


def test_a_tasks_minimum_is_placed_before_other_tasks_take_its_room():
    job = volcano_job("g", 8, minAvailable=3)
    job["spec"]["tasks"][0]["minAvailable"] = 2
    job["spec"]["tasks"].append({"name": "ps", "replicas": 1, "template": {"spec": pod_spec("4")}})
    story = Story(*NODES).submit(job)
    assert (len(story.nodes("g-ps")), len(story.nodes("g-w"))) == (1, 4)


def test_a_gang_evicts_only_if_all_of_it_then_fits():
    old = [
        pod("low", cpu="4", nodeName="a", priorityClassName="low"),
        pod("peer", cpu="4", nodeName="b", priorityClassName="high"),
    ]
    too_large = Story(*NODES, *CLASSES, *old).submit(*gang("g", 3, cpu="2", priorityClassName="high"))
    assert (too_large.evicted, too_large.running()["g"]) == ([], 0)
    fitting = answer([*NODES, *CLASSES, *old], gang("g", 2, cpu="2", priorityClassName="high"))
    assert [(each["outcome"], each["node"], each["victims"]) for each in fitting["placements"]] == [
        ("preempts", "a", ["default/low"]),
        ("preempts", "a", []),
    ]


@pytest.mark.parametrize(("minimum", "victims"), [(8, 8), (7, 1)])
def test_a_victim_gang_goes_whole_unless_it_can_spare_the_pod(minimum, victims):
    story = Story(*NODES, *CLASSES).submit(*gang("g", 8, minimum, priorityClassName="low"))
    assert len(story.submit(pod("vip", priorityClassName="high")).evicted) == victims


def test_preemption_prefers_a_lone_pod_to_a_whole_gang():
    story = Story(*NODES, *CLASSES, pod("lone", cpu="4", nodeName="a", priorityClassName="low"))
    story.submit(*gang("g", 2, cpu="2", priorityClassName="low"))
    assert story.submit(pod("vip", cpu="2", priorityClassName="high")).evicted == ["default/lone"]


def test_without_the_plugin_members_are_ordinary_pods():
    config = profile(multiPoint=disabled("Coscheduling"))
    assert answer(NODES, gang("g", 9), config=config)["summary"]["scheduled"] == 8


def test_a_volcano_job_follows_its_replicas_and_takes_its_pods_along():
    story = Story(*NODES).submit(volcano_job("g", 3))
    assert [each.name for each in story.pods()] == ["g-w-0", "g-w-1", "g-w-2"]
    before = story.pods()
    assert story.submit(volcano_job("g", 2)).pods() == before[:2]


def test_a_volcano_jobs_secrets_are_not_kept():
    job = volcano_job("g", 1)
    job["spec"]["tasks"][0]["template"]["metadata"] = {"annotations": {"note": "hunter2"}}
    job["spec"]["tasks"][0]["template"]["spec"]["containers"][0]["env"] = [{"name": "P", "value": "hunter2"}]
    assert "hunter2" not in repr(read_manifests([job], "job").objects)


def test_a_minimum_above_the_replicas_is_refused():
    with pytest.raises(InputError, match=r"spec\.minAvailable"):
        read_manifests([volcano_job("g", 2, minAvailable=3)], "job")


def test_scheduler_plugins_own_configuration_works():
    args = {"Coscheduling": {"permitWaitingTimeSeconds": 10}}
    config = profile(
        args, multiPoint=enabled("Coscheduling"), queueSort=enabled("Coscheduling") | disabled("*")
    )
    assert answer(NODES, gang("g", 9), config=config)["summary"]["unschedulable"] == 9


def test_describing_a_member_that_would_fit_alone_blames_its_gang():
    story = Story(*NODES).submit(*gang("g", 9))
    result = to_json(diagnose(QuestionContext(story.state, story.scheduler, NOW), story.pods()[0]))
    assert result["outcome"] == "unschedulable"
    assert result["cause"].startswith("PodGroup default/g needs 9 pods at once and only 8 fit")


def test_a_refused_gang_gets_a_fix_that_was_tried_on_all_of_it():
    [first, *_] = answer(NODES, [volcano_job("g", 3, cpu="3")], fixes=True)["placements"]
    assert first["fixes"][0]["summary"].startswith("Add 1 node like a")


def test_the_pods_of_an_earlier_job_do_not_count_toward_a_reused_group():
    def run(name):
        manifest = kueue_job(name, "", 3)
        manifest["metadata"]["labels"], manifest["spec"]["suspend"] = {}, False
        manifest["spec"]["template"]["metadata"]["labels"] = {"scheduling.x-k8s.io/pod-group": "g"}
        return manifest

    story = Story(node("a"), gang("g", 3)[0]).submit(run("monday"))
    story.finish(*story.pods("monday")).submit(pod("other", cpu="2")).submit(run("tuesday"))
    assert story.running() == {"other": 1}
    assert "needs 3 pods at once and only 2 fit" in story.message("tuesday")


@pytest.mark.parametrize(("phase", "warnings"), [("Pending", 1), ("Completed", 0)])
def test_a_dumps_volcano_job_that_waits_without_pods_gets_a_warning(phase, warnings):
    job = volcano_job("j", 2) | {"status": {"state": {"phase": phase}, "minAvailable": 2}}
    job["metadata"]["uid"] = "1"
    _, found = load(read_manifests([job], "dump"), now=NOW)
    assert ["waits in Volcano without pods" in each for each in found] == [True] * warnings


def test_a_job_and_a_volcano_job_of_one_name_keep_their_own_pods():
    template = {"spec": pod_spec("9", restartPolicy="Never")}
    plain = resource("batch/v1", "Job", "g", "default", spec={"template": template})
    catalog = state_of([*NODES, plain, volcano_job("g", 2)]).catalog
    owners = catalog.get(Job, "default/g"), catalog.get(VolcanoJob, "default/g")
    assert [len(catalog.controlled_by(Pod, owner)) for owner in owners] == [1, 2]
