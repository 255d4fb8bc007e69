"""Which domains a node lies in, by its labels or by Volcano's HyperNodes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from scheduler_core.network.elements import NetworkDomain, Tier
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.node import BETA_REGION, BETA_ZONE, HOSTNAME, REGION, ZONE, Node
from scheduler_core.objects.selectors import Selector
from scheduler_core.objects.topologies import HyperNode, KueueTopology, MemberSelector, name_matcher
from scheduler_core.state.nodes import NodeTable

Address = tuple[tuple[str, str], ...]
"""Labels with their values, widest first. A domain is its whole address: rack-1 may be in two zones."""

_TOPOGRAPH = re.compile(r"fabric\.topograph\.run/tier-(\d{1,3})")
_FABRICS = (
    [f"network.topology.nvidia.com/{tier}" for tier in ("core", "spine", "leaf")],
    [f"topology.k8s.aws/network-node-layer-{layer}" for layer in range(1, 5)],
    [f"cloud.google.com/gce-topology-{tier}" for tier in ("block", "subblock", "host")],
    [f"oci.oraclecloud.com/host.{tier}_id" for tier in ("network_block", "rack")],
)


def geography(node: Node) -> Address:
    labels = node.metadata.labels
    found = (
        (key, labels.get(key) or labels.get(old)) for key, old in ((REGION, BETA_REGION), (ZONE, BETA_ZONE))
    )
    return tuple((key, value) for key, value in found if value)


def address(node: Node, levels: Sequence[str] = ()) -> Address:
    """The node's domains by the given labels, or else by known ones, under its region and zone."""
    labels = node.metadata.labels
    keys = [key for key in levels if key != HOSTNAME] if levels else _fabric_labels(tuple(labels))
    own = tuple((key, labels[key]) for key in keys if labels.get(key))
    if REGION in keys:
        return own
    return tuple(each for each in geography(node) if each[0] not in keys) + own


@lru_cache(maxsize=1024)
def _fabric_labels(keys: tuple[str, ...]) -> list[str]:
    numbered = sorted((-int(match[1]), key) for key in keys if (match := _TOPOGRAPH.fullmatch(key)))
    racks = sorted(key for key in keys if key.rpartition("/")[2] == "rack")
    for fabric in ([key for _, key in numbered], *_FABRICS, racks[:1]):
        if present := [key for key in fabric if key in keys]:
            return present
    return []


def kueue_levels(table: NodeTable, catalog: Catalog) -> tuple[str, ...]:
    """The levels of the Kueue Topology that describes the most nodes, if one describes any."""
    best: tuple[int, tuple[str, ...]] = 0, ()
    for topology in catalog.all(KueueTopology):
        levels = tuple(each.node_label for each in topology.spec.levels if each.node_label != HOSTNAME)
        if levels:
            covered = int(np.all([table.domains(key).present for key in levels], axis=0).sum())
            best = max(best, (covered, levels), key=lambda each: each[0])
    return best[1]


def domain_names(addresses: Iterable[Address]) -> dict[Address, str]:
    """Names each domain `label=value`, adding the wider domains' values where that is ambiguous."""
    domains = dict.fromkeys(
        each[:end] for each in dict.fromkeys(addresses) for end in range(1, len(each) + 1)
    )
    uses = Counter(each[-1] for each in domains)
    names, taken = {}, Counter[str]()
    for each in sorted(domains):
        steps = each if uses[each[-1]] > 1 else each[-1:]
        name = f"{each[-1][0]}={'/'.join(value for _, value in steps)}"
        taken[name] += 1
        names[each] = name if taken[name] == 1 else f"{name}#{taken[name]}"
    return names


def address_tiers(addresses: Sequence[Address]) -> list[Tier]:
    """The tiers that the rows' addresses form, narrowest first."""
    names = domain_names(addresses)
    rows: defaultdict[Address, list[int]] = defaultdict(list)
    depth: dict[str, int] = {}
    for row, each in enumerate(addresses):
        for end, (key, _) in enumerate(each, 1):
            rows[each[:end]].append(row)
            depth[key] = max(depth.get(key, 0), end)
    keys = sorted(depth, key=lambda key: (key == REGION, -depth[key], key == ZONE, key))
    return [
        Tier(
            key,
            level,
            [NetworkDomain(names[each], np.array(rows[each])) for each in names if each[-1][0] == key],
        )
        for level, key in enumerate(keys, 1)
    ]


def label_tiers(table: NodeTable, levels: Sequence[str]) -> list[Tier]:
    """The tiers of these labels, given widest first. As in Kueue, a node must have them all."""
    labelled = (info.node.metadata.labels for info in table.infos)
    return address_tiers(
        [
            tuple((key, labels[key]) for key in levels) if all(key in labels for key in levels) else ()
            for labels in labelled
        ]
    )


class HyperNodes:
    """The tree of Volcano's HyperNodes. A member is skipped if it is missing or its tier is not lower."""

    def __init__(self, table: NodeTable, objects: Sequence[HyperNode]) -> None:
        self.objects = {each.name: each for each in sorted(objects, key=lambda each: each.spec.tier)}
        self.own_rows: dict[str, list[int]] = {}
        self.children: dict[str, list[str]] = {}
        self.rows: dict[str, set[int]] = {}
        """Its own nodes and its descendants'."""
        for name, each in self.objects.items():
            own: set[int] = set()
            below: set[str] = set()
            for member in each.spec.members:
                if member.type == "Node":
                    own.update(_selected_rows(table, member.selector))
                else:
                    below.update(_selected_names(self.rows, member.selector))
            self.own_rows[name] = sorted(own)
            self.children[name] = sorted(key for key in below if self.objects[key].spec.tier < each.spec.tier)
            self.rows[name] = own.union(*(self.rows[child] for child in self.children[name]))

    def tiers(self) -> list[Tier]:
        tiers: dict[int, Tier] = {}
        for name, each in self.objects.items():
            if self.rows[name]:
                tier = tiers.setdefault(each.spec.tier, Tier(tier_name(each), each.spec.tier, []))
                tier.domains.append(NetworkDomain(name, np.array(sorted(self.rows[name]))))
        return list(tiers.values())


def tier_name(hyper_node: HyperNode) -> str:
    return hyper_node.spec.tier_name or f"tier-{hyper_node.spec.tier}"


def _selected_names(names: Mapping[str, object], selector: MemberSelector) -> list[str]:
    if selector.exact_match:
        return [selector.exact_match.name] if selector.exact_match.name in names else []
    return list(filter(name_matcher(selector.regex_match.pattern), names)) if selector.regex_match else []


def _selected_rows(table: NodeTable, selector: MemberSelector) -> list[int]:
    if selector.label_match is None:
        return [table.row_of[name] for name in _selected_names(table.row_of, selector)]
    rows: list[int] = np.flatnonzero(table.selected(Selector.of(selector.label_match))).tolist()
    return rows
