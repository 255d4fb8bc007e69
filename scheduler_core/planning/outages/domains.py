"""The things that can fail, each as a scenario."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.manifests.schema import nearest
from scheduler_core.network import Link, Network, Vertex
from scheduler_core.objects.links import TopologyLink
from scheduler_core.objects.node import BETA_REGION, BETA_ZONE, REGION, ZONE
from scheduler_core.planning.question import refusal, some
from scheduler_core.planning.scenarios import Delete, Nodes, Scenario, Step
from scheduler_core.plugins.network_topology import network_of
from scheduler_core.state import ClusterState

NETWORK_PARTS = ("switch", "link")
_STANDARD_LABELS = {"zone": (ZONE, BETA_ZONE), "region": (REGION, BETA_REGION)}


class FailureDomain(NamedTuple):
    """One thing that can fail, such as a zone or a switch, and the scenario in which it does."""

    name: str
    nodes: list[str]
    """Those that become unreachable."""
    scenario: Scenario


def failure_domains(
    state: ClusterState, scheduler: Scheduler, by: str, only: Sequence[str]
) -> tuple[str | None, list[FailureDomain], list[str]]:
    """The label that `by` stands for, if any; the domains in name order; and warnings."""
    if not state.nodes.size:
        raise refusal("", "the cluster has no nodes")
    label, warnings = None, []
    if by == "node":
        domains = [FailureDomain(name, [name], _failure(Nodes(node=name))) for name in state.nodes.names]
    elif by in NETWORK_PARTS:
        network = network_of(state, scheduler)
        domains = _by_network_part(network, by)
        if network.source != "links":
            warnings.append(
                "the cluster has no TopologyLinks, so its network is assumed; an outage only cuts nodes off"
            )
    else:
        label = _label_for(state, by)
        domains, outside = _by_label(state, label)
        if outside:
            warnings.append(f"nodes without the label {label} never fail in this sweep: {some(outside)}")
    names = {each.name for each in domains}
    if unknown := [name for name in only if name not in names]:
        raise refusal("only", f"there is no {by} {unknown[0][:320]}{_hint(unknown[0], names)}")
    return label, [each for each in domains if not only or each.name in only], warnings


def _failure(nodes: Nodes) -> Scenario:
    return Scenario((Step(fail=nodes),))


def _by_network_part(network: Network, by: str) -> list[FailureDomain]:
    parts: list[Link | Vertex] = [*network.links] if by == "link" else []
    parts += (each for each in network.vertices if each.kind == by)
    if not parts:
        raise refusal("by", f"the cluster's network has no {by}; TopologyLinks describe them")
    domains = []
    for part in sorted(parts, key=lambda each: each.name):
        links = [part] if isinstance(part, Link) else network.links_at(part)
        steps = [Step(delete=Delete(TopologyLink.kind, each.name)) for each in links if not each.assumed]
        nodes = network.cut_off([part]).nodes
        steps += [Step(fail=Nodes(nodes=tuple(nodes)))] if nodes else []
        domains.append(FailureDomain(part.name, nodes, Scenario(tuple(steps))))
    return domains


def _label_for(state: ClusterState, by: str) -> str:
    """Racks have no standard label, so `rack` stands for the commonest that ends in that word."""
    keys = Counter(key for info in state.nodes.infos for key in info.node.metadata.labels)
    alike = [key for key, _ in keys.most_common() if key.endswith((f"/{by}", f"-{by}", f".{by}"))]
    for key in (*_STANDARD_LABELS.get(by, ()), by, *alike):
        if key in keys:
            return key
    words = {"node", "rack", "zone", "region", *NETWORK_PARTS} - {by}
    raise refusal("by", f"no node has a label for {by[:320]}{_hint(by, words | keys.keys())}")


def _by_label(state: ClusterState, label: str) -> tuple[list[FailureDomain], list[str]]:
    members: defaultdict[str | None, list[str]] = defaultdict(list)
    for info in state.nodes.infos:
        members[info.node.metadata.labels.get(label)].append(info.node.name)
    values = sorted(value for value in members if value is not None)
    return [
        FailureDomain(each, members[each], _failure(Nodes(selector={label: each}))) for each in values
    ], members[None]


def _hint(word: str, known: set[str]) -> str:
    return f"; did you mean {meant}?" if (meant := nearest(word, sorted(known))) else ""
