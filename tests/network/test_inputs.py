import gzip
import json

import pytest

from scheduler_core import controllers
from scheduler_core.manifests import read_bytes, read_manifests, read_paths
from scheduler_core.objects.errors import InputError
from scheduler_core.objects.network_annotations import NETWORK_AFFINITY
from tests.support.asking import NOW
from tests.support.builders import ZONE, deployment, listing, node, pod, resource
from tests.support.callers import new_cluster
from tests.support.networks import G, Site, link, term, two_racks

CLEAN = f"source,target,latency,bandwidth\nn1,tor,20.5us,2.5G\ntor,{ZONE}=a,1500us,100G\n"


def links_in(data):
    site = Site(node("n1"), node("n2", zone="a"))
    bundle = read_bytes(data.encode() if isinstance(data, str) else data, "body")
    site.state.apply(controllers.plan_apply(site.state.catalog, bundle, now=NOW).changes)
    return [(each.name, [end.kind for end in each.ends], *each[2:4]) for each in site.network.links]


@pytest.mark.parametrize(
    "data",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        gzip.compress(CLEAN.encode()),
        f"source;target;latency;bandwidth\n;;us;Gbps\nn1;tor;20,5;2,5\ntor;{ZONE}=a;1.500;100\nTotal;;1;1\n",
        f"Fabric, hall 2,,,\n,,,\nTo,BANDWIDTH (GB/S),From,Latency [ms]\n\n"
        f'tor,2.5,n1,0.0205\n{ZONE}=a,100,tor,"1,5"\n,,,\n',
        f"sep=;\nSource;Target;Latency (µs);Speed Mbps;Note\nN1;tor;20,5;2 500;x\n"
        f"tor;{ZONE}=a;1.500,0;1E+05;\n".encode("cp1252"),
        f"from, to, latency_us, bandwidth\nnode:n1, switch:tor, 20.5, 2.5 Gbit/s\n"
        f'tor, {ZONE}=a, "1,500", 100GbE\nEnd\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(data):
    assert links_in(data) == [
        ("n1-to-tor", ["node", "switch"], 20_500, 2.5 * G),
        ("tor-to-zone-a", ["switch", "domain"], 1_500_000, 100 * G),
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("n2,tor,20,1G", "body:4: latency: needs its unit"),
        ("n2,tor,20us,25", "body:4: bandwidth: needs its unit"),
        ("n2,tor,-2us,1G", "body:4: latency: `-2us` is negative"),
        ("n2,tor,2us,1 GB/s", "is bytes a second"),
        ("n2,,2us,1G", "body:4: target: is empty"),
        ("n2,tor,0,5ms,1G", "has more cells than the header"),
        ("n3,tor,2us,1G", "`n3` is not a node of the cluster"),
        ("node:n3,tor,2us,1G", "the cluster has no node n3"),
        ("tor,tor,2us,1G", "body:4: .*the two ends are the same"),
    ],
)
def test_a_bad_row_is_refused_with_its_cause(row, message):
    with pytest.raises(InputError, match=message):
        links_in(f"{CLEAN}{row}\n")


def test_a_number_that_can_be_read_two_ways_is_refused():
    with pytest.raises(InputError, match=r"`1,500` can be read two ways; write 1500 or 1,5$"):
        links_in("source;target;latency (us);bandwidth\nn1;n2;1,500;1G\n")


def test_a_folder_may_hold_links_and_unrelated_tables(tmp_path):
    (tmp_path / "nodes.json").write_text(json.dumps(listing(node("n1", zone="a"))))
    (tmp_path / "links.csv").write_text(CLEAN)
    (tmp_path / "prices.csv").write_text("name,price\nn1,3\n")
    bundle = read_paths([str(tmp_path)])
    assert (len(bundle.objects), len(bundle.warnings)) == (3, 1)
    with pytest.raises(InputError, match="needs a header with source, target, latency, bandwidth"):
        read_paths([str(tmp_path / "prices.csv")])


def hyper_node(**selector):
    spec = {"tier": 1, "members": [{"type": "Node", "selector": selector}]}
    return resource("topology.volcano.sh/v1alpha1", "HyperNode", "leaf", spec=spec)


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (link("n9", "a"), r"spec.ends\[0\]: the cluster has no node n9"),
        (link(f"{ZONE}=x", "a"), f"no node has the label {ZONE}=x"),
        (link("n1", "b", latency="-1us"), "spec.latency: '-1us' is negative"),
        (link("n1", "b", latency=20), "spec.latency: '20' is not a duration with its unit"),
        (link("n1", "b", latency="2m"), "`m` is minutes"),
        (link("n1", "b", bandwidth=1000), "spec.bandwidth: '1000' is in bits a second and needs its unit"),
        (link("n1", "b", bandwidth="-1G"), "spec.bandwidth: '-1G' is negative"),
        (hyper_node(regexMatch={"pattern": "("}), "is not a regular expression"),
        (hyper_node(), "must have exactly one of"),
        (resource("kueue.x-k8s.io/v1beta2", "Topology", "t", spec={"levels": []}), "from 1 to 16 levels"),
    ],
)
def test_a_bad_object_is_refused_with_its_cause(manifest, message):
    with pytest.raises(InputError, match=message):
        Site(*two_racks()).apply(manifest)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("[{", "not valid JSON"),
        (term("db", weight=1), "must be a JSON list"),
        ([term("db")], "asks for nothing"),
        ([term("db", maxLatency=100)], r"\[0\].maxLatency: '100' is not a duration with its unit"),
        ([term("db", minBandwidth="2")], r"\[0\].minBandwidth: .* needs its unit"),
        ([term("db", maxLatancy="1ms")], "unknown field `maxLatancy`"),
        ([term("db", weight=101)], r"\[0\].weight: must be at most 100"),
        ([term("db", weight=1, match="any")], "must be one of All, Any; did you mean Any"),
        ([{"labelSelector": {"app": "db"}, "weight": 1}], "unknown field `app`"),
        ([{"weight": 1}], "labelSelector: is required"),
    ],
)
def test_a_bad_rule_is_refused_on_a_pod_and_in_a_template(rules, message):
    annotations = {NETWORK_AFFINITY: rules if isinstance(rules, str) else json.dumps(rules)}
    workload = deployment("web", 1)
    workload["spec"]["template"]["metadata"]["annotations"] = annotations
    for manifest in (pod("web", annotations=annotations), workload):
        with pytest.raises(InputError, match=message):
            read_manifests([manifest], "test")


def test_a_link_outlives_its_node_and_works_again_when_it_is_back():
    site = Site(*two_racks())
    site.delete("Node", "n4")
    assert site.network.dangling_links == ["n4-b"]
    assert any("has no node n4" in each for each in site.apply(link("n4", "b", "30us")).warnings)
    site.apply(node("n4"))
    assert site.network.path("n3", "n4").latency_ns == 40_000


def test_the_objects_route_takes_a_table_and_takes_it_again_unchanged(db):
    prod = new_cluster("prod")
    prod.apply(node("n1"), node("n2", zone="a"))
    assert prod.post("objects/", CLEAN, content_type="text/csv")["created"] == {"TopologyLink": 2}
    assert not prod.post("objects/", CLEAN, content_type="text/csv")["updated"]
    assert prod.column("topology-links/") == ["n1-to-tor", "tor-to-zone-a"]
