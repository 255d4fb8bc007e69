"""One node, with the actions that kubectl cordon, taint and label would take."""

from functools import partial

from django.http import Http404, HttpResponse

from api import changes
from scheduler_core.inspection.load import node_loads
from scheduler_core.objects.kinds import to_manifest
from scheduler_core.objects.meta import KubeObject, Ref
from scheduler_core.objects.node import Node
from scheduler_core.planning.question import Json
from web.dashboard.charts import node_map
from web.dashboard.forms.actions import NodeForm
from web.dashboard.views.base import ClusterPage, Context

_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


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
