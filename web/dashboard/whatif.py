"""Asking what-if, showing the answer under a link of its own, and submitting it to a sandbox."""

from functools import cached_property

import yaml
from django.db import transaction
from django.http import Http404, HttpResponse, HttpResponseRedirect
from django.urls import reverse

from api import questions
from api.permissions import Action
from scheduler_core.manifests import Bundle, read_bytes, read_manifests
from scheduler_core.planning.question import Manifests, some
from scheduler_core.planning.what_if.question import QUESTION, WhatIfRequest
from scheduler_core.store.models import Analysis
from tasks import clusters
from tasks.analyses import jobs
from web.dashboard import node_map
from web.dashboard.base import ClusterPage, Context
from web.dashboard.whatif_form import deployment_from
from web.dashboard.whatif_results import result_of

_RECENT_SHOWN = 6
_OWN_CONFIG = "this answer uses the scheduler config in the manifest, which is not submitted"


class WhatIf(ClusterPage):
    template = "web/pages/what_if.html"
    title = "What-if"
    needs = Action.READ

    def context(self) -> Context:
        recent = self.cluster.analyses.exclude(code=None).defer("result").order_by("-id")
        earlier = recent.filter(code=self.asked("like")).first()
        return {
            "manifest": self.request.POST.get("manifest", _as_yaml(earlier) if earlier else ""),
            "classes": self.cluster.priority_classes.order_by("-value").values_list("name", "value"),
            "labels": node_map.label_keys(self.snapshot.state),
            "recent": [
                {
                    "code": each.code,
                    "asker": each.asked_by,
                    "created_at": each.created_at,
                    "result__subject": _subject(each),
                    "result__ok": each.ok,
                }
                for each in recent[:_RECENT_SHOWN]
            ],
        }

    def act(self) -> HttpResponse:
        bundle = self._bundle()
        warnings = (_OWN_CONFIG,) if bundle.config else ()
        request = WhatIfRequest(Manifests(bundle), fixes=bool(self.posted("fixes")), warnings=warnings)
        row = questions.ask_and_save(self.request.user, self.cluster, QUESTION, request)
        return HttpResponseRedirect(self.url("what-if-result", row.code))

    def _bundle(self) -> Bundle:
        key = clusters.hash_key(self.cluster)
        if "manifest" in self.request.POST:
            return read_bytes(self.request.POST["manifest"].encode(), "the manifest", hash_key=key)
        return read_manifests([deployment_from(self.posted)], "the form", hash_key=key)


class WhatIfResult(ClusterPage):
    template = "web/pages/what_if_result.html"
    title = "What-if"
    section = "what-if"

    @cached_property
    def row(self) -> Analysis:
        if row := self.cluster.analyses.filter(code=self.kwargs["code"]).first():
            return row
        raise Http404(
            f"No such what-if. A cluster keeps {jobs.KEPT_PER_CLUSTER}, for {jobs.SHARED_FOR.days} days."
        )

    def context(self) -> Context:
        result = result_of(jobs.result_of(self.row)) | {"subject": _subject(self.row)}
        return {
            "saved": self.row,
            "result": result,
            "warnings": result["warnings"],
            "placements": self.paged(result["placements"], size=20),
            "link": self.request.build_absolute_uri(self.request.path),
            "is_sandbox": not self.cluster.live,
        }

    def act(self) -> HttpResponse:
        bundle = Manifests.of(*jobs.request_of(self.row).bundle.objects).bundle
        with transaction.atomic():
            is_copy = self.posted("into") == "copy"
            target = clusters.fork(self.cluster, self.posted("name")) if is_copy else self.cluster
            applied = clusters.apply(target, bundle)
        overview = reverse("page:overview", args=[target.name])
        return self.done(f"Submitted to {target.name}: {_subject(self.row)}.", applied.warnings, overview)


def _subject(row: Analysis) -> str:
    return some([str(each.ref) for each in jobs.request_of(row).bundle.objects])


def _as_yaml(row: Analysis) -> str:
    return yaml.safe_dump_all(jobs.request_of(row).manifests.to_json(), sort_keys=False)
