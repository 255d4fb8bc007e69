from tests.support.builders import ZONE, node
from tests.support.callers import new_cluster
from tests.support.networks import app, link, term

G = 10**9
RACK, REGION = "example.com/rack", "topology.kubernetes.io/region"


def test_a_path_across_racks_has_its_narrowest_bandwidth_and_what_is_free_of_it(site, ask):
    fields = "latencyMicros bandwidthBps freeBps assumed hops { name } links { name }"
    assert ask(f'path(source: "n1", target: "n4") {{ {fields} }}')["path"] == {
        "latencyMicros": 120,
        "bandwidthBps": 10 * G,
        "freeBps": 6 * G,
        "assumed": False,
        "hops": ["n1", "a", "b", "n4"],
        "links": ["n1-a", "a-b", "n4-b"],
    }


def test_a_node_reaches_itself_by_no_link_and_an_unlinked_node_not_at_all(site, ask):
    site.apply(node("n5"))
    found = ask("""same: path(source: "n1", target: "n1") { latencyMicros bandwidthBps }
                   apart: path(source: "n1", target: "n5") { latencyMicros }""")
    assert found == {"same": {"latencyMicros": 0, "bandwidthBps": None}, "apart": None}


def test_switches_links_nodes_and_pods_lead_to_each_other(site, ask):
    found = ask("""switch(name: "b") { tier nodes { results { name } } pods { results { name } }
        links(filter: {search: "A-B"}) { results { heldBps freeBps ends { __typename name } } } }
        pod(name: "db") { holds { results { links { name }
            source { node { links { results { name } } } } } } }""")
    ends = [{"__typename": "Switch", "name": name} for name in "ab"]
    assert found["switch"] == {
        "tier": 1,
        "nodes": ["n3", "n4"],
        "pods": ["db"],
        "links": [{"heldBps": 4 * G, "freeBps": 6 * G, "ends": ends}],
    }
    assert found["pod"]["holds"] == [
        {"links": ["n1-a", "a-b", "n3-b"], "source": {"node": {"links": ["n1-a"]}}}
    ]


def test_a_second_spine_keeps_racks_joined_until_both_fail(db, ask):
    links = [
        link("n1", "a"),
        link("n2", "a"),
        link("n3", "b"),
        *(link(x, y) for x in "ab" for y in ("s1", "s2")),
    ]
    new_cluster("prod", node("n1"), node("n2"), node("n3"), *links)
    cut = "{ nodes { results { name } } }"
    found = ask(f"""one: cutOff(switches: ["s1"]) {cut} both: cutOff(switches: ["s1"], links: ["b-s2"]) {cut}
        link(name: "n1-a") {{ cutOff {cut} }} switches(tier: 2) {{ results {{ name }} }}""")
    assert found == {
        "one": {"nodes": []},
        "both": {"nodes": ["n3"]},
        "link": {"cutOff": {"nodes": ["n1"]}},
        "switches": ["s1", "s2"],
    }


def test_a_link_change_shows_at_once_with_the_rule_that_it_breaks(site, ask):
    site.apply(app("cache", term("db", maxLatency="200us"), on="n2"))
    rules = "brokenRules { results { kind pod { name } peer { name } link { name } } }"
    assert ask(rules) == {"brokenRules": []}
    site.apply(link("a", "b", "1ms", "10G"))
    assert ask(rules) == {"brokenRules": [{"kind": "Latency", "pod": "cache", "peer": "db", "link": "a-b"}]}


def test_without_links_the_domains_come_from_labels_and_nest(db, ask):
    places = [("n1", "a", "r1"), ("n2", "a", "r2"), ("n3", "b", "r1")]
    new_cluster(
        "prod", *(node(name, zone=zone, labels={RACK: rack, REGION: "eu"}) for name, zone, rack in places)
    )
    found = ask(f"""networkSource node(name: "n3") {{ domains {{ value }} }}
        path(source: "n1", target: "n3") {{ assumed hops {{ kind }} }}
        domain(name: "{ZONE}=a") {{ parent {{ name }} children {{ results {{ name }} }}
                                    cutOff {{ nodes {{ results {{ name }} }} }} }}""")
    assert found["networkSource"] == "labels"
    assert [each["value"] for each in found["node"]["domains"]] == ["eu/b/r1", "b", "eu"]
    assert found["path"]["assumed"]
    assert [each["kind"] for each in found["path"]["hops"]] == ["node", *["domain"] * 5, "node"]
    assert found["domain"]["parent"] == f"{REGION}=eu"
    assert found["domain"]["children"] == [f"{RACK}=eu/a/r1", f"{RACK}=r2"]
    assert {"n1", "n2"} <= set(found["domain"]["cutOff"]["nodes"])


def test_any_label_makes_domains_and_a_cordoned_node_has_nothing_free(db, ask):
    pool = {"labels": {"pool": "big"}, "memory": "64Gi"}
    new_cluster(
        "prod", node("n1", **pool), node("n2", unschedulable=True, **pool), node("n3"), app("a", on="n1")
    )
    (found,) = ask("""domains(label: "pool") { results { name
        capacity(resource: "memory") { allocatable requested free largestFree } } }""")["domains"]
    amounts = {"allocatable": 128 << 30, "requested": 1 << 30, "free": 63 << 30, "largestFree": 63 << 30}
    assert found == {"name": "pool=big", "capacity": [amounts]}


def test_an_empty_cluster_has_empty_lists(db, ask):
    new_cluster("prod")
    lists = (
        "nodes pods links switches domains workloads holds brokenRules spreadConstraints queue preemptions"
    )
    found = ask(" ".join(f"{name} {{ totalCount }}" for name in lists.split()) + " capacity { free }")
    assert found == {**{name: {"totalCount": 0} for name in lists.split()}, "capacity": []}
