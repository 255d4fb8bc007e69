"""A pod's fixes: showing each as a diff, trying it as a what-if, and applying it to a sandbox.

Try asks the question with the fix made, at the revision that the fix was found for. Apply does the same, and
then submits the answer. So a fix is guarded and recorded as any what-if is.
"""

from typing import NamedTuple

from django.contrib import messages
from django.core import signing
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from msgspec.structs import replace

from api import allowance, questions
from api.concurrency import ServerBusy
from api.permissions import Action, allows, require
from api.problems import invalid
from scheduler_core.objects.errors import InputError
from scheduler_core.objects.interrupts import uninterrupted
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.answer import Fix
from scheduler_core.planning.drain.question import DrainRequest, as_what_if
from scheduler_core.planning.fixes.making import FixInQuestion
from scheduler_core.planning.question import from_json, to_json
from scheduler_core.planning.what_if.question import QUESTION, about_pending
from scheduler_core.planning.what_if.result import WhatIfResult
from scheduler_core.store import past, warm
from scheduler_core.store.models import Analysis
from tasks import clusters
from tasks.analyses import jobs
from web.dashboard.charts.manifest_diff import manifest_diff
from web.dashboard.forms.fields import cleaned
from web.dashboard.forms.results import SavedFixForm
from web.dashboard.views.base import ClusterPage, Context
from web.dashboard.views.results import carry_out, result_url


class _FoundFix(NamedTuple):
    fix: FixInQuestion
    revision: int
    job: Analysis | None = None
    """The result that it is from. None for a pending pod's own page."""


class FixesView(ClusterPage):
    """A GET gives part of a page: a pending pod's fixes, or with `analysis` one fix of that result.

    Both are fetched afterwards, as they may take a while.
    """

    needs = Action.READ

    def get(self, request: HttpRequest) -> HttpResponse:
        is_saved = "analysis" in request.GET
        try:
            context = {"shown": self._saved_shown()} if is_saved else self._of_pending_pod()
        except (InputError, allowance.TooManyError, ServerBusy) as error:
            context = {"obstacle": str(error)}
        context |= {
            "cluster": self.cluster,
            "pod": self.kwargs["key"],
            "can_change": allows(request.user, Action.CHANGE),
        }
        return render(request, f"web/questions/{'parts/fix' if is_saved else 'pod_fixes'}.html", context)

    def post(self, request: HttpRequest) -> HttpResponse:
        is_applied, back = request.POST.get("action") == "apply", self.url("pod", self.kwargs["key"])
        if is_applied:
            require(request.user, Action.CHANGE)
        try:
            if is_applied:
                clusters.require_sandbox(self.cluster)
            if "analysis" in request.POST:
                named = self.posted(SavedFixForm)
                back = result_url(self.cluster, job := self._job(named["analysis"]))
                found = self._saved(job, named["number"])
            else:
                found = self._signed(request.POST.get("fix", ""))
            tried = self._ask(found, is_applied)
            back = result_url(self.cluster, tried)
            if is_applied and not tried.finished:
                raise invalid("", "the server is busy; submit this answer when it is ready")
            with uninterrupted():
                return carry_out(self, tried) if is_applied else HttpResponseRedirect(back)
        except InputError as error:
            messages.warning(request, f"The fix was not {'applied' if is_applied else 'tried'}: {error}")
            return HttpResponseRedirect(back)

    def _ask(self, found: _FoundFix, is_applied: bool) -> Analysis:
        asked = found.fix.request()
        if is_applied or found.job is None:
            asked = replace(asked, fixes=False, explain=False)
        is_job = found.job and not found.job.code and not is_applied
        ask = questions.submit if is_job else questions.ask_and_save
        job = ask(self.request.user, self.cluster, QUESTION, asked, found.revision)
        self.cluster.analyses.filter(pk=job.pk).update(form_inputs={"revision": str(found.revision)})
        return job

    def _of_pending_pod(self) -> Context:
        snapshot = allowance.snapshot_at(self.request.user, self.cluster, heavy=True)
        pod = snapshot.state.get(Pod, self.kwargs["key"])
        if pod is None or not pod.pending:
            return {"obstacle": "It is no longer pending."}
        shown = []
        for fix in questions.fixes_for(self.cluster, snapshot, pod):
            # The page keeps the fix, so that the one that is applied is the one that was shown.
            signed = signing.dumps([snapshot.revision, to_json(fix)], salt=self._salt, compress=True)
            shown.append(_shown(self._in_pending(fix, snapshot), {"fix": signed}))
        return {"fixes": shown}

    def _signed(self, signed: str) -> _FoundFix:
        try:
            revision, fix = signing.loads(signed, salt=self._salt)
        except signing.BadSignature:
            raise invalid("", "it is not one of this pod's fixes; reload the page") from None
        snapshot = past.snapshot_at(self.cluster, revision)
        return _FoundFix(self._in_pending(from_json(Fix, fix), snapshot), revision)

    def _in_pending(self, fix: Fix, snapshot: warm.Snapshot) -> FixInQuestion:
        catalog = snapshot.state.catalog
        if (pod := catalog.get(Pod, self.kwargs["key"])) is None:
            raise Http404(f"There is no Pod {self.kwargs['key']}.")
        asked = about_pending(catalog, pod)
        keys = [each.key for each in asked.bundle.objects] if asked.bundle else []
        return FixInQuestion(fix, keys, asked, catalog)

    @property
    def _salt(self) -> str:
        return f"fix {self.cluster.uid} {self.kwargs['key']}"

    def _saved_shown(self) -> Context:
        named = cleaned(SavedFixForm(self.request.GET))
        found = self._saved(job := self._job(named["analysis"]), named["number"])
        return _shown(found.fix, named) | {"asked": jobs.request_of(job)}

    def _job(self, number: int) -> Analysis:
        if job := self.cluster.analyses.filter(pk=number).first():
            return job
        raise Http404("There is no such result. Old results are dropped.")

    def _saved(self, job: Analysis, number: int) -> _FoundFix:
        key, result, asked = self.kwargs["key"], jobs.result_of(job), jobs.request_of(job)
        placements = result.placements if isinstance(result, WhatIfResult) else []
        fixes = next((each.fixes for each in placements if each.pod == key and each.fixes), [])
        if number >= len(fixes):
            raise Http404(f"That result has no such fix for {key}.")
        alike = [each.pod for each in placements if each.pod != key and fixes[number] in (each.fixes or ())]
        if result.revision != self.cluster.revision:
            allowance.charge(self.request.user, heavy=True)
        catalog = past.snapshot_at(self.cluster, result.revision).state.catalog
        asked = as_what_if(asked) if isinstance(asked, DrainRequest) else asked
        return _FoundFix(FixInQuestion(fixes[number], [key, *alike], asked, catalog), result.revision, job)


def _shown(fix: FixInQuestion, fields: Context) -> Context:
    """What parts/fix.html draws. `fields` name the fix in its form."""
    return {
        "fix": fix.fix,
        "fields": fields,
        "diffs": [(ref, not before, manifest_diff(before, after)) for ref, before, after in fix.changes()],
        "other_steps": [each for each in fix.own_steps() if not each.apply],
        "other_pods": max(fix.patched_pods - 1, 0),
        "limitation": fix.limitation(),
    }
