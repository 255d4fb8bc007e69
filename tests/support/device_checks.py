"""Small clusters with devices, and what must always hold of their claims."""

from collections import Counter

from scheduler_core.objects.device_claims import claims_of
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.pod import Pod, occupied_node
from tests.support.builders import node, resource
from tests.support.devices import claim_template, device_class, gpu_slice


def version(name, **gates):
    spec = {"version": name, "featureGates": gates}
    return resource("stowage.dev/v1alpha1", "KubernetesVersion", "cluster", spec=spec)


def gpu_nodes(provides=None, **gpus):
    """A class, the template "gpu", and nodes of 8 cpu with these numbers of devices."""
    backing = {"extendedResourceName": provides} if provides else {}
    nodes = [node(name, "8", "64Gi") for name in gpus]
    slices = [gpu_slice(name, count) for name, count in gpus.items() if count]
    return [device_class(**backing), claim_template(), *nodes, *slices]


def check_claims(state):
    catalog, claims = state.catalog, state.catalog.all(ResourceClaim)
    held = Counter(each.id for claim in claims for each in claim.devices)
    assert max(held.values(), default=1) == 1, held
    for claim in claims:
        assert bool(claim.devices) == bool(claim.status.reserved_for), claim
        for consumer in claim.status.reserved_for:
            pod = catalog.get(Pod, f"{claim.namespace}/{consumer.name}")
            assert occupied_node(pod), claim
            assert consumer.uid in (pod.metadata.uid, pod.name)  # A test's manifests give the name.
            reach = claim.status.allocation.node_selector
            assert reach is None or state.nodes.matching(reach)[state.nodes.row_of[pod.spec.node_name]]
        if owner := claim.metadata.controller:
            assert catalog.get(Pod, f"{claim.namespace}/{owner.name}"), claim
    for pod in catalog.all(Pod):
        for claim in claims_of(catalog, pod) if occupied_node(pod) else ():
            assert pod.name in [each.name for each in claim.status.reserved_for], (pod.key, claim)
