import pytest

from scheduler_core.network import Network, Vertex
from scheduler_core.objects.errors import InputError
from scheduler_core.objects.node import REGION
from scheduler_core.plugins.network_topology import network_of
from tests.support.asking import profile
from tests.support.builders import HOSTNAME, ZONE, node, resource
from tests.support.networks import G, Site, app, link, term, two_racks


def micros(site, source, target):
    path = network_of(site.state, site.scheduler).path(source, target)
    return path and path.latency_ns / 1000


def shape(tiers):
    return [(tier.name, [each.rows.tolist() for each in tier.domains]) for tier in tiers]


def zones():
    return [node(f"n{number}", zone="ab"[number > 2]) for number in range(1, 5)]


def hyper_node(name, tier, kind, **selector):
    spec = {"tier": tier, "members": [{"type": kind, "selector": selector}]}
    return resource("topology.volcano.sh/v1alpha1", "HyperNode", name, spec=spec)


def test_a_path_has_its_hops_its_latency_and_its_narrowest_link():
    path = Site(*two_racks()).network.path("n1", "n4")
    assert [each.name for each in path.vertices] == ["n1", "a", "b", "n4"]
    assert (path.latency_ns, path.bandwidth_bps, path.free_bps, path.assumed) == (
        120_000,
        10 * G,
        10 * G,
        False,
    )


def test_nodes_within_a_latency_come_nearest_first():
    network = Site(*two_racks()).network
    assert network.within("n3", 119_999) == [("n4", 20_000)]
    assert network.within("n3", 120_000) == [("n4", 20_000), ("n1", 120_000), ("n2", 120_000)]


def test_an_unknown_name_is_refused():
    with pytest.raises(InputError, match="no node named 'n9'"):
        Site(*two_racks()).network.path("n1", "n9")


def test_a_node_without_links_reaches_only_itself():
    site = Site(*two_racks(), node("n5"))
    assert (micros(site, "n5", "n5"), micros(site, "n5", "n1")) == (0, None)


def test_being_in_a_domain_costs_nothing():
    site = Site(*zones(), link(f"{ZONE}=a", f"{ZONE}=b", "1ms"))
    assert (micros(site, "n1", "n2"), micros(site, "n1", "n3")) == (0, 1000)
    assert [each.name for each in site.network.path("n1", "n3").vertices] == [
        "n1",
        f"{ZONE}=a",
        f"{ZONE}=b",
        "n3",
    ]
    assert site.network.members(Vertex("domain", f"{ZONE}=b")) == ["n3", "n4"]


def test_a_domain_is_no_short_cut_between_nodes_that_links_join():
    site = Site(*zones(), link(f"{ZONE}=a", f"{ZONE}=b", "1ms"), link("n1", "a"), link("n2", "a"))
    assert (micros(site, "n1", "n2"), micros(site, "n1", "n3"), micros(site, "n3", "n2")) == (20, 1000, 1000)
    site.apply(link("a", f"{ZONE}=a", "5us"))
    assert (micros(site, "n1", "n2"), micros(site, "n1", "n3"), micros(site, "n3", "n2")) == (20, 1015, 1015)


def test_a_link_between_racks_counts_inside_a_linked_zone():
    nodes = [node(f"n{n}", zone="ab"[n > 3], labels={"rack": f"r{n // 2}"}) for n in range(1, 5)]
    site = Site(*nodes, link(f"{ZONE}=a", f"{ZONE}=b", "1ms"), link("rack=r0", "rack=r1", "50us"))
    assert [micros(site, "n2", other) for other in ("n1", "n3", "n4")] == [50, 0, 1000]


def test_without_links_the_graph_follows_region_zone_and_rack():
    places = [("eu", "a", "r1"), ("eu", "a", "r1"), ("eu", "a", "r2"), ("eu", "b", "r1"), ("us", "c", "r1")]
    labels = [{REGION: region, ZONE: zone, "example.com/rack": rack} for region, zone, rack in places]
    site = Site(*(node(f"n{number}", labels=each) for number, each in enumerate(labels)))
    assert [micros(site, "n0", f"n{number}") for number in range(5)] == [0, 20, 60, 1060, 31060]
    assert all(each.assumed for each in site.network.links)
    assert shape(site.network.tiers()) == [
        ("example.com/rack", [[0, 1], [2], [3], [4]]),
        (ZONE, [[0, 1, 2], [3], [4]]),
        (REGION, [[0, 1, 2, 3], [4]]),
    ]


@pytest.mark.parametrize(
    ("wide", "tight"),
    [
        ("topology.k8s.aws/network-node-layer-2", "topology.k8s.aws/network-node-layer-3"),
        ("cloud.google.com/gce-topology-block", "cloud.google.com/gce-topology-subblock"),
        ("oci.oraclecloud.com/host.network_block_id", "oci.oraclecloud.com/host.rack_id"),
        ("network.topology.nvidia.com/spine", "network.topology.nvidia.com/leaf"),
        ("fabric.topograph.run/tier-1", "fabric.topograph.run/tier-0"),
    ],
)
def test_cloud_and_topograph_labels_nest_the_right_way(wide, tight):
    site = Site(*(node(f"n{n}", labels={tight: f"t{n // 2}", wide: f"w{n // 4}"}) for n in range(5)))
    assert [micros(site, "n0", f"n{number}") for number in (1, 2, 4)] == [20, 60, 160]
    assert [tier.name for tier in site.network.tiers()] == [tight, wide]


def test_assumed_figures_come_from_the_configuration():
    assumed = {"node": {"latency": "1us"}, ZONE: {"latency": "2ms", "bandwidth": "1G"}}
    site = Site(*zones(), config=profile({"NetworkTopology": {"assumed": assumed}}))
    path = network_of(site.state, site.scheduler).path("n1", "n3")
    assert (path.latency_ns, path.bandwidth_bps, path.assumed) == (4_002_000, G, True)
    with pytest.raises(InputError, match=r"assumed\['zone'\]: '5' is not a duration"):
        Site(config=profile({"NetworkTopology": {"assumed": {"zone": {"latency": 5}}}}))


def test_a_kueue_topology_names_the_levels_and_another_groups_topology_does_not():
    nodes = [node(f"n{n}", labels={"hall": f"h{n // 2}", "row": "same"}) for n in range(3)]
    spec = {"levels": [{"nodeLabel": each} for each in ("hall", "row", HOSTNAME)]}
    assert (
        Site(*nodes, resource("kai.scheduler/v1alpha1", "Topology", "t", spec=spec)).network.source
        == "labels"
    )
    site = Site(*nodes, resource("kueue.x-k8s.io/v1beta1", "Topology", "t", spec=spec))
    assert (site.network.source, micros(site, "n0", "n1"), micros(site, "n0", "n2")) == ("kueue", 20, 160)
    assert shape(site.network.kueue_tiers("t")) == [
        (HOSTNAME, [[0], [1], [2]]),
        ("row", [[0, 1], [2]]),
        ("hall", [[0, 1], [2]]),
    ]


def test_hyper_nodes_are_switches_with_members_by_name_pattern_or_label():
    site = Site(
        *(node(f"n{number}", labels={"shelf": str(number)}) for number in range(5)),
        hyper_node("leaf-a", 1, "Node", regexMatch={"pattern": "^n[01]$"}),
        hyper_node("leaf-b", 1, "Node", exactMatch={"name": "n2"}),
        hyper_node("other", 1, "Node", labelMatch={"matchLabels": {"shelf": "3"}}),
        hyper_node("spine", 2, "HyperNode", regexMatch={"pattern": "leaf|spine"}),
    )
    assert [micros(site, "n0", f"n{number}") for number in range(1, 5)] == [20, 60, 110, 90]
    assert shape(site.network.hyper_node_tiers()) == [("tier-1", [[0, 1], [2], [3]]), ("tier-2", [[0, 1, 2]])]


def fabric():
    nodes = [each for each in two_racks() if each["metadata"]["name"] != "a-b"]
    return [
        *nodes,
        node("n5"),
        link("n5", "b"),
        *(link(leaf, spine) for leaf in "ab" for spine in ("s1", "s2")),
    ]


def test_the_spines_of_a_fabric_are_one_domain():
    assert shape(Site(*fabric()).network.tiers()) == [
        ("tier-1", [[0, 1], [2, 3, 4]]),
        ("tier-2", [[0, 1, 2, 3, 4]]),
    ]


def test_a_failure_cuts_off_what_has_no_other_way():
    site = Site(*fabric(), app("db", on="n1"), app("web", term("db", minBandwidth="1G"), on="n3"))
    network, spines = site.network, [Vertex("switch", "s1"), Vertex("switch", "s2")]
    assert network.cut_off(spines[:1]).nodes == []
    assert network.cut_off([network.link("n3-b")])[:2] == (["n3"], ["default/web"])
    assert network.cut_off([Vertex("switch", "b")]).nodes == ["n3", "n4", "n5"]
    assert network.cut_off(spines) == (["n1", "n2"], ["default/db"], network.holds())


def test_forks_share_a_graph_until_a_link_changes():
    site = Site(*two_racks())
    fork = site.state.fork()
    assert Network(fork).links is site.network.links
    site.apply(link("a", "b", "1ms"))
    assert (micros(site, "n1", "n3"), Network(fork).path("n1", "n3").latency_ns) == (1020, 120_000)


def test_an_empty_cluster_has_an_empty_network():
    network = Site().network
    assert (network.links, network.tiers(), network.broken_rules(), network.cut_off([]).nodes) == (
        [],
        [],
        [],
        [],
    )
