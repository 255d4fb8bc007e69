"""The page with a question's form. Asking makes an analysis, and goes to that one's page."""

from functools import partial
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect

from api import questions
from api.permissions import Action
from scheduler_core.objects.caching import cached_property
from scheduler_core.objects.errors import InputError
from scheduler_core.planning import registry
from scheduler_core.store.models import Analysis
from web.dashboard.forms.base import QuestionForm
from web.dashboard.forms.fields import cleaned, problems_in
from web.dashboard.forms.questions import FORMS, DeploymentForm, ManifestForm
from web.dashboard.navigation import SIDEBAR_ROUTE
from web.dashboard.views.base import ClusterPage, Context
from web.dashboard.views.results import result_url

_RECENT = 8


class QuestionPage(ClusterPage):
    """Serves any question. One may have a template of its own, for its wording and its side cards."""

    needs = Action.READ
    script = "web/pages/questions.js"
    name = ""
    """The question's, from urls.py."""
    ask = staticmethod(questions.submit)

    def setup(self, request: HttpRequest, *args: Any, **kwargs: Any) -> None:
        super().setup(request, *args, **kwargs)
        self.question = registry.get(self.name)
        self.title, self.section = self.question.title, SIDEBAR_ROUTE.get(self.name, self.name)
        self.template = self.template or [f"web/questions/forms/{self.name}.html", "web/questions/form.html"]

    @cached_property
    def form(self) -> QuestionForm:
        return self.form_of(FORMS.get(self.name, QuestionForm), self.request.method == "POST")

    def form_of(self, kind: type[QuestionForm], is_posted: bool) -> QuestionForm:
        make = partial(kind, self.cluster, self.question, user=self.request.user, namespace=self.namespace)
        return make(self.request.POST) if is_posted else make(None, self._earlier, self.request.GET)

    def context(self) -> Context:
        return {
            "form": self.form,
            "analyses": self._analyses.order_by("-id")[:_RECENT],
            "is_earlier_gone": (self.asked("from") or self._code) and not self._earlier,
        }

    def act(self) -> HttpResponse:
        form = self.form
        revision = cleaned(form)["revision"]
        try:
            job = self.ask(self.request.user, self.cluster, self.question, form.request, revision)
        except InputError as error:
            form.refuse(error)
            return self.show(problems=list(problems_in(form)))
        self._analyses.filter(pk=job.pk).update(form_inputs=form.as_sent())
        return HttpResponseRedirect(result_url(self.cluster, job))

    @property
    def _analyses(self) -> QuerySet[Analysis]:
        return self.cluster.analyses.filter(question=self.name).defer("result", "nodes")

    @property
    def _code(self) -> str:
        """Only what-ifs are shared. In a node plan's address, `like` names a node."""
        return self.asked("like") if self.name == "what-if" else ""

    @cached_property
    def _earlier(self) -> Analysis | None:
        """The analysis that the address names: `from` by its number, or `like` by its code."""
        number, code = self.asked("from"), self._code
        if number.isascii() and number.isdigit():
            return self._analyses.filter(pk=number).first()
        return self._analyses.filter(code=code).first() if code else None


class QuickWhatIfPage(QuestionPage):
    """A what-if about new pods, which is answered at once."""

    name = "what-if"
    template = "web/questions/quick_what_if.html"
    ask = staticmethod(questions.ask_and_save)

    @cached_property
    def form(self) -> QuestionForm:
        kind = ManifestForm if "manifest" in self.request.POST else DeploymentForm
        return self.form_of(kind, self.request.method == "POST")

    def context(self) -> Context:
        kinds = {"pasted": ManifestForm, "sized": DeploymentForm}
        return super().context() | {
            name: self.form if isinstance(self.form, kind) else self.form_of(kind, False)
            for name, kind in kinds.items()
        }


class ForgetHeadroomView(ClusterPage):
    """Deletes a saved capacity question."""

    http_method_names = ["post"]

    def act(self) -> HttpResponse:
        self.cluster.saved_headroom.filter(name=self.kwargs["name"]).delete()
        return self.done(f"{self.kwargs['name']} is no longer measured.", to=self.url("capacity"))
