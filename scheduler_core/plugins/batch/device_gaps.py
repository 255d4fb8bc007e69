"""Where Kueue, Volcano or Coscheduling may hold a pod back over its devices, beyond what is modelled."""

from collections.abc import Iterator

from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.device_claims import device_requests, extended_claim
from scheduler_core.objects.devices import DeviceRequest
from scheduler_core.objects.kueue import ClusterQueue, LocalQueue, ResourceFlavor
from scheduler_core.objects.membership import job_of, local_queue_of, terms_of, uses_volcano
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.volcano import VolcanoQueue
from scheduler_core.plugins.batch.devices import VOLCANO_DEVICES
from scheduler_core.plugins.batch.quota import kueue_devices
from scheduler_core.plugins.batch.shares import ROOT
from scheduler_core.plugins.dynamic_resources.extended import backed_by_devices

Gap = tuple[str, str, str]
"""A subject, the words before the pods' names, and what to supply."""


def device_gaps(catalog: Catalog, scheduler: Scheduler, pod: Pod) -> Iterator[Gap]:
    if (job := job_of(pod)) is None:
        return
    requests, backed = device_requests(catalog, pod), backed_by_devices(catalog, pod)
    stored = catalog.get(Pod, pod.key) or pod
    if stored.spec.node_name and not extended_claim(catalog, stored):
        backed = {}  # Its node has the resource from a device plugin.
    if not (requests or backed):
        return
    terms = terms_of(catalog, job, pod, 1)
    if local_queue_of(pod):
        yield from _in_kueue(catalog, scheduler, pod, requests)
    elif uses_volcano(pod):
        yield from _in_volcano(catalog, terms.volcano_queue, requests)
    for resource, name in backed.items():
        if uses_volcano(pod) or resource in terms.min_resources:
            yield (
                f"DeviceClass {name}",
                f"its {resource} is in no node's allocatable, so a batch scheduler may hold back",
                "see that yours counts devices as that resource, then accept DeviceClass",
            )


def _in_kueue(
    catalog: Catalog, scheduler: Scheduler, pod: Pod, requests: list[DeviceRequest]
) -> Iterator[Gap]:
    local = catalog.get(LocalQueue, f"{pod.namespace}/{local_queue_of(pod)}")
    if (queue := catalog.get(ClusterQueue, local.spec.cluster_queue) if local else None) is None:
        return
    subject, mappings = f"ClusterQueue {queue.name}", kueue_devices(catalog, scheduler).by_class
    if requests and not mappings:
        yield (
            subject,
            "Kueue's deviceClassMappings decide whether it has quota for the claims of",
            "copy them to the args of the plugin Quota (--config), or accept ClusterQueue",
        )
    classes = (each.exactly.device_class_name for each in requests if each.exactly)
    for name in sorted(
        {mappings[each].name for each in classes if each in mappings and mappings[each].sources}
    ):
        yield (
            subject,
            f"its quota for {name} goes by counters or capacity, which is not modelled, and may hold back",
            "see that it suffices, then accept ClusterQueue",
        )
    flavors = (
        catalog.get(ResourceFlavor, each.name) for g in queue.spec.resource_groups for each in g.flavors
    )
    selector = (catalog.get(Pod, pod.key) or pod).spec.node_selector
    for flavor in (each for each in flavors if each and each.spec.topology_name):
        if all(selector.get(key, value) == value for key, value in flavor.spec.node_labels.items()):
            yield (
                f"ResourceFlavor {flavor.name}",
                "it has a topology, in which Kueue chooses nodes without counting the devices of",
                "see that every node that it may choose has them free, then accept ResourceFlavor",
            )


def _in_volcano(catalog: Catalog, name: str, requests: list[DeviceRequest]) -> Iterator[Gap]:
    seen = set[str]()
    while name not in seen:
        seen.add(name)
        queue = catalog.get(VolcanoQueue, name) or VolcanoQueue()
        for key in queue.spec.capability:
            capacity, found, device_class = key.partition(VOLCANO_DEVICES)
            if found and any(_is_uncounted(each, device_class, bool(capacity)) for each in requests):
                yield (
                    f"Queue {name}",
                    f"its capability {key} is modelled only for fixed numbers of devices, and may hold back",
                    "see that it suffices, then accept Queue",
                )
        name = queue.spec.parent or ROOT


def _is_uncounted(request: DeviceRequest, device_class: str, limits_capacity: bool) -> bool:
    return any(
        each.device_class_name == device_class
        and (limits_capacity or request.first_available or each.takes_all or each.capacity.requests)
        for _, each in request.alternatives
    )
