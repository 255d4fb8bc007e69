"""Which release of Kubernetes a cluster runs."""

from typing import ClassVar

from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.meta import ClusterScopedObject, Model
from scheduler_core.objects.releases import DEFAULT_RELEASE, Release

NAME = "cluster"


class KubernetesVersionSpec(Model):
    """The `spec` of a KubernetesVersion."""

    version: str = ""
    feature_gates: dict[str, bool] = {}


class KubernetesVersion(ClusterScopedObject):
    """States the cluster's version and feature gates. There is one at most, named "cluster"."""

    api_version: ClassVar[str] = "stowage.dev/v1alpha1"
    kind_id: ClassVar[str] = "KubernetesVersion"

    spec: KubernetesVersionSpec = KubernetesVersionSpec()


def release_of(catalog: Catalog) -> Release:
    stated = catalog.get(KubernetesVersion, NAME)
    if stated is None:
        return DEFAULT_RELEASE
    return Release(int(stated.spec.version.split(".")[1]), tuple(sorted(stated.spec.feature_gates.items())))
