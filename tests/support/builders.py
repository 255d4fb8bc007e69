"""Tiny manifests for tests, as plain dicts: the form that users write."""

ZONE = "topology.kubernetes.io/zone"
HOSTNAME = "kubernetes.io/hostname"


def resource(api_version, kind, name, namespace=None, labels=None, annotations=None, **rest):
    metadata = {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
    metadata = {field: value for field, value in metadata.items() if value} | rest.pop("metadata", {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **rest}


def node(name, cpu="4", memory="8Gi", pods="110", zone=None, labels=None, extra=None, **spec):
    size = {"cpu": cpu, "memory": memory, "pods": pods, **(extra or {})}
    labels = {HOSTNAME: name, **({ZONE: zone} if zone else {}), **(labels or {})}
    return resource(
        "v1", "Node", name, labels=labels, spec=spec, status={"capacity": size, "allocatable": size}
    )


def pod_spec(cpu="1", memory="1Gi", extra=None, **spec):
    resources = {"requests": {"cpu": cpu, "memory": memory}} | ({"limits": extra} if extra else {})
    return {"containers": [{"name": "main", "image": "app:1", "resources": resources}], **spec}


def pod(name, namespace="default", labels=None, annotations=None, status=None, **spec):
    rest = {"status": status} if status else {}
    return resource("v1", "Pod", name, namespace, labels, annotations, spec=pod_spec(**spec), **rest)


def deployment(name, replicas, namespace="default", **spec):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": pod_spec(**spec)}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return resource("apps/v1", "Deployment", name, namespace, spec=spec)


def priority_class(name, value, **rest):
    return resource("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **rest)


def listing(*items):
    return {"apiVersion": "v1", "kind": "List", "items": list(items)}


def spread(key, labels, max_skew=1, hard=True, **rest):
    action = "DoNotSchedule" if hard else "ScheduleAnyway"
    selector = {"matchLabels": labels}
    return {
        "topologyKey": key,
        "maxSkew": max_skew,
        "whenUnsatisfiable": action,
        "labelSelector": selector,
        **rest,
    }


def pod_affinity(side, key, labels, weight=None, **rest):
    """`side` is podAffinity or podAntiAffinity. With a weight the term is preferred, without it required."""
    term = {"topologyKey": key, "labelSelector": {"matchLabels": labels}, **rest}
    if weight is None:
        return {side: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    return {
        side: {
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": weight, "podAffinityTerm": term}]
        }
    }


def controlled_by(manifest, api_version, kind, name):
    owner = {"apiVersion": api_version, "kind": kind, "name": name, "uid": name, "controller": True}
    return manifest | {"metadata": manifest["metadata"] | {"ownerReferences": [owner]}}
