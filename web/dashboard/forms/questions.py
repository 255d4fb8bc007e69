"""The forms that offer more than their question's own fields."""

from collections import Counter
from copy import deepcopy
from dataclasses import replace
from typing import Any

from django import forms
from django.utils.html import format_html

from scheduler_core.manifests import Bundle, read_document, read_manifests
from scheduler_core.manifests.validation.basics import is_label_value, is_name
from scheduler_core.objects.cluster_version import minor_of
from scheduler_core.objects.limits import MAX_REPLICAS
from scheduler_core.planning.capacity.question import MixMember
from scheduler_core.planning.node_plan.node_types import MAX_PRICE, MAX_TYPES, CandidateNodeType
from scheduler_core.planning.node_plan.question import types_in
from scheduler_core.planning.question import Json, Manifests, convert, distinct
from scheduler_core.planning.rebalance.reading import DEFAULT_POLICY
from scheduler_core.store import warm
from tasks import schedulers
from web.dashboard.charts.node_map import label_keys
from web.dashboard.forms import fields
from web.dashboard.forms.base import QuestionForm
from web.dashboard.forms.fields import NumberField, TextField, WholeNumberField, filled
from web.dashboard.forms.names import as_fields
from web.dashboard.forms.rows import RowForm, RowsField
from web.dashboard.forms.sized_pods import SizedPodForm, sized_pod
from web.dashboard.forms.sizes import CpuField, MemoryField, gpus_field, node_shape, zone_field
from web.dashboard.forms.suggestions import COUNTABLE, node_groups
from web.dashboard.forms.versions import VERSIONS

_DOMAINS = ("node", "rack", "zone", "region", "switch", "link")
_SETTINGS = ("kubernetes_version", "feature_gates", "accept", "revision")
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


class ScenarioForm(QuestionForm):
    def prepare(self) -> None:
        self.fields["fixes"].initial = True


class DrainForm(ScenarioForm):
    selector = fields.ParsedField(
        "Labels",
        "pool=batch",
        "labels",
        help_text="Also the nodes that have all of these.",
        parse=fields.labels_in,
    )

    def own_values(self, **values: Any) -> Json:
        if not (values["nodes"] or values["selector"]):
            raise forms.ValidationError({"nodes": "Name the nodes to drain, or give their labels."})
        with fields.form_errors("selector"):
            selector = values["selector"] and self.names.labels(values["selector"])
        return {"nodes": self.nodes_in("nodes"), "selector": selector}

    def inputs_for(self, request: Any) -> Json:
        labels = ", ".join(f"{key}={value}" for key, value in request.selector.items())
        return super().inputs_for(request) | {"selector": labels}


class ManifestForm(QuestionForm):
    html_names = {"manifests": "manifest"}

    def prepare(self) -> None:
        self.fields["manifests"].required = "unknowns" not in self.fields

    def extras(self) -> list[forms.BoundField]:
        """The fields that the short page shows only if they are set."""
        return self.those_set("changes", "scenario", "config", "each", "explain", *_SETTINGS)


def _deployment_name(text: str) -> str:
    """It may have its namespace before it."""
    namespace, slash, name = text.rpartition("/")
    if not (is_name(name) and is_label_value(name)):
        raise ValueError("Use up to 63 lower-case letters, digits, '-' and '.', like web-2.")
    return f"{_namespace_name(namespace)}/{name}" if slash else name


def _namespace_name(text: str) -> str:
    if "." in text or not (is_name(text) and is_label_value(text)):
        raise ValueError("A namespace has up to 63 lower-case letters, digits and '-'.")
    return text


class DeploymentForm(SizedPodForm):
    """A what-if about a new Deployment, from a few figures."""

    exclude = ("manifests",)
    name = fields.ParsedField(initial="trial", required=True, parse=_deployment_name)
    namespace = fields.ParsedField(
        initial="default", suggest="namespaces", required=True, parse=_namespace_name
    )
    replicas = WholeNumberField(initial=3, min_value=1, max_value=MAX_REPLICAS, required=True)
    cpu = CpuField("CPU each", initial="1", required=True)
    memory = MemoryField("Memory each", initial="2Gi", required=True)
    gpus = gpus_field("GPUs each", initial=0)
    priority = TextField("Priority class", widget=forms.Select)
    spread = TextField("Spread evenly over", widget=forms.Select)
    selector = fields.ParsedField("Node selector", "disk=ssd", "labels", parse=fields.labels_in)

    def prepare(self) -> None:
        super().prepare()
        classes = self.cluster.priority_classes.order_by("-value").values_list("name", "value")
        keys = label_keys(warm.snapshot(self.cluster).state)
        self.offer("priority", {"": "The default"} | {n: f"{n} ({v:,})" for n, v in classes})
        self.offer("spread", {"": "Nothing"} | {key: key for key in keys})
        if self.namespace_filter:
            self.initial.setdefault("namespace", self.namespace_filter)

    def extras(self) -> list[forms.BoundField]:
        return self.those_set(*_SETTINGS)

    def own_values(self, **values: Any) -> Json:
        namespace, _, name = values["name"].rpartition("/")
        labels = {"app": name}
        rule = {"maxSkew": 1, "topologyKey": values["spread"], "whenUnsatisfiable": "DoNotSchedule"}
        names = {"name": name, "namespace": namespace or values["namespace"]}
        pod, needed = sized_pod(names, **values)
        pod |= filled(
            priorityClassName=values["priority"],
            nodeSelector=values["selector"],
            topologySpreadConstraints=values["spread"]
            and [rule | {"labelSelector": {"matchLabels": labels}}],
        )
        template = {"metadata": {"labels": labels}, "spec": pod}
        spec = {"replicas": values["replicas"], "selector": {"matchLabels": labels}, "template": template}
        deployment = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": names, "spec": spec}
        return {"manifests": [*needed, deployment]}


class WorkloadRow(RowForm):
    workload = TextField("Workload", "shop/web", "countable", required=True)
    share = WholeNumberField("Part in a mix", "Its size", min_value=1, max_value=MAX_REPLICAS)

    def build(self, workload: str, share: int | None) -> MixMember:
        with fields.form_errors("workload"):
            return convert(as_fields(self.names.object(workload, COUNTABLE)) | {"replicas": share}, MixMember)


class CapacityForm(SizedPodForm):
    workloads = RowsField("Workloads", WorkloadRow)
    cpu = CpuField("CPU", "500m")
    memory = MemoryField("Memory", "2Gi")
    gpus = gpus_field()

    def kinds_made(self) -> set[str]:
        return super().kinds_made() | (set(COUNTABLE) if self["manifests"].data else set())

    def own_values(self, **values: Any) -> Json:
        counted = Counter(str(each).partition("=")[0] for each in values["workloads"])
        if twice := [name for name, times in counted.items() if times > 1]:
            raise ValueError(f"{twice[0]} is given twice.")
        if values["cpu"] or values["memory"] or values["gpus"]:
            names = {"name": "new"}
            spec, needed = sized_pod(names, **values)
            pod = {"apiVersion": "v1", "kind": "Pod", "metadata": names, "spec": spec}
            pasted = values["manifests"].bundle if values["manifests"] else Bundle()
            objects = [*pasted.objects, *read_manifests([*needed, pod], "").objects]
            return {"manifests": Manifests(replace(pasted, objects=objects, sources=[]))}
        if not (values["workloads"] or values["manifests"]):
            raise ValueError("Choose a workload, give a pod's size, or paste a manifest.")
        return {}

    def inputs_for(self, request: Any) -> Json:
        rows = [
            {"workload": str(each).partition("=")[0], "share": each.replicas} for each in request.workloads
        ]
        return super().inputs_for(request) | {"workloads": rows}


def _price_field() -> NumberField:
    def above_zero(price: float) -> None:
        if price <= 0:
            raise forms.ValidationError("Give a price above 0, or none.")

    return NumberField("Price", validators=[above_zero], max_value=MAX_PRICE)


class CopiedNodeRow(RowForm):
    like = TextField("Like this node", suggest="nodes", required=True)
    price = _price_field()

    def build(self, like: str, price: float | None) -> CandidateNodeType:
        with fields.form_errors("like"):
            return convert({"like": self.names.node(like), "price": price}, CandidateNodeType)


class NodeSizeRow(RowForm):
    type_cpu = CpuField("CPU", "16")
    type_memory = MemoryField("Memory", "64Gi")
    type_gpus = gpus_field()
    type_zone = zone_field("Try each")
    reserved_cpu = CpuField("Reserved CPU", "0")
    reserved_memory = MemoryField("Reserved memory", "0")
    type_price = _price_field()

    def build(self, **row: Any) -> CandidateNodeType:
        with fields.form_errors("type_zone"):
            zone = self.names.zone(row["type_zone"])
        reserved = filled(cpu=row["reserved_cpu"], memory=row["reserved_memory"])
        shape = node_shape(row["type_cpu"], row["type_memory"], row["type_gpus"], zone, reserved)
        return convert(shape | {"price": row["type_price"]}, CandidateNodeType)


class NodePlanForm(QuestionForm):
    copies = RowsField("Nodes to copy", CopiedNodeRow)
    sizes = RowsField("New sizes", NodeSizeRow)
    node_types = fields.DocumentField(
        "Node types", parse=lambda text: types_in(read_document(text.encode(), "node_types"), "")
    )

    def own_values(self, **values: Any) -> Json:
        types = [*values["copies"], *values["sizes"], *(values["node_types"] or ())]
        if len({each.price is None for each in types}) > 1:
            raise ValueError("Give a price for every node and size, or for none.")
        if len(types) > MAX_TYPES:
            raise ValueError(f"Give at most {MAX_TYPES} nodes and sizes to choose from.")
        return {"nodeTypes": types}


class OutagesForm(QuestionForm):
    by = TextField("Fail each", widget=forms.Select, initial="node")

    def prepare(self) -> None:
        keys = (*node_groups(warm.snapshot(self.cluster).state), self["by"].value())
        labels = filled(
            **{"Value of a node label": {key: key for key in keys if key and key not in _DOMAINS}}
        )
        self.fields["by"].widget.choices = {name: name for name in _DOMAINS} | labels

    def own_values(self, **values: Any) -> Json:
        return {"only": self.nodes_in("only")} if values["by"] in ("node", "") else {}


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
        if goal == "empty":
            given["nodes"] = self.nodes_in("nodes")
        if goal == "fit" and values["pod"]:
            with fields.form_errors("pod"):
                given["pod"] = self.names.pending_pod(values["pod"])
        if (low is None) != (high is None):
            raise forms.ValidationError(
                {"low" if low is None else "high": "Give both thresholds, or neither."}
            )
        if low is not None and low > high:
            raise forms.ValidationError({"high": "It cannot be below the other threshold."})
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
    schedulers.for_any_release(config := read_document(text.encode(), "config")).close()
    return config


class CompareForm(QuestionForm):
    exclude = ("from_scratch",)
    html_names = {"others": "with", "pasted": "config", "config": "own_config"}
    others = forms.MultipleChoiceField(
        initial=["Packing"], required=False, widget=forms.CheckboxSelectMultiple
    )
    kubernetes_versions = forms.MultipleChoiceField(
        label="Kubernetes versions", required=False, widget=forms.CheckboxSelectMultiple
    )
    pasted = fields.DocumentField("A configuration to compare", parse=_checked_config)
    pods = forms.ChoiceField(
        choices={each: each for each in ("all", "pending", "pasted")}, initial="all", widget=forms.RadioSelect
    )

    def prepare(self) -> None:
        # In the order in which they were asked for, as the first may be the baseline.
        chosen = self["kubernetes_versions"].value() or ()
        versions = distinct(filter(minor_of, chosen), sorted(VERSIONS))
        self.fields["kubernetes_versions"].choices = {  # type: ignore[attr-defined]
            each: f"Kubernetes {each}" for each in versions
        }
        self.offered = {
            name: (note, {"config": {"profiles": [own]}}) for name, (note, own) in _PRESETS.items()
        }
        names = [each.get("schedulerName") for each in (self.cluster.config or {}).get("profiles") or ()]
        for name in filter(None, names if len(names) > 1 else ()):
            self.offered[name] = ("The cluster's profile, for every pod", {"profile": name})
        for name in filter(None, self["others"].value() or ()):
            self.offered.setdefault(name, ("A profile, for every pod", {"profile": name}))
        label = '{} <span class="quiet">{}</span>'
        choices = {name: format_html(label, name, note) for name, (note, _) in self.offered.items()}
        self.fields["others"].choices = choices  # type: ignore[attr-defined]

    def own_values(self, **values: Any) -> Json:
        others = [{"name": name, **self.offered[name][1]} for name in values["others"]]
        others += [] if values["pasted"] is None else [{"name": "Pasted", "config": values["pasted"]}]
        if not (others or values["configs"] or values["kubernetes_versions"]):
            raise forms.ValidationError(
                {"others": "Choose or paste a configuration to compare with, or choose a version."}
            )
        versions = values["kubernetes_versions"]
        baseline = [] if len(versions) > 1 and not others else [{"name": "Current"}]
        if values["pods"] == "all" and (values["changes"] or values["scenario"]):
            raise forms.ValidationError({"pods": "Changes go only with the pending pods, or with new ones."})
        if values["pods"] == "pasted" and not values["manifests"]:
            raise forms.ValidationError({"manifests": "Paste the pods or workloads to place."})
        return {
            "configs": [*(values["configs"] or baseline), *others],
            "kubernetesVersions": versions,
            "manifests": values["manifests"] if values["pods"] == "pasted" else None,
            "fromScratch": values["pods"] == "all",
        }

    def inputs_for(self, request: Any) -> Json:
        pods = "all" if request.from_scratch else "pasted" if request.manifests else "pending"
        return super().inputs_for(request) | {
            "others": [],
            "pods": pods,
            "kubernetes_versions": list(request.kubernetes_versions),
        }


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
