"""Merging, immutable fields and optional admission plugins, compared with a real API server and kubectl."""

import json
import subprocess
import time
from copy import deepcopy
from itertools import pairwise
from random import Random

import msgspec
import pytest

from api.changes import merge_patch
from scheduler_core.manifests.template_hashes import canonical
from scheduler_core.objects.apply_record import as_tree
from scheduler_core.objects.errors import InputError
from scheduler_core.objects.policy import PriorityClass
from scheduler_core.objects.workloads import Deployment
from tests.controllers.sandbox import Sandbox
from tests.controllers.updates import ADMISSIONS, UPDATES
from tests.oracle.controlplane import ApiError, ControlPlane, object_path
from tests.support.builders import deployment, listing, pod, priority_class, resource

pytestmark = pytest.mark.tools

TEMPLATE = ("spec", "template")
POD = (*TEMPLATE, "spec")
MAIN = (*POD, "containers", 0)
NOTES = (*TEMPLATE, "metadata", "annotations")
TOLERATION = {"key": "k", "operator": "Exists"}
WRITTEN = {
    ("spec", "replicas"): [2, 3],
    ("spec", "paused"): [True, False],
    ("spec", "strategy"): [{}, {"rollingUpdate": {"maxSurge": 3}}, {"rollingUpdate": {"maxUnavailable": 2}}],
    NOTES: [{}, None, {"checksum": "a"}, {"checksum": "b"}],
    (*POD, "nodeSelector"): [{}, {"disk": "ssd"}],
    (*POD, "tolerations"): [[], [TOLERATION]],
    (*MAIN, "env"): [
        [{"name": "A", "value": "1"}],
        [{"name": "A", "value": "1"}, {"name": "SET", "value": "1"}],
    ],
    (*MAIN, "resources", "limits"): [{"cpu": "2"}, {"memory": "2Gi"}],
    (*MAIN, "ports"): [[{"containerPort": 80}]],
    (*MAIN, "imagePullPolicy"): ["IfNotPresent", "Always"],
}
BY_OTHERS = {
    ("spec", "replicas"): 7,
    ("spec", "paused"): True,
    ("spec", "strategy", "rollingUpdate", "maxSurge"): 5,
    (*NOTES, "kubectl.kubernetes.io/restartedAt"): "2026-01-01T00:00:00Z",
    (*POD, "nodeSelector", "pool"): "blue",
    (*POD, "tolerations"): [{"key": "other", "operator": "Exists"}],
    (*POD, "containers", 1): {"name": "debug", "image": "debug:1"},
    (*MAIN, "env", 9): {"name": "SET", "value": "1"},
    (*MAIN, "resources", "limits", "memory"): "3Gi",
    (*MAIN, "image"): "app:hotfix",
}


class Plane(ControlPlane):
    admission_plugins = ("PodNodeSelector", "PodTolerationRestriction", "ExtendedResourceToleration")


@pytest.fixture(scope="module")
def plane():
    with Plane() as running:
        yield running


def apply(plane, manifests, *flags):
    command = plane.kubectl_command("apply", "--validate=false", "--filename=-", *flags)
    return subprocess.run(command, input=json.dumps(listing(*manifests)), text=True, capture_output=True)


def served(client, manifest):
    return json.loads(client.text("GET", object_path(manifest)))


def put(document, path, value):
    for step, following in pairwise(path):
        blank = [] if isinstance(following, int) else {}
        document = document[step] if isinstance(step, int) else document.setdefault(step, blank)
    if not isinstance(path[-1], int):
        document[path[-1]] = deepcopy(value)
    elif value not in document:
        document.append(value)


def versions(name, random):
    """Two manifests of one Deployment, which differ in at most two fields."""
    first = {path: random.choice(values) for path, values in WRITTEN.items() if random.random() < 0.4}
    second = dict(first)
    for path in random.sample(list(WRITTEN), random.choice([0, 1, 1, 2])):
        if second.pop(path, ...) is ... or random.random() < 0.3:
            second[path] = random.choice(WRITTEN[path])
    for fields in (first, second):
        manifest = deployment(name, 1)
        del manifest["spec"]["replicas"]
        for path, value in fields.items():
            put(manifest, path, value)
        yield manifest


def outline(workload):
    spec = as_tree(canonical(msgspec.to_builtins(workload.spec)))
    limits = {"maxSurge": "25%", "maxUnavailable": "25%"} | spec.pop("strategy", {}).get("rollingUpdate", {})
    return spec, limits


def wrongly_merged(client, apply_all, prefix, count):
    random = Random(prefix)
    pairs = [tuple(versions(f"{prefix}-{number}", random)) for number in range(count)]
    apply_all([first for first, _ in pairs])
    for first, _ in pairs:
        live = served(client, first)
        for path in random.sample(list(BY_OTHERS), random.choice([0, 1, 2, 3])):
            put(live, path, BY_OTHERS[path])
        client.call("PUT", object_path(live) + "?fieldManager=other", live)
    dumps = [served(client, first) for first, _ in pairs]
    apply_all([second for _, second in pairs])
    for (first, second), before in zip(pairs, dumps, strict=True):
        after, sandbox = served(client, second), Sandbox(before)
        old = sandbox.only(Deployment)
        sandbox.apply(second)
        ours, real = sandbox.only(Deployment), Sandbox(after).only(Deployment)
        same_template = before["spec"]["template"] == after["spec"]["template"]
        if (outline(ours), ours.template_hash == old.template_hash) != (outline(real), same_template):
            yield first, before, second, after, ours


@pytest.mark.parametrize("flags", [(), ("--server-side", "--force-conflicts")], ids=["client", "server"])
def test_manifests_merge_as_kubectl_merges_them(plane, flags):
    def apply_all(manifests):
        done = apply(plane, manifests, *flags)
        assert not done.returncode, done.stderr

    assert not list(wrongly_merged(plane.client(), apply_all, "server" if flags else "client", 60))


def test_the_api_server_refuses_the_same_updates(plane):
    client, firsts, seconds = plane.client(), [], []
    for number, (manifest, change, _) in enumerate(UPDATES):
        firsts.append(merge_patch(manifest, {"metadata": {"name": f"update-{number}"}}))
        seconds.append(merge_patch(firsts[-1], change))
    assert not apply(plane, firsts).stderr
    dumps = [served(client, each) for each in firsts]
    accepted = {line.split()[0].partition("/")[2] for line in apply(plane, seconds).stdout.splitlines()}
    for dump, second, (_, change, field) in zip(dumps, seconds, UPDATES, strict=True):
        assert (dump["metadata"]["name"] in accepted) == (field is None), change
        if field is None:
            Sandbox(dump).apply(second)
        else:
            with pytest.raises(InputError, match=f"{field}: is immutable"):
                Sandbox(dump).apply(second)


@pytest.mark.parametrize("number", range(len(ADMISSIONS)))
def test_optional_plugins_admit_as_the_real_ones(plane, number):
    annotations, spec, expected = ADMISSIONS[number]
    client, name = plane.client(), f"admission-{number}"
    client.create(resource("v1", "Namespace", name, annotations=annotations))
    if isinstance(expected, str):
        with pytest.raises(ApiError):
            client.create(pod("p", name, **spec))
    else:
        real = client.create(pod("p", name, **spec))["spec"]
        assert (real.get("nodeSelector", {}), {each.get("key") for each in real["tolerations"]}) == expected


def test_the_api_server_has_the_same_rules_for_priority_classes(plane):
    client, default = plane.client(), {"globalDefault": True}
    system = client.get(priority_class("system-node-critical", 0))
    sandbox = Sandbox(system)

    def refuses(action, *arguments):
        try:
            action(*arguments)
        except (ApiError, InputError):
            return True
        return False

    def create_or_update(manifest):
        if refuses(client.get, manifest):
            client.create(manifest)
        else:
            client.patch(manifest, manifest)
        time.sleep(0.3)  # Admission reads the classes from an informer.

    steps = [
        (priority_class("first", 5, **default), False),
        (priority_class("second", 1, **default), True),
        (priority_class("second", 1), False),
        (priority_class("second", 1, **default), True),
        (priority_class("first", 5, description="edited", **default), False),
        (priority_class("first", 5, globalDefault=False), False),
        (priority_class("second", 1, **default), False),
        (priority_class("second", 1, globalDefault=False), False),
    ]
    for manifest, refused in steps:
        assert (refuses(create_or_update, manifest), refuses(sandbox.apply, manifest)) == (refused, refused)
    assert refuses(client.call, "DELETE", object_path(system))
    assert refuses(sandbox.delete, sandbox.catalog.get(PriorityClass, "system-node-critical"))
