"""Builders of classes, claims and volumes."""

from tests.oracle.scenarios.draft import BETA_REGION, BETA_ZONE, ZONE, ZONES, requirement
from tests.support.builders import resource

STORAGE = "storage.k8s.io/v1"
DRIVER, EBS_DRIVER = "disk.example.com", "ebs.csi.aws.com"


def add_class(draft, name, provisioner, waits=False, **rest):
    mode = {"volumeBindingMode": "WaitForFirstConsumer"} if waits else {}
    return draft.add(resource(STORAGE, "StorageClass", name, provisioner=provisioner, **mode, **rest))


def add_claim(draft, name, namespace, storage_class, size="1Gi", **spec):
    base = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    spec = base | {"storageClassName": storage_class} | spec
    return draft.add(resource("v1", "PersistentVolumeClaim", name, namespace, spec=spec))


def add_volume(draft, name, storage_class, phase, size="1Gi", **spec):
    base = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": size},
        "storageClassName": storage_class,
    }
    spec = base | {"csi": {"driver": DRIVER, "volumeHandle": name}} | spec
    return draft.add(resource("v1", "PersistentVolume", name, spec=spec, status={"phase": phase}))


def affinity(*terms):
    return {"required": {"nodeSelectorTerms": list(terms)}}


def zone_affinity(draft):
    term = {"matchExpressions": [requirement(ZONE, "In", *draft.some(ZONES, 1, 3))]}
    if draft.sometimes("in-tree", 0.5):
        beta = [
            requirement(BETA_ZONE, "In", *draft.some(ZONES, 1, 3)),
            requirement(BETA_REGION, "In", "west"),
        ]
        return affinity({"matchExpressions": draft.some(beta, 1, 2)})
    if draft.sometimes("odd-claims", 0.2):
        by_name = {
            "matchFields": [requirement("metadata.name", draft.choice(["In", "NotIn"]), draft.node_name())]
        }
        return affinity(by_name | draft.choice([{}, term]))
    return affinity(term)
