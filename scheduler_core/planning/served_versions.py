"""Whether the cluster's API server serves the versions in which a question's device manifests are written."""

from collections.abc import Iterable, Iterator

from scheduler_core.manifests.device_versions import GROUP, written_version
from scheduler_core.objects.devices import DEVICE_KINDS
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.releases import Release
from scheduler_core.objects.unknowns import Unknown


def preferred_version(release: Release) -> str:
    """The version of resource.k8s.io to tell a user to write."""
    return "v1" if release.has("ResourceAPIIsStable") else "v1beta1"


def unserved_manifests(release: Release, manifests: Iterable[KubeObject]) -> Iterator[Unknown]:
    """A beta version that exists counts as served, as a dump does not show which are turned on."""
    is_stable = release.has("ResourceAPIIsStable")
    exists = {"v1": is_stable, "v1beta2": release.has("ResourceAPIHasBeta2"), "v1alpha3": not is_stable}
    for obj in manifests if release.has("DynamicResourceAllocation") else ():
        if type(obj) in DEVICE_KINDS and not obj.metadata.uid:
            version = written_version(obj)
            if not exists.get(version.removeprefix(f"{GROUP}/"), True):
                better = f"{GROUP}/{preferred_version(release)}"
                message = f"Kubernetes {release} does not serve it as {version}; write it as {better}"
                yield Unknown("unmodelled-kind", str(obj.ref), message)
