"""Declarations of other projects' kinds. The built-in ones are the YAML files in this folder."""

from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import yaml

from scheduler_core.manifests.declarations import trimming
from scheduler_core.manifests.declarations.expressions import EVERY, follow
from scheduler_core.manifests.declarations.model import DeclarationSpec
from scheduler_core.manifests.declarations.reads import FieldRead, reads_of
from scheduler_core.manifests.schema import shape_of
from scheduler_core.objects.cluster_version import KubernetesVersion
from scheduler_core.objects.custom import (
    CLUSTER_QUOTAS,
    CustomResource,
    KindDeclaration,
    UnlistedKind,
    named_kind,
)
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.selectors import LabelSelector

_BUILT_IN = "built-in"
_YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Declaration(NamedTuple):
    """A declaration that has been checked, with the fields that it reads."""

    spec: DeclarationSpec
    reads: list[FieldRead]
    signature: str
    """Two declarations that have the same one keep the same fields."""

    def lacking(self, resource: CustomResource) -> str:
        """A field that is read here but was dropped, as the object was read without this declaration."""
        kind, read_by = resource.original.kind, resource.spec.read_by
        if read_by == self.signature or (read_by and kind != self.spec.kind_id):
            return ""
        kept = {each.path for each in _reads_on(kind, built_in())} if read_by == _BUILT_IN else set()
        for each in self.reads:
            covered = each.path in kept or (not read_by and each.path and trimming.is_guessed(each.path[-1]))
            if each.kind == kind and not covered and not _has(resource.spec.fields, each):
                return ".".join(each.path)
        return ""


def _has(fields: dict[str, Any], read: FieldRead) -> bool:
    return any(True for _ in follow(fields, read.path, fields.get))


def parsed(declaration: KindDeclaration) -> Declaration:
    """Raises ValueError, which names the field at fault."""
    return _parsed(msgspec.json.encode(declaration.spec))


@lru_cache(maxsize=256)
def _parsed(json: bytes) -> Declaration:
    spec = msgspec.json.decode(json, type=DeclarationSpec)
    reads = reads_of(spec)
    return Declaration(spec, reads, sha256(repr(reads).encode()).hexdigest()[:16])


@cache
def built_in() -> dict[str, Declaration]:
    """By kind, such as Rollout.argoproj.io."""
    names = sorted(Path(__file__).parent.glob("*.yaml"))
    documents = (yaml.load(each.read_bytes(), _YAML_LOADER) for each in names)
    written = (each["spec"] for document in documents for each in document.get("items", [document]))
    specs = msgspec.convert(list(written), list[DeclarationSpec])
    return {spec.kind_id: Declaration(spec, reads_of(spec), _BUILT_IN) for spec in specs}


@cache
def served_kinds() -> list[type[KubeObject]]:
    """What to list from an API server, in dependency order: also each declared kind whose fields are read."""
    needed = (each.spec for kind, each in built_in().items() if _reads_on(kind, built_in()))
    unserved = (CustomResource, KindDeclaration, KubernetesVersion, UnlistedKind)
    own = (each for each in KINDS.values() if each not in unserved)
    return [*(named_kind(each.api_version, each.kind) for each in needed), *own]


def with_built_in(own: Iterable[KindDeclaration]) -> Mapping[str, Declaration]:
    """Every declaration by its kind. A user's own takes the place of a built-in one."""
    given = {each.spec.kind_id: each for each in map(parsed, own)}
    return built_in() | given if given else built_in()


def kept_fields(kind: str, manifest: dict[str, Any], known: Mapping[str, Declaration]) -> dict[str, Any]:
    """What is stored of a custom resource's `spec` and `status`."""
    if kind in CLUSTER_QUOTAS:
        selection = [
            FieldRead(kind, ("spec", "selector", "labels"), shape_of(LabelSelector)),
            FieldRead(kind, ("spec", "selector", "annotations"), "presence"),
            FieldRead(kind, ("status", "namespaces", EVERY, "namespace"), "scalar"),
        ]
        return trimming.trimmed(manifest, selection) or {}
    if kind not in known:
        return trimming.guessed({"spec": manifest.get("spec")}) or {}
    reads = [each for each in _reads_on(kind, known) if each.path[:1] in (("spec",), ("status",))]
    return trimming.trimmed(manifest, reads) or {}


def _reads_on(kind: str, known: Mapping[str, Declaration]) -> list[FieldRead]:
    return [read for each in known.values() for read in each.reads if read.kind == kind]
