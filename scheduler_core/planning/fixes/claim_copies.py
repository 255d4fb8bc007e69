"""Changing what a pod claims. The spec of a claim or a template cannot change, so it gets an edited copy."""

import json
import shlex
from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from scheduler_core.controllers import naming
from scheduler_core.manifests import read_manifests
from scheduler_core.manifests.device_versions import WRITTEN_AS
from scheduler_core.objects.caching import cached_property
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.cluster_version import release_of
from scheduler_core.objects.devices import ResourceClaim, ResourceClaimTemplate
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.kinds import to_manifest
from scheduler_core.planning.answer import ClaimPatch
from scheduler_core.planning.fixes.patches import difference
from scheduler_core.planning.question import Manifest, OneManifest, refusal, to_json
from scheduler_core.planning.scenarios.model import Step
from scheduler_core.planning.served_versions import preferred_version

Claimed = ResourceClaim | ResourceClaimTemplate

_KEPT_OF_NAME = 57


@dataclass(frozen=True)
class ClaimChange:
    """One change to what an entry of a pod's `resourceClaims` asks for."""

    entry: str
    original: Claimed = field(compare=False)
    change: Callable[[Manifest], object] = field(compare=False)
    """Changes the `devices` of its spec in place. It goes by names, so changes can come in any order."""


class ClaimCopy:
    """A claim or a template with all of a fix's changes to it, under a new name."""

    def __init__(self, changes: list[ClaimChange]) -> None:
        self.entry, self.original = changes[0].entry, changes[0].original
        self._before = {"spec": to_json(to_manifest(self.original)).get("spec", {})}
        self._after = deepcopy(self._before)
        spec = self._after["spec"]
        devices = (
            spec if isinstance(self.original, ResourceClaim) else spec.setdefault("spec", {})
        ).setdefault("devices", {})
        try:
            for each in changes:
                each.change(devices)
        except (LookupError, ValueError):
            raise refusal("", f"{self.original.ref} is not what the pod's claim was made from") from None
        # Fixes that differ get different names, so that one can be made after another.
        seed = json.dumps([self._after, self.original.metadata.uid], sort_keys=True)
        self.name = f"{self.original.name[:_KEPT_OF_NAME].rstrip('.-')}-{naming.suffix(seed)}"

    @cached_property
    def _metadata(self) -> dict[str, Any]:
        labels = self.original.metadata.labels
        return {"name": self.name, "namespace": self.original.namespace} | (
            {"labels": labels} if labels else {}
        )

    def step(self) -> Step:
        """Creates it. Raises InputError if an API server would refuse it."""
        head = {"apiVersion": self.original.api_version, "kind": self.original.kind}
        metadata = self._metadata | {"annotations": {WRITTEN_AS: ""}}
        bundle = read_manifests([head | {"metadata": metadata} | self._after], "")
        return Step(apply=OneManifest.of(*bundle.objects))

    def rewrite(self, manifest: Manifest) -> None:
        point_at(self.entry, type(self.original), self.name, manifest)

    def in_words(self) -> str:
        return f"{self.name}, a copy of {self.original.kind} {self.original.name}"

    def as_patch(self) -> ClaimPatch:
        return ClaimPatch(str(self.original.ref), self.name, list(difference(self._before, self._after)))

    def command(self, cluster: Catalog) -> str:
        """It starts from the real object, as that has the driver's `config`, which Stowage never stores."""
        patch = self.as_patch().patch
        version = preferred_version(release_of(cluster))
        if version != "v1":
            patch = [each | {"path": each["path"].replace("/exactly", "")} for each in patch]
        patch = [{"op": "replace", "path": "/metadata", "value": self._metadata}, *patch]
        plural = f"{self.original.kind.lower()}s.{version}.resource.k8s.io"
        commands = (
            ["get", plural, self.original.name, "-n", self.original.namespace, "-o", "json"],
            ["patch", "--local", "-f", "-", "--type", "json", "-p", json.dumps(patch), "-o", "json"],
            ["create", "-f", "-"],
        )
        return " | ".join(shlex.join(["kubectl", *each]) for each in commands)


def copies_with(changes: Iterable[ClaimChange]) -> list[ClaimCopy]:
    return [ClaimCopy(each) for each in grouped((each.entry, each) for each in changes).values()]


def point_at(entry_name: str, kind: type[Claimed], name: str, manifest: Manifest) -> None:
    """Has an entry of a pod's `resourceClaims` name another claim or template."""
    entry = next((e for e in manifest["spec"].get("resourceClaims", ()) if e["name"] == entry_name), None)
    if entry is None:
        raise refusal("", f"the manifest has no claim {entry_name}")
    fields = ["resourceClaimName", "resourceClaimTemplateName"]
    own, other = fields if kind is ResourceClaim else fields[::-1]
    entry[own] = name
    entry.pop(other, None)
    # A stored pod's status would lead back to the claim that was made for it.
    if statuses := manifest.get("status", {}).get("resourceClaimStatuses"):
        statuses[:] = (each for each in statuses if each["name"] != entry_name)
