"""Warnings for an answer about pods that have network rules."""

from collections.abc import Iterator, Sequence

from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.network.app_groups import AppGroups
from scheduler_core.network.rules import TermFinder
from scheduler_core.objects.app_groups import APP_GROUP, CostTopology
from scheduler_core.objects.network_annotations import NETWORK_AFFINITY
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.network_topology import NetworkTopology, network_of
from scheduler_core.state import ClusterState
from scheduler_core.state.index_entries import network_terms

_NAMED = 3


def network_caveats(state: ClusterState, scheduler: Scheduler, pods: Sequence[Pod]) -> Iterator[str]:
    ruled = [pod for pod in pods if NETWORK_AFFINITY in pod.metadata.annotations]
    grouped = [pod for pod in pods if APP_GROUP in pod.metadata.labels]
    if not (ruled or grouped):
        return
    if any(
        NetworkTopology.name not in scheduler.profile_named(each.spec.scheduler_name).plugins
        for each in ruled + grouped
    ):
        yield f"{NetworkTopology.name} is turned off in the profile, so network rules are not applied"
        return
    yield from _about_groups(state, grouped)
    rules, network = TermFinder(state), network_of(state, scheduler)
    terms = {
        term
        for pod in ruled
        for term in network_terms(pod.namespace, pod.metadata.annotations[NETWORK_AFFINITY])
    }
    if network.source != "links" and any(term.hard for term in terms):
        yield "no TopologyLink is given, so network rules were judged by assumed latencies and bandwidths"
    if dangling := network.dangling_links:
        more = f" and {len(dangling) - _NAMED} more" if len(dangling) > _NAMED else ""
        yield f"links whose node or domain is gone are left out: {', '.join(dangling[:_NAMED])}{more}"
    for term in sorted(
        (each for each in terms if not rules.matching(each.peers)), key=lambda each: each.rank
    )[:_NAMED]:
        yield f"no placed pod is a peer of the network rule `{term}`, so it holds anywhere until one arrives"


def _about_groups(state: ClusterState, pods: Sequence[Pod]) -> Iterator[str]:
    groups = AppGroups.of(state.catalog)
    strays = [pod for pod in pods if not groups.role(pod.namespace, pod.metadata.labels)]
    if strays:
        yield f"{strays[0].key} has the label {APP_GROUP}, but no AppGroup of that name lists its workload"
    if len(strays) < len(pods) and not state.catalog.count(CostTopology):
        yield "there is no NetworkTopology object, so an AppGroup's maxNetworkCost has no costs to judge by"
