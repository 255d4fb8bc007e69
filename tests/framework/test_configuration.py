import pytest

from scheduler_core.engine import make_scheduler
from scheduler_core.objects.errors import InputError
from tests.support.asking import answer, disabled, enabled, feasible, placement, profile, scores
from tests.support.builders import node, pod

HALF_FULL = [node("busy"), node("idle"), pod("old", cpu="2", memory="4Gi", nodeName="busy")]
MOST_ALLOCATED = {"NodeResourcesFit": {"scoringStrategy": {"type": "MostAllocated"}}}


@pytest.mark.parametrize(
    ("config", "field", "words"),
    [
        ({"percentageOfNodeToScore": 5}, "", "did you mean percentageOfNodesToScore?"),
        ({"percentageOfNodesToScore": 101}, "percentageOfNodesToScore", "must be at most 100"),
        ({"podInitialBackoffSeconds": 20}, "podMaxBackoffSeconds", "greater than or equal"),
        ({"leaderElection": {"leaseDuration": "soon"}}, "leaderElection", "not a duration"),
        ({"profiles": [{}, {}]}, "profiles[0].schedulerName", "is required"),
        (profile(scores=enabled("NodeName")), "profiles[0].plugins", "did you mean score?"),
        (
            profile(score=enabled("NodeAfinity")),
            "profiles[0].plugins.score.enabled[0]",
            "did you mean NodeAffinity?",
        ),
        (
            profile(score=enabled("NodeName")),
            "profiles[0].plugins.score.enabled[0]",
            "does not extend ScorePlugin",
        ),
        (profile(bind=disabled("*")), "profiles[0].plugins.bind", "at least one bind plugin"),
        (profile(filter=enabled("EBSLimits")), "profiles[0]", "NodeVolumeLimits does its work"),
        (
            profile({"NodeResourcesFit": {"scoringStrategy": {"type": "MostAlocated"}}}),
            "profiles[0].pluginConfig[0].args.scoringStrategy.type",
            "did you mean MostAllocated?",
        ),
        ({"extenders": [{"urlPrefix": "http://127.0.0.1:1"}]}, "extenders[0]", "cannot be called"),
        (["not", "an", "object"], "", "expected a mapping, found a list"),
    ],
)
def test_a_bad_configuration_is_refused_with_its_field(config, field, words):
    with pytest.raises(InputError) as refusal:
        make_scheduler(config)
    assert refusal.value.problems[0].field == field
    assert words in refusal.value.problems[0].message


def test_each_pod_is_scheduled_by_the_profile_that_it_names():
    packing = profile(MOST_ALLOCATED)["profiles"][0] | {"schedulerName": "packer"}
    config = {"profiles": [{"schedulerName": "default-scheduler"}, packing]}
    pods = [pod("a"), pod("b", schedulerName="packer"), pod("c", schedulerName="volcano")]
    result = answer(HALF_FULL, pods, config=config, each=True)
    assert [each["node"] for each in result["placements"]] == ["idle", "busy", "idle"]
    assert result["warnings"] == [
        'no profile has the schedulerName "volcano"; "default-scheduler" was used for default/c'
    ]


def test_listing_a_plugin_again_without_a_weight_gives_it_1():
    config = profile(score=enabled("TaintToleration"))
    assert scores(placement(HALF_FULL, pod("p")), "TaintToleration") == {"busy": 300, "idle": 300}
    assert scores(placement(HALF_FULL, pod("p"), config=config), "TaintToleration") == {
        "busy": 100,
        "idle": 100,
    }


@pytest.mark.parametrize("point", ["score", "multiPoint"])
def test_old_plugin_names_work_with_a_note(point):
    config = profile(
        **{point: enabled(NodeResourcesMostAllocated=5) | disabled("NodeResourcesLeastAllocated")}
    )
    result = answer([*HALF_FULL, node("tiny", cpu="100m")], [pod("p")], config=config, explain=True)
    assert scores(result["placements"][0], "NodeResourcesFit") == {"busy": 5 * 68, "idle": 5 * 18}
    assert "NodeResourcesMostAllocated is an old name, read as NodeResourcesFit" in result["warnings"][0]


def test_an_old_plugins_args_carry_over():
    shape = [{"utilization": 0, "score": 0}, {"utilization": 100, "score": 10}]
    args = {"RequestedToCapacityRatio": {"shape": shape, "resources": [{"name": "cpu", "weight": 1}]}}
    config = profile(args, score=enabled("RequestedToCapacityRatio"))
    assert scores(placement(HALF_FULL, pod("p"), config=config), "NodeResourcesFit") == {
        "busy": 75,
        "idle": 25,
    }


def test_a_misspelt_plugin_that_upstream_would_ignore_gets_a_note():
    [note] = make_scheduler(profile(score=disabled("ImageLocalty"))).notes
    assert note.endswith("did you mean ImageLocality?")


def test_all_nodes_are_scored_unless_a_percentage_is_set():
    cluster = [node(f"n{i:03}") for i in range(250)]
    everything = answer(cluster, [pod("p")], explain=True)
    assert len(feasible(everything["placements"][0])) == 250
    assert "by default kube-scheduler samples 120 feasible ones" in everything["warnings"][0]
    sampled = answer(cluster, [pod("p"), pod("q")], config={"percentageOfNodesToScore": 10}, explain=True)
    first, second = map(feasible, sampled["placements"])
    assert (first, second) == ([f"n{i:03}" for i in range(100)], [f"n{i:03}" for i in range(100, 200)])
