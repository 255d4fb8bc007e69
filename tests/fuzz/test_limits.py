import gzip
import json
import subprocess
import sys
from itertools import count

import pytest

from scheduler_core.controllers import transaction
from scheduler_core.manifests import read_bytes, reader
from scheduler_core.objects.errors import InputError
from scheduler_core.planning.scenarios.model import parse_scenario
from tests.controllers.sandbox import workload
from tests.support.asking import answer, profile
from tests.support.builders import ZONE, deployment, listing, node, pod, resource
from tests.support.callers import new_cluster
from tests.support.jobs import KUEUE, cluster_queue, flavor, kueue_job, quota_groups
from tests.support.service import ROOT


def test_each_limit_refuses_within_a_cap_on_memory():
    output = subprocess.check_output([sys.executable, "-m", "tests.fuzz.bombs"], cwd=ROOT, timeout=300)
    assert (outcomes := json.loads(output))
    assert {name: said for name, (words, said) in outcomes.items() if words not in said} == {}


@pytest.mark.parametrize("item", [pod("same"), resource("v1", "ConfigMap", "skipped"), {}])
def test_objects_count_against_their_limit_whether_or_not_they_are_kept(item, monkeypatch):
    monkeypatch.setattr(reader, "MAX_OBJECTS", 5)
    read_bytes(json.dumps(listing(*[item] * 4)).encode(), "in")
    with pytest.raises(InputError, match="limit of 5 objects"):
        read_bytes(json.dumps(listing(*[item] * 6)).encode(), "in")


def test_a_scenarios_steps_share_one_allowance_of_new_pods(monkeypatch):
    monkeypatch.setattr(transaction, "MAX_NEW_PODS", 5)
    scenario = parse_scenario([{"apply": deployment(name, 3)} for name in "ab"])
    with pytest.raises(InputError, match=r"changes\[1\].*would create more than the limit"):
        answer([node("n1")], None, scenario=scenario)


def test_an_indexed_job_resumes_after_two_billion_successes():
    job = workload("Job", "j", None, completions=2**31 - 1, completionMode="Indexed")
    [placement] = answer([node("n1")], [job | {"status": {"succeeded": 2 * 10**9}}])["placements"]
    assert placement["pod"].startswith("default/j-2000000000-")


def test_quota_is_lent_through_the_deepest_tree_of_cohorts():
    quota = quota_groups({"nominalQuota": "0", "lendingLimit": "2"})
    specs = ({"parentName": f"c{level + 1}", "resourceGroups": quota} for level in range(32))
    cohorts = [resource(KUEUE, "Cohort", f"c{level}", spec=spec) for level, spec in enumerate(specs)]
    queues = [*cluster_queue("rich", "9", cohortName="c0"), *cluster_queue("poor", "0", cohortName="c32")]
    cluster = [node("n1"), flavor("plain"), *cohorts, *queues]
    assert [answer(cluster, [kueue_job("j", "poor", pods)])["ok"] for pods in (2, 3)] == [True, False]


SPREAD = {"maxSkew": 2**63, "topologyKey": ZONE, "whenUnsatisfiable": "ScheduleAnyway"}
PREFERRED = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 2**63}]}


@pytest.mark.parametrize(
    "arguments",
    [
        {"PodTopologySpread": {"defaultingType": "List", "defaultConstraints": [SPREAD]}},
        {"NodeAffinity": {"addedAffinity": PREFERRED}},
    ],
)
def test_a_plugins_number_beyond_32_bits_is_refused(arguments):
    with pytest.raises(InputError, match="out of range"):
        answer([node("n1")], [pod("p")], config=profile(arguments))


def test_only_an_import_may_unpack_to_more_than_a_body_may_hold(db):
    cluster = new_cluster("prod", node("n1"))
    body = gzip.compress(json.dumps(pod("p")).encode()) + gzip.compress(b" " * 2**20, 1) * 32
    assert "limit of 32 MiB" in cluster.post("what-if/", body, 400)["detail"]
    assert cluster.post("objects/", body)["created"] == {"Pod": 1}


def test_a_what_if_over_http_is_stopped_when_its_time_is_up(db, monkeypatch):
    cluster = new_cluster("prod", node("n1"))
    monkeypatch.setattr("tasks.analyses.questions.monotonic", count(0, 2).__next__)
    assert cluster.post("what-if/", pod("p"))["ok"]
    assert "stopped after 300 seconds" in cluster.post("what-if/", deployment("web", 200), 400)["detail"]


def test_a_what_if_over_http_explains_only_so_many_verdicts(db, monkeypatch):
    cluster = new_cluster("prod", node("n1"), node("n2"))
    monkeypatch.setattr("api.questions.MAX_VERDICTS", 4)
    assert cluster.post("what-if/?explain=true", deployment("web", 2))["ok"]
    assert cluster.post("what-if/", deployment("web", 3))["ok"]
    assert "3 pods on 2 nodes" in cluster.post("what-if/?explain=true", deployment("web", 3), 400)["detail"]
