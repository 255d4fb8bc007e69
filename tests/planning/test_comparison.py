import pytest

from scheduler_core.objects.errors import InputError
from scheduler_core.planning.compare.question import QUESTION
from tests.planning.clusters import asked, running
from tests.support.asking import disabled, profile
from tests.support.builders import deployment, node, pod, priority_class

PACKING = profile(
    {"NodeResourcesFit": {"scoringStrategy": {"type": "MostAllocated"}}},
    score=disabled("PodTopologySpread", "NodeResourcesBalancedAllocation"),
)
BOTH = [{"name": "default"}, {"name": "packing", "config": PACKING}]


def compared(state, configs=BOTH, **request):
    return asked(QUESTION, state, configs=configs, **request)


def two_zones(*objects):
    return running(node("a", zone="x"), node("b", zone="y"), *objects)


def test_packing_leaves_room_for_a_large_pod_where_spreading_fragments():
    result = compared(two_zones(), manifests=[deployment("web", 4), pod("large", cpu="4")])
    spreading, packing = result.configs
    assert [(each.placed, each.zone_skew, each.most_on_a_node) for each in result.configs] == [
        (4, 0, 2),
        (5, 4, 4),
    ]
    # Four cores are free, which a fifth of the pods cannot use.
    assert (spreading.resources[0].fragmentation, packing.resources[0].utilization) == (0.2, 1)
    assert [(each.pod, each.outcomes) for each in result.differences] == [
        ("default/large", ["unschedulable", "scheduled"])
    ]
    assert result.ok
    assert not compared(two_zones(), BOTH[::-1], manifests=[deployment("web", 4), pod("large", cpu="4")]).ok


def test_the_clusters_own_pods_can_be_placed_again():
    result = compared(two_zones(deployment("web", 4)), fromScratch="True")
    assert [(each.placed, each.nodes_used, each.elsewhere) for each in result.configs] == [
        (4, 2, 0),
        (4, 1, 2),
    ]


def test_preemptions_are_counted_under_a_chosen_profile():
    gentle = {"schedulerName": "gentle", "plugins": {"postFilter": disabled("*")}}
    config = {"profiles": [{"schedulerName": "default-scheduler"}, gentle]}
    configs = [{"name": "usual", "config": config}, {"name": "gentle", "config": config, "profile": "gentle"}]
    state = two_zones(priority_class("high", 10), deployment("web", 8))
    result = compared(state, configs, manifests=[pod("vip", cpu="2", priorityClassName="high")])
    assert [(each.preemptions, each.victims) for each in result.configs] == [(1, 2), (0, 0)]


def test_an_unknown_profile_is_refused():
    with pytest.raises(InputError, match=r"configs\[1\].profile: must be one of default-scheduler"):
        compared(two_zones(), [BOTH[0], {"name": "b", "profile": "other"}])
