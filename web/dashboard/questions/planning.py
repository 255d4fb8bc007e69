"""The forms for scenarios, outage sweeps, rebalancing and comparing configurations."""

from django.http import QueryDict

from api.problems import invalid
from scheduler_core.planning.question import Json
from scheduler_core.planning.rebalance.reading import DEFAULT_POLICY
from web.dashboard.base import Context
from web.dashboard.questions import fields
from web.dashboard.questions.base import Fields, QuestionPage
from web.dashboard.questions.fields import filled

_DOMAINS = ("node", "rack", "zone", "region", "switch", "link")
_FLAGS = ("fixes", "each")
_OWN, _PASTED = "Current", "Pasted"


def _profile(**profile: object) -> Json:
    return {"profiles": [profile]}


_PRESETS = {
    "Packing": (
        "The fullest node first (MostAllocated), so that others stay empty",
        _profile(
            plugins={"score": {"disabled": [{"name": "NodeResourcesBalancedAllocation"}]}},
            pluginConfig=[
                {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
            ],
        ),
    ),
    "GPU packing": (
        "The node where the least GPU capacity is stranded (GPUPacking alone)",
        _profile(plugins={"score": {"enabled": [{"name": "GPUPacking"}], "disabled": [{"name": "*"}]}}),
    ),
    "Default": ("kube-scheduler's own settings", _profile()),
}


class Scenario(QuestionPage):
    template = "web/questions/scenario.html"
    title = "What-if"
    section = question = "what-if"

    def read(self, form: QueryDict) -> Json:
        flags = {name: name in form for name in _FLAGS}
        return fields.manifests(form, self.cluster, self.question) | flags

    def fields_of(self, request: Json) -> Fields:
        return {name: ["on"] for name in _FLAGS if request.get(name)} | {"asked": ["yes"]}


class Outages(QuestionPage):
    template = "web/questions/outages.html"
    title = "Outages"
    question = "outages"

    def context(self) -> Context:
        chosen = fields.text(self.form, "by") or "node"
        labels = [
            key for key in dict.fromkeys([*fields.node_groups(self.cluster), chosen]) if key not in _DOMAINS
        ]
        return super().context() | {"domains": _DOMAINS, "labels": labels}

    def read(self, form: QueryDict) -> Json:
        return filled(by=fields.text(form, "by"), only=fields.words(fields.text(form, "only")))

    def fields_of(self, request: Json) -> Fields:
        return {"by": [request.get("by", "")], "only": [", ".join(request.get("only", ()))]}


class Rebalance(QuestionPage):
    template = "web/questions/rebalance.html"
    title = "Rebalancing"
    question = "rebalance"

    def context(self) -> Context:
        pending = self.cluster.queue_entries.order_by("pod").values_list("pod", flat=True)
        return super().context() | {"pending": pending[: fields.SUGGESTIONS]}

    def read(self, form: QueryDict) -> Json:
        goal = fields.text(form, "goal") or "balance"
        request = filled(goal=goal, policy=_policy(form, goal))
        if goal == "empty":
            return request | filled(nodes=fields.words(fields.text(form, "nodes")))
        if goal == "fit":
            subject = filled(pod=fields.text(form, "pod")) | fields.manifests(
                form, self.cluster, self.question
            )
            if ("pod" in subject) == ("manifests" in subject):
                raise invalid("", "either choose a pending pod or paste a manifest")
            return request | subject
        return request

    def fields_of(self, request: Json) -> Fields:
        return {
            **{name: [request.get(name, "")] for name in ("goal", "pod")},
            "nodes": [", ".join(request.get("nodes", ()))],
            "policy": [fields.as_yaml([request.get("policy")])],
        }


def _policy(form: QueryDict, goal: str) -> object:
    low, high = (fields.text(form, name) if goal == "balance" else "" for name in ("low", "high"))
    most, pasted = fields.text(form, "most"), fields.document(form, "policy")
    if not (low or high or most):
        return pasted
    if pasted is not None:
        raise invalid(
            "policy", "a pasted policy has its own thresholds and limits; clear those fields, or this"
        )
    if bool(low) != bool(high):
        raise invalid("", "give both thresholds, or neither")
    profile: Json = dict(DEFAULT_POLICY["profiles"][0])
    if low:
        args = {"thresholds": {"cpu": low, "memory": low}, "targetThresholds": {"cpu": high, "memory": high}}
        profile["pluginConfig"] = [
            each | {"args": args} if each["name"] == "LowNodeUtilization" else each
            for each in profile["pluginConfig"]
        ]
    return filled(profiles=[profile], maxNoOfPodsToEvictTotal=most)


class Compare(QuestionPage):
    template = "web/questions/compare.html"
    title = "Compare profiles"
    question = "compare"

    def context(self) -> Context:
        chosen = self.form.getlist("with") if self.form else list(_PRESETS)[:1]
        choices = [(name, about, name in chosen) for name, (about, _) in self._contenders().items()]
        return super().context() | {"choices": choices}

    def read(self, form: QueryDict) -> Json:
        known = self._contenders()
        others = [{"name": name, **known[name][1]} for name in form.getlist("with") if name in known]
        if (pasted := fields.document(form, "config")) is not None:
            others.append({"name": _PASTED, "config": pasted})
        if not others:
            raise invalid("", "choose or paste a configuration to compare with")
        request, pods = {"configs": [{"name": _OWN}, *others]}, fields.text(form, "pods")
        if pods == "pasted" and not fields.text(form, "manifests"):
            raise invalid("manifests", "paste the pods or workloads to place")
        given = fields.manifests(form, self.cluster, self.question) if pods == "pasted" else {}
        return request | given | filled(fromScratch=pods == "all")

    def fields_of(self, request: Json) -> Fields:
        known, others = self._contenders(), request["configs"][1:]
        pasted = [each.get("config") for each in others if each["name"] not in known]
        return {
            "with": [each["name"] for each in others],
            "config": [fields.as_yaml(pasted[:1])],
            "pods": [
                "all" if request.get("fromScratch") else "pasted" if "manifests" in request else "pending"
            ],
        }

    def _contenders(self) -> dict[str, tuple[str, Json]]:
        presets = {name: (about, {"config": config}) for name, (about, config) in _PRESETS.items()}
        names = [each.get("schedulerName") for each in (self.cluster.config or {}).get("profiles") or ()]
        profiles = {
            name: ("The cluster's profile, for every pod", {"profile": name}) for name in names if name
        }
        return presets | (profiles if len(names) > 1 else {})
