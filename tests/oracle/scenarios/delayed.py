"""WaitForFirstConsumer: static volumes, provisioning, allowed topologies and storage capacity."""

from tests.oracle.scenarios.draft import HOST, RACK, ZONE, ZONES, requirement
from tests.oracle.scenarios.storage import (
    DRIVER,
    STORAGE,
    add_claim,
    add_class,
    add_volume,
    affinity,
    zone_affinity,
)
from tests.support.builders import resource

TRACKED_DRIVER = "tracked.example.com"
CLASSES = {"local": 6, "anywhere": 1, "zonal": 3, "tracked": 3, "in-tree": 1}


def add_fixtures(draft):
    zones = {"matchLabelExpressions": [{"key": ZONE, "values": ZONES[:2]}]}
    racks = {"matchLabelExpressions": [{"key": RACK, "values": ["c1"]}, {"key": "disk", "values": ["ssd"]}]}
    add_class(draft, "anywhere", DRIVER, waits=True)
    add_class(draft, "in-tree", "kubernetes.io/aws-ebs", waits=True)
    add_class(draft, "zonal", DRIVER, waits=True, allowedTopologies=draft.some([zones, racks], 1, 2))
    add_class(draft, "tracked", TRACKED_DRIVER, waits=True)
    draft.add(resource(STORAGE, "CSIDriver", TRACKED_DRIVER, spec={"storageCapacity": True}))
    draft.add(resource(STORAGE, "CSIDriver", DRIVER, spec={"storageCapacity": False}))
    for index in range(draft.randint(3, 6)):
        add_capacity(draft, f"capacity-{index}")
    # No two sizes are equal: upstream chooses between equal volumes at random.
    for index, mebibytes in enumerate(draft.sample(range(1000, 12000), draft.randint(8, 20))):
        add_free_volume(draft, f"free-{index}", f"{mebibytes}Mi")


def add_capacity(draft, name):
    places = [
        {"matchLabels": {ZONE: draft.choice(ZONES)}},
        {"matchLabels": {HOST: draft.node_name()}},
        {},
        None,
    ]
    fields = {"storageClassName": draft.weighted({"tracked": 6, "zonal": 1})}
    fields["nodeTopology"] = draft.choices(places, [8, 4, 1, 1])[0]
    fields |= draft.some_fields({"capacity": draft.choice(["0", "4Gi", "100Gi", "100Gi"])}, 0.9)
    fields |= draft.some_fields({"maximumVolumeSize": draft.choice(["2Gi", "8Gi"])}, 0.3)
    draft.add(resource(STORAGE, "CSIStorageCapacity", name, "default", **fields))


def add_free_volume(draft, name, size):
    unusual = {
        "accessModes": draft.choice([["ReadWriteMany"], ["ReadWriteOnce", "ReadWriteMany"]]),
        "volumeMode": "Block",
        "volumeAttributesClassName": "gold",
        "claimRef": {"namespace": "default", "name": "someone-else"},
    }
    storage_class = draft.weighted({"local": 6, "zonal": 1, "tracked": 1})
    phase = draft.weighted({"Available": 12, "Released": 1, "Pending": 1})
    volume = add_volume(draft, name, storage_class, phase, size, **draft.some_fields(unusual, 0.1))
    volume["metadata"]["labels"] = {"speed": draft.choice(["fast", "slow"])}
    if draft.chance(0.95):
        on_host = affinity({"matchExpressions": [requirement(HOST, "In", draft.node_name())]})
        volume["spec"]["nodeAffinity"] = on_host if draft.chance(0.6) else zone_affinity(draft)
    if draft.chance(0.06):
        volume["metadata"] |= {"finalizers": ["example.com/hold"], "deletionTimestamp": draft.start_time()}


def add_waiting_claim(draft, name, namespace):
    unusual = {
        "accessModes": [draft.choice(["ReadWriteMany", "ReadWriteOncePod"])],
        "volumeMode": "Block",
        "volumeAttributesClassName": "gold",
        "selector": {"matchLabels": {"speed": "fast"}},
    }
    storage_class = draft.weighted(CLASSES)
    size = draft.choice(["500Mi", "1Gi", "2Gi", "3G", "8Gi"])
    claim = add_claim(draft, name, namespace, storage_class, size, **draft.some_fields(unusual, 0.05))
    if draft.chance(0.08):
        claim["metadata"]["annotations"] = {"volume.kubernetes.io/selected-node": draft.node_name()}
    elif draft.chance(0.05):
        claim["spec"]["storageClassName"] = None
        claim["metadata"]["annotations"] = {"volume.beta.kubernetes.io/storage-class": storage_class}
    if draft.chance(0.1):
        reserved = {"claimRef": {"namespace": namespace, "name": name}, "nodeAffinity": zone_affinity(draft)}
        add_volume(
            draft, f"kept-for-{name}", storage_class, "Available", draft.choice(["1Gi", "20Gi"]), **reserved
        )
