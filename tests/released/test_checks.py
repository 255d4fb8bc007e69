"""The comparisons notice each kind of break, and let additions pass."""

from copy import deepcopy

import click
import pytest

from tests.released import offered, openapi
from tests.released.releases import RELEASES, broken, differences, unpacked
from tests.released.test_names import caller_of, parent_of
from tests.released.tour import fields

DOCUMENT = unpacked(RELEASES[0] / "openapi.json.gz")
PODS, FORK = "/api/v1/clusters/{cluster}/pods/", "/api/v1/clusters/{cluster}/fork/"


def fork_request(document):
    schema = document["paths"][FORK]["post"]["requestBody"]["content"]["application/json"]["schema"]
    return document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]


def pod_list(document):
    return document["paths"][PODS]["get"]


REST_CHANGES = {
    "a route goes": (lambda api: api["paths"].pop(PODS), True),
    "a method goes": (lambda api: api["paths"][PODS].pop("post"), True),
    "an operation is renamed": (lambda api: pod_list(api).update(operationId="other"), True),
    "a parameter goes": (lambda api: pod_list(api)["parameters"].pop(), True),
    "a parameter becomes required": (lambda api: pod_list(api)["parameters"][-1].update(required=True), True),
    "a field goes": (lambda api: fork_request(api)["properties"].pop("revision"), True),
    "a field changes type": (lambda api: fork_request(api)["properties"]["name"].update(type="array"), True),
    "a field becomes required": (lambda api: fork_request(api)["required"].append("revision"), True),
    "a field becomes optional": (lambda api: fork_request(api).pop("required"), False),
    "a field is added": (lambda api: fork_request(api)["properties"].update(new={"type": "string"}), False),
    "a route is added": (lambda api: api["paths"].update({"/new/": api["paths"][FORK]}), False),
}


@pytest.mark.parametrize(("change", "breaks"), REST_CHANGES.values(), ids=REST_CHANGES)
def test_rest_changes(change, breaks):
    changed = deepcopy(DOCUMENT)
    change(changed)
    assert bool(broken(openapi.facts(DOCUMENT), openapi.facts(changed), parent_of)) == breaks


def command_facts(monkeypatch, *options):
    monkeypatch.setattr(offered, "programs", lambda: {"stowage": click.Command("stowage", params=[*options])})
    return offered.commands()


def output(*spellings, choices=("table", "json"), default="table"):
    return click.Option(spellings or ["--output", "-o"], type=click.Choice(choices), default=default)


COMMAND_CHANGES = {
    "a flag goes": ([], True),
    "a short form goes": ([output("--output")], True),
    "a short form moves": ([output("--output"), output("--other", "-o")], True),
    "a choice goes": ([output(choices=["table"])], True),
    "a default changes": ([output(default="json")], True),
    "a required flag is added": ([output(), click.Option(["--new"], required=True)], True),
    "a choice is added": ([output(choices=["table", "json", "yaml"])], False),
    "a flag is added": ([output(), click.Option(["--new"])], False),
}


@pytest.mark.parametrize(("options", "breaks"), COMMAND_CHANGES.values(), ids=COMMAND_CHANGES)
def test_command_changes(monkeypatch, options, breaks):
    released, current = command_facts(monkeypatch, output()), command_facts(monkeypatch, *options)
    assert bool(broken(released, current, caller_of)) == breaks


@pytest.mark.parametrize(
    ("current", "fields_break", "content_differs"),
    [
        ({"pods": [{"node": "n1", "new": 1}]}, False, False),
        ({"pods": [{"node": "n2"}]}, False, True),
        ({"pods": [{"node": "n1"}, {"node": "n1"}]}, False, True),
        ({"pods": [{"node": None}]}, True, True),
        ({"pods": [{"node_name": "n1"}]}, True, True),
        ({"pods": []}, True, True),
    ],
)
def test_json_changes(current, fields_break, content_differs):
    released = {"pods": [{"node": "n1"}]}
    assert bool(broken(set(fields(released)), set(fields(current)))) == fields_break
    assert any(differences(released, current)) == content_differs
