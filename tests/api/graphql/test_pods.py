import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from scheduler_core.store import warm
from scheduler_core.store.models import Cluster, Connection
from tests.api.graphql.asking import in_cluster
from tests.support.builders import ZONE, deployment, node, pod, pod_spec, priority_class, resource, spread
from tests.support.callers import new_cluster
from tests.support.jobs import volcano_job
from tests.support.networks import link


def crowded(drain, name="prod", size=1):
    """On each node an urgent pod has preempted a replica of web, whose replacement waits."""
    nodes = [node(f"n{number}", cpu="1", zone="a") for number in range(size)]
    links = [link(f"n{number}", "top") for number in range(size)]
    web = deployment("web", size, terminationGracePeriodSeconds=0)
    cluster = new_cluster(name, *nodes, *links, priority_class("urgent", 100), web)
    drain()
    cluster.apply(*(pod(f"vip-{number}", priorityClassName="urgent") for number in range(size)))
    drain()
    return cluster


def test_queue_preemptions_workloads_and_classes_lead_to_each_other(drain, ask):
    rest = crowded(drain)
    found = ask("""
        queue { results { position rejectedBy
            pod { state queueEntry { attempts } workload { kind replicas } } } }
        priorityClasses(filter: {search: "urg"}) { results { pods { results { priorityClass { value }
            node { preemptions { totalCount } }
            preemptions { results { node { name } report
                preemptor { pod { name } } victims { key pod { name } } } }
        } } } }
        workloads { results { name pods { totalCount } } }""")
    (entry,), (preemption,) = rest.get("queue/")["results"], rest.get("preemptions/")["results"]
    waiting = {
        "state": entry["queue"].upper(),
        "queueEntry": {"attempts": entry["attempts"]},
        "workload": {"kind": "Deployment", "replicas": 1},
    }
    assert found["queue"] == [{"position": 1, "rejectedBy": ["NodeResourcesFit"], "pod": waiting}]
    (vip,) = found["priorityClasses"][0]["pods"]
    assert (vip["priorityClass"], vip["node"]) == ({"value": 100}, {"preemptions": {"totalCount": 1}})
    victims = [{"key": preemption["victims"][0], "pod": None}]
    assert vip["preemptions"] == [
        {"node": "n0", "report": preemption["report"], "preemptor": {"pod": "vip-0"}, "victims": victims}
    ]
    assert found["workloads"] == [{"name": "web", "pods": {"totalCount": 1}}]


def test_the_number_of_queries_is_the_same_for_2_results_and_for_50(drain, ask):
    fields = """
        nodes { results { capacity { free } links(first: 2) { results { utilisation } } domains { name }
            preemptions(first: 2) { results { report victims { pod { state } } } }
            pods(first: 2) { results { state priorityClass { name } queueEntry { queue } } } } }
        queue { results { pod { message
            workload { pods(first: 2) { results { queueEntry { position } } } } } } }
        preemptions { totalCount results { time report node { name } preemptor { pod { state } } } }"""
    counts = []
    for size in (2, 50):
        crowded(drain, f"of-{size}", size)
        ask("revision", f"of-{size}")
        with CaptureQueriesContext(connection) as queries:
            found = ask(fields, f"of-{size}")
        assert len(found["nodes"]) == len(found["queue"]) == len(found["preemptions"]["results"]) == size
        counts.append(len(queries))
    assert counts[0] == counts[1] <= 10


def test_a_change_during_a_request_is_not_seen_by_its_later_fields(site, ask, monkeypatch):
    def snapshot_and_change(cluster):
        monkeypatch.undo()
        taken = warm.snapshot(cluster)
        site.apply(node("n5"), pod("late"))
        return taken

    monkeypatch.setattr("scheduler_core.store.warm.snapshot", snapshot_and_change)
    fields = "revision nodes { totalCount } queue { totalCount }"
    found = ask.data(f'{{ a: cluster(name: "prod") {{ {fields} }} b: cluster(name: "prod") {{ {fields} }} }}')
    assert found["a"] == found["b"] == {"revision": 1, "nodes": {"totalCount": 4}, "queue": {"totalCount": 0}}
    assert ask(fields) == {"revision": 2, "nodes": {"totalCount": 5}, "queue": {"totalCount": 1}}


def test_filters_select_what_rests_select(site, ask):
    site.apply(pod("idle", "ops", labels={"app": "web", "tier": "x"}), node("n5", unschedulable=True))
    for listed, ours, theirs in [
        ("pods", 'labels: "app=web,!tier"', "labels=app=web,!tier"),
        ("pods", 'labels: "app!=web"', "labels=app!=web"),
        ("pods", "state: [ACTIVE, GATED]", "state=active&state=gated"),
        ("pods", 'node: "n1", search: "WEB"', "node=n1&search=WEB"),
        ("pods", 'namespace: "ops", maxPriority: 0', "namespace=ops&max_priority=0"),
        ("nodes", 'zone: "west"', "zone=west"),
        ("nodes", "unschedulable: true", "unschedulable=true"),
    ]:
        found = ask(f"{listed}(filter: {{{ours}}}) {{ totalCount results {{ name }} }}")[listed]
        expected = site.column(f"{listed}/?{theirs}")
        assert expected
        assert found == {"totalCount": len(expected), "results": expected}


@pytest.mark.parametrize(
    ("listed", "field"),
    [
        *((name, "name") for name in ("nodes", "pods", "links", "priorityClasses")),
        ("queue", "position"),
        ("preemptions", "id"),
    ],
)
def test_cursors_walk_a_whole_list_once(drain, ask, listed, field):
    crowded(drain, size=3).apply(priority_class("low", 1), priority_class("mid", 2))
    page = f"results {{ {field} }} pageInfo {{ hasNextPage endCursor }}"
    whole, walked, after = ask(f"{listed} {{ {page} }}")[listed]["results"], [], "null"
    while len(walked) < len(whole):
        found = ask(f"{listed}(first: 2, after: {after}) {{ {page} }}")[listed]
        walked += found["results"]
        after = f'"{found["pageInfo"]["endCursor"]}"'
        assert found["pageInfo"]["hasNextPage"] == (len(walked) < len(whole))
    assert walked == whole
    assert len(whole) > 2


def test_a_cursor_outlives_its_item(site, ask):
    cursor = ask("pods(first: 2) { pageInfo { endCursor } }")["pods"]["pageInfo"]["endCursor"]
    site.delete("pods/default/db/")
    site.delete("pods/default/api/")
    assert ask(f'pods(after: "{cursor}") {{ results {{ name }} }}') == {"pods": ["web-1", "web-2"]}


def test_replicas_share_one_constraint_even_while_they_wait(site, ask):
    site.apply(deployment("shop", 3, topologySpreadConstraints=[spread(ZONE, {"app": "shop"}, hard=False)]))
    found = ask("""spreadConstraints { results { selector skew exceeded workload { name } } }
        workload(kind: "deployment", name: "shop") { spreadConstraints { whenUnsatisfiable } }
        pod(name: "web-1") { spreadConstraints {
            counts { results { domain { nodes { totalCount } } } } } }""")
    assert found["spreadConstraints"] == [
        {"selector": "app=shop", "skew": 0, "exceeded": False, "workload": "shop"},
        {"selector": "app=web", "skew": 2, "exceeded": True, "workload": None},
    ]
    assert found["workload"] == {"spreadConstraints": [{"whenUnsatisfiable": "ScheduleAnyway"}]}
    assert found["pod"]["spreadConstraints"] == [{"counts": [{"domain": {"nodes": {"totalCount": 2}}}] * 2}]


def test_a_job_and_a_volcano_job_of_one_name_keep_their_own_pods(db, ask):
    job = resource("batch/v1", "Job", "train", spec={"template": {"spec": pod_spec(restartPolicy="Never")}})
    new_cluster("prod", job, volcano_job("train", 2))
    found = ask("workloads { results { kind pods { results { workload { kind } } } } }")["workloads"]
    assert found == [
        {"kind": kind, "pods": [{"workload": {"kind": kind}}] * count}
        for kind, count in (("Job", 1), ("Job.batch.volcano.sh", 2))
    ]


def test_a_what_if_answers_as_rest_does_and_changes_nothing(site, ask):
    manifests, scenario = [deployment("new", 2, cpu="3")], {"changes": [{"fail": {"node": "n4"}}]}
    theirs = site.post("what-if/?explain=true", {"manifests": manifests, "scenario": scenario})
    query = "query ($manifests: JSON, $scenario: JSON)" + in_cluster("""
        whatIf(manifests: $manifests, scenario: $scenario, explain: true) { revision summary { scheduled }
            placements { results { outcome nodes(feasible: true) { results { node total scores } } } } }
        pods { totalCount } node(name: "n4") { taints }""")
    found = ask.data(query, manifests=manifests, scenario=scenario)["cluster"]
    assert (found["whatIf"]["revision"], found["whatIf"]["summary"]) == (theirs["revision"], {"scheduled": 2})
    for ours, placement in zip(found["whatIf"]["placements"]["results"], theirs["placements"], strict=True):
        feasible = {name: each["total"] for name, each in placement["nodes"].items() if each["feasible"]}
        assert {each["node"]: each["total"] for each in ours["nodes"]["results"]} == feasible
    assert (found["pods"], found["node"]) == ({"totalCount": 4}, {"taints": []})


def test_a_real_cluster_admits_that_it_has_not_been_read(site, ask):
    fields = "kind stale dataAgeSeconds warnings"
    assert ask(fields) == {"kind": "sandbox", "stale": False, "dataAgeSeconds": None, "warnings": []}
    Cluster.objects.update(kind="mirror")
    connection_row = Connection.objects.create(cluster=Cluster.objects.get(), gaps=["no PodGroups"])
    assert ask("stale warnings") == {"stale": True, "warnings": connection_row.warnings}
    assert "no PodGroups" in connection_row.warnings
