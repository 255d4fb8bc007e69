"""The options that choose a version of Kubernetes."""

import json

from tests.support.builders import pod
from tests.support.versions import NAMED_TAINT, kubectl_version, node_at, tainted_node

FILES = {
    "cluster": [tainted_node("v1.34.1")],
    "version": [kubectl_version("v1.33.4-eks-abc")],
    "new": [pod("new")],
    "busy": [node_at("a", "v1.34.1"), pod("large", resources={"requests": {"cpu": "9"}})],
}


def test_the_version_comes_from_the_option_or_from_kubectls_file(run):
    assert NAMED_TAINT not in run("whatif new -o json").stdout
    for options in ("--kubernetes-version v1.33.4", "-c version"):
        answer = json.loads(run(f"whatif new -o json {options}").stdout)
        assert (answer["kubernetes_version"], NAMED_TAINT in answer["placements"][0]["message"]) == (
            "1.33",
            True,
        )


def test_the_clusters_own_files_are_admitted_under_the_version_and_gates_given(run):
    gates = "--feature-gates PodLevelResources=false,DRADeviceTaints=true"
    assert [run(f"whatif {options}", "-c busy").exit_code for options in ("", gates)] == [1, 0]


def test_a_description_takes_a_version_too_but_not_from_a_server(run):
    assert "dedicated: db}" in run("describe pod new -c new --kubernetes-version 1.33 -o json").stdout
    refused = run("describe pod new --kubernetes-version 1.33", "--server https://stowage.invalid/prod")
    assert (refused.exit_code, "its cluster's own version" in refused.output) == (2, True)


def test_bad_values_exit_2_and_name_the_cause(run):
    for options, cause in {
        "--kubernetes-version latest": "such as 1.36",
        "--feature-gates DRADeviceTaints": "NAME=true or NAME=false",
        "--feature-gates DRADeviceTaintRules=true": "came in 1.35",
    }.items():
        result = run(f"whatif new {options}")
        assert (result.exit_code, cause in result.output) == (2, True)


def test_versions_are_compared_side_by_side(run):
    lines = run("compare --kubernetes-versions 1.33,1.36 new").stdout.splitlines()
    assert lines[0].split() == ["1", "POD", "1.33", "1.36"]
