"""The network, the path between two nodes, and a workload's spread over domains."""

from heapq import nlargest

from api.inspection import StoredCluster
from scheduler_core.inspection.spread import Distribution, distributions
from scheduler_core.inspection.workloads import created_at
from scheduler_core.objects.node import HOSTNAME, ZONE
from web.dashboard.charts import node_map
from web.dashboard.charts.network_picture import NetworkPicture
from web.dashboard.views.base import ClusterPage, Context

_SUGGESTED = 300
_LINKS_SHOWN = 8
_DOMAINS_SHOWN = 12


class TopologyPage(ClusterPage):
    template = "web/pages/topology.html"
    title = "Topology"
    script = "web/pages/topology.js"

    def context(self) -> Context:
        cluster = StoredCluster(self.cluster)
        table = cluster.state.nodes
        if not table.size:
            return {}
        network = cluster.network
        ends = [self.asked("from"), self.asked("to")]
        known = [name for name in ends if name in table.row_of]
        path = network.path(*known) if len(known) == 2 else None
        spread = self._spread(cluster)
        picture = NetworkPicture(network, self.asked("open"), known)
        busy = (usage for link in network.links if (usage := network.usage(link.name)).held_bps)
        return {
            "network": network,
            "picture": picture.as_json(path, {*known, *spread.get("hosts", ())}),
            "ends": ends,
            "unknown": [name for name in ends if name and name not in known],
            "has_both": len(known) == 2,
            "path": path,
            "hops": [network.usage(link.name) for link in path.links] if path else [],
            "node_names": table.names[:_SUGGESTED],
            "busiest": nlargest(_LINKS_SHOWN, busy, key=lambda usage: usage.utilisation),
            "broken": network.broken_rules(),
            **spread,
        }

    def _spread(self, cluster: StoredCluster) -> Context:
        state, workloads, name = cluster.state, cluster.workloads, self.asked("workload")
        offered = {"workload": name, "workload_names": sorted(map(str, workloads.all))[:_SUGGESTED]}
        pods = [pod for pod in workloads.pods_named(name) if not pod.finished]
        if not pods:
            return offered
        tiers = [tier.name for tier in reversed(cluster.network.label_tiers())]
        labels = [key for key in dict.fromkeys([ZONE, *tiers, HOSTNAME]) if key in node_map.label_keys(state)]
        newest = max(pods, key=lambda pod: (not pod.terminating, created_at(pod)))
        return offered | {
            "pod_count": len(pods),
            "pending": sum(pod.pending for pod in pods),
            "hosts": {pod.spec.node_name for pod in pods},
            "distributions": list(map(_drawn, distributions(state, newest, pods, labels))),
        }


def _drawn(distribution: Distribution) -> tuple[Distribution, list[tuple[str, int]], int]:
    """Adds the domains to draw and the largest count. Of many domains, the fullest and emptiest are drawn."""
    domains = sorted(distribution.counts().items())
    if len(domains) > _DOMAINS_SHOWN:
        domains.sort(key=lambda each: -each[1])
        domains = domains[: _DOMAINS_SHOWN - 2] + domains[-2:]
    return distribution, domains, max(count for _, count in domains)
