"""The devices that are part of a node, and the copies of them that a node like it gets."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec
from msgspec.structs import replace

from scheduler_core.controllers import naming, quotas
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.device_claims import claims_of, is_owner
from scheduler_core.objects.device_pools import newest_pools
from scheduler_core.objects.devices import (
    Device,
    DeviceAttribute,
    DeviceId,
    PoolReference,
    ResourceSlice,
    ResourceSliceSpec,
)
from scheduler_core.objects.meta import ObjectMeta
from scheduler_core.objects.node import HOSTNAME
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import NodeSelector
from scheduler_core.planning.answer import PlacementReport
from scheduler_core.plugins.dynamic_resources import DynamicResources

Pool = list[ResourceSliceSpec]

SIZED_NODES_WARNING = (
    "new nodes of a given size have no devices to claim; add nodes like one that has them instead"
)

_IDENTIFYING_NAME = re.compile(r"(uuid|guid|serial(number)?|mac(address)?)$", re.IGNORECASE)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_FAULT_TAINTS = ("unhealthy", "/xid", "/gpu-lost")


def own_pools(catalog: Catalog, node: str) -> list[Pool]:
    """The newest slices of each pool that has devices on this node alone, with only those devices."""
    found = []
    for pool in _pools_by_node(catalog).get(node, ()):
        cut = (
            replace(spec, devices=tuple(each for each in spec.devices if _home_of(spec, each) == node))
            for spec in pool
        )
        found.append([spec for spec in cut if spec.devices or spec.shared_counters])
    return found


def device_counts(catalog: Catalog, node: str) -> dict[str, int]:
    """How many devices of its own the node has, by driver."""
    return dict(
        Counter(spec.driver for pool in own_pools(catalog, node) for spec in pool for _ in spec.devices)
    )


def device_fingerprint(catalog: Catalog, node: str) -> bytes:
    """Equal for nodes whose copies would get the same devices."""
    specs = [each.spec for each in DeviceCopier(catalog, node).slices("")]
    return msgspec.json.encode(specs, order="deterministic")


def lack_devices(placements: Iterable[PlacementReport]) -> bool:
    """Whether some pod has no node, and was refused one for its devices."""
    return any(not each.node and DynamicResources.name in each.rejected_by for each in placements)


def reaching_labels(catalog: Catalog) -> set[str]:
    """The keys of the node labels that decide which nodes reach a device on the network."""
    specs = (each.spec for each in catalog.all(ResourceSlice) if not each.spec.node_name)
    selectors = (
        one for spec in specs for one in (spec.node_selector, *(d.node_selector for d in spec.devices))
    )
    terms = (term for each in selectors if each for term in each.node_selector_terms)
    return {each.key for term in terms for each in term.match_expressions}


class DeviceCopier:
    """Makes the ResourceSlices that the drivers would publish on new nodes like one model."""

    def __init__(self, catalog: Catalog, model: str) -> None:
        self._model = model
        self._pools = own_pools(catalog, model)
        shared = _shared_identifiers(catalog) if self._pools else set()
        devices = (each for pool in self._pools for spec in pool for each in spec.devices)
        own = (value for each in devices for value in _identifiers_of(each) if value not in shared)
        self._identifiers = {value: number for number, value in enumerate(dict.fromkeys(own))}

    def slices(self, node: str) -> Iterator[ResourceSlice]:
        for number, pool in enumerate(self._pools):
            driver, old = pool[0].driver, pool[0].pool.name
            name = node if old == self._model else f"{node}/{number}"
            for index, spec in enumerate(pool):
                yield ResourceSlice(
                    ObjectMeta(name=naming.generated_name(f"{node}-{driver}-", f"{name} {driver} {index}")),
                    ResourceSliceSpec(
                        driver,
                        PoolReference(name, 1, len(pool)),
                        node,
                        devices=tuple(self._copy(each, node) for each in spec.devices),
                        shared_counters=spec.shared_counters,
                    ),
                )

    def _copy(self, device: Device, node: str) -> Device:
        attributes = {name: self._attribute(each, node) for name, each in device.attributes.items()}
        taints = tuple(each for each in device.taints if not each.key.endswith(_FAULT_TAINTS))
        return replace(device, attributes=attributes, taints=taints, node_name="", node_selector=None)

    def _attribute(self, attribute: DeviceAttribute, node: str) -> DeviceAttribute:
        """A claim that names one of the model's devices must not match its copy."""
        value = attribute.string
        if value == self._model:
            return DeviceAttribute(string=node)
        if value is None or value not in self._identifiers:
            return attribute
        fresh = naming.uid(f"{node} {self._identifiers[value]}")
        return DeviceAttribute(string=_UUID.sub(fresh, value) if _UUID.search(value) else fresh)


def _identifiers_of(device: Device) -> Iterator[str]:
    for name, attribute in device.attributes.items():
        if (value := attribute.string) and (_IDENTIFYING_NAME.search(name) or _UUID.search(value)):
            yield value


def _shared_identifiers(catalog: Catalog) -> set[str]:
    """Those that several nodes have, such as the ID of an NVLink clique. They name no single device."""

    def find() -> set[str]:
        specs = (each.spec for each in catalog.all(ResourceSlice))
        uses = {
            (value, _home_of(spec, device))
            for spec in specs
            for device in spec.devices
            for value in _identifiers_of(device)
        }
        return {value for value, homes in Counter(value for value, _ in uses).items() if homes > 1}

    return catalog.derived("shared device identifiers", (ResourceSlice,), find)


def _pools_by_node(catalog: Catalog) -> dict[str, list[Pool]]:
    def build() -> dict[str, list[Pool]]:
        found: dict[str, list[Pool]] = {}
        for slices in newest_pools(catalog.all(ResourceSlice)):
            pool = [each.spec for each in slices]
            for node in {_home_of(spec, device) for spec in pool for device in spec.devices} - {""}:
                found.setdefault(node, []).append(pool)
        return found

    return catalog.derived("pools by node", (ResourceSlice,), build)


def _home_of(spec: ResourceSliceSpec, device: Device) -> str:
    """The only node that can ever reach the device. It is empty for a device on the network."""
    return spec.node_name or device.node_name or sole_node(spec.node_selector or device.node_selector)


def sole_node(selector: NodeSelector | None) -> str:
    """The node that a selector names, if it names just one."""
    if selector is None or len(selector.node_selector_terms) != 1:
        return ""
    [term] = selector.node_selector_terms
    by_name = (*term.match_fields, *(each for each in term.match_expressions if each.key == HOSTNAME))
    return next((each.values[0] for each in by_name if each.operator == "In" and len(each.values) == 1), "")


def holds_more_than_its_node(txn: CatalogTransaction, pod: Pod) -> bool:
    """Whether it holds what pods elsewhere could miss: a named claim, a network device, or claims' quota."""
    catalog = txn.base
    claims = [each for each in claims_of(catalog, pod) if each.devices]
    if not claims or quotas.limits_claims(txn, pod.namespace):
        return bool(claims)
    specs = [spec for pool in own_pools(catalog, pod.spec.node_name) for spec in pool]
    local = {DeviceId(spec.driver, spec.pool.name, each.name) for spec in specs for each in spec.devices}
    return not all(is_owner(pod, claim) and each.id in local for claim in claims for each in claim.devices)
