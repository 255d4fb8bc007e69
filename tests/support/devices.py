"""Manifests for Dynamic Resource Allocation, with devices as NVIDIA's driver publishes them."""

from tests.support.builders import deployment, pod, resource

V1 = "resource.k8s.io/v1"
DRIVER = "gpu.nvidia.com"
A100 = "NVIDIA A100-SXM4-40GB"


def selectors(*expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def device_class(name=DRIVER, *expressions, **spec):
    """Without expressions, it selects the devices of the driver that has the class's name."""
    chosen = selectors(*expressions or [f"device.driver == '{name}'"])
    return resource(V1, "DeviceClass", name, spec={"selectors": chosen, **spec})


def gpu(index, product=A100, memory="40Gi", **rest):
    attributes = {
        "type": {"string": "gpu"},
        "index": {"int": index},
        "productName": {"string": product},
        "driverVersion": {"version": "570.86.15"},
        "resource.kubernetes.io/pcieRoot": {"string": f"pci0000:{index // 2:02x}"},
    } | rest.pop("attributes", {})
    capacity = {"memory": {"value": memory}} | rest.pop("capacity", {})
    return {"name": f"gpu-{index}", "attributes": attributes, "capacity": capacity, **rest}


def gpu_slice(node, devices=1, driver=DRIVER, name=None, pool=None, generation=1, slices=1, **spec):
    """`devices` is a number of GPUs, or a list. Without a node, give `pool` and allNodes or nodeSelector."""
    spec = {
        "driver": driver,
        "pool": {"name": pool or node, "generation": generation, "resourceSliceCount": slices},
        "devices": list(map(gpu, range(devices))) if isinstance(devices, int) else devices,
        **({"nodeName": node} if node else {}),
        **spec,
    }
    return resource(V1, "ResourceSlice", name or f"{node or pool}-{driver}", spec=spec)


def request(name="gpu", count=1, where=(), device_class=DRIVER, **rest):
    """`count` is a number or "All". `where` is a CEL expression, or several."""
    amount = {"allocationMode": "All"} if count == "All" else {"count": count}
    chosen = {"selectors": selectors(*[where] if isinstance(where, str) else where)} if where else {}
    return {"name": name, "exactly": {"deviceClassName": device_class, **amount, **chosen, **rest}}


def first_available(name, *requests):
    return {"name": name, "firstAvailable": [{"name": each["name"], **each["exactly"]} for each in requests]}


def _claim_spec(requests, constraints, options):
    rules = {"constraints": list(constraints)} if constraints else {}
    return {"devices": {"requests": list(requests) or [request(**options)], **rules}}


def claim(name, *requests, namespace="default", constraints=(), **options):
    """Without requests it has one, made from `options` as by `request`."""
    return resource(V1, "ResourceClaim", name, namespace, spec=_claim_spec(requests, constraints, options))


def claim_template(name="gpu", *requests, namespace="default", constraints=(), **options):
    spec = {"spec": _claim_spec(requests, constraints, options)}
    return resource(V1, "ResourceClaimTemplate", name, namespace, spec=spec)


def allocated(manifest, node, *devices, pods=(), driver=DRIVER):
    """The claim with these devices of a node, or its gpu-0, and reserved for the pods with these names."""
    asked = manifest["spec"]["devices"]["requests"][0]["name"]
    results = [
        {"request": asked, "driver": driver, "pool": node, "device": each} for each in devices or ["gpu-0"]
    ]
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    allocation = {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [term]}}
    consumers = [{"resource": "pods", "name": each, "uid": each} for each in pods]
    return manifest | {"status": {"allocation": allocation, "reservedFor": consumers}}


def claims(*names, template=None):
    """A pod spec's `resourceClaims`, as keywords. With neither argument, it names the template "gpu"."""
    entries = [{"name": each, "resourceClaimName": each} for each in names]
    if template or not names:
        entries.append({"name": template or "gpu", "resourceClaimTemplateName": template or "gpu"})
    return {"resourceClaims": entries}


def claiming_pod(name, *claim_names, template=None, **rest):
    return pod(name, **claims(*claim_names, template=template), **rest)


def claiming_deployment(name, replicas, *claim_names, template=None, **rest):
    return deployment(name, replicas, **claims(*claim_names, template=template), **rest)


def holder(name, node, *devices, namespace="default", **rest):
    """A running pod and its allocated claim, which has the pod's name."""
    held = claim(name, namespace=namespace, count=len(devices) or 1)
    return [
        allocated(held, node, *devices, pods=[name]),
        claiming_pod(name, name, namespace=namespace, nodeName=node, **rest),
    ]
