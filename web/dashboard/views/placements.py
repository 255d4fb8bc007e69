"""The map of the nodes, and the data that it is drawn from."""

import msgspec
from django.http import HttpRequest, HttpResponse

from scheduler_core.inspection.device_totals import (
    DeviceColumn,
    cluster_loads_with_devices,
    device_resources,
    node_loads_with_devices,
)
from scheduler_core.inspection.load import requested_share
from scheduler_core.objects.bulk import collector_paused
from web.dashboard.charts import node_map
from web.dashboard.charts.map_matches import MapMatches
from web.dashboard.views.base import ClusterPage, ClusterView, Context

_PODS_SHOWN = 30
_FULLEST_SHOWN = 5
_MATCHES_PER_PAGE = 10


class MapDataView(ClusterView):
    """It follows only its own address, as pages without the namespace filter draw maps too."""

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
    by_namespace = True

    def context(self) -> Context:
        state, name = self.snapshot.state, self.asked("node")
        choices = node_map.MapChoices.asked_of(state, self.asked)._replace(namespace=self.namespace)
        with collector_paused():
            matches = choices.matches(state)
        return {
            "choices": choices,
            "labels": node_map.label_keys(state),
            "colourings": node_map.COLOURINGS,
            "resources": node_map.drawable_resources(state),
            "revision": self.snapshot.revision,
            "picked": name,
            **(self._node(name, matches) if name in state.nodes.row_of else self._cluster(choices.resource)),
            **(self._listed(matches) if matches else {}),
        }

    def _listed(self, matches: MapMatches) -> Context:
        pending = self.paged([pod.key for pod in matches.pending], "pending", _MATCHES_PER_PAGE)
        reasons = dict(self.cluster.pods.filter(key__in=list(pending)).values_list("key", "message"))
        return {
            "matches": matches,
            "pending": pending,
            "pending_reasons": [(key, reasons.get(key, "")) for key in pending],
            "placed": self.paged(list(matches.placed.items()), "placed", _MATCHES_PER_PAGE),
            "matching_nodes": self.paged(matches.nodes, "nodes", _MATCHES_PER_PAGE),
        }

    def _node(self, name: str, matches: MapMatches) -> Context:
        state = self.snapshot.state
        node = state.nodes.node(state.nodes.row_of[name])
        pods = sorted(
            state.node_pods(name).pods,
            key=lambda info: (info.key not in matches.placed, -info.shape.usage.get("cpu", 0), info.key),
        )
        return {
            "node": node,
            "troubles": node_map.troubles(node),
            "loads": node_loads_with_devices(state, name),
            "pods": pods[:_PODS_SHOWN],
            "more_pods": max(len(pods) - _PODS_SHOWN, 0),
        }

    def _cluster(self, resource: str) -> Context:
        state = self.snapshot.state
        is_class = resource in device_resources(state)
        shares = DeviceColumn(state, resource).shares if is_class else requested_share(state, resource)
        rows = (-shares).argsort(kind="stable")[:_FULLEST_SHOWN].tolist()
        return {
            "loads": cluster_loads_with_devices(state),
            "fullest": [(state.nodes.names[row], float(shares[row])) for row in rows if shares[row]],
        }
