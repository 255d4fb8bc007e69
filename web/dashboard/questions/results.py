"""An analysis's page: its progress, and then its result. The address can be shared."""

from functools import cached_property

from django.http import Http404, HttpResponse, HttpResponseRedirect

from api import questions
from api.permissions import Action, allows, require
from api.problems import invalid
from scheduler_core.planning import registry
from scheduler_core.store import past
from scheduler_core.store.models import Analysis
from tasks.analyses import headroom, jobs
from web.dashboard.base import ClusterPage, Context
from web.dashboard.questions import fields
from web.dashboard.questions.pictures import PICTURES
from web.dashboard.questions.wording import TITLES


class Results(ClusterPage):
    template = "web/questions/results.html"
    title = "Results"
    refresh_seconds = 3

    def context(self) -> Context:
        return {"analyses": self.paged(self.cluster.analyses.defer("result").order_by("-id"))}


class Result(ClusterPage):
    template = "web/questions/result.html"
    section = "analyses"
    needs = Action.READ

    @cached_property
    def job(self) -> Analysis:
        if job := self.cluster.analyses.filter(pk=self.kwargs["id"]).first():
            return job
        raise Http404(f"There is no analysis {self.kwargs['id']}. Results are dropped in time.")

    def context(self) -> Context:
        job = self.job
        self.title = TITLES[job.question]
        self.refresh_seconds = 0 if job.finished else 1
        context = {
            "job": job,
            "form_route": "scenario" if job.question == "what-if" else job.question,
            "note": jobs.note_on(job),
            "asked": fields.as_yaml([job.request | fields.filled(config=job.config)]),
            "can_cancel": job.asked_by == str(self.request.user) or allows(self.request.user, Action.CHANGE),
        }
        if (result := jobs.result_json(job)) is None:
            return context
        return context | {
            "result": result,
            "warnings": result["warnings"],
            "picture": f"web/questions/results/{job.question}.html",
            "is_kept": result["revision"] >= past.oldest_revision(self.cluster),
            **PICTURES[job.question](result, self.paged),
        }

    def show(self, **extra: object) -> HttpResponse:
        if self.job.finished and "HX-Request" in self.request.headers:
            return HttpResponse(status=204, headers={"HX-Refresh": "true"})
        return super().show(**extra)

    def act(self) -> HttpResponse:
        actions = {"cancel": self._cancel, "again": self._again, "apply": self._apply, "save": self._save}
        if (action := actions.get(self.posted("action"))) is None:
            raise invalid("action", f"must be one of {', '.join(actions)}")
        return action()

    def _cancel(self) -> HttpResponse:
        questions.cancel(self.request.user, self.job)
        return HttpResponseRedirect(self.request.path)

    def _again(self) -> HttpResponse:
        job = questions.submit(
            self.request.user, self.cluster, registry.get(self.job.question), jobs.request_of(self.job)
        )
        return HttpResponseRedirect(self.url("analysis", job.pk))

    def _apply(self) -> HttpResponse:
        require(self.request.user, Action.CHANGE)
        if "fork" in self.request.POST and not self.posted("fork"):
            raise invalid("fork", "give the new sandbox a name")
        self.cluster, applied = jobs.apply_plan(self.job, self.posted("fork"))
        message = f"The plan was carried out: {self.cluster.name} is at revision {applied.revision}."
        return self.done(message, to=self.url("overview"))

    def _save(self) -> HttpResponse:
        require(self.request.user, Action.CHANGE)
        if self.job.question != "capacity" or self.job.config is not None:
            raise invalid("", "only a capacity question under the cluster's own config can be saved")
        saved, new = headroom.save(self.cluster, self.posted("name"), jobs.request_of(self.job))
        message = f"{saved.name} is {'saved' if new else 'replaced'}, and will be shown at /metrics."
        return self.done(message, to=self.url("capacity"))
