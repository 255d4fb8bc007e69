"""A page with the form for one question. Asking starts an analysis, and goes to that one's page."""

from functools import cached_property

from django.http import HttpResponse, HttpResponseRedirect, QueryDict

from api import questions
from api.permissions import Action
from scheduler_core.planning import registry
from scheduler_core.planning.question import Json
from scheduler_core.store.models import Analysis
from web.dashboard.base import ClusterPage, Context
from web.dashboard.questions import fields
from web.dashboard.questions.scenario_form import read_scenario, scenario_fields

Fields = dict[str, list[str]]

_RECENT = 8


class QuestionPage(ClusterPage):
    needs = Action.READ
    script = "web/pages/questions.js"
    question: str

    def read(self, form: QueryDict) -> Json:
        """The request, but for its scenario."""
        raise NotImplementedError

    def fields_of(self, request: Json) -> Fields:
        """The inverse of `read`, but for the manifests."""
        raise NotImplementedError

    @cached_property
    def form(self) -> QueryDict:
        """What was posted; or else the address's fields, over those of the analysis that `from` names."""
        if self.request.method == "POST":
            return self.request.POST
        form = QueryDict(mutable=True)
        for name, values in (*self._earlier_fields().items(), *self.request.GET.lists()):
            form.setlist(name, values)
        return form

    def context(self) -> Context:
        recent = self.cluster.analyses.filter(question=self.question).defer("result").order_by("-id")
        return {"form": self.form, "analyses": recent[:_RECENT]}

    def act(self) -> HttpResponse:
        request = self.read(self.form) | fields.filled(scenario=read_scenario(self.form, self.cluster))
        revision = fields.revision_in(self.posted("revision"))
        question = registry.get(self.question)
        job = questions.submit(
            self.request.user,
            self.cluster,
            question,
            questions.read(self.cluster, question, request),
            revision,
        )
        return HttpResponseRedirect(self.url("analysis", job.pk))

    def _earlier_fields(self) -> Fields:
        number = self.asked("from")
        rows = self.cluster.analyses.filter(question=self.question).defer("result")
        job = rows.filter(pk=number).first() if number.isascii() and number.isdigit() else None
        return self.fields_of(job.request) | common_fields(job) if job else {}


def common_fields(job: Analysis) -> Fields:
    config = (
        job.config
        and {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
        | job.config
    )
    manifests = fields.as_yaml([*job.request.get("manifests", ()), config])
    return {"manifests": [manifests], **scenario_fields(job.request.get("scenario"))}
