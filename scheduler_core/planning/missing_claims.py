"""Describing the claims, templates and classes that a pod names, and that do not exist."""

from collections.abc import Iterator
from datetime import UTC, datetime

from scheduler_core.controllers import resource_claims
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.manifests.schema import did_you_mean
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.device_claims import (
    missing_claims,
    missing_classes,
)
from scheduler_core.objects.devices import (
    DeviceClass,
)
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.question import some

_MAX_COMPARED = 500
_ANY_TIME = datetime.min.replace(tzinfo=UTC)


def names_of(catalog: Catalog, kind: type[KubeObject], namespace: str | None = None) -> list[str]:
    """What a pod or a request could name. A claim that was made for one pod is not among them."""
    objects = (each for each in catalog.all(kind, namespace) if not each.metadata.controller or not namespace)
    return [each.name for each in objects][:_MAX_COMPARED]


def missing_in_words(catalog: Catalog, pod: Pod) -> Iterator[str]:
    """One clause for each thing that is missing. kube-scheduler names only the first, and no template."""
    for each in missing_claims(catalog, pod):
        if each.named:
            why = resource_claims.make_claims(CatalogTransaction(catalog, _ANY_TIME), pod)
            yield f"no claim has been made for it from {each.label}" + (f": {why}" if why else " yet")
            continue
        hint = did_you_mean(each.name, names_of(catalog, each.kind, pod.namespace))
        others = [other.namespace for other in catalog.all(each.kind) if other.name == each.name]
        elsewhere = f", only in {some(others)}" if others else ""
        yield f"{each.kind.kind} {each.name} does not exist in namespace {pod.namespace}{elsewhere or hint}"
    for name in missing_classes(catalog, pod):
        classes = names_of(catalog, DeviceClass)
        hint = did_you_mean(name, classes) or f" (the cluster has {some(classes) or 'none'})"
        yield f"DeviceClass {name} does not exist{hint}"
