"""The network, the path between two nodes, and a workload's spread over domains."""

from collections.abc import Callable

import msgspec

from api.inspection import StoredCluster
from scheduler_core.inspection.spread import Distribution, distributions
from scheduler_core.inspection.workloads import newest
from scheduler_core.objects.bulk import collector_paused
from scheduler_core.objects.node import HOSTNAME, ZONE
from scheduler_core.objects.pod import Pod
from web.dashboard.charts import node_map
from web.dashboard.charts.network_picture import NetworkPicture
from web.dashboard.forms.names import NameResolver
from web.dashboard.views.base import ClusterPage, Context

_ROWS_PER_PAGE = 8
_DOMAINS_PER_PAGE = 12


class TopologyPage(ClusterPage):
    template = "web/pages/topology.html"
    title = "Topology"
    script = "web/pages/topology.js"
    refresh_seconds = 5
    by_namespace = True

    def context(self) -> Context:
        cluster = StoredCluster(self.cluster)
        names, mistakes = NameResolver(lambda: cluster.state), dict[str, str]()

        def resolved(parameter: str, resolve: Callable[[str], str]) -> str:
            try:
                return (text := self.asked(parameter)) and resolve(text)
            except ValueError as error:
                mistakes[parameter] = str(error)
                return text

        ends = [resolved("from", names.node), resolved("to", names.node)]
        workload = resolved("workload", names.workload)
        asked = {"ends": ends, "workload": workload, "mistakes": mistakes}
        if not cluster.state.nodes.size:
            return asked
        with collector_paused():
            pods = self._chosen_pods(cluster, workload)
            about_pods = self._spread(cluster, pods) if workload else self._spreading(cluster, pods)
            return asked | self._network(cluster, ends, {pod.spec.node_name for pod in pods}) | about_pods

    def _chosen_pods(self, cluster: StoredCluster, workload: str) -> list[Pod]:
        """The workload's, or else the namespace's."""
        if workload:
            pods = cluster.workloads.pods_named(workload)
        else:
            pods = cluster.state.catalog.all(Pod, self.namespace) if self.namespace else []
        return [pod for pod in pods if not pod.finished]

    def _network(self, cluster: StoredCluster, ends: list[str], hosts: set[str]) -> Context:
        network = cluster.network
        known = [name for name in ends if name in cluster.state.nodes.row_of]
        path = network.path(*known) if len(known) == 2 else None
        picture = NetworkPicture(network, self.asked("open"), known).as_json(path, {*known, *hosts})
        busy = (usage for link in network.links if (usage := network.usage(link.name)).held_bps)
        prefix = f"{self.namespace}/" if self.namespace else ""
        broken = [each for each in cluster.broken_rules if each.pod.startswith(prefix)]
        return {
            "network": network,
            "picture": picture,
            "picture_json": msgspec.json.encode(picture).decode(),
            "has_both": len(known) == 2,
            "path": path,
            "hops": [network.usage(link.name) for link in path.links] if path else [],
            "busiest": self.paged(
                sorted(busy, key=lambda usage: -usage.utilisation), "links", _ROWS_PER_PAGE
            ),
            "broken": self.paged(broken, "broken", _ROWS_PER_PAGE),
            "broken_elsewhere": len(cluster.broken_rules) - len(broken),
            "dangling": self.paged(network.dangling_links, "dangling", _ROWS_PER_PAGE),
        }

    def _spread(self, cluster: StoredCluster, pods: list[Pod]) -> Context:
        if not pods:
            return {}
        state = cluster.state
        tiers = [tier.name for tier in reversed(cluster.network.label_tiers())]
        labels = [key for key in dict.fromkeys([ZONE, *tiers, HOSTNAME]) if key in node_map.label_keys(state)]
        found = distributions(state, newest(pods), pods, labels)
        return {
            "pod_count": len(pods),
            "pending": sum(pod.pending for pod in pods),
            "distributions": [self._drawn(each, f"domains{index}") for index, each in enumerate(found)],
        }

    def _drawn(self, distribution: Distribution, parameter: str) -> Context:
        """Domains are in name order if they fit on one page, and otherwise the fullest come first."""
        counts = distribution.counts()
        domains = sorted(counts.items())
        if len(domains) > _DOMAINS_PER_PAGE:
            domains.sort(key=lambda each: -each[1])
        return {
            "distribution": distribution,
            "domains": self.paged(domains, parameter, _DOMAINS_PER_PAGE),
            "parameter": parameter,
            "most": max(counts.values(), default=0),
            "fewest": min(counts.values(), default=0),
        }

    def _spreading(self, cluster: StoredCluster, pods: list[Pod]) -> Context:
        """The namespace's workloads that have spread constraints."""
        stating = (pod for pod in pods if pod.spec.topology_spread_constraints)
        names = sorted(set(filter(None, map(cluster.workloads.name_of, stating))))
        return {"spreading": self.paged(names, "workloads", _ROWS_PER_PAGE)}
