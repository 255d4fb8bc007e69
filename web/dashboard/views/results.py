"""An analysis's page: its progress, and then its result. The address can be shared."""

from django.db import transaction
from django.http import Http404, HttpResponse, HttpResponseRedirect
from django.urls import reverse

from api import questions
from api.permissions import Action, allows, require
from api.problems import invalid
from api.unknowns import unknown_rows
from scheduler_core.objects.caching import cached_property
from scheduler_core.objects.interrupts import uninterrupted
from scheduler_core.planning import registry
from scheduler_core.planning.inputs import object_names
from scheduler_core.planning.question import some, to_json
from scheduler_core.store import past
from scheduler_core.store.models import Analysis, Cluster
from tasks import clusters
from tasks.analyses import headroom, jobs
from web.dashboard.charts.result_map import result_map
from web.dashboard.charts.results import figures
from web.dashboard.forms.actions import ApplyToCopyForm, ResultForm
from web.dashboard.forms.fields import as_yaml, cleaned
from web.dashboard.views.base import ClusterPage, Context


def result_url(cluster: Cluster, job: Analysis) -> str:
    route, key = ("page:shared-result", job.code) if job.code else ("page:analysis", job.pk)
    return reverse(route, args=[cluster.name, key])


class ResultListPage(ClusterPage):
    template = "web/questions/results.html"
    title = "Results"
    refresh_seconds = 3

    def context(self) -> Context:
        analyses = self.cluster.analyses.filter(question__in=registry.names())
        return {"analyses": self.paged(analyses.defer("result", "nodes").order_by("-id"))}


class ResultPage(ClusterPage):
    """The question's part of it is the template web/questions/results/NAME.html."""

    template = "web/questions/result.html"
    section = "analyses"
    needs = Action.READ

    @cached_property
    def job(self) -> Analysis:
        key = {name: self.kwargs[name] for name in ("id", "code") if name in self.kwargs}
        if job := self.cluster.analyses.filter(**key, question__in=registry.names()).first():
            return job
        raise Http404("There is no such result. Old results are dropped.")

    def context(self) -> Context:
        job, asked = self.job, jobs.request_of(self.job)
        self.title = registry.get(job.question).title
        self.refresh_seconds = 0 if job.finished else 1
        context = {
            "job": job,
            "asked": asked,
            "asked_yaml": as_yaml(to_json(asked)),
            "link": self.request.build_absolute_uri(result_url(self.cluster, job)),
            "note": jobs.note_on(job),
            "can_cancel": job.asked_by == str(self.request.user) or allows(self.request.user, Action.CHANGE),
        }
        if (result := jobs.result_of(job)) is None:
            return context
        return context | {
            "result": result,
            "unknowns": unknown_rows(result.unknowns),
            "warnings": result.warnings,
            "result_template": f"web/questions/results/{job.question}.html",
            "is_kept": result.revision >= past.oldest_revision(self.cluster),
            **figures(result),
            **result_map(result, jobs.nodes_of(job)),
        }

    def show(self, **extra: object) -> HttpResponse:
        if self.job.finished and "HX-Request" in self.request.headers:
            return HttpResponse(status=204, headers={"HX-Refresh": "true"})
        return super().show(**extra)

    def act(self) -> HttpResponse:
        # The forms that submit a what-if's manifests name no action.
        implied = {"action": "submit"} if "into" in self.request.POST or "code" in self.kwargs else {}
        values = cleaned(ResultForm(implied | self.request.POST.dict()))
        if values["action"] == "cancel":
            return self._cancel()
        if values["action"] == "again":
            return self._again(values["accept"].split())
        require(self.request.user, Action.CHANGE)
        with uninterrupted():
            if values["action"] == "apply":
                return self._apply()
            if values["action"] == "save":
                return self._save(values["name"])
            return self._submit(values["into"] == "copy", values["name"])

    def _cancel(self) -> HttpResponse:
        questions.cancel(self.request.user, self.job)
        return HttpResponseRedirect(self.request.path)

    def _again(self, accepted: list[str]) -> HttpResponse:
        ask = questions.ask_and_save if self.job.code else questions.submit
        asked = questions.accepting(jobs.request_of(self.job), accepted)
        job = ask(self.request.user, self.cluster, registry.get(self.job.question), asked)
        inputs = self.job.form_inputs | {"revision": "", "accept": ", ".join(asked.accept)}
        self.cluster.analyses.filter(pk=job.pk).update(form_inputs=inputs)
        return HttpResponseRedirect(result_url(self.cluster, job))

    def _apply(self) -> HttpResponse:
        fork = self.posted(ApplyToCopyForm)["fork"] if "fork" in self.request.POST else ""
        self.cluster, applied = jobs.apply_plan(self.job, fork)
        message = f"The plan was carried out: {self.cluster.name} is at revision {applied.revision}."
        return self.done(message, to=self.url("overview"))

    def _save(self, name: str) -> HttpResponse:
        if self.job.question != "capacity" or self.job.config is not None:
            raise invalid("", "only a capacity question under the cluster's own config can be saved")
        saved, new = headroom.save(self.cluster, name, jobs.request_of(self.job))
        message = f"{saved.name} is {'saved' if new else 'replaced'}, and will be shown at /metrics."
        return self.done(message, to=self.url("capacity"))

    def _submit(self, is_copy: bool, name: str) -> HttpResponse:
        if self.job.question != "what-if" or (bundle := jobs.request_of(self.job).bundle) is None:
            raise invalid("", "only the manifests of a what-if can be submitted")
        with transaction.atomic():
            target = clusters.fork(self.cluster, name) if is_copy else self.cluster
            applied = clusters.apply(target, bundle)
        message = f"Submitted to {target.name}: {some(object_names(bundle))}."
        return self.done(message, applied.warnings, reverse("page:overview", args=[target.name]))
