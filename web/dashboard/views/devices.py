"""The part of the GPU page that shows devices and their claims."""

from collections.abc import Sequence
from typing import Any

from api.filters import ClaimFilterSet, DeviceFilterSet
from api.inspection import StoredCluster
from scheduler_core.inspection.claims import CLAIM_STATES, ClaimSummary
from scheduler_core.inspection.device_entries import DEVICE_STATES, DeviceEntry
from scheduler_core.inspection.device_totals import DeviceCounts, model_totals
from scheduler_core.objects.grouping import grouped, natural_key
from web.dashboard.charts.devices import DeviceCard, with_bars
from web.dashboard.views.base import ClusterPage, Context

_NODES_SHOWN = 12
_ROWS_SHOWN = 20
_DEVICE_FILTERS = {"device": "search", "class": "device_class", "product": "model", "driver": "driver"}
"""Each name in the address, with its filter. `model` is taken by the device plugin's GPUs."""


def device_sections(page: ClusterPage, cluster: StoredCluster) -> Context:
    """Empty for a cluster without devices, classes or claims."""
    devices, classes = cluster.devices.all, cluster.device_classes
    if not (devices or classes or cluster.claims):
        return {}
    models = model_totals(devices)
    return {
        "device_counts": DeviceCounts.of(devices),
        "device_states": DEVICE_STATES,
        "class_names": [each.name for each in classes],
        "model_names": sorted({each.model for each in models} - {""}),
        "class_page": (class_page := page.paged(classes, "classes", _ROWS_SHOWN)),
        "classes": with_bars(class_page),
        "model_page": (model_page := page.paged(models, "models", _ROWS_SHOWN)),
        "device_models": with_bars(model_page),
        **_devices(page, cluster),
        **_claims(page, cluster),
    }


def _state(page: ClusterPage, name: str) -> list[str] | None:
    return [state] if (state := page.asked(name)) else None


def _devices(page: ClusterPage, cluster: StoredCluster) -> Context:
    values: dict[str, Any] = {name: page.asked(word) or None for word, name in _DEVICE_FILTERS.items()}
    test = DeviceFilterSet.test(cluster, **values, state=_state(page, "state"))
    chosen = [each for each in filter(test, cluster.devices.all) if _concerns(page.namespace, each)]
    by_node = grouped((each.node, each) for each in chosen if each.node)
    nodes = page.paged(sorted(by_node, key=natural_key), "device-nodes", _NODES_SHOWN)
    return {
        "is_filtered": test is not None,
        "chosen_devices": len(chosen),
        "device_node_page": nodes,
        "device_cards": [DeviceCard(name, by_node[name], cluster.devices.by_node[name]) for name in nodes],
        "network_devices": page.paged([each for each in chosen if not each.node], "network", _ROWS_SHOWN),
    }


def _concerns(namespace: str, device: DeviceEntry) -> bool:
    """A device that nobody has may go to any namespace."""
    return not namespace or device.state != "allocated" or namespace in device.namespaces


def _claims(page: ClusterPage, cluster: StoredCluster) -> Context:
    own = list(
        filter(ClaimFilterSet.test(cluster, namespace=page.namespace or None), cluster.claims.values())
    )
    search, device = page.asked("claim") or None, page.asked("holding") or None
    test = ClaimFilterSet.test(cluster, search=search, device=device, state=_state(page, "claim-state"))
    chosen = sorted(filter(test, own), key=lambda each: (each.key != search, CLAIM_STATES.index(each.state)))
    shown = page.paged(chosen, "claims", _ROWS_SHOWN)
    return {
        "claim_states": CLAIM_STATES,
        "claim_state": page.asked("claim-state"),
        "claim_count": len(own),
        "waiting_claims": sum(each.state == "waiting" for each in own),
        "claim_page": shown,
        "claims": _with_messages(cluster, list(shown)),
    }


def _with_messages(cluster: StoredCluster, claims: Sequence[ClaimSummary]) -> list[tuple[ClaimSummary, str]]:
    """Each with the reason why its first pending pod has no node."""
    heads = {each.key: each.waiting_pods[0] for each in claims if each.waiting_pods}
    messages = dict(cluster.row.pods.filter(key__in=heads.values()).values_list("key", "message"))
    return [(each, messages.get(heads.get(each.key, ""), "")) for each in claims]
