"""Scenarios and reports in `stowage whatif`, and `stowage capacity`, `outages` and `compare`."""

import json
import re
from xml.etree import ElementTree

import pytest
import yaml
from click.testing import CliRunner
from msgspec.structs import replace

from api.cli.renderers.what_if.reports import junit, markdown
from scheduler_core.planning.answer import MainCause, PlacementReport
from scheduler_core.planning.scenarios.result import ScenarioResult
from scheduler_core.planning.what_if.result import WhatIfResult
from tests.planning.clusters import budget
from tests.planning.test_comparison import PACKING
from tests.support.builders import deployment, node, pod
from tests.support.service import until
from web.main import main

WEB = deployment("web", 3, cpu="2")
WEB["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "KEY", "value": "secret"}]
CLUSTER = [node("a", zone="x"), node("b", cpu="2", zone="y"), WEB, budget("web", maxUnavailable=1)]
FILES = {
    "cluster": CLUSTER,
    "web": [WEB],
    "changed": [deployment("web", 3, cpu="1")],
    "chart": [deployment("web", 1, namespace=None, cpu="0")],
    "more": [deployment("more", 5)],
    "big": [pod("big", cpu="5")],
    "drain": [{"changes": [{"drain": {"node": "a"}}]}],
    "grow": [{"changes": [{"addNodes": {"like": "a"}}]}],
    "packing": [PACKING],
    "settings": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}],
    "types": [[{"name": "large", "template": {"capacity": {"cpu": 8, "memory": "8Gi"}}, "price": 0.25}]],
}


@pytest.fixture
def stowage(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, documents in FILES.items():
        (tmp_path / name).write_text(yaml.safe_dump_all(documents))

    def run(command, source="--cluster cluster --place-pending", env=None):
        return CliRunner().invoke(main, f"{command} {source}", env=env, catch_exceptions=False)

    return run


@pytest.mark.parametrize(
    ("command", "status", "text"),
    [
        ("whatif --scenario drain", 1, "blocked a - budget default/web: it allows no more disruptions"),
        ("whatif web", 0, "No workload changes."),
        ("whatif settings", 0, "No workload changes. Verdict: yes"),
        ("whatif changed", 1, "Deployment default/web hangs RollingUpdate, maxSurge 1, maxUnavailable 0"),
        ("whatif changed --scenario grow", 0, "3 pods: 3 scheduled; 1 rollout: none would hang"),
        ("whatif chart --namespace shop", 0, "shop/web-"),
        ("whatif more --fixes", 1, "Fixes, each tried"),
        ("whatif --scenario more", 2, "error: more: unknown field `apiVersion`"),
        ("capacity more", 1, "0 more replicas of Deployment default/more fit. What stops the next: Insuff"),
        ("capacity -w deploy/web --scenario grow", 0, "2 more replicas of Deployment default/web fit, on 1"),
        ("capacity -w deploy/web=2 more --scenario grow --at-least 0", 0, "0 more sets of this mix"),
        ("capacity more --add-nodes", 0, "2 nodes: the fewest that will do"),
        ("capacity more --like a=3 --like b=2 --node-types types", 0, "1 node for 0.25: the cheapest"),
        ("capacity big --add-nodes", 1, "New nodes would not help 1 pod: default/big"),
        ("capacity -w web", 2, "is not like deployment/shop/web"),
        ("capacity more --like a=3 --like b", 2, "give a price for every type"),
        ("capacity", 2, "Give a MANIFEST or a --workload"),
        ("capacity settings", 2, "The manifests hold nothing that scheduling reads."),
        ("capacity more --add-nodes --at-least 1", 2, "they do not go with new nodes"),
        ("node-plan more --like b", 0, "nodes: the fewest that will do"),
        ("rebalance --node b", 1, "CANNOT FIX"),
        ("rebalance --empty --fit big", 2, "Give only one of"),
        ("rebalance --apply", 2, "--apply with --server"),
        ("rebalance --write cluster", 2, "is one of the cluster's own files"),
        ("compare", 2, "Give --with FILE or --profile NAME"),
        ("outages --by zone", 1, "x 1 2 2 1 0 0 0 y 1 1 1 0 0 0 0"),
        ("outages --scenario grow", 0, "3 outages tried; the cluster recovers from 3"),
        ("compare --with packing --from-scratch", 0, "3 PODS current packing pods placed 3 3"),
        ("compare --with more", 2, "error: more: KubeSchedulerConfiguration"),
    ],
)
def test_a_command_prints_its_answer_and_exits_by_it(stowage, command, status, text):
    result = stowage(command)
    assert text in " ".join(result.output.split())
    assert result.exit_code == status
    if status < 2:
        assert json.loads(stowage(f"{command} -o json").stdout)["ok"] == (status == 0)


@pytest.mark.parametrize(("command", "failures"), [("changed", 2), ("--scenario drain", 2), ("web", 0)])
def test_reports_fail_exactly_when_the_command_does(stowage, command, failures):
    result = stowage(f"whatif {command} -o junit")
    root = ElementTree.fromstring(result.stdout_bytes)
    assert (int(root.get("failures")), len(root.findall(".//failure"))) == (failures, failures)
    assert (result.exit_code, int(root.get("tests")) > 0) == (bool(failures), True)
    assert ("does not fit" in stowage(f"whatif {command} -o markdown").stdout) == bool(failures)


def answer_saying(text, count=1):
    placements = [
        PlacementReport(f"default/p{index}", "unschedulable", None, text, (), diagnosis=MainCause(text, []))
        for index in range(count)
    ]
    return replace(WhatIfResult.of(ScenarioResult(placements=placements), []), warnings=[text])


def test_a_clusters_text_stays_text_in_reports():
    text = "a|b \\| ``` <b>@all</b> [x](y) ]]> \x1b[2J\n# title \ufffe"
    report = markdown(answer_saying(text))
    [row] = [line for line in report.splitlines() if line.startswith("| `default/p0`")]
    assert len(re.findall(r"(?<!\\)\|", row)) == 5
    assert "@all" not in re.sub(r"(?s)(`{4,}).*?\1", "", report)
    assert "\n# title" not in report
    failure = ElementTree.fromstring(junit(answer_saying(text)).encode()).find(".//failure")
    assert "<b>@all</b> [x](y) ]]> \\x1b[2J" in failure.text


def test_markdown_fits_in_a_pull_request_comment():
    assert len(markdown(answer_saying("long " * 5000, count=500))) < 65_536


def test_a_server_plays_scenarios_and_knows_an_unchanged_workload(stowage, server):
    server.client.post("/api/v1/clusters/", json={"name": "gate"}).raise_for_status()
    server.client.post("/api/v1/clusters/gate/objects/", json=CLUSTER).raise_for_status()
    until(lambda: server.client.get("/api/v1/clusters/gate/pods/?state=bound").json()["count"] == 3)

    def remotely(command):
        return stowage(command, f"--server {server.url}/gate", {"STOWAGE_TOKEN": server.token})

    assert remotely("whatif web").exit_code == 0
    assert "hangs" in remotely("whatif changed").stdout
    assert "budget default/web" in remotely("whatif --scenario drain").stdout
    assert "Fixes, each tried" in remotely("whatif more --fixes").stdout
