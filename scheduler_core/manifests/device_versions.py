"""Converts the objects of each version of resource.k8s.io to v1, with the API server's defaults.

It works on plain data, so it also checks what the typed form cannot show, such as a field set to false.
"""

from collections.abc import Iterator
from typing import Any

from scheduler_core.manifests.source import Path, Report, dotted, mapping_in
from scheduler_core.objects import devices
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.unmodelled import UnmodelledField

GROUP = "resource.k8s.io"
_NESTED = (f"{GROUP}/v1", f"{GROUP}/v1beta2")
_FLAT = (f"{GROUP}/v1beta1", f"{GROUP}/v1alpha3")
API_VERSIONS = (*_NESTED, *_FLAT)
"""Those of Kubernetes 1.32 and later. Earlier ones describe devices in another way."""

WRITTEN_AS = "stowage.dev/api-version"
"""Annotation of a converted manifest: the apiVersion that its author wrote. Empty if it has no author."""

_LISTS = ("bools", "ints", "strings", "versions")
_MAPPINGS = "nodeAllocatableResourceMappings"
_BESIDE_EXACTLY = ("name", "exactly", "firstAvailable")
_Tree = dict[str, Any]


def convert(manifest: _Tree, model: type[KubeObject], report: Report) -> list[UnmodelledField]:
    """Changes the manifest in place. Returns the fields that are left out as they are not modelled.

    The items of an API server's list name no version, so there the shape alone decides.
    """
    spec, metadata = mapping_in(manifest, "spec"), mapping_in(manifest, "metadata")
    if not report.stored and (version := manifest.get("apiVersion")) in API_VERSIONS[1:]:
        annotations = metadata.get("annotations") or {}
        if isinstance(annotations, dict) and model is not devices.DeviceTaintRule:
            metadata["annotations"] = annotations | {WRITTEN_AS: version}
    if model is devices.ResourceSlice:
        return _convert_slice(spec, report)
    if model is devices.ResourceClaim:
        _convert_claim(spec, ("spec",), manifest.get("apiVersion"), report)
    elif model is devices.ResourceClaimTemplate:
        _convert_claim(mapping_in(spec, "spec"), ("spec", "spec"), manifest.get("apiVersion"), report)
    return []


def written_version(obj: KubeObject) -> str:
    return obj.metadata.annotations.get(WRITTEN_AS, devices.API_VERSION)


def _entries(parent: _Tree, key: str, path: Path) -> Iterator[tuple[Path, _Tree]]:
    for index, each in enumerate(value if isinstance(value := parent.get(key), list) else ()):
        if isinstance(each, dict):
            yield (*path, key, index), each


def _convert_slice(spec: _Tree, report: Report) -> list[UnmodelledField]:
    left_out: dict[str, Path] = {}
    """One place for each name, as most devices of a slice are alike."""
    _check_set_or_absent(spec, ("spec",), report)
    for path, device in _entries(spec, "devices", ("spec",)):
        if isinstance(device.get("basic"), dict):
            device.update(device.pop("basic"))
        _check_set_or_absent(device, path, report)
        capacities, attributes = mapping_in(device, "capacity"), mapping_in(device, "attributes")
        for name, each in capacities.items():
            if isinstance(each, str | int | float):
                capacities[name] = {"value": each}
        for name in [name for name in attributes if any(map(mapping_in(attributes, name).get, _LISTS))]:
            del attributes[name]
            left_out.setdefault(name, (*path, "attributes", name))
        if device.pop(_MAPPINGS, None):
            left_out.setdefault(_MAPPINGS, (*path, _MAPPINGS))
    return [UnmodelledField(dotted(path)) for path in left_out.values()]


def _check_set_or_absent(parent: _Tree, path: Path, report: Report) -> None:
    for name in ("allNodes", "perDeviceNodeSelection"):
        if name in parent and str(parent[name]).lower() == "false":
            report.warn((*path, name), "an API server may refuse false here; leave the field out")


def _convert_claim(spec: _Tree, path: Path, version: object, report: Report) -> None:
    for at, request in _entries(mapping_in(spec, "devices"), "requests", (*path, "devices")):
        flat = {name: each for name, each in request.items() if name not in _BESIDE_EXACTLY}
        if version in _NESTED and request.get("deviceClassName"):
            report.refuse_manifest((*at, "deviceClassName"), f"belongs under `exactly` in {version}")
        elif version in _FLAT and request.get("exactly"):
            message = f"is not in {version}; use {devices.API_VERSION}, or move its fields up to the request"
            report.refuse_manifest((*at, "exactly"), message)
        elif version in _FLAT and not (request.get("deviceClassName") or request.get("firstAvailable")):
            report.refuse_manifest((*at, "deviceClassName"), "is required")
        if request.get("deviceClassName") and not request.get("exactly"):
            for name in flat:
                del request[name]
            request["exactly"] = flat
        for where, each in (
            ((*at, "exactly"), mapping_in(request, "exactly")),
            *_entries(request, "firstAvailable", at),
        ):
            _fill_defaults(each, where, report)


def _fill_defaults(request: _Tree, path: Path, report: Report) -> None:
    for _, toleration in _entries(request, "tolerations", path):
        toleration["operator"] = toleration.get("operator") or "Equal"
    if request.get("count") in (0, "0"):
        del request["count"]
    elif request.get("count") not in (None, "") and request.get("allocationMode") == "All":
        report.refuse_manifest((*path, "count"), "must be left out when allocationMode is All")
