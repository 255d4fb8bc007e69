"""What a form suggests for a field, from the cluster and the text typed so far."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple, get_args, get_type_hints

from api import queries
from scheduler_core.inspection.workloads import WORKLOAD_KINDS
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.kinds import KINDS
from scheduler_core.planning.capacity.question import MixMember
from scheduler_core.planning.scenarios.model import Scale
from scheduler_core.state import ClusterState
from scheduler_core.store import warm
from scheduler_core.store.models import Cluster
from web.dashboard import search

SHOWN = 20
SCALABLE: tuple[str, ...] = get_args(get_type_hints(Scale)["kind"])
COUNTABLE: tuple[str, ...] = get_args(get_type_hints(MixMember)["kind"])


class Suggestions(NamedTuple):
    values: list[str]
    more: int
    """How many others match."""


def node_groups(state: ClusterState) -> dict[str, list[str]]:
    """The values of each node label that some nodes share."""
    table = state.nodes

    def shared() -> dict[str, list[str]]:
        values = grouped({label for info in table.infos for label in info.node.metadata.labels.items()})
        return {key: sorted(values[key]) for key in sorted(values) if len(values[key]) < table.size}

    return table.stable_memo.get("node groups", shared)


def kind_in_requests(kind_id: str) -> str:
    """A request names a custom resource's kind without its group."""
    short = kind_id.partition(".")[0]
    return kind_id if kind_id in KINDS or short in KINDS else short


def _zones(cluster: Cluster) -> list[str]:
    return sorted(cluster.nodes.exclude(zone="").values_list("zone", flat=True).distinct())


def _containing(names: Iterable[str], text: str) -> list[str]:
    return [name for name in names if text.lower() in name.lower()]


def _keys(cluster: Cluster, kind: str, text: str) -> list[str]:
    return list(search.rows(cluster, kind, text).values_list("key", flat=True))


def _nodes(cluster: Cluster, text: str) -> list[str]:
    return _keys(cluster, "Node", text)


def _labels(cluster: Cluster, text: str) -> list[str]:
    groups = node_groups(warm.snapshot(cluster).state)
    return _containing((f"{key}={value}" for key, values in groups.items() for value in values), text)


def _workloads(cluster: Cluster, text: str, kinds: Iterable[str] | None = None) -> list[str]:
    found = search.workloads(warm.snapshot(cluster).state.catalog, text)
    if kinds is None:
        return list(map(str, found))
    return [f"{kind} {each.key}" for each in found if (kind := kind_in_requests(each.kind)) in kinds]


def _deletable(cluster: Cluster, text: str) -> list[str]:
    others = ("PodDisruptionBudget", "TopologyLink", "Node", "Pod")
    named = (f"{kind} {key}" for kind in others for key in _keys(cluster, kind, text))
    return [*_workloads(cluster, text, WORKLOAD_KINDS), *named]


def _pending(cluster: Cluster, text: str) -> list[str]:
    return list((search.rows(cluster, "Pod", text) & queries.pending(cluster)).values_list("key", flat=True))


SOURCES: dict[str, Callable[[Cluster, str], list[str]]] = {
    "nodes": _nodes,
    "labels": _labels,
    "places": lambda cluster, text: [*_labels(cluster, text), *_nodes(cluster, text)],
    "zones": lambda cluster, text: _containing(_zones(cluster), text),
    "namespaces": search.namespaces,
    "pending": _pending,
    "workloads": _workloads,
    "scalable": lambda cluster, text: _workloads(cluster, text, SCALABLE),
    "countable": lambda cluster, text: _workloads(cluster, text, COUNTABLE),
    "deletable": _deletable,
}
"""By the name in an input's `list`. Each gives all that match, the best first."""
_TAKE_SEVERAL = ("nodes", "labels", "places", "zones")


def suggest(cluster: Cluster, source: str, text: str, namespace: str = "") -> Suggestions:
    """Those in the namespace come first. In a field that takes several names, the last is completed."""
    last = re.split(r"[\s,]", text)[-1] if source in _TAKE_SEVERAL else text
    before = text.removesuffix(last)
    found = SOURCES[source](cluster, last.strip())
    if namespace:
        found.sort(key=lambda each: not each.rpartition(" ")[2].startswith(f"{namespace}/"))
    return Suggestions([before + each for each in found[:SHOWN]], max(len(found) - SHOWN, 0))
