import random
from itertools import combinations

import pytest

from tests.support.builders import HOSTNAME, node, pod, pod_affinity, priority_class, resource
from tests.support.jobs import BLOCK, KUEUE, RACK, Story, gang, volcano_job

REQUIRED, PREFERRED = "kueue.x-k8s.io/podset-required-topology", "kueue.x-k8s.io/podset-preferred-topology"
TOPOLOGY = resource(
    KUEUE, "Topology", "default", spec={"levels": [{"nodeLabel": each} for each in (BLOCK, RACK, HOSTNAME)]}
)


def racked(cpus):
    """From "block rack index" to its cores. Rack names repeat between blocks."""
    return [
        node(name, cpu=str(cpu), memory="64Gi", labels={BLOCK: name[0], RACK: name[1]})
        for name, cpu in cpus.items()
    ]


def placed(cluster, size, annotations, **spec):
    return Story(TOPOLOGY, *cluster).submit(*gang("g", size, annotations=annotations, **spec))


def test_a_domain_is_its_whole_label_path():
    story = placed(racked({"a10": 2, "b10": 2}), 4, {REQUIRED: RACK})
    assert story.running() == {}
    assert "needs 4 pods at once and only 2 fit in example.com/rack=a/1, the best domain" in story.message(
        "g"
    )


def test_a_level_that_no_node_has_is_named():
    assert (
        placed([node("n")], 2, {REQUIRED: "example.com/row"})
        .message("g")
        .endswith("has none at level example.com/row")
    )


def test_every_filter_counts_in_choosing_the_domain():
    cluster = racked({"a10": 4, "a20": 4, "a21": 4, "b10": 2, "b11": 2})
    cluster[-1]["spec"]["taints"] = [{"key": "broken", "effect": "NoSchedule"}]
    apart = pod_affinity("podAntiAffinity", HOSTNAME, {"scheduling.x-k8s.io/pod-group": "g"})
    assert placed(cluster, 2, {REQUIRED: RACK}, affinity=apart).nodes("g") == ["a20", "a21"]


def test_a_late_member_joins_the_domain_of_the_others():
    group, *pods = gang("g", 3, minimum=2, annotations={REQUIRED: RACK})
    story = Story(TOPOLOGY, *racked({"a10": 2, "a20": 3})).submit(group, *pods[:2])
    assert story.submit(pods[2]).nodes("g") == ["a10", "a10"]


def test_preemption_clears_the_domain_that_costs_the_fewest_victims():
    old = [
        pod(f"old-{on}-{i}", nodeName=on) for on, count in {"a10": 3, "a20": 1}.items() for i in range(count)
    ]
    cluster = [*racked({"a10": 4, "a20": 4}), *old, priority_class("high", 9)]
    story = placed(cluster, 4, {REQUIRED: RACK}, priorityClassName="high")
    assert (story.nodes("g"), story.evicted) == (["a20"] * 4, ["default/old-a20-0"])


def hyper_node(name, tier, kind, *members):
    listed = [{"type": kind, "selector": {"exactMatch": {"name": each}}} for each in members]
    return resource("topology.volcano.sh/v1alpha1", "HyperNode", name, spec={"tier": tier, "members": listed})


FABRIC = [
    *(node(f"n{index}") for index in range(8)),
    *(hyper_node(f"leaf{index}", 1, "Node", f"n{2 * index}", f"n{2 * index + 1}") for index in range(4)),
    *(
        hyper_node(f"spine{index}", 2, "HyperNode", f"leaf{2 * index}", f"leaf{2 * index + 1}")
        for index in range(2)
    ),
    hyper_node("core", 3, "HyperNode", "spine0", "spine1"),
]


@pytest.mark.parametrize(
    ("replicas", "bound", "nodes"),
    [
        (2, {"mode": "hard", "highestTierAllowed": 2}, [0, 1]),
        (4, {"mode": "hard", "highestTierAllowed": 1}, []),
        (4, {"mode": "hard", "highestTierAllowed": 2}, [0, 1, 2, 3]),
        (6, {"mode": "hard", "highestTierAllowed": 2}, []),
        (6, {"mode": "soft"}, [0, 1, 2, 3, 6, 7]),
    ],
)
def test_volcanos_tiers_bound_a_job(replicas, bound, nodes):
    story = Story(*FABRIC).submit(volcano_job("g", replicas, cpu="4", networkTopology=bound))
    assert story.nodes("g") == [f"n{index}" for index in nodes]


def test_our_own_links_give_the_tiers():
    def link(one, other):
        spec = {"ends": [one, other], "latency": "5us", "bandwidth": "100G"}
        return resource(
            "stowage.dev/v1alpha1", "TopologyLink", "-".join([*one.values(), *other.values()]), spec=spec
        )

    switches = {"n0": "s1", "n1": "s2", "n2": "s2", "n3": "s3"}
    links = [link({"node": name}, {"switch": switch}) for name, switch in switches.items()]
    links += [link({"switch": switch}, {"switch": "spine"}) for switch in ("s1", "s2", "s3")]
    story = Story(*map(node, switches), *links)
    assert story.submit(*gang("g", 2, cpu="4", annotations={"stowage.dev/required-topology": "1"})).nodes(
        "g"
    ) == ["n1", "n2"]


@pytest.mark.parametrize("seed", range(60))
def test_the_choice_of_domain_equals_brute_force(seed):
    rng = random.Random(seed)
    names = {f"{rng.choice('abcd')}{rng.choice('123')}{index}" for index in range(rng.randint(4, 10))}
    cpus = {name: rng.randint(2, 9) for name in sorted(names)}
    used = {name: rng.randint(0, cpu) for name, cpu in cpus.items()}
    cluster = racked(cpus) + [pod(f"old-{name}", cpu=str(cpu), nodeName=name) for name, cpu in used.items()]
    size, cpu, required = rng.randint(2, 9), rng.randint(1, 2), rng.random() < 0.4
    level = rng.choice([BLOCK, RACK])
    chosen = placed(cluster, size, {REQUIRED if required else PREFERRED: level}, cpu=str(cpu)).nodes("g")

    def room(prefix):
        return sum((cpus[name] - used[name]) // cpu for name in names if name.startswith(prefix))

    # A name's first three characters are its host, two its rack and one its block.
    for length in (3, 2) if required and level == RACK else (3, 2, 1):
        if able := [room(name[:length]) for name in names if room(name[:length]) >= size]:
            [domain] = {name[:length] for name in chosen}
            assert (len(chosen), room(domain)) == (size, min(able))
            return
    if required or room("") < size:
        assert chosen == []
        return
    fewest = min(
        count for count in range(1, 5) for some in combinations("abcd", count) if sum(map(room, some)) >= size
    )
    assert (len(chosen), len({name[0] for name in chosen})) == (size, fewest)


def test_a_pod_beyond_the_minimum_that_finds_no_room_does_not_blame_the_minimum():
    job = volcano_job("job", 3, "3", minAvailable=2)
    job["spec"]["tasks"][0]["template"]["metadata"] = {"annotations": {"stowage.dev/required-topology": RACK}}
    nodes = [node(name, labels={RACK: rack}) for name, rack in {"a": "one", "b": "one", "c": "two"}.items()]
    message = Story(*nodes).submit(job).message("job")
    assert message.startswith("PodGroup default/job has no room for default/job-w-2 in ")
