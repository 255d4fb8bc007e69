"""The node map, with a panel for the cluster or the node that is picked."""

from scheduler_core.inspection.load import loads, node_loads, offered_resources, requested_share
from web.dashboard.charts import node_map
from web.dashboard.views.base import ClusterPage, Context

_PODS_SHOWN = 30
_FULLEST_SHOWN = 5


class PlacementsPage(ClusterPage):
    template = "web/pages/placements.html"
    title = "Placements"
    script = "web/pages/placements.js"
    refresh_seconds = 5

    def context(self) -> Context:
        state, choices = self.snapshot.state, node_map.MapChoices.asked_of(self)
        name = self.asked("node")
        return {
            "choices": choices,
            "labels": node_map.label_keys(state),
            "colourings": node_map.COLOURINGS,
            "resources": offered_resources(state),
            "revision": self.snapshot.revision,
            **(self._node(name) if name in state.nodes.row_of else self._cluster(choices.resource)),
        }

    def _node(self, name: str) -> Context:
        state = self.snapshot.state
        node = state.nodes.node(state.nodes.row_of[name])
        pods = sorted(
            state.node_pods(name).pods, key=lambda info: (-info.shape.usage.get("cpu", 0), info.key)
        )
        return {
            "node": node,
            "troubles": node_map.troubles(node),
            "loads": node_loads(state, name),
            "pods": pods[:_PODS_SHOWN],
            "more_pods": max(len(pods) - _PODS_SHOWN, 0),
        }

    def _cluster(self, resource: str) -> Context:
        state = self.snapshot.state
        shares = requested_share(state, resource)
        rows = (-shares).argsort(kind="stable")[:_FULLEST_SHOWN].tolist()
        return {
            "loads": loads(state, offered_resources(state)),
            "fullest": [(state.nodes.names[row], float(shares[row])) for row in rows if shares[row]],
        }
