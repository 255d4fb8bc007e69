"""`stowage whatif` and `stowage describe pod`, from files and from a running server."""

import json
import logging

import pytest
import yaml
from click.testing import CliRunner

from tests.support.builders import node, pod, priority_class
from tests.support.service import until
from web.main import main

CLUSTER = [
    node("a"),
    node("b", cpu="2"),
    priority_class("high", 10),
    pod("old", cpu="800m", nodeName="a"),
    pod("stuck", "shop", cpu="4"),
]


@pytest.fixture
def stowage(tmp_path):
    path = tmp_path / "cluster.yaml"
    path.write_text(yaml.safe_dump_all(CLUSTER))

    def run(*arguments, manifest=None, source=("--cluster", str(path)), env=None):
        given = ["-"] if manifest else []
        stdin = yaml.safe_dump(manifest) if manifest else None
        return CliRunner().invoke(
            main, [*arguments, *source, *given], input=stdin, env=env, catch_exceptions=False
        )

    return run


@pytest.mark.parametrize(
    ("manifest", "status", "row"),
    [
        (pod("p", cpu="3"), 0, "default/p scheduled a"),
        (pod("p", cpu="4", priorityClassName="high"), 1, "default/p preempts a evicts default/old"),
        (pod("p", cpu="9"), 1, "default/p unschedulable - 0/2 nodes are available: 2 Insufficient cpu."),
    ],
)
def test_the_table_and_the_exit_status_tell_the_outcome(stowage, manifest, status, row):
    result = stowage("whatif", manifest=manifest)
    assert (result.exit_code, " ".join(result.stdout.splitlines()[1].split())) == (status, row)


def test_bad_input_exits_2_and_names_the_object_and_field(stowage):
    result = stowage("whatif", manifest=pod("p", cpu="lots"))
    assert (result.exit_code, result.stdout) == (2, "")
    assert all(words in result.stderr for words in ("Pod default/p", "resources.requests", "lots"))


def test_a_bad_configuration_exits_2_and_names_its_file(stowage, tmp_path):
    (tmp_path / "config.yaml").write_text("parallelism: 0\n")
    result = stowage("whatif", "--config", str(tmp_path / "config.yaml"), manifest=pod("p"))
    assert result.exit_code == 2
    assert "config.yaml: KubeSchedulerConfiguration: parallelism" in result.stderr


def test_a_configuration_from_standard_input_is_read_once_though_it_is_used_twice(stowage, tmp_path):
    source = ("--cluster", str(tmp_path / "cluster.yaml"), "--place-pending", "--config")
    result = stowage("whatif", source=source, manifest={"parallelism": 1})
    assert result.exit_code == 1
    assert "shop/stuck" in result.stdout


def test_explain_shows_each_plugins_score(stowage):
    lines = stowage("whatif", "--explain", manifest=pod("p")).stdout.splitlines()
    header, best = (line.split() for line in lines[4:6])
    assert dict(zip(header, best, strict=True))["NodeResourcesFit"] == "65"


def test_verbose_logs_each_stage(stowage, caplog):
    caplog.set_level(logging.INFO, "stowage.decisions")
    caplog.handler.setLevel(logging.DEBUG)
    logging.getLogger("stowage.decisions").addHandler(caplog.handler)
    stowage("whatif", "--verbose", manifest=pod("p"))
    logging.getLogger("stowage.decisions").removeHandler(caplog.handler)
    stages = [message.split()[1] for message in caplog.messages]
    assert list(dict.fromkeys(stages)) == ["PreFilter:", "Filter:", "Score:", "scheduled:"]


def test_control_characters_never_reach_the_terminal(stowage):
    result = stowage(
        "whatif",
        manifest=pod("p", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "\x1b[2J"}}]),
    )
    assert "\x1b" not in result.output
    assert "\\x1b[2J" in result.output


def test_describe_puts_the_main_cause_first(stowage):
    lines = stowage("describe", "pod", "stuck", "-n", "shop").stdout.splitlines()
    assert lines[:2] == ["shop/stuck cannot be scheduled.", "Nearest to fitting is a: needs 4 cpu, 3.2 free."]
    assert "Total Requests: cpu=4" in [" ".join(line.split()) for line in lines]


def test_describe_suggests_the_namespace(stowage):
    result = stowage("describe", "pod", "stuck")
    assert result.exit_code == 2
    assert "did you mean shop/stuck?" in result.stderr


def test_a_server_answers_as_the_files_do(stowage, server):
    server.client.post("/api/v1/clusters/", json={"name": "cli"}).raise_for_status()
    server.client.post(
        "/api/v1/clusters/cli/objects/", content=yaml.safe_dump_all(CLUSTER)
    ).raise_for_status()
    until(lambda: server.client.get("/api/v1/clusters/cli/pods/?state=unschedulable").json()["count"] == 1)
    remote = {"source": ("--server", f"{server.url}/cli"), "env": {"STOWAGE_TOKEN": server.token}}
    here, there = (
        stowage("whatif", "--explain", "-o", "json", manifest=pod("p"), **each) for each in ({}, remote)
    )
    assert json.loads(here.stdout)["placements"] == json.loads(there.stdout)["placements"]
    described = stowage("describe", "pod", "shop/stuck", **remote).stdout
    assert all(
        words in described
        for words in ("needs 4 cpu, 3.2 free", "Attempts:", "FailedScheduling", "Waiting for:")
    )
    refused = stowage("whatif", manifest=pod("p"), **remote | {"env": {"STOWAGE_TOKEN": "wrong"}})
    assert refused.exit_code == 2
    assert "answered 401" in refused.stderr
