"""The forms for how many replicas fit, and for which nodes to add."""

from django.http import HttpResponse, QueryDict

from api.problems import invalid
from scheduler_core.objects.gpus import GPU
from scheduler_core.planning.question import Json
from web.dashboard.base import ClusterPage, Context
from web.dashboard.questions import fields
from web.dashboard.questions.base import Fields, QuestionPage
from web.dashboard.questions.fields import filled

_COUNTABLE = ("Deployment", "StatefulSet", "Job", "CronJob")
_SHAPE = ("type_cpu", "type_memory", "type_gpus", "reserved_cpu", "reserved_memory", "type_price")


class Capacity(QuestionPage):
    template = "web/questions/capacity.html"
    title = "Capacity"
    question = "capacity"

    def context(self) -> Context:
        return super().context() | {
            "members": fields.rows(self.form, "workload", "share") or [{}],
            "workloads": fields.workload_names(self.cluster, _COUNTABLE),
            "saved": self.cluster.saved_headroom.order_by("name"),
        }

    def read(self, form: QueryDict) -> Json:
        request = fields.manifests(form, self.cluster, self.question)
        members = [
            fields.object_named(row["workload"], "workload") | filled(replicas=row["share"])
            for row in fields.rows(form, "workload", "share")
        ]
        manifests = [*request.get("manifests", ()), *_sized_pod(form)]
        if not (members or manifests):
            raise invalid("", "choose a workload, give a pod's size, or paste a manifest")
        return request | filled(workloads=members, manifests=manifests, atLeast=fields.text(form, "at_least"))

    def fields_of(self, request: Json) -> Fields:
        members = request.get("workloads", ())
        return {
            "workload": list(map(fields.object_name, members)),
            "share": [str(each.get("replicas", "")) for each in members],
            "at_least": [str(request.get("atLeast", ""))],
        }


def _sized_pod(form: QueryDict) -> list[Json]:
    requests = filled(cpu=fields.text(form, "cpu"), memory=fields.text(form, "memory"))
    if not (resources := filled(requests=requests, limits=filled(**{GPU: fields.text(form, "gpus")}))):
        return []
    spec: Json = {"containers": [{"name": "main", "image": "any", "resources": resources}]}
    if "limits" in resources:  # As the ExtendedResourceToleration admission plugin would.
        spec["tolerations"] = [{"key": GPU, "operator": "Exists", "effect": "NoSchedule"}]
    return [{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "new"}, "spec": spec}]


class ForgetHeadroom(ClusterPage):
    """Deletes a saved question."""

    http_method_names = ["post"]

    def post(self, request: object) -> HttpResponse:
        self.cluster.saved_headroom.filter(name=self.kwargs["name"]).delete()
        return self.done(f"{self.kwargs['name']} is no longer measured.", to=self.url("capacity"))


class NodePlan(QuestionPage):
    template = "web/questions/node_plan.html"
    title = "Nodes to add"
    section = "capacity"
    question = "node-plan"

    def context(self) -> Context:
        return super().context() | {
            "likes": fields.rows(self.form, "like", "price") or [{}],
            "shapes": fields.rows(self.form, *_SHAPE) or [{}],
        }

    def read(self, form: QueryDict) -> Json:
        likes = [filled(**row) for row in fields.rows(form, "like", "price")]
        types = [*likes, *map(_node_type, fields.rows(form, *_SHAPE))]
        return fields.manifests(form, self.cluster, self.question) | filled(nodeTypes=types)

    def fields_of(self, request: Json) -> Fields:
        likes = [each for each in request.get("nodeTypes", ()) if "like" in each]
        shapes = [_shape_row(each) for each in request.get("nodeTypes", ()) if "template" in each]
        return {
            **{name: [str(each.get(name, "")) for each in likes] for name in ("like", "price")},
            **{name: [str(row[index]) for row in shapes] for index, name in enumerate(_SHAPE)},
        }


def _node_type(row: fields.Row) -> Json:
    cpu, memory, gpus, reserved_cpu, reserved_memory, price = row.values()
    template = {
        "capacity": filled(cpu=cpu, memory=memory, **{GPU: gpus}),
        "kubeReserved": filled(cpu=reserved_cpu, memory=reserved_memory),
    }
    return filled(template=template, price=price)


def _shape_row(node_type: Json) -> list[object]:
    capacity, reserved = (node_type["template"].get(each, {}) for each in ("capacity", "kubeReserved"))
    return [
        *(capacity.get(name, "") for name in ("cpu", "memory", GPU)),
        *(reserved.get(name, "") for name in ("cpu", "memory")),
        node_type.get("price", ""),
    ]
