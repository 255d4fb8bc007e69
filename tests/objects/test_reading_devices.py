"""Reading the kinds of Dynamic Resource Allocation, in each version that a cluster may serve."""

import io
import json
import tarfile

import pytest
from msgspec import Raw

from scheduler_core import controllers
from scheduler_core.manifests import read_bytes, read_manifests
from scheduler_core.manifests.building import read_served
from scheduler_core.manifests.dump_command import dump_command
from scheduler_core.objects.cluster_version import KubernetesVersionSpec
from scheduler_core.objects.devices import ResourceClaim, ResourceSlice
from scheduler_core.objects.errors import InputError
from scheduler_core.objects.kinds import to_manifest
from scheduler_core.objects.unmodelled import unmodelled_in
from tests.support.asking import NOW
from tests.support.builders import deployment, listing, pod, resource
from tests.support.device_manifests import CASES, GATES, at_version, flat
from tests.support.devices import (
    DRIVER,
    allocated,
    claim,
    claim_template,
    claims,
    device_class,
    first_available,
    gpu,
    gpu_slice,
    request,
)

CONFIG = [{"opaque": {"driver": DRIVER, "parameters": {"token": "hunter2"}}}]


def read(manifest):
    bundle = read_manifests([manifest], "test")
    assert bundle.warnings == []
    return bundle.objects[0]


def dumped(manifest):
    return manifest | {"metadata": manifest["metadata"] | {"uid": "from-a-cluster"}}


def basic(device):
    return {"name": device["name"], "basic": {key: each for key, each in device.items() if key != "name"}}


@pytest.mark.parametrize(("manifest", "field"), CASES.values(), ids=CASES)
def test_a_manifest_is_refused_where_an_api_server_refuses_it(manifest, field):
    def load():
        bundle = read_manifests([resource("v1", "Namespace", "default"), manifest], "test")
        return controllers.load(bundle, now=NOW, asked=KubernetesVersionSpec(feature_gates=GATES))[1]

    if field is None:
        assert load() == []
    else:
        with pytest.raises(InputError) as refusal:
            load()
        assert field in refusal.value.problems[0].field


@pytest.mark.parametrize("version", ["v1beta1", "v1alpha3"])
@pytest.mark.parametrize("form", [dict, dumped])
def test_older_versions_read_as_v1_does(version, form):
    device = gpu(0, taints=[{"key": "hot", "effect": "NoSchedule", "timeAdded": "2026-01-01T00:00:00Z"}])
    old = basic(device | {"capacity": {"memory": "40Gi"}} if version == "v1alpha3" else device)
    either = first_available("nic", request("big"), request("small", count=2))
    for older, newer in (
        (gpu_slice("a", [old]), gpu_slice("a", [device])),
        (
            claim("c", flat(count=2, adminAccess=True), either),
            claim("c", request(count=2, adminAccess=True), either),
        ),
        (claim_template("t", flat(where="true")), claim_template("t", where="true")),
    ):
        assert read(form(at_version(version, older))).spec == read(form(newer)).spec


def test_the_items_of_a_servers_list_are_converted_though_they_name_no_version():
    for kind, older, newer in (
        (ResourceSlice, gpu_slice("a", [basic(gpu(0))]), gpu_slice("a")),
        (ResourceClaim, claim("c", flat()), claim("c")),
    ):
        item = {key: each for key, each in dumped(older).items() if key not in ("apiVersion", "kind")}
        assert read_served(kind, Raw(json.dumps(item)), b"") == read(dumped(newer))


def test_a_manifest_gets_the_defaults_that_a_dump_shows():
    stored = claim("c", allocationMode="ExactCount", tolerations=[{"key": "hot", "operator": "Equal"}])
    assert read(claim("c", count=0, tolerations=[{"key": "hot"}])).spec == read(dumped(stored)).spec


def test_a_version_from_before_1_32_is_skipped_with_a_warning():
    old = resource("resource.k8s.io/v1alpha2", "ResourceClaim", "c", spec={"resourceClassName": "gpu"})
    bundle = read_manifests([dumped(old)], "test")
    assert (bundle.objects, "v1alpha2 is not read" in bundle.warnings[0]) == ([], True)


def test_no_configuration_or_data_of_a_driver_is_kept():
    held, template = allocated(claim("c"), "a"), claim_template()
    held["spec"]["devices"]["config"] = held["status"]["allocation"]["devices"]["config"] = CONFIG
    held["status"]["devices"] = [{"driver": DRIVER, "pool": "a", "device": "gpu-0", "data": CONFIG}]
    template["spec"]["spec"]["devices"]["config"] = CONFIG
    template["spec"]["metadata"] = {"annotations": {"example.com/token": "hunter2"}}
    for manifest in (held, template, device_class(config=CONFIG)):
        for form in (dict, dumped):
            assert "hunter2" not in json.dumps(to_manifest(read(form(manifest))))


@pytest.mark.parametrize("form", [dict, dumped])
def test_fields_that_are_not_modelled_leave_a_mark(form):
    mappings = {"cpu": {"allocationMultiplier": "1"}}
    device = gpu(0, attributes={"numa": {"ints": [0, 1]}}, nodeAllocatableResourceMappings=mappings)
    marked = read(form(gpu_slice("a", [device])))
    assert marked.spec == read(gpu_slice("a")).spec
    assert [each.path for each in unmodelled_in(marked)] == [
        "spec.devices[0].attributes.numa",
        "spec.devices[0].nodeAllocatableResourceMappings",
    ]
    group = resource("scheduling.k8s.io/v1alpha2", "PodGroup", "g", spec=claims())
    [marked] = read_manifests([form(group)], "test").objects
    assert [each.path for each in unmodelled_in(marked)] == ["spec.resourceClaims"]


def test_a_stored_claim_from_a_newer_release_is_kept_and_marked():
    marked = read(dumped(claim("c", allocationMode="UpTo", derivedAttributes=[{"name": "numa"}])))
    assert {each.path.rpartition(".")[2] for each in unmodelled_in(marked)} == {
        "allocationMode",
        "derivedAttributes",
    }


def test_a_misspelt_field_gets_a_hint():
    [warning] = read_manifests([claim("c", selector=[])], "test").warnings
    assert "did you mean selectors?" in warning


def using(manifest, spec, name):
    spec["containers"][0]["resources"]["claims"] = [{"name": name}]
    return manifest


@pytest.mark.parametrize(
    ("entries", "used", "fault"),
    [
        (claims()["resourceClaims"], "gpu", None),
        (claims()["resourceClaims"], "gpus", "must be an entry of the pod's resourceClaims"),
        (claims()["resourceClaims"] * 2, "gpu", "no other entry has"),
        ([{"name": "gpu"}], "gpu", "needs either resourceClaimName or resourceClaimTemplateName"),
        ([{"name": "gpu", "resourceClaimName": "My GPU"}], "gpu", "must give a valid name"),
    ],
)
def test_a_pod_with_faulty_references_still_loads_but_is_no_yes(entries, used, fault):
    bare, workload = pod("p", resourceClaims=entries), deployment("d", 1, resourceClaims=entries)
    for manifest in (
        using(bare, bare["spec"], used),
        using(workload, workload["spec"]["template"]["spec"], used),
    ):
        bundle = read_manifests([manifest], "test")
        assert len(bundle.objects) == 1
        assert [fault in each.message for each in bundle.unknowns] == [True] * bool(fault)


def test_the_dump_command_asks_for_the_device_kinds_only_where_they_are_served():
    always, _, if_served = dump_command().partition("$(")
    assert "resourceslices" in if_served
    assert "resourceslices" not in always


def test_a_must_gather_gives_its_device_objects():
    files = {
        "core/nodes/a.yaml": dumped(resource("v1", "Node", "a")),
        "resource.k8s.io/resourceslices.yaml": listing(dumped(gpu_slice("a"))),
    }
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, document in files.items():
            member, text = tarfile.TarInfo(f"gather/cluster-scoped-resources/{name}"), json.dumps(document)
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    assert [each.kind for each in read_bytes(archive.getvalue(), "gather.tar").objects] == [
        "Node",
        "ResourceSlice",
    ]
