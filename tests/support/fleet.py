"""A realistic cluster of any size, as `kubectl get -o json` would dump it.

Each node runs about 30 pods of 6 workloads, most with 1 to 3 replicas, and there is a namespace for every 3
nodes. Workloads have Helm's labels and a Service. Some have spread, affinity, a budget or zonal volumes.
About 0.5% of the pods fit nowhere.
"""

import copy
import random
import uuid

from tests.support.builders import HOSTNAME, ZONE, pod_affinity, resource, spread

ZONES = ["eu-1a", "eu-1b", "eu-1c"]
_POOLS = [("general", 16, 64)] * 6 + [("memory", 16, 128)] * 2 + [("compute", 32, 64), ("batch", 32, 128)]
_CHARTS = ["api", "web", "worker", "gateway", "redis", "postgresql", "consumer", "exporter"]
_PRIORITIES = {"low": -10, "high": 1000, "critical": 100000}
_DRIVER = "ebs.csi.aws.com"
_BATCH_TAINT = {"key": "pool", "value": "batch", "effect": "NoSchedule"}
_READY = {"conditions": [{"type": "Ready", "status": "True"}]}
_DISK = {"accessModes": ["ReadWriteOnce"], "storageClassName": "gp3"}
_CLAIM = _DISK | {"resources": {"requests": {"storage": "10Gi"}}}


def fleet(nodes, seed=1):
    builder = _FleetBuilder(seed)
    builder.add_classes()
    for index in range(nodes):
        builder.add_node(index)
    builder.add("v1", "Namespace", "kube-system")
    for name in ("cni", "logs", "node-exporter"):
        builder.add_daemon_set(name)
    namespaces = [builder.add_team(index) for index in range(max(nodes // 3, 1))]
    left, number = nodes * 27, 0
    while left > 0:
        number += 1
        left -= builder.add_release(number, namespaces)
    return builder.objects


def manifests(objects, bump=False):
    """The workloads, Services and budgets as Git holds them. With `bump`, every image is new."""
    kinds = ("Deployment", "StatefulSet", "Service", "PodDisruptionBudget")
    found = [copy.deepcopy(each) for each in objects if each["kind"] in kinds]
    for each in found:
        each.pop("status", None)
        del each["metadata"]["uid"], each["metadata"]["creationTimestamp"]
        if bump and "template" in each["spec"]:
            each["spec"]["template"]["spec"]["containers"][0]["image"] += ".1"
    return found


def _containers(name, cpu, memory, image=None):
    requests = {"cpu": f"{cpu}m", "memory": f"{memory}Mi"}
    image = f"registry.example.com/{image or name + ':1'}"
    return {"containers": [{"name": name, "image": image, "resources": {"requests": requests}}]}


def _body(match, labels, spec, **rest):
    return {
        **rest,
        "selector": {"matchLabels": match},
        "template": {"metadata": {"labels": labels}, "spec": spec},
    }


class _FleetBuilder:
    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.objects = []
        self.free = {}
        self.nodes_in = {}
        self.latest_in = {}

    def add(self, api_version, kind, name, namespace=None, labels=None, owner=None, **rest):
        uid = str(uuid.UUID(int=self.dice.getrandbits(128), version=4))
        metadata = {"uid": uid, "creationTimestamp": "2025-01-01T00:00:00Z"}
        if owner:
            link = {key: owner[key] for key in ("apiVersion", "kind")}
            link |= {key: owner["metadata"][key] for key in ("name", "uid")}
            metadata["ownerReferences"] = [link | {"controller": True}]
        self.objects.append(resource(api_version, kind, name, namespace, labels, metadata=metadata, **rest))
        return self.objects[-1]

    def add_pod(self, name, labels, owner, spec, node):
        spec = spec | {"priority": _PRIORITIES.get(spec.get("priorityClassName"), 0)}
        spec |= {"nodeName": node} if node else {}
        status = {"phase": "Running", **_READY} if node else {"phase": "Pending"}
        self.add("v1", "Pod", name, owner["metadata"]["namespace"], labels, owner, spec=spec, status=status)

    def suffix(self, length):
        return "".join(self.dice.choices("bcdfghjklmnpqrstvwxz2456789", k=length))

    def add_classes(self):
        for name, value in _PRIORITIES.items():
            self.add("scheduling.k8s.io/v1", "PriorityClass", name, value=value)
        mode = "WaitForFirstConsumer"
        self.add("storage.k8s.io/v1", "StorageClass", "gp3", provisioner=_DRIVER, volumeBindingMode=mode)

    def add_node(self, index):
        name, zone, (pool, cpu, memory) = f"node-{index:05}", ZONES[index % 3], _POOLS[index // 3 % 10]
        labels = {HOSTNAME: name, ZONE: zone, "pool": pool, "kubernetes.io/os": "linux"}
        size = {"cpu": str(cpu), "memory": f"{memory}Gi", "pods": "110"}
        spec = {"taints": [_BATCH_TAINT]} if pool == "batch" else {}
        status = {"allocatable": size, "capacity": size, **_READY}
        self.add("v1", "Node", name, labels=labels, spec=spec, status=status)
        driver = {"name": _DRIVER, "nodeID": name, "topologyKeys": [ZONE], "allocatable": {"count": 25}}
        self.add("storage.k8s.io/v1", "CSINode", name, spec={"drivers": [driver]})
        self.free[name] = [cpu * 1000 - 150, memory * 1024 - 192]
        for selected in (pool,) if pool == "batch" else (pool, None):
            self.nodes_in.setdefault((selected, zone), []).append(name)

    def add_daemon_set(self, name):
        labels = {"k8s-app": name}
        spec = _containers(name, 50, 64)
        spec |= {"tolerations": [{"operator": "Exists"}], "priorityClassName": "critical"}
        owner = self.add(
            "apps/v1", "DaemonSet", name, "kube-system", labels, spec=_body(labels, labels, spec)
        )
        for node in self.free:
            term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
            pin = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
            pinned = spec | {"affinity": {"nodeAffinity": pin}}
            self.add_pod(f"{name}-{self.suffix(6)}", labels, owner, pinned, node)

    def add_team(self, index):
        name = f"team-{index:04}"
        labels = {"kubernetes.io/metadata.name": name, "env": ["prod", "stage"][index % 2]}
        self.add("v1", "Namespace", name, labels=labels)
        if index % 2 == 0:
            hard = {"requests.cpu": "2000", "pods": "5000"}
            self.add("v1", "ResourceQuota", "quota", name, spec={"hard": hard})
        return name

    def add_release(self, number, namespaces):
        """One chart's objects and pods. Returns the number of its replicas."""
        dice = self.dice
        namespace, chart = dice.choice(namespaces), dice.choice(_CHARTS)
        name, stateful = f"{chart}-{number}", chart in ("redis", "postgresql") and dice.random() < 0.6
        replicas = (
            dice.choice([1, 3, 3])
            if stateful
            else dice.choices([1, 2, 3, 5, 10, 30], [22, 28, 22, 14, 10, 4])[0]
        )
        match = {
            "app.kubernetes.io/component": "primary" if stateful else "server",
            "app.kubernetes.io/instance": name,
            "app.kubernetes.io/name": chart,
        }
        labels = match | {"app.kubernetes.io/managed-by": "Helm"}
        cpu, memory = dice.randrange(20, 700, 10), dice.randrange(64, 2560, 32)
        cpu = 40_000 if dice.random() < 0.005 else cpu
        spec = _containers(name, cpu, memory) | self.rules(namespace, match, replicas)
        self.add("v1", "Service", name, namespace, labels, spec={"selector": match, "ports": [{"port": 80}]})
        if replicas > 1 and dice.random() < 0.5:
            self.add_budget(name, namespace, labels, match, replicas)
        body = _body(match, labels, spec, replicas=replicas)
        if stateful:
            claims = [{"metadata": {"name": "data"}, "spec": _CLAIM}]
            body |= {"serviceName": name, "volumeClaimTemplates": claims}
            owner = self.add("apps/v1", "StatefulSet", name, namespace, labels, spec=body)
        else:
            deployment = self.add("apps/v1", "Deployment", name, namespace, labels, spec=body)
            self.add_replica_set(deployment, spec | _containers(name, cpu, memory, "old:0"), 0)
            owner = self.add_replica_set(deployment, spec, replicas)
        for index, (zone, node) in enumerate(self.places(spec, cpu, memory, replicas)):
            if stateful:
                self.add_stateful_pod(owner, f"{number}-{index}", index, zone, node)
            else:
                own = owner["metadata"]
                self.add_pod(f"{own['name']}-{self.suffix(5)}", own["labels"], owner, spec, node)
        return replicas

    def rules(self, namespace, match, replicas):
        dice, spec = self.dice, {}
        pool = dice.choices([None, "general", "memory", "compute", "batch"], [70, 8, 8, 6, 8])[0]
        if pool and all((pool, zone) in self.nodes_in for zone in ZONES):
            spec["nodeSelector"] = {"pool": pool}
            spec |= {"tolerations": [_BATCH_TAINT]} if pool == "batch" else {}
        if level := dice.choices([None, "low", "high"], [75, 10, 15])[0]:
            spec["priorityClassName"] = level
        rule = dice.random()
        if rule < 0.5:
            hard = rule < 0.15 and replicas <= 5
            spec["affinity"] = pod_affinity("podAntiAffinity", HOSTNAME, match, None if hard else 100)
        elif rule < 0.58 and namespace in self.latest_in:
            spec["affinity"] = pod_affinity("podAffinity", ZONE, self.latest_in[namespace], 50)
        if dice.random() < 0.35:
            spec["topologySpreadConstraints"] = [spread(ZONE, match, hard=dice.choice([True, False]))]
        self.latest_in[namespace] = match
        return spec

    def places(self, spec, cpu, memory, replicas):
        """For each replica, the next zone, and a node there with room if one is found."""
        pool = spec.get("nodeSelector", {}).get("pool")
        anti_affinity = spec.get("affinity", {}).get("podAntiAffinity", {})
        apart = "requiredDuringSchedulingIgnoredDuringExecution" in anti_affinity
        taken, first = set(), self.dice.randrange(3)
        for index in range(replicas):
            zone = ZONES[(first + index) % 3]
            tries = (each for each in self.dice.choices(self.nodes_in[pool, zone], k=20) if each not in taken)
            node = next((n for n in tries if self.free[n][0] >= cpu and self.free[n][1] >= memory), None)
            if node:
                taken |= {node} if apart else set()
                self.free[node][0] -= cpu
                self.free[node][1] -= memory
            yield zone, node

    def add_budget(self, name, namespace, labels, match, replicas):
        spec = {"selector": {"matchLabels": match}, "maxUnavailable": 1}
        status = {"disruptionsAllowed": 1, "currentHealthy": replicas}
        status |= {"desiredHealthy": replicas - 1, "expectedPods": replicas}
        self.add("policy/v1", "PodDisruptionBudget", name, namespace, labels, spec=spec, status=status)

    def add_replica_set(self, deployment, spec, replicas):
        own, digest = deployment["metadata"], self.suffix(9)
        hashed = {"pod-template-hash": digest}
        match, labels = deployment["spec"]["selector"]["matchLabels"] | hashed, own["labels"] | hashed
        body = _body(match, labels, spec, replicas=replicas)
        name = f"{own['name']}-{digest}"
        return self.add("apps/v1", "ReplicaSet", name, own["namespace"], labels, deployment, spec=body)

    def add_stateful_pod(self, owner, disk, index, zone, node):
        own, body = owner["metadata"], owner["spec"]
        name, namespace = f"{own['name']}-{index}", own["namespace"]
        claim = self.add(
            "v1",
            "PersistentVolumeClaim",
            f"data-{name}",
            namespace,
            body["selector"]["matchLabels"],
            annotations={"pv.kubernetes.io/bind-completed": "yes"},
            spec=_CLAIM | {"volumeName": f"pv-{disk}"},
            status={"phase": "Bound"},
        )
        term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
        volume = _DISK | {
            "capacity": {"storage": "10Gi"},
            "csi": {"driver": _DRIVER, "volumeHandle": f"vol-{disk}"},
            "claimRef": {key: claim["metadata"][key] for key in ("namespace", "name", "uid")},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        }
        self.add("v1", "PersistentVolume", f"pv-{disk}", spec=volume, status={"phase": "Bound"})
        volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": f"data-{name}"}}]
        labels = own["labels"] | {"statefulset.kubernetes.io/pod-name": name}
        self.add_pod(name, labels, owner, body["template"]["spec"] | {"volumes": volumes}, node)
