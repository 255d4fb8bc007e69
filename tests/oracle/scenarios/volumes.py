"""A pod's volumes: bound claims, claims gone wrong, inline disks and attach limits."""

from tests.oracle.scenarios import delayed
from tests.oracle.scenarios.draft import BETA_REGION, BETA_ZONE, REGION, ZONE, ZONES, is_pending
from tests.oracle.scenarios.storage import (
    DRIVER,
    EBS_DRIVER,
    STORAGE,
    add_claim,
    add_class,
    add_volume,
    zone_affinity,
)
from tests.support.builders import resource

MIGRATED = {
    "kubernetes.io/aws-ebs": EBS_DRIVER,
    "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
    "kubernetes.io/azure-disk": "disk.csi.azure.com",
    "kubernetes.io/azure-file": "file.csi.azure.com",
    "kubernetes.io/cinder": "cinder.csi.openstack.org",
    "kubernetes.io/portworx-volume": "pxd.portworx.com",
    "kubernetes.io/vsphere-volume": "csi.vsphere.vmware.com",
}
FINALIZER = ["example.com/hold"]


def add_fixtures(draft):
    if not draft.has("volumes") and not draft.has("disks"):
        return
    add_class(draft, "now", DRIVER)
    add_class(draft, "local", "kubernetes.io/no-provisioner", waits=True)
    for node in draft.all("Node"):
        if draft.chance(0.75):
            add_csi_node(draft, node["metadata"]["name"])
    if draft.has("delayed"):
        delayed.add_fixtures(draft)


def add_csi_node(draft, name):
    names = [DRIVER, *(draft.some(MIGRATED.values(), 3, len(MIGRATED)) if draft.has("disks") else [])]
    drivers = [
        {"name": each, "nodeID": name}
        | draft.some_fields({"allocatable": {"count": draft.randint(0, 5 if each == DRIVER else 2)}}, 0.9)
        for each in names
    ]
    migrated = {"storage.alpha.kubernetes.io/migrated-plugins": ",".join(draft.some(MIGRATED, 1, 4))}
    annotations = migrated if draft.sometimes("disks", 0.6) else None
    draft.add(resource(STORAGE, "CSINode", name, annotations=annotations, spec={"drivers": drivers}))


def shape_pod(draft, pod):
    pending, sources = is_pending(pod), []
    if draft.sometimes("volumes", 0.9 if pending else 0.3):
        sources += [claim_source(draft, pod, index) for index in range(draft.choice([1, 1, 2, 3]))]
    if draft.sometimes("disks", 0.5 if draft.has("volumes") else 0.8):
        sources += [disk(draft) for _ in range(draft.randint(1, 2))]
    if sources:
        pod["spec"]["volumes"] = [{"name": f"v{index}", **source} for index, source in enumerate(sources)]


def disk(draft):
    number, shared = draft.choice("1234"), {"readOnly": draft.chance(0.5)}
    monitors = draft.some(["mon-a:6789", "mon-b:6789", "mon-c:6789"], 1, 2)
    pool = draft.choice([{}, {"pool": "rbd"}, {"pool": "fast"}])
    target = {"targetPortal": f"portal-{draft.choice('ab')}:3260", "lun": draft.randint(0, 1)}
    return draft.choice(
        [
            {"gcePersistentDisk": {"pdName": f"pd-{number}", **shared}},
            {"awsElasticBlockStore": {"volumeID": f"{draft.choice(['', 'aws://a/'])}vol-{number}", **shared}},
            {"rbd": {"monitors": monitors, "image": f"image-{draft.choice('12')}", **pool, **shared}},
            {"iscsi": {"iqn": f"iqn.2001-04.com.example:disk{number}", **target, **shared}},
            draft.choice([{"csi": {"driver": DRIVER}}, {"emptyDir": {}}]),
            in_tree_source(draft),
            in_tree_source(draft),
        ]
    )


def in_tree_source(draft):
    """A source that suits a pod and a PersistentVolume alike. Some count under a CSI driver's limit."""
    number = draft.randint(1, 6)
    sources = {
        "awsElasticBlockStore": {"volumeID": f"vol-{number}"},
        "gcePersistentDisk": {"pdName": f"pd-{number}"},
        "azureDisk": {"diskName": "data", "diskURI": f"/subscriptions/s/disks/{number}", "kind": "Managed"},
        "azureFile": {"secretName": "account", "shareName": f"share-{number}"},
        "cinder": {"volumeID": f"cinder-{number}"},
        "portworxVolume": {"volumeID": f"px-{number}"},
        "vsphereVolume": {"volumePath": f"[store] disks/{number}.vmdk"},
        "nfs": {"server": "files", "path": "/"},
    }
    return dict([draft.choice(list(sources.items()))])


def claim_source(draft, pod, index):
    name, namespace = f"{pod['metadata']['name']}-v{index}", pod["metadata"]["namespace"]
    if draft.sometimes("odd-claims", 0.12):
        return ephemeral_source(draft, pod, name)
    bound = [claim for claim in draft.all("PersistentVolumeClaim", namespace) if "status" in claim]
    if bound and draft.chance(0.15 if is_pending(pod) else 0.05):
        name = draft.choice(bound)["metadata"]["name"]
    elif draft.has("delayed") and draft.chance(0.8 if is_pending(pod) else 0.1):
        delayed.add_waiting_claim(draft, name, namespace)
    elif draft.chance(0.25 if draft.has("odd-claims") else 0.08 * is_pending(pod)):
        add_troubled_claim(draft, name, namespace)
    else:
        add_bound_claim(draft, name, namespace)
    return {"persistentVolumeClaim": {"claimName": name}}


def ephemeral_source(draft, pod, claim_name):
    metadata = pod["metadata"]
    claim, _ = add_bound_claim(draft, claim_name, metadata["namespace"])
    # A running pod that does not own its claim would fail every other pod on the nodes scanned first.
    if not is_pending(pod) or metadata["name"].startswith("nominee") or draft.chance(0.8):
        metadata["uid"] = f"uid-{metadata['name']}"
        owner = {"apiVersion": "v1", "kind": "Pod", "name": metadata["name"], "uid": metadata["uid"]}
        claim["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    template = {field: value for field, value in claim["spec"].items() if field != "volumeName"}
    return {"ephemeral": {"volumeClaimTemplate": {"spec": template}}}


def add_bound_claim(draft, name, namespace):
    modes = [draft.weighted({"ReadWriteOnce": 2, "ReadWriteOncePod": 1})]
    claim = add_claim(draft, name, namespace, "now", accessModes=modes, volumeName=name)
    claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    claim["status"] = {"phase": "Bound"}
    volume = add_volume(
        draft, name, "now", "Bound", accessModes=modes, claimRef={"namespace": namespace, "name": name}
    )
    if draft.has("in-tree") or draft.sometimes("disks", 0.4):
        del volume["spec"]["csi"]
        volume["spec"] |= in_tree_source(draft)
    if draft.chance(0.35):
        volume["metadata"]["labels"] = zone_labels(draft, volume)
    if draft.chance(0.2 if "labels" in volume["metadata"] else 0.8):
        volume["spec"]["nodeAffinity"] = zone_affinity(draft)
    if draft.sometimes("attachments", 0.4):
        add_attachment(draft, name)
    return claim, volume


def zone_labels(draft, volume):
    if "gcePersistentDisk" in volume["spec"]:
        # Several zones would have to be named as Google names them, or upstream fails on the volume.
        return {draft.choice([ZONE, BETA_ZONE]): draft.choice(ZONES)}
    zones = "__".join(draft.some(ZONES, 1, 3))
    if not draft.features & {"odd-claims", "in-tree"}:
        return {ZONE: zones}
    choices = {
        ZONE: zones,
        BETA_ZONE: draft.choice([zones, "a____b"]),
        REGION: "west",
        BETA_REGION: "east__west",
    }
    return dict(draft.some(choices.items(), 1, 2))


def add_attachment(draft, volume):
    attacher = draft.weighted({DRIVER: 8, EBS_DRIVER: 1})
    source = {"persistentVolumeName": volume if draft.chance(0.9) else "no-such-volume"}
    spec = {"attacher": attacher, "nodeName": draft.node_name(), "source": source}
    draft.add(resource(STORAGE, "VolumeAttachment", volume, spec=spec))


def add_troubled_claim(draft, name, namespace):
    troubles = ["missing", "unbound", "no-volume"]
    if draft.has("odd-claims"):
        troubles += ["no-class", "unknown-class", "lost", "terminating", "volume-missing", "half-bound"]
    trouble = draft.choice(troubles)
    unbound_classes = {"unbound": "now", "no-volume": "local", "no-class": "", "unknown-class": "gone"}
    if trouble in unbound_classes:
        add_claim(draft, name, namespace, unbound_classes[trouble])
    elif trouble != "missing":
        claim, volume = add_bound_claim(draft, name, namespace)
        if trouble in ("lost", "volume-missing"):
            draft.objects.remove(volume)
        if trouble == "lost":
            claim["status"] = {"phase": "Lost"}
        if trouble == "terminating":
            claim["metadata"] |= {"finalizers": FINALIZER, "deletionTimestamp": draft.start_time()}
        if trouble == "half-bound":
            del claim["metadata"]["annotations"]
