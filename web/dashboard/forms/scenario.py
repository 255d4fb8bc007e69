"""A scenario's changes, as rows of a form and in words."""

from typing import Any

from django import forms
from django.template.defaultfilters import pluralize

from scheduler_core.objects.apply_record import record_of
from scheduler_core.objects.custom import CustomResource
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.limits import MAX_REPLICAS
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.node import ZONE, Node
from scheduler_core.planning.question import Json, read_request
from scheduler_core.planning.scenarios.model import MAX_NEW_NODES, AddNodes, Step
from web.dashboard.forms.fields import (
    TextField,
    WholeNumberField,
    form_errors,
    joined_labels,
    labels_in,
    words,
)
from web.dashboard.forms.names import as_fields
from web.dashboard.forms.rows import RowForm
from web.dashboard.forms.sizes import CpuField, MemoryField, gpus_field, node_shape, zone_field
from web.dashboard.forms.suggestions import SCALABLE

VERBS = {
    "drain": "Drain",
    "fail": "Fail",
    "cordon": "Cordon",
    "uncordon": "Uncordon",
    "addNodes": "Add nodes like",
    "addSize": "Add a new size",
    "scale": "Scale",
    "delete": "Delete",
    "wait": "Wait",
}
_DELETABLE = [kind for kind in KINDS if kind != CustomResource.kind_id]


class ChangeRow(RowForm):
    change = forms.ChoiceField(choices={"": "None"} | VERBS, error_messages={"required": "Choose one."})
    target = TextField("What", suggest="places")
    count = WholeNumberField("How many", min_value=0, max_value=MAX_REPLICAS)
    new_cpu = CpuField("Cores each", "16")
    new_memory = MemoryField("Memory each", "64Gi")
    new_gpus = gpus_field("GPUs each")
    new_zone = zone_field("Spread over all")

    def build(self, change: str, target: str, count: int | None, **size: Any) -> Step:
        if change == "wait":
            return read_request(Step, {change: {}})
        if change in ("addNodes", "addSize") and (count or 0) > MAX_NEW_NODES:
            raise forms.ValidationError({"count": f"At most {MAX_NEW_NODES:,} nodes can be added."})
        if change == "addSize":
            with form_errors("new_zone"):
                zone = self.names.zone(size["new_zone"])
            shape = node_shape(size["new_cpu"], size["new_memory"], size["new_gpus"], zone)
            return read_request(Step, {"addNodes": shape | {"count": count}})
        if not target:
            raise forms.ValidationError({"target": self.fields["target"].error_messages["required"]})
        if change == "scale" and count is None:
            raise forms.ValidationError({"count": "Say how many replicas to scale to."})
        with form_errors("target"):
            if change in ("cordon", "uncordon"):
                return self._cordoning(target, change == "cordon")
            return read_request(Step, {change: self._subject(change, target, count)})

    def _cordoning(self, target: str, is_closed: bool) -> Step:
        if len(words(target)) != 1:
            raise ValueError("Name one node in each row.")
        node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": self.names.node(words(target)[0])}}
        return read_request(Step, {"apply": node | {"spec": {"unschedulable": is_closed}}})

    def _subject(self, change: str, target: str, count: int | None) -> Json:
        if change == "addNodes":
            return {"like": self.names.node(target), "count": count}
        if change == "scale":
            return as_fields(self.names.object(target, SCALABLE)) | {"replicas": count}
        if change == "delete":
            return as_fields(self.names.object(target, _DELETABLE))
        if "=" not in joined_labels(target):
            return {"nodes": [self.names.node(each) for each in words(target) or [target]]}
        if not all("=" in each for each in words(joined_labels(target))):
            raise ValueError("Give either nodes' names, or labels as key=value.")
        return {"selector": self.names.labels(labels_in(target))}


def step_in_words(step: Step) -> str:
    if nodes := step.drain or step.fail:
        labels = [f"{key}={value}" for key, value in nodes.selector.items()]
        return f"{VERBS[step.verb]} {', '.join(labels or nodes.nodes) or nodes.node}"
    if added := step.add_nodes:
        return f"Add {added.count:,} node{pluralize(added.count)} {_shape_in_words(added)}"
    if scale := step.scale:
        return f"Scale {scale.kind} {scale.namespace}/{scale.name} to {scale.replicas:,}"
    if deleted := step.delete:
        return f"Delete {deleted.kind} {deleted.namespace}/{deleted.name}".replace(" default/", " ")
    return _applying_in_words(step.apply.bundle.objects[0]) if step.apply else VERBS.get(step.verb, step.verb)


def _applying_in_words(obj: KubeObject) -> str:
    if isinstance(obj, Node) and not (obj.is_sized or obj.metadata.labels or obj.spec.taints):
        if obj.spec.unschedulable:
            return f"Cordon {obj.name}"
        if (record := record_of(obj)) and set(record.cleared) == {("spec", "unschedulable")}:
            return f"Uncordon {obj.name}"
    return f"Apply {obj.ref}"


def _shape_in_words(added: AddNodes) -> str:
    if added.template is None:
        return f"like {added.like}"
    size, zone = added.template.capacity, (added.template.labels | added.labels).get(ZONE)
    return f"of {size['cpu']} cpu and {size['memory']}" + (f" in {zone}" if zone else "")
