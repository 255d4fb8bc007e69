"""The base of the forms that make a pod from a few figures."""

from typing import Any

from django import forms

from scheduler_core.inspection.load import offered_resources
from scheduler_core.manifests.device_versions import WRITTEN_AS
from scheduler_core.objects.devices import API_VERSION, DeviceClass
from scheduler_core.objects.gpus import GPU
from scheduler_core.planning.question import Json
from scheduler_core.store import warm
from web.dashboard.forms.base import QuestionForm
from web.dashboard.forms.fields import TextField, filled

_CLAIM = "gpus"


class SizedPodForm(QuestionForm):
    """A subclass has `cpu`, `memory` and `gpus`. Where there are DeviceClasses, the GPUs can be claimed."""

    def prepare(self) -> None:
        state = warm.snapshot(self.cluster).state
        classes = [each.name for each in state.catalog.all(DeviceClass)]
        self.fields["device_class"] = TextField("GPUs from", widget=forms.Select)
        if classes and GPU not in offered_resources(state) and "gpus" not in self.initial:
            likeliest = min(classes, key=lambda name: not name.startswith("gpu"))
            self.initial.setdefault("device_class", likeliest)
        self.offer("device_class", {"": "The device plugin"} | {name: f"Class {name}" for name in classes})
        if not (classes or self["device_class"].value()):
            del self.fields["device_class"]

    def offer(self, name: str, choices: dict[str, str]) -> None:
        """The value of an earlier question stays chosen, even if the cluster no longer has it."""
        if (value := self[name].value()) and value not in choices:
            choices[value] = f"{value} (not in the cluster)"
        self.fields[name].widget.choices = choices


def sized_pod(
    owner: Json, cpu: str | None, memory: str | None, gpus: int | None, device_class: str = "", **_: Any
) -> tuple[Json, list[Json]]:
    """The pod's spec, and the manifests that it needs. `owner` is the metadata of what has that spec."""
    resources = filled(requests=filled(cpu=cpu, memory=memory))
    spec: Json = {"containers": [{"name": "main", "image": "any", "resources": resources}]}
    if not gpus:
        return spec, []
    # GPU nodes are tainted so. For the device plugin, ExtendedResourceToleration would add this.
    spec["tolerations"] = [{"key": GPU, "operator": "Exists", "effect": "NoSchedule"}]
    if not device_class:
        resources["limits"] = {GPU: gpus}
        return spec, []
    name = f"{owner['name']}-{_CLAIM}"
    resources["claims"] = [{"name": _CLAIM}]
    spec["resourceClaims"] = [{"name": _CLAIM, "resourceClaimTemplateName": name}]
    request = {"name": _CLAIM, "exactly": {"deviceClassName": device_class, "count": gpus}}
    template = {
        "apiVersion": API_VERSION,
        "kind": "ResourceClaimTemplate",
        "metadata": owner | {"name": name, "annotations": {WRITTEN_AS: ""}},
        "spec": {"spec": {"devices": {"requests": [request]}}},
    }
    return spec, [template]
