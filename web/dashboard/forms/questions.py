"""The forms that offer more than their question's own fields."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

from django import forms
from django.utils.html import format_html

from scheduler_core.manifests import Bundle, read_document, read_manifests
from scheduler_core.objects.gpus import GPU
from scheduler_core.planning.capacity.question import MixMember
from scheduler_core.planning.drain.question import parse_labels
from scheduler_core.planning.node_plan.node_types import CandidateNodeType
from scheduler_core.planning.question import Json, Manifests, convert
from scheduler_core.planning.rebalance.reading import DEFAULT_POLICY
from scheduler_core.store import warm
from tasks import schedulers
from web.dashboard.charts.node_map import label_keys
from web.dashboard.forms import fields
from web.dashboard.forms.base import QuestionForm
from web.dashboard.forms.fields import NumberField, QuantityField, TextField, WholeNumberField, filled
from web.dashboard.forms.rows import RowForm, RowsField
from web.dashboard.forms.scenario import object_named
from web.dashboard.forms.suggestions import node_groups

_DOMAINS = ("node", "rack", "zone", "region", "switch", "link")
_PACKING = {
    "plugins": {"score": {"disabled": [{"name": "NodeResourcesBalancedAllocation"}]}},
    "pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}],
}
_GPU_PACKING = {"plugins": {"score": {"enabled": [{"name": "GPUPacking"}], "disabled": [{"name": "*"}]}}}
_PRESETS: dict[str, tuple[str, Json]] = {
    "Packing": ("The fullest node first (MostAllocated), so that others stay empty", _PACKING),
    "GPU packing": ("The node where the least GPU capacity is stranded (GPUPacking alone)", _GPU_PACKING),
    "Default": ("kube-scheduler's own settings", {}),
}


def _pod_spec(cpu: str, memory: str, gpus: int | None, **_: Any) -> Json:
    resources = filled(requests=filled(cpu=cpu, memory=memory), limits=filled(**{GPU: gpus}))
    spec: Json = {"containers": [{"name": "main", "image": "any", "resources": resources}]}
    # The ExtendedResourceToleration admission plugin would add this toleration.
    return spec | filled(tolerations=gpus and [{"key": GPU, "operator": "Exists", "effect": "NoSchedule"}])


class ScenarioForm(QuestionForm):
    exclude = ("explain",)

    def prepare(self) -> None:
        self.fields["fixes"].initial = True


class DrainForm(ScenarioForm):
    selector = fields.ParsedField(
        "Labels", "pool=batch", help_text="Also the nodes that have all of these.", parse=parse_labels
    )

    def inputs_for(self, request: Any) -> Json:
        labels = ", ".join(f"{key}={value}" for key, value in request.selector.items())
        return super().inputs_for(request) | {"selector": labels}


class ManifestForm(QuestionForm):
    html_names = {"manifests": "manifest"}

    def prepare(self) -> None:
        self.fields["manifests"].required = "unknowns" not in self.fields


class DeploymentForm(QuestionForm):
    """A what-if about a new Deployment, from a few figures."""

    exclude = ("manifests",)
    name = TextField(initial="trial", required=True)
    namespace = TextField(initial="default", required=True)
    replicas = WholeNumberField(initial=3, min_value=1, required=True)
    cpu = QuantityField("Cores each", initial="1", required=True)
    memory = QuantityField("Memory each", initial="2Gi", required=True)
    gpus = WholeNumberField("GPUs each", initial=0, min_value=0)
    priority = TextField("Priority class", widget=forms.Select)
    spread = TextField("Spread evenly over", widget=forms.Select)
    selector = fields.ParsedField("Node selector", "disk=ssd", parse=parse_labels)

    def prepare(self) -> None:
        classes = self.cluster.priority_classes.order_by("-value").values_list("name", "value")
        keys = label_keys(warm.snapshot(self.cluster).state)
        self.fields["priority"].widget.choices = {"": "The default"} | {n: f"{n} ({v:,})" for n, v in classes}
        self.fields["spread"].widget.choices = {"": "Nothing"} | {key: key for key in keys}

    def own_values(self, **values: Any) -> Json:
        labels = {"app": values["name"]}
        rule = {"maxSkew": 1, "topologyKey": values["spread"], "whenUnsatisfiable": "DoNotSchedule"}
        pod = _pod_spec(**values) | filled(
            priorityClassName=values["priority"],
            nodeSelector=values["selector"],
            topologySpreadConstraints=values["spread"]
            and [rule | {"labelSelector": {"matchLabels": labels}}],
        )
        template = {"metadata": {"labels": labels}, "spec": pod}
        spec = {"replicas": values["replicas"], "selector": {"matchLabels": labels}, "template": template}
        names = {"name": values["name"], "namespace": values["namespace"]}
        return {
            "manifests": [{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": names, "spec": spec}]
        }


class WorkloadRow(RowForm):
    workload = TextField("Workload", "Deployment shop/web", "countable", required=True)
    share = WholeNumberField("Part in a mix", "Its size", min_value=1)

    def build(self, workload: str, share: int | None) -> MixMember:
        return convert(object_named(workload) | {"replicas": share}, MixMember)


class CapacityForm(QuestionForm):
    workloads = RowsField("Workloads", WorkloadRow)
    cpu = QuantityField("CPU", "500m")
    memory = QuantityField("Memory", "2Gi")
    gpus = WholeNumberField("GPUs", min_value=1)

    def own_values(self, **values: Any) -> Json:
        if values["cpu"] or values["memory"] or values["gpus"]:
            pod = {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {"name": "new"},
                "spec": _pod_spec(**values),
            }
            pasted = values["manifests"].bundle if values["manifests"] else Bundle()
            objects = [*pasted.objects, *read_manifests([pod], "").objects]
            return {"manifests": Manifests(replace(pasted, objects=objects, sources=[]))}
        if not (values["workloads"] or values["manifests"]):
            raise ValueError("Choose a workload, give a pod's size, or paste a manifest.")
        return {}

    def inputs_for(self, request: Any) -> Json:
        rows = [
            {"workload": str(each).partition("=")[0], "share": each.replicas} for each in request.workloads
        ]
        return super().inputs_for(request) | {"workloads": rows}


class CopiedNodeRow(RowForm):
    like = TextField("Like this node", suggest="nodes", required=True)
    price = NumberField("Price")

    def build(self, **row: Any) -> CandidateNodeType:
        return convert(row, CandidateNodeType)


class NodeSizeRow(RowForm):
    type_cpu = QuantityField("CPU", "16")
    type_memory = QuantityField("Memory", "64Gi")
    type_gpus = WholeNumberField("GPUs", min_value=1)
    reserved_cpu = QuantityField("Reserved CPU", "0")
    reserved_memory = QuantityField("Reserved memory", "0")
    type_price = NumberField("Price")

    def build(self, **row: Any) -> CandidateNodeType:
        capacity = filled(cpu=row["type_cpu"], memory=row["type_memory"], **{GPU: row["type_gpus"]})
        reserved = filled(cpu=row["reserved_cpu"], memory=row["reserved_memory"])
        template = {"capacity": capacity, "kubeReserved": reserved}
        return convert({"template": template, "price": row["type_price"]}, CandidateNodeType)


class NodePlanForm(QuestionForm):
    copies = RowsField("Nodes to copy", CopiedNodeRow)
    sizes = RowsField("New sizes", NodeSizeRow)

    def own_values(self, **values: Any) -> Json:
        return {"nodeTypes": [*values["copies"], *values["sizes"], *(values["node_types"] or ())]}


class OutagesForm(QuestionForm):
    by = TextField("Fail each", widget=forms.Select, initial="node")

    def prepare(self) -> None:
        keys = (*node_groups(warm.snapshot(self.cluster).state), self["by"].value())
        labels = filled(
            **{"Value of a node label": {key: key for key in keys if key and key not in _DOMAINS}}
        )
        self.fields["by"].widget.choices = {name: name for name in _DOMAINS} | labels


class RebalanceForm(QuestionForm):
    low = NumberField("Underused below", min_value=0, max_value=100)
    high = NumberField("Overused above", min_value=0, max_value=100)
    most = WholeNumberField("Most moves", "Any", min_value=0)

    def own_values(self, **values: Any) -> Json:
        goal, most = values["goal"], values["most"]
        # Without scripts, the other goals' fields are sent too.
        given: Json = {
            name: None
            for name, of in {"nodes": "empty", "pod": "fit", "manifests": "fit"}.items()
            if of != goal
        }
        low, high = (values["low"], values["high"]) if goal == "balance" else (None, None)
        if goal == "fit" and bool(values["pod"]) == bool(values["manifests"]):
            raise forms.ValidationError({"pod": "Either choose a pending pod or paste a manifest."})
        if (low is None) != (high is None):
            raise forms.ValidationError(
                {"low" if low is None else "high": "Give both thresholds, or neither."}
            )
        if low is None and most is None:
            return given
        if values["policy"] is not None:
            raise forms.ValidationError({"policy": "A pasted policy has its own thresholds and limits."})
        policy: Json = deepcopy(DEFAULT_POLICY) | {"maxNoOfPodsToEvictTotal": most}
        args = {"thresholds": {"cpu": low, "memory": low}, "targetThresholds": {"cpu": high, "memory": high}}
        for plugin in policy["profiles"][0]["pluginConfig"]:
            if low is not None and plugin["name"] == "LowNodeUtilization":
                plugin["args"] = args
        return given | {"policy": policy}


def _checked_config(text: str) -> object:
    schedulers.build(config := read_document(text.encode(), "config"), 0).close()
    return config


class CompareForm(QuestionForm):
    exclude = ("from_scratch",)
    html_names = {"others": "with", "pasted": "config", "config": "own_config"}
    others = forms.MultipleChoiceField(
        initial=["Packing"], required=False, widget=forms.CheckboxSelectMultiple
    )
    pasted = fields.DocumentField("A configuration to compare", parse=_checked_config)
    pods = forms.ChoiceField(
        choices={each: each for each in ("all", "pending", "pasted")}, initial="all", widget=forms.RadioSelect
    )

    def prepare(self) -> None:
        self.fields["configs"].required = False
        self.offered = {
            name: (note, {"config": {"profiles": [own]}}) for name, (note, own) in _PRESETS.items()
        }
        names = [each.get("schedulerName") for each in (self.cluster.config or {}).get("profiles") or ()]
        for name in filter(None, names if len(names) > 1 else ()):
            self.offered[name] = ("The cluster's profile, for every pod", {"profile": name})
        label = '{} <span class="quiet">{}</span>'
        choices = {name: format_html(label, name, note) for name, (note, _) in self.offered.items()}
        self.fields["others"].choices = choices  # type: ignore[attr-defined]

    def own_values(self, **values: Any) -> Json:
        others = [{"name": name, **self.offered[name][1]} for name in values["others"]]
        others += [] if values["pasted"] is None else [{"name": "Pasted", "config": values["pasted"]}]
        if not (others or values["configs"]):
            raise forms.ValidationError({"others": "Choose or paste a configuration to compare with."})
        if values["pods"] == "pasted" and not values["manifests"]:
            raise forms.ValidationError({"manifests": "Paste the pods or workloads to place."})
        return {
            "configs": [*(values["configs"] or [{"name": "Current"}]), *others],
            "manifests": values["manifests"] if values["pods"] == "pasted" else None,
            "fromScratch": values["pods"] == "all",
        }

    def inputs_for(self, request: Any) -> Json:
        pods = "all" if request.from_scratch else "pasted" if request.manifests else "pending"
        return super().inputs_for(request) | {"others": [], "pods": pods}


FORMS: dict[str, type[QuestionForm]] = {
    "what-if": ScenarioForm,
    "drain": DrainForm,
    "capacity": CapacityForm,
    "node-plan": NodePlanForm,
    "outages": OutagesForm,
    "rebalance": RebalanceForm,
    "compare": CompareForm,
}
"""A question that is not here has the plain `QuestionForm`."""
