"""Asking what-if, showing the answer under a link of its own, and submitting it to a sandbox."""

from functools import cached_property
from typing import Any

import msgspec
import yaml
from django.db import transaction
from django.http import Http404, HttpResponse, HttpResponseRedirect
from django.urls import reverse
from django.utils import timezone

from api import questions
from api.permissions import Action
from api.problems import invalid
from scheduler_core.manifests import Bundle, read_bytes, read_manifests
from scheduler_core.objects.kinds import to_manifest
from scheduler_core.planning.question import Manifests, some
from scheduler_core.planning.what_if.question import QUESTION, WhatIfRequest
from scheduler_core.store import saved
from scheduler_core.store.models import SavedWhatIf
from tasks import clusters
from web.dashboard import node_map
from web.dashboard.base import ClusterPage, Context
from web.dashboard.whatif_form import deployment_from
from web.dashboard.whatif_results import result_of

MAX_MANIFEST_BYTES = 2**20
_RECENT_SHOWN = 6
_OWN_CONFIG = "this answer uses the scheduler config in the manifest, which is neither kept nor submitted"


class WhatIf(ClusterPage):
    template = "web/pages/what_if.html"
    title = "What-if"
    needs = Action.READ

    def context(self) -> Context:
        recent = self.cluster.saved_what_ifs.order_by("-id")
        earlier = recent.filter(code=self.asked("like")).first()
        return {
            "manifest": self.request.POST.get("manifest", _as_yaml(earlier) if earlier else ""),
            "classes": self.cluster.priority_classes.order_by("-value").values_list("name", "value"),
            "labels": node_map.label_keys(self.snapshot.state),
            "recent": recent.values("code", "asker", "created_at", "result__subject", "result__ok")[
                :_RECENT_SHOWN
            ],
        }

    def act(self) -> HttpResponse:
        bundle, now = self._bundle(), timezone.now()
        manifests = msgspec.json.encode([to_manifest(each) for each in bundle.objects])
        if len(manifests) > MAX_MANIFEST_BYTES:
            raise invalid(
                "", "a saved what-if holds up to 1 MiB of objects; ask this one with `stowage whatif`"
            )
        request = WhatIfRequest(Manifests(bundle), fixes=bool(self.posted("fixes")))
        answer = questions.ask(self.request.user, self.cluster, QUESTION, request)
        answer.warnings += [_OWN_CONFIG] * bool(bundle.config)
        result = result_of(answer) | {"subject": some([str(each.ref) for each in bundle.objects])}
        row = self.cluster.saved_what_ifs.create(
            asker=self.request.user.get_username(), manifests=manifests.decode(), result=result
        )
        saved.trim(self.cluster, now)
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
    def row(self) -> SavedWhatIf:
        if row := self.cluster.saved_what_ifs.filter(code=self.kwargs["code"]).first():
            return row
        raise Http404(
            f"There is no such what-if. A cluster keeps its last {saved.MOST}, for {saved.KEPT.days} days."
        )

    def context(self) -> Context:
        result = self.row.result
        return {
            "saved": self.row,
            "result": result,
            "warnings": result["warnings"],
            "placements": self.paged(result["placements"], size=20),
            "link": self.request.build_absolute_uri(self.request.path),
            "is_sandbox": not self.cluster.live,
        }

    def act(self) -> HttpResponse:
        bundle = Manifests.from_json(_manifests(self.row)).bundle
        with transaction.atomic():
            is_copy = self.posted("into") == "copy"
            target = clusters.fork(self.cluster, self.posted("name")) if is_copy else self.cluster
            applied = clusters.apply(target, bundle)
        overview = reverse("page:overview", args=[target.name])
        return self.done(
            f"Submitted to {target.name}: {self.row.result['subject']}.", applied.warnings, overview
        )


def _manifests(row: SavedWhatIf) -> list[dict[str, Any]]:
    return msgspec.json.decode(row.manifests, type=list[dict[str, Any]])


def _as_yaml(row: SavedWhatIf) -> str:
    return yaml.safe_dump_all(_manifests(row), sort_keys=False)
