"""One node, with the actions that kubectl cordon, taint and label would take."""

from functools import partial

from django.http import Http404, HttpResponse

from api import changes
from api.problems import invalid
from scheduler_core.controllers.node_lifecycle import taint_causes
from scheduler_core.inspection.device_totals import node_loads_with_devices
from scheduler_core.inspection.devices import device_index
from scheduler_core.objects.kinds import to_manifest
from scheduler_core.objects.meta import KubeObject, Ref
from scheduler_core.objects.node import Node
from scheduler_core.planning.question import Json
from web.dashboard.charts import node_map
from web.dashboard.forms.actions import NodeForm
from web.dashboard.forms.edits import LabelForm, TaintForm
from web.dashboard.views.base import Context
from web.dashboard.views.editing import EditPage

_NO_EVICTION = "In a sandbox it evicts only daemon pods. A real cluster evicts all that do not tolerate it."


class NodePage(EditPage):
    template = "web/pages/node.html"
    section = "placements"
    refresh_seconds = 3
    by_namespace = True

    @property
    def ref(self) -> Ref:
        return Ref(Node.kind_id, self.kwargs["name"])

    def context(self) -> Context:
        state = self.snapshot.state
        self.title = name = self.ref.key
        forms = {
            f"{action}_form": self.sent if type(self.sent) is form else form(self.cluster)
            for action, form in (("taint", TaintForm), ("label", LabelForm))
        }
        if (node := state.get(Node, name)) is None:
            # A page that is open stays, with what is typed in it, and goes on if the node comes back.
            if self.is_fragment or self.request.POST.get("revision"):
                return forms
            raise Http404(f"There is no Node {name}.")
        pods, causes = self.cluster.pods.filter(node=name), taint_causes(node)
        nominees = (
            key for key, info in state.nominees.items() if info.pod.status.nominated_node_name == name
        )
        return forms | {
            "node": node,
            "troubles": node_map.troubles(node),
            "taints": [
                (each, each.effect == "NoSchedule" and causes.get(each.key)) for each in node.spec.taints
            ],
            "labels": sorted(node.metadata.labels.items()),
            "loads": node_loads_with_devices(state, name),
            "devices": self.paged(device_index(state).usable_on(node), "devices"),
            "pods": self.paged(pods.filter(self.in_namespace("key")).defer("document").order_by("key")),
            "elsewhere": pods.exclude(self.in_namespace("key")).count() if self.namespace else 0,
            "nominees": sorted(nominees),
        }

    def edit(self) -> HttpResponse:
        values = self.posted(NodeForm)
        match action := values["action"]:
            case "label":
                with self.submitting(LabelForm(self.cluster, self.request.POST)) as label:
                    return self._label(label["key"], label["value"])
            case "taint":
                with self.submitting(TaintForm(self.cluster, self.request.POST)) as taint:
                    return self._taint(taint["key"], taint["effect"], [taint])
            case "unlabel":
                return self._label(values["key"], None)
            case "untaint":
                return self._taint(values["key"], values["effect"], [])
        cordon = {"spec": {"unschedulable": action == "cordon"}}
        applied = changes.patch(self.cluster, self.ref, cordon, self.seen(self.ref))
        return self.done(f"{self.ref.key} is {action}ed.", applied.warnings)

    def _label(self, key: str, value: str | None) -> HttpResponse:
        applied = changes.patch(
            self.cluster, self.ref, {"metadata": {"labels": {key: value}}}, self.seen(self.ref)
        )
        return self.done(f"Label {key} is {'removed' if value is None else 'set'}.", applied.warnings)

    def _taint(self, key: str, effect: str, added: list[Json]) -> HttpResponse:
        applied = changes.rewrite(
            self.cluster, self.ref, partial(_retainted, key, effect, added), self.seen(self.ref)
        )
        if applied.warnings and not applied.changes:  # The node lifecycle controller undid it.
            raise invalid("", applied.warnings[0])
        warnings = [*applied.warnings, *([_NO_EVICTION] if added and effect == "NoExecute" else [])]
        return self.done(f"Taint {key}:{effect} is {'set' if added else 'removed'}.", warnings)


def _retainted(key: str, effect: str, added: list[Json], node: KubeObject) -> Json:
    """It is given the node as it is under the lock, so that a taint added meanwhile stays."""
    manifest = to_manifest(node)
    spec = manifest.get("spec", {})
    kept = [each for each in spec.get("taints", ()) if (each["key"], each["effect"]) != (key, effect)]
    return manifest | {"spec": spec | {"taints": kept + added}}
