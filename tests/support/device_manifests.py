"""Manifests of the device kinds, each with the field for which an API server refuses it, or None."""

from tests.support.builders import resource
from tests.support.devices import (
    DRIVER,
    V1,
    claim,
    claim_template,
    device_class,
    first_available,
    gpu,
    gpu_slice,
    request,
)

GATES = dict.fromkeys(
    (
        "DRAConsumableCapacity",
        "DRADeviceBindingConditions",
        "DRADeviceTaints",
        "DRAExtendedResource",
        "DRAPartitionableDevices",
    ),
    True,
)
_REQUEST, _DEVICE, _POLICY = "requests[0].exactly", "devices[0]", "requestPolicy"
_TERM = {"matchExpressions": [{"key": "rack", "operator": "Exists"}]}
_COUNTERS = {"memory": {"value": "40Gi"}}


def at_version(version, manifest):
    return manifest | {"apiVersion": f"resource.k8s.io/{version}"}


def flat(name="gpu", **options):
    """A request as v1beta1 has it."""
    return {"name": name, **request(**options)["exactly"]}


def taint_rule(effect="NoExecute", **selector):
    spec = {"deviceSelector": selector, "taint": {"key": "broken", "effect": effect}}
    return resource("resource.k8s.io/v1alpha3", "DeviceTaintRule", "broken", spec=spec)


def _device(**fields):
    return gpu_slice("a", [gpu(0, **fields)])


def _shared(**policy):
    return _device(allowMultipleAllocations=True, capacity={"memory": {"value": "8", _POLICY: policy}})


def _constrained(**constraint):
    return claim("c", request(), first_available("nic", request("big")), constraints=[constraint])


def _tolerating(**toleration):
    return claim("c", tolerations=[toleration])


CASES = {
    "class": (device_class(extendedResourceName="nvidia.com/gpu"), None),
    "class with a native resource": (device_class(extendedResourceName="cpu"), "extendedResourceName"),
    "broken CEL": (device_class("c", "device.driver =="), "selectors[0].cel.expression"),
    "CEL that is no condition": (device_class("c", "device.driver"), "selectors[0].cel.expression"),
    "CEL that is too long": (device_class("c", "true" + " " * 10240), "selectors[0].cel.expression"),
    "selector without CEL": (resource(V1, "DeviceClass", "c", spec={"selectors": [{}]}), "selectors[0].cel"),
    "too many selectors": (device_class("c", *["true"] * 33), "spec.selectors"),
    "claim without requests": (resource(V1, "ResourceClaim", "c", "default", spec={}), None),
    "count 0 means 1": (claim("c", count=0), None),
    "more than a claim can hold": (claim("c", count=33), None),
    "negative count": (claim("c", count=-1), f"{_REQUEST}.count"),
    "count with All": (claim("c", allocationMode="All"), f"{_REQUEST}.count"),
    "unknown mode": (claim("c", allocationMode="Some"), f"{_REQUEST}.allocationMode"),
    "no class": (claim("c", device_class=""), f"{_REQUEST}.deviceClassName"),
    "request name with a dot": (claim("c", request("a.b")), "requests[0].name"),
    "request given twice": (claim("c", request(), request()), "requests[1]"),
    "empty request": (claim("c", {"name": "gpu"}), "requests[0]"),
    "both forms": (claim("c", request() | first_available("gpu", request())), "requests[0]"),
    "nine alternatives": (
        claim("c", first_available("gpu", *(request(f"r{n}") for n in range(9)))),
        "firstAvailable",
    ),
    "flat request in v1": (claim("c", flat()), "requests[0]"),
    "flat request in v1beta1": (at_version("v1beta1", claim("c", flat(count="All"))), None),
    "exactly in v1beta1": (at_version("v1beta1", claim("c")), "requests[0]"),
    "v1beta2": (at_version("v1beta2", claim_template()), None),
    "bad template": (claim_template(where="nothing"), "spec.spec.devices.requests[0].exactly.selectors"),
    "admin access without the label": (claim("c", adminAccess=True), "adminAccess"),
    "constraint on an alternative": (_constrained(requests=["nic/big"], matchAttribute="a.b/numa"), None),
    "constraint on no request": (_constrained(requests=["gpus"], matchAttribute="a.b/numa"), "requests[0]"),
    "attribute without a domain": (_constrained(matchAttribute="numa"), "matchAttribute"),
    "constraint without an attribute": (_constrained(), "constraints[0]"),
    "toleration of all": (_tolerating(operator="Exists"), None),
    "toleration with only a value": (_tolerating(value="x"), None),
    "seconds without an effect": (_tolerating(key="a", tolerationSeconds=5), None),
    "Exists with a value": (_tolerating(key="a", operator="Exists", value="x"), "tolerations[0].value"),
    "a node's effect": (_tolerating(key="a", effect="PreferNoSchedule"), "tolerations[0].effect"),
    "slice": (gpu_slice("a", 8), None),
    "slice without devices": (gpu_slice("a", 0), None),
    "slice of 129": (gpu_slice("a", 129), "spec.devices"),
    "device given twice": (gpu_slice("a", [gpu(0), gpu(0)]), "devices[1]"),
    "pool with a path": (gpu_slice("a", pool="rack/a"), None),
    "pool in capitals": (gpu_slice("a", pool="A"), "pool.name"),
    "no slice count": (gpu_slice("a", slices=0), "resourceSliceCount"),
    "negative generation": (gpu_slice("a", generation=-1), "pool.generation"),
    "no driver": (gpu_slice("a", driver="", name="s"), "spec.driver"),
    "no nodes": (gpu_slice(None, pool="p"), "spec"),
    "node and all nodes": (gpu_slice("a", allNodes=True), "spec"),
    "two terms": (gpu_slice(None, pool="p", nodeSelector={"nodeSelectorTerms": [_TERM] * 2}), "nodeSelector"),
    "nodes by device": (gpu_slice(None, [gpu(0, nodeName="a")], pool="p", perDeviceNodeSelection=True), None),
    "device without nodes": (gpu_slice(None, pool="p", perDeviceNodeSelection=True), _DEVICE),
    "device with nodes of its own": (_device(nodeName="a"), _DEVICE),
    "attribute with a dash": (_device(attributes={"numa-node": {"int": 0}}), "numa-node"),
    "attribute with two values": (_device(attributes={"x": {"int": 0, "bool": False}}), "attributes"),
    "long attribute": (_device(attributes={"x": {"string": "x" * 65}}), "attributes"),
    "version of two numbers": (_device(attributes={"cuda": {"version": "12.4"}}), "version"),
    "33 attributes": (_device(attributes={f"a{n}": {"int": n} for n in range(27)}), _DEVICE),
    "taint without an effect": (_device(taints=[{"key": "a", "effect": ""}]), "taints[0].effect"),
    "counters": (gpu_slice("a", 0, sharedCounters=[{"name": "gpu-0", "counters": _COUNTERS}]), None),
    "empty counter set": (gpu_slice("a", 0, sharedCounters=[{"name": "gpu-0"}]), "counters"),
    "conditions without failures": (_device(bindingConditions=["ready"]), "bindingFailureConditions"),
    "policy on a whole device": (_device(capacity={"m": {"value": "8", _POLICY: {"default": "1"}}}), _POLICY),
    "valid values": (_shared(default="2", validValues=["2", "4"]), None),
    "values out of order": (_shared(default="2", validValues=["4", "2"]), _POLICY),
    "default among no values": (_shared(default="3", validValues=["2", "4"]), _POLICY),
    "valid range": (_shared(default="2", validRange={"min": "2", "max": "8", "step": "2"}), None),
    "range without a default": (_shared(validRange={"min": "2"}), _POLICY),
    "range without min": (_shared(default="2", validRange={"max": "4"}), _POLICY),
    "range above the capacity": (_shared(default="2", validRange={"min": "2", "max": "9"}), _POLICY),
    "default off the steps": (_shared(default="3", validRange={"min": "2", "step": "2"}), _POLICY),
    "taint rule": (taint_rule(driver=DRIVER), None),
    "rule with a bad device": (taint_rule(device="GPU 0"), "deviceSelector.device"),
}
