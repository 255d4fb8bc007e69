"""The map of the nodes, and the data that it is drawn from."""

import msgspec
from django.http import HttpRequest, HttpResponse

from scheduler_core.inspection.load import loads, node_loads, offered_resources, requested_share
from scheduler_core.objects.bulk import collector_paused
from web.dashboard.charts import node_map
from web.dashboard.views.base import ClusterPage, ClusterView, Context

_PODS_SHOWN = 30
_FULLEST_SHOWN = 5


class MapDataView(ClusterView):
    def get(self, request: HttpRequest) -> HttpResponse:
        state = self.snapshot.state
        with collector_paused():
            picture = node_map.NodeMap(state, node_map.MapChoices.asked_of(state, self.asked)).as_json()
        picture |= {"revision": self.snapshot.revision, "home": self.url("overview")}
        return HttpResponse(msgspec.json.encode(picture), content_type="application/json")


class PlacementsPage(ClusterPage):
    template = "web/pages/placements.html"
    title = "Placements"
    script = "web/pages/placements.js"
    refresh_seconds = 5

    def context(self) -> Context:
        state, name = self.snapshot.state, self.asked("node")
        choices = node_map.MapChoices.asked_of(state, self.asked)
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
