"""An analysis's page: its progress, and then its result. The address can be shared."""

from typing import Any

from django.contrib import messages
from django.http import Http404, HttpResponse, HttpResponseRedirect
from django.urls import reverse
from msgspec.structs import replace

from api import allowance, applying, questions
from api.permissions import Action, allows, require
from api.problems import invalid
from api.unknowns import unknown_rows
from scheduler_core.objects.caching import cached_property
from scheduler_core.objects.interrupts import uninterrupted
from scheduler_core.planning import registry
from scheduler_core.planning.outages.question import OutagesRequest
from scheduler_core.planning.question import QuestionResult, to_json
from scheduler_core.planning.rebalance.plan import RebalanceResult
from scheduler_core.planning.what_if.result import WhatIfResult
from scheduler_core.store import past
from scheduler_core.store.models import Analysis, Cluster
from tasks import clusters
from tasks.analyses import headroom, jobs
from web.dashboard.charts.result_map import result_map
from web.dashboard.charts.results import figures
from web.dashboard.effects import plan_effects, what_if_effects, what_if_omissions
from web.dashboard.forms.actions import ApplyToCopyForm, ResultForm
from web.dashboard.forms.fields import as_yaml, cleaned
from web.dashboard.forms.results import OverwriteForm
from web.dashboard.views.base import ClusterPage, Context


def result_url(cluster: Cluster, job: Analysis) -> str:
    route, key = ("page:shared-result", job.code) if job.code else ("page:analysis", job.pk)
    return reverse(route, args=[cluster.name, key])


def carry_out(page: ClusterPage, job: Analysis, fork: str = "", overwrite: int | None = None) -> HttpResponse:
    """Applies an answer, and goes to its page. That says what was done, or what has changed since."""
    url = result_url(page.cluster, job)
    try:
        target, applied = applying.apply(job, allowance.name_of(page.request.user), fork, overwrite)
    except applying.AlreadyAppliedError as error:
        messages.warning(page.request, f"Nothing more was done: {error}.")
        return HttpResponseRedirect(url)
    except clusters.ChangedError as error:
        messages.warning(
            page.request, "Nothing was submitted, because the cluster has changed since the answer."
        )
        # The page lists changed objects by itself, but it does not ask the question again.
        for problem in () if applying.overwritten(job) and not page.cluster.live else error.problems:
            messages.warning(page.request, str(problem))
        return HttpResponseRedirect(f"{url}?changed=1")
    if applying.is_submittable(job):
        message = f"Submitted to {target.name}, which is now at revision {applied.revision:,}."
    else:
        message = f"The plan was carried out: {target.name} is at revision {applied.revision:,}."
    said = set(jobs.result_of(job).warnings)
    return page.done(message, (each for each in applied.warnings if each not in said), url)


class ResultListPage(ClusterPage):
    template = "web/questions/results.html"
    title = "Results"
    refresh_seconds = 3

    def context(self) -> Context:
        analyses = self.cluster.analyses.filter(question__in=registry.names())
        listed = analyses.defer("result", "nodes").prefetch_related("applications__target")
        return {"analyses": self.paged(listed.order_by("-id"))}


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
            **self._applying(asked, result),
        }

    def _applying(self, asked: Any, result: QuestionResult) -> Context:
        """What the card needs that applies a plan or submits a what-if."""
        job = self.job
        if isinstance(result, RebalanceResult) and (result.moves or result.emptied):
            effects, omissions = plan_effects(asked, result), []
        elif isinstance(result, WhatIfResult) and applying.is_submittable(job):
            effects, omissions = what_if_effects(asked, result), what_if_omissions(asked, result)
        else:
            return {}
        applications = list(job.applications.select_related("target"))
        is_open = not self.cluster.live and all(each.target != self.cluster for each in applications)
        return {
            "effects": effects,
            "omissions": omissions,
            "applications": applications,
            "is_open": is_open,
            "overwritten": applying.overwritten(job) if is_open and applying.is_submittable(job) else [],
        }

    def show(self, **extra: object) -> HttpResponse:
        if self.job.finished and self.is_fragment:
            return HttpResponse(status=204, headers={"HX-Refresh": "true"})
        return super().show(**extra)

    def act(self) -> HttpResponse:
        # The forms that submit a what-if's manifests name no action.
        implied = {"action": "submit"} if "into" in self.request.POST or "code" in self.kwargs else {}
        values = cleaned(ResultForm(implied | self.request.POST.dict()))
        if values["action"] == "cancel":
            return self._cancel()
        if values["action"] == "again":
            is_in_full = "in_full" in self.request.POST
            return self._in_full() if is_in_full else self._again(values["accept"].split())
        require(self.request.user, Action.CHANGE)
        with uninterrupted():
            if values["action"] == "save":
                return self._save(values["name"])
            if values["action"] == "apply":
                return self._carry_out(
                    self.posted(ApplyToCopyForm)["fork"] if "fork" in self.request.POST else ""
                )
            if not applying.is_submittable(self.job):
                raise invalid("", "only a what-if that changes something can be submitted")
            if values["into"] == "copy" and not values["name"]:
                raise invalid("name", "give the new sandbox a name")
            return self._carry_out(values["name"] if values["into"] == "copy" else "")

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

    def _in_full(self) -> HttpResponse:
        """Asks again at the same revision, for a list that was cut: as a job, and about one outage only."""
        job, asked = self.job, jobs.request_of(self.job)
        if isinstance(asked, OutagesRequest):
            asked = replace(asked, only=(self.request.POST["in_full"],))
        job = questions.submit(
            self.request.user, self.cluster, registry.get(job.question), asked, job.revision
        )
        return HttpResponseRedirect(result_url(self.cluster, job))

    def _carry_out(self, fork: str) -> HttpResponse:
        if not fork:
            clusters.require_sandbox(self.cluster)
        return carry_out(self, self.job, fork, self.posted(OverwriteForm)["overwrite"])

    def _save(self, name: str) -> HttpResponse:
        if self.job.question != "capacity" or self.job.config is not None:
            raise invalid("", "only a capacity question under the cluster's own config can be saved")
        saved, new = headroom.save(self.cluster, name, jobs.request_of(self.job))
        message = f"{saved.name} is {'saved' if new else 'replaced'}, and will be shown at /metrics."
        return self.done(message, to=self.url("capacity"))
