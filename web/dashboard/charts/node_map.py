"""What the node map draws. Above DETAIL_NODES it gets each node's total per colour, and no single pods."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from scheduler_core.inspection.device_totals import DeviceColumn, device_resources
from scheduler_core.inspection.load import offered_resources, requested_of_nodes
from scheduler_core.inspection.workloads import WorkloadIndex
from scheduler_core.objects.grouping import grouped, natural_key
from scheduler_core.objects.node import ZONE, Node
from scheduler_core.planning.afterwards import DETAIL_NODES
from scheduler_core.planning.question import Json
from scheduler_core.state import ClusterState
from scheduler_core.state.node_pods import NodePods
from scheduler_core.state.pod_info import PODS, PodInfo
from web.dashboard.charts.map_matches import MapMatches

MAX_GROUPS = 400
COLOURINGS = ("namespace", "workload", "priority", "load")
UNGROUPED = "none"
ALL_NODES = "All nodes"
OTHER_COLOUR = 8

_UNLABELLED, _REST = "(no label)", "(other values)"

# A node gets a new NodePods whenever its pods change, so a tally that is cached here is never stale.
_tallies: WeakKeyDictionary[NodePods, dict[tuple[str, str], dict[str, float]]] = WeakKeyDictionary()


class MapChoices(NamedTuple):
    """The choices that the address holds."""

    group: str
    within: str
    colour: str
    resource: str
    search: str
    workload: str
    namespace: str

    @staticmethod
    def asked_of(state: ClusterState, asked: Callable[..., str]) -> "MapChoices":
        """`asked` gives a value from the address, or its default."""
        colour, resource = asked("colour"), asked("resource")
        usual = "namespace" if state.nodes.size <= DETAIL_NODES else "load"
        return MapChoices(
            asked("group", ZONE if ZONE in label_keys(state) else UNGROUPED),
            asked("within"),
            colour if colour in COLOURINGS else usual,
            resource if resource in drawable_resources(state) else "cpu",
            asked("q"),
            asked("workload"),
            asked("ns"),
        )

    def matches(self, state: ClusterState) -> MapMatches:
        return MapMatches(state, self.search, self.workload, self.namespace)


def drawable_resources(state: ClusterState) -> list[str]:
    return [*offered_resources(state), *device_resources(state)]


def label_keys(state: ClusterState) -> list[str]:
    table = state.nodes
    return table.stable_memo.get(
        "label keys", lambda: sorted({key for info in table.infos for key in info.node.metadata.labels})
    )


def troubles(node: Node) -> list[str]:
    return flags_of(node.ready, node.spec.unschedulable)


def flags_of(ready: bool, cordoned: bool, tainted: bool = False) -> list[str]:
    """Taints are mentioned only if nothing else keeps pods off the node."""
    return ["not ready"] * (not ready) + ["cordoned"] * cordoned or ["tainted"] * tainted


def rows_by_value(values: Iterable[str | None]) -> dict[str, list[int]]:
    """The positions of each value of a label, in the order that groups are drawn. None is no label."""
    groups = grouped(
        (_UNLABELLED if value is None else value or '""', row) for row, value in enumerate(values)
    )
    return dict(sorted(groups.items(), key=lambda each: (each[0] == _UNLABELLED, natural_key(each[0]))))


def legend_of(totals: Mapping[str, float], key: Callable[[str], Any] = str) -> list[str]:
    """The categories that request most. The rest share the last colour, OTHER_COLOUR."""
    largest = sorted((name for name, _ in Counter(totals).most_common(OTHER_COLOUR)), key=key)
    return largest + [f"{len(totals) - OTHER_COLOUR:,} more"] * (len(totals) > OTHER_COLOUR)


class NodeMap:
    def __init__(self, state: ClusterState, view: MapChoices) -> None:
        self.state, self.view = state, view
        self.groups = self._grouped()
        self.rows = [row for rows in self.groups.values() for row in rows]
        self.detailed = len(self.rows) <= DETAIL_NODES
        self.resources = list(dict.fromkeys([view.resource, "cpu", "memory"]))
        self.allocatable = [state.nodes.allocatable(name).tolist() for name in self.resources]
        self.requested = [requested_of_nodes(state, name).tolist() for name in self.resources]
        self.devices = (
            DeviceColumn(state, view.resource) if view.resource in device_resources(state) else None
        )
        if self.devices:
            self.allocatable[0], self.requested[0] = self.devices.allocatable, self.devices.requested
        self.category = self._categoriser()
        self.legend = self._legend()
        self.colours = {name: index for index, name in enumerate(self.legend)}
        self.matches = view.matches(state)
        self.matching_nodes = set(self.matches.nodes)
        self.matching_pods = Counter(self.matches.placed.values())
        """By node."""

    def as_json(self) -> Json:
        groups = [{"name": name, "nodes": list(map(self._node, rows))} for name, rows in self.groups.items()]
        return {
            "detailed": self.detailed,
            "resources": self.resources,
            "colour": self.view.colour,
            "legend": self.legend,
            "groups": groups,
            "found": self._found() if self.matches else None,
        }

    def _found(self) -> Json:
        matches, drawn = self.matches, {self.state.nodes.names[row] for row in self.rows}
        return {
            "nodes": len(matches.nodes),
            "placed": len(matches.placed),
            "pending": len(matches.pending),
            "elsewhere": sum(name not in drawn for name in (*matches.nodes, *matches.placed.values())),
        }

    def _grouped(self) -> dict[str, list[int]]:
        table = self.state.nodes
        if self.view.group == UNGROUPED:
            return {ALL_NODES: list(range(table.size))} if table.size else {}
        groups = rows_by_value(info.node.metadata.labels.get(self.view.group) for info in table.infos)
        names = list(groups)
        shown = {name: groups[name] for name in names[:MAX_GROUPS]}
        if names[MAX_GROUPS:]:
            shown[_REST] = [row for name in names[MAX_GROUPS:] for row in groups[name]]
        if within := self.view.within:
            return {within: rows} if (rows := shown.get(within) or groups.get(within)) else {}
        return shown

    def _categoriser(self) -> Callable[[PodInfo], str]:
        workloads = WorkloadIndex(self.state.catalog)
        categorisers: dict[str, Callable[[PodInfo], str]] = {
            "namespace": lambda info: info.identity.namespace,
            "workload": lambda info: workloads.name_of(info.pod) or "No workload",
            "priority": lambda info: str(info.priority),
            "load": lambda info: "",
        }
        return categorisers[self.view.colour]

    def _node_pods(self, row: int) -> NodePods:
        return self.state.node_pods(self.state.nodes.names[row])

    def _amount(self, info: PodInfo, resource: str) -> float:
        if self.devices and resource == self.view.resource:
            return self.devices.by_pod.get(info.key, 0)
        return info.shape.usage.get(resource, 0)

    def _tally(self, row: int) -> dict[str, float]:
        """The chosen resource, by category."""
        node_pods, resource = self._node_pods(row), self.view.resource
        # A claim can change while the node's pods stay.
        known = {} if self.devices else _tallies.setdefault(node_pods, {})
        tally = known.get((self.view.colour, resource))
        if tally is None:
            tally, categorise = {}, self.category
            for info in node_pods.pods:
                category = categorise(info)
                tally[category] = tally.get(category, 0) + self._amount(info, resource)
            known[self.view.colour, resource] = tally
        return tally

    def _legend(self) -> list[str]:
        if self.view.colour == "load":
            return []
        totals: defaultdict[str, float] = defaultdict(int)
        for row in self.rows:
            for category, amount in self._tally(row).items():
                totals[category] += amount
        return legend_of(totals, (lambda name: -int(name)) if self.view.colour == "priority" else str)

    def _node(self, row: int) -> Json:
        node, pods = self.state.nodes.node(row), self._node_pods(row).pods
        entry: Json = {
            "name": node.name,
            "allocatable": [column[row] for column in self.allocatable],
            "requested": [column[row] for column in self.requested],
            PODS: len(pods),
        }
        if flags := flags_of(node.ready, node.spec.unschedulable, bool(node.spec.taints)):
            entry["flags"] = flags
        if self.matches:
            entry["hits"] = hits = self.matching_pods[node.name]
            entry["match"] = bool(hits) or node.name in self.matching_nodes
        if self.detailed:
            drawn = [self._pod(info, info.key in self.matches.placed) for info in pods]
            entry["residents"] = sorted(drawn, key=lambda pod: (pod["colour"], pod["key"]))
        elif self.legend:
            shares: list[float] = [0] * len(self.legend)
            entry["shares"] = shares
            for category, amount in self._tally(row).items():
                shares[self.colours.get(category, OTHER_COLOUR)] += amount
        return entry

    def _pod(self, info: PodInfo, is_hit: bool) -> Json:
        category = self.category(info)
        return {
            "key": info.key,
            "category": category,
            "colour": self.colours.get(category, OTHER_COLOUR),
            "requests": [self._amount(info, name) for name in self.resources],
            "match": is_hit,
        }
