"""What a what-if says of the pods that its change deletes on purpose."""

from collections import Counter

import pytest

from api.cli.listing import EVERYTHING
from api.cli.renderers.what_if.reports import junit, markdown
from api.cli.renderers.what_if.table import table
from scheduler_core.engine import make_scheduler
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.question import read_request
from scheduler_core.planning.simulation import Simulation
from scheduler_core.planning.what_if.placing import place_pending
from scheduler_core.planning.what_if.question import QUESTION, WhatIfRequest
from tests.support.asking import NOW, state_of
from tests.support.builders import HOSTNAME, deployment, node, pod, priority_class, resource


def as_kind(kind, name, replicas, **spec):
    manifest = deployment(name, replicas, "shop", cpu="100m", **spec) | {"kind": kind}
    if kind == "DaemonSet":
        del manifest["spec"]["replicas"]
    return manifest


CLUSTER = [
    *map(node, "ab"),
    resource("v1", "Namespace", "shop"),
    priority_class("high", 9),
    deployment("web", 4),
    deployment("huge", 1, cpu="9"),
    as_kind("StatefulSet", "db", 2),
    as_kind("DaemonSet", "logs", 0),
    pod("bare", cpu="1m", nodeName="a"),
]


def ask(*changes, **request):
    with make_scheduler() as scheduler:
        context = QuestionContext(state_of(CLUSTER), scheduler, NOW)
        place_pending(Simulation(context))
        request |= {"scenario": {"changes": list(changes)}} if changes else {}
        return QUESTION.ask(context, read_request(WhatIfRequest, request))


def scale(name, replicas, kind="Deployment", **rest):
    return {"scale": {"kind": kind, "name": name, "replicas": replicas, **rest}}


def delete(kind, name):
    return {"delete": {"kind": kind, "name": name}}


def reasons(result):
    return Counter(each.reason for each in result.removed)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ([scale("web", 0)], {"Deployment default/web is scaled from 4 to 0": 4}),
        ([scale("db", 1, "StatefulSet", namespace="shop")], {"StatefulSet shop/db is scaled from 2 to 1": 1}),
        ([delete("Deployment", "huge")], {"Deployment default/huge is deleted": 1}),
        ([delete("Namespace", "shop")], {"Namespace shop is deleted": 4}),
        ([delete("Pod", "bare")], {"it is deleted": 1}),
        ([delete("Node", "b"), {"addNodes": {"like": "a"}}], {"its node is deleted": 1}),
        ([{"drain": {"node": "b"}}, scale("web", 1)], {"Deployment default/web is scaled from 4 to 1": 3}),
        ([{"drain": {"node": "a"}}], {}),
        ([scale("web", 0), scale("web", 4)], {}),
    ],
)
def test_a_scenario_lists_the_pods_that_it_deletes_for_good(changes, expected):
    assert reasons(ask(*changes)) == expected


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ({"removed": [deployment("web", 4)]}, {"Deployment default/web is deleted": 4}),
        ({"manifests": [deployment("web", 4, cpu="500m")]}, {}),
        ({"manifests": [deployment("web", 4, cpu="500m")], "each": True}, {}),
        (
            {"manifests": [deployment("web", 3, cpu="500m")]},
            {"Deployment default/web is scaled from 4 to 3": 1},
        ),
        ({"manifests": [pod("urgent", cpu="3", priorityClassName="high")]}, {}),
        (
            {"manifests": [as_kind("DaemonSet", "logs", 0, nodeSelector={HOSTNAME: "a"})]},
            {"it is deleted, and DaemonSet shop/logs does not replace it": 1},
        ),
    ],
)
def test_manifests_remove_only_the_pods_that_nothing_replaces(request_, expected):
    assert reasons(ask(**request_)) == expected


def test_the_command_line_lists_removed_pods_and_takes_them_for_no_trouble():
    result = ask(scale("web", 0))
    lines = list(table(result, EVERYTHING))
    assert (result.verdict, lines[-1]) == ("yes", "4 pods removed")
    assert "Deployment default/web is scaled from 4 to 0" in lines[1]
    assert "<summary>4 pods removed</summary>" in markdown(result)
    assert 'tests="4" failures="0"' in junit(result)
