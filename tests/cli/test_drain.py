"""`stowage drain`, and what tables list: like replicas, one namespace, and a narrow terminal."""

import json
from xml.etree import ElementTree

import click
import pytest

from api.cli.text import columns
from tests.support.builders import deployment, node, pod
from web.main import main

LONG = "ip-10-0-1-100.eu-central-1.compute.internal"
ON_OLD = {"preferredDuringSchedulingIgnoredDuringExecution": [
    {"weight": 100, "preference": {"matchExpressions": [{"key": "pool", "operator": "Exists"}]}}
]}  # fmt: skip
FILES = {
    "cluster": [
        node("a", labels={"pool": "old"}),
        node(LONG),
        node("c", cpu="1"),
        deployment("web", 3, "shop", cpu="500m", affinity={"nodeAffinity": ON_OLD}),
        pod("bare", "data", nodeName="a"),
    ],
    "drain": [[{"drain": {"node": "a"}}]],
    "grow": [[{"addNodes": {"like": "c", "name": "spare"}}]],
    "many": [*(pod(f"p{n}a", cpu="0", memory="0") for n in range(30)), pod("huge", cpu="9")],
    "chart": [pod("own", None, cpu="0"), pod("agent", "kube-system", cpu="9")],
}
PLACED = "-c cluster --place-pending"


def rows(result):
    return [" ".join(line.split()) for line in result.stdout.splitlines()]


@pytest.mark.parametrize("nodes", ["a", "node/a a", "--selector pool=old", "-l pool=old -l pool==old a"])
def test_a_drain_gives_the_answer_of_its_scenario(run, nodes):
    drained, played = (
        run(f"{each} -o json", PLACED) for each in (f"drain {nodes}", "whatif --scenario drain")
    )
    assert (drained.exit_code, json.loads(drained.stdout)) == (1, json.loads(played.stdout))
    assert [each["pod"] for each in json.loads(drained.stdout)["lost"]] == ["data/bare"]


def test_a_scenario_comes_before_the_drain(run):
    assert run("drain spare-1 --scenario grow").exit_code == 0


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("", "give the nodes to drain, or a selector"),
        ("b", "error: nodes: the cluster has no Node b"),
        ("a -l pool=new", "error: selector: no node has the labels pool=new"),
        ("-l pool!=old", "is not a label with its value"),
        ("-l pool=old -l pool=new", "pool is given two values"),
    ],
)
def test_nodes_that_cannot_be_found_are_bad_input(run, nodes, message):
    result = run(f"drain {nodes}")
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr


def test_like_replicas_share_a_row_unless_all_are_asked_for(run):
    [row] = [each for each in rows(run("drain a", PLACED)) if each.startswith("shop/web")]
    assert f"-* (3) scheduled a {LONG}" in row
    assert sum(each.startswith("shop/web") for each in rows(run("drain a --all-pods", PLACED))) == 3
    report = run("drain a -o markdown", PLACED).stdout
    assert report.startswith("### Stowage: this drain is not safe")
    assert ("3 pods scheduled" in report, report.count("shop/web")) == (True, 1)


@pytest.mark.parametrize("output", ["table", "json", "markdown", "junit"])
def test_a_namespace_limits_the_list_and_not_the_verdict(run, output):
    result = run(f"drain a -n shop -o {output}", PLACED)
    assert (result.exit_code, "shop/web" in result.stdout, "data/bare" in result.stdout) == (1, True, False)
    assert "the verdict cover all namespaces" in result.stdout
    if output == "junit":
        assert "data" in ElementTree.fromstring(result.stdout_bytes).find(".//failure").text


def test_json_keeps_all_pods_of_the_manifests(run):
    answer = json.loads(run("whatif chart -n shop -o json").stdout)
    assert {each["pod"] for each in answer["placements"]} == {"shop/own", "kube-system/agent"}
    assert "There is trouble in namespaces that are not listed: kube-system." in rows(
        run("whatif chart -n shop")
    )


@pytest.mark.parametrize("width", [60, 90])
def test_a_table_fits_the_terminal_and_loses_no_word(run, width):
    piped, narrow = (run("drain a", PLACED, **env).stdout for env in ({}, {"COLUMNS": str(width)}))
    assert max(map(len, narrow.splitlines())) <= width < max(map(len, piped.splitlines()))
    assert {word for word in piped.split() if not word.isupper()} - {"-"} <= set(narrow.split())


def test_a_narrow_table_says_a_constant_column_once(monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    source = "ip-10-0-3-101.ec2.internal"
    rows = [(f"shop/{name}", source, f"ip-10-0-1-{name}.ec2.internal") for name in ("101", "102")]
    assert [line.split() for line in columns(("POD", "FROM", "NODE"), rows)] == [
        ["POD", "NODE"],
        *([pod, target] for pod, _, target in rows),
        ["From,", "in", "every", "row:", source],
    ]


def test_only_a_terminal_leaves_out_pods_that_are_fine(run):
    piped, shown = (run("whatif many", **env).stdout for env in ({}, {"COLUMNS": "100"}))
    assert (piped.count("default/p"), shown.count("default/p")) == (30, 25)
    assert ("and 5 more scheduled pods" in shown, "default/huge" in shown) == (True, True)


def every_command(command, context):
    yield command, context
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        child = command.get_command(context, name)
        yield from every_command(child, click.Context(child, context, name))


def test_each_help_has_whole_sentences_and_an_example():
    for command, context in every_command(
        main, click.Context(main, info_name="stowage", **main.context_settings)
    ):
        text = command.get_help(context)
        assert "..." not in text.partition("\n\n")[2], context.command_path
        assert context.command_path in text.partition("Example")[2], context.command_path
        for option in (each for each in command.params if isinstance(each, click.Option)):
            assert option.help.partition("  [")[0].endswith("."), (context.command_path, option.name)
