"""The nodes: their map, and one node with the actions that kubectl cordon, taint and label would take."""

from functools import partial

import msgspec
from django.http import Http404, HttpRequest, HttpResponse

from api import changes
from scheduler_core.inspection.load import loads, node_loads, offered_resources, requested_share
from scheduler_core.objects.bulk import collector_paused
from scheduler_core.objects.kinds import to_manifest
from scheduler_core.objects.meta import KubeObject, Ref
from scheduler_core.objects.node import Node
from scheduler_core.planning.question import Json
from web.dashboard.charts import node_map
from web.dashboard.forms.actions import NodeForm
from web.dashboard.views.base import ClusterPage, ClusterView, Context

_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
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


class NodePage(ClusterPage):
    template = "web/pages/node.html"
    section = "placements"

    def context(self) -> Context:
        state, name = self.snapshot.state, self.kwargs["name"]
        if (node := state.get(Node, name)) is None:
            raise Http404(f"There is no Node {name}.")
        self.title = name
        return {
            "node": node,
            "troubles": node_map.troubles(node),
            "labels": sorted(node.metadata.labels.items()),
            "loads": node_loads(state, name),
            "pods": self.paged(self.cluster.pods.filter(node=name).defer("document").order_by("key")),
            "nominees": sorted(
                key for key, info in state.nominees.items() if info.pod.status.nominated_node_name == name
            ),
            "effects": _EFFECTS,
        }

    def act(self) -> HttpResponse:
        name, values = self.kwargs["name"], self.posted(NodeForm)
        action, key, value, effect = values["action"], values["key"], values["value"], values["effect"]
        ref = Ref(Node.kind_id, name)
        if action in ("cordon", "uncordon"):
            applied = changes.patch(self.cluster, ref, {"spec": {"unschedulable": action == "cordon"}})
            return self.done(f"{name} is {action}ed.", applied.warnings)
        if action in ("label", "unlabel"):
            labels = {key: value if action == "label" else None}
            applied = changes.patch(self.cluster, ref, {"metadata": {"labels": labels}})
            return self.done(f"Label {key} is {'set' if action == 'label' else 'removed'}.", applied.warnings)
        added = [{"key": key, "value": value, "effect": effect}] if action == "taint" else []
        applied = changes.rewrite(self.cluster, ref, partial(_retainted, key, effect, added))
        return self.done(f"Taint {key}:{effect} is {'set' if added else 'removed'}.", applied.warnings)


def _retainted(key: str, effect: str, added: list[Json], node: KubeObject) -> Json:
    """It is given the node as it is under the lock, so that a taint added meanwhile stays."""
    manifest = to_manifest(node)
    spec = manifest.get("spec", {})
    kept = [each for each in spec.get("taints", ()) if (each["key"], each["effect"]) != (key, effect)]
    return manifest | {"spec": spec | {"taints": kept + added}}
