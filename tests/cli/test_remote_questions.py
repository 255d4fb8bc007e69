"""The long questions, the past and replays, asked of a running server."""

import json

import pytest
import yaml
from click.testing import CliRunner

from tests.planning.test_comparison import PACKING
from tests.support.builders import deployment, node, pod
from web.main import main

CLUSTER = [node("a", zone="x"), deployment("web", 4), pod("big", cpu="5")]
FILES = {"more": deployment("more", 9), "packing": PACKING}


@pytest.fixture
def stowage(server, tmp_path, monkeypatch, request):
    """Node a is full, and b, which came later, is empty."""
    name = f"remote-{request.node.name[-20:].replace('_', '')}"
    server.cluster(name, *CLUSTER).settled().apply(node("b", zone="y")).settled()
    monkeypatch.chdir(tmp_path)
    for file, document in FILES.items():
        (tmp_path / file).write_text(yaml.safe_dump(document))

    def run(command, status=0):
        words = [*command.split(), "--server", f"{server.url}/{name}"]
        result = CliRunner().invoke(main, words, env={"STOWAGE_TOKEN": server.token}, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stdout if "json" in words else result.output

    return run


def test_each_command_asks_the_server(stowage):
    assert "4 more replicas of Deployment default/web fit" in stowage("capacity -w deploy/web")
    assert json.loads(stowage("capacity more --add-nodes -o json"))["nodes"] == 2
    assert "2 outages tried" in stowage("outages --by zone")
    assert "there is no node c" in stowage("outages --only c", 2)
    compared = json.loads(stowage("compare --with packing --from-scratch -o json"))
    assert [each["nodes_used"] for each in compared["configs"]] == [2, 1]
    older = json.loads(stowage("compare --kubernetes-version 1.33 --kubernetes-versions 1.36 more -o json"))
    assert [each["kubernetes_version"] for each in older["configs"]] == ["1.33", "1.36"]
    assert "came in 1.35" in stowage("outages --feature-gates DRADeviceTaintRules=true", 2)
    assert "Applied" in stowage("rebalance --apply")
    assert "Nothing to move" in stowage("rebalance")


def test_the_past_is_asked_and_replayed(stowage):
    assert "0 more replicas" in stowage("capacity -w deploy/web --revision 2", 1)
    assert json.loads(stowage("whatif more --revision 2 -o json", 1))["summary"]["scheduled"] == 0
    assert "4 more replicas" in stowage("capacity -w deploy/web --at 2999-01-01T00:00")
    assert "as old as that" in stowage("describe pod big --at 2001-01-01", 2)
    assert "write it like" in stowage("describe pod big --at soon", 2)
    assert "there is no revision 99" in stowage("describe pod big --revision 99", 2)
    first = json.loads(stowage("describe pod big -o json"))["attempts"][0]["id"]
    replayed = stowage(f"describe pod big --attempt {first}")
    assert "The replay at revision 1 is exact." in replayed
    assert "Insufficient cpu" in replayed
    assert json.loads(stowage("describe pod big --replay -o json"))["outcome"] == "unschedulable"
    assert "has no stored decision" in stowage("describe pod none --replay", 2)
