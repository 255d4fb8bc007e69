"""What the forms suggest in their fields, from the cluster."""

from collections.abc import Callable, Iterable
from typing import Any

from scheduler_core.objects.grouping import grouped
from scheduler_core.store.models import Cluster

_MOST = 1000


def node_groups(cluster: Cluster) -> dict[str, list[str]]:
    """The values of each node label that some nodes share."""
    sample = _column(cluster.nodes, "labels")
    values = grouped({label for labels in sample for label in labels.items()})
    return {key: sorted(values[key]) for key in sorted(values) if len(values[key]) < len(sample)}


def _column(rows: Any, name: str = "name", order: str = "key") -> list[Any]:
    return list(rows.order_by(order).values_list(name, flat=True)[:_MOST])


def _places(cluster: Cluster) -> list[str]:
    groups = [f"{key}={value}" for key, values in node_groups(cluster).items() for value in values]
    return [*groups[:_MOST], *_column(cluster.nodes)]


def _workloads(cluster: Cluster, *more_kinds: str) -> list[str]:
    found = cluster.other_objects.filter(kind__in=("Deployment", "StatefulSet", *more_kinds)).order_by("key")
    return [f"{kind} {key}" for kind, key in found.values_list("kind", "key")[:_MOST]]


SUGGESTIONS: dict[str, Callable[[Cluster], Iterable[str]]] = {
    "nodes": lambda cluster: _column(cluster.nodes),
    "places": _places,
    "pending": lambda cluster: _column(cluster.queue_entries, "pod", "pod"),
    "scalable": _workloads,
    "countable": lambda cluster: _workloads(cluster, "Job", "CronJob"),
    "deletable": lambda cluster: [
        *_workloads(cluster),
        *(f"TopologyLink {name}" for name in _column(cluster.topology_links)),
    ],
}
