"""The past: the revisions that are kept, and the cluster at one of them."""

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from api import allowance
from api.problems import invalid, problem
from scheduler_core.objects.caching import cached_property
from scheduler_core.objects.errors import InputError
from scheduler_core.planning import registry
from scheduler_core.store import log, past, warm
from scheduler_core.store.models import Attempt, LogEntry
from tasks import clusters
from web.dashboard.forms.actions import ForkForm, TimeForm
from web.dashboard.forms.base import RevisionForm
from web.dashboard.forms.fields import cleaned
from web.dashboard.views.base import ClusterPage, Context
from web.dashboard.views.placements import MapDataView

_CHANGES_SHOWN = 12


class PastMapDataView(MapDataView):
    def get(self, request: HttpRequest) -> HttpResponse:
        try:
            return super().get(request)
        except InputError as error:
            return problem(410 if isinstance(error, past.CompactedError) else 400, str(error))

    @cached_property
    def snapshot(self) -> warm.Snapshot:
        return allowance.snapshot_at(self.request.user, self.cluster, self.kwargs["revision"])


class HistoryPage(ClusterPage):
    template = "web/questions/history.html"
    title = "History"

    def context(self) -> Context:
        entries = self.paged(self.cluster.log.defer("payload").order_by("-revision"), size=20)
        context = {"entries": entries, "oldest": past.oldest_revision(self.cluster)}
        try:
            revision = self._chosen()
            past.check(self.cluster, revision)
        except InputError as error:
            return context | {"problems": error.problems}
        entry = self.cluster.log.filter(revision=revision).first()
        payload = log.Payload.unpack(entry.payload) if entry else log.Payload([])
        changed = {(kind, key): bytes(document) == b"null" for kind, key, document in payload.objects}
        return context | {
            "revision": revision,
            "entry": entry,
            "questions": registry.questions(),
            "decisions": self.paged(self._decisions(entry), "decisions", _CHANGES_SHOWN),
            "changed": [(*name, gone) for name, gone in list(changed.items())[:_CHANGES_SHOWN]],
            "unlisted": max(len(changed) - _CHANGES_SHOWN, 0),
        }

    def act(self) -> HttpResponse:
        source, values = self.cluster.name, self.posted(ForkForm)
        self.cluster = clusters.fork(self.cluster, values["name"], values["revision"])
        return self.done(f"This is a copy of {source} as it was.", to=self.url("overview"))

    def _decisions(self, entry: LogEntry | None) -> QuerySet[Attempt]:
        """The attempts that led to this revision, if the scheduler wrote it."""
        attempts = self.cluster.attempts.defer("summary").order_by("id")
        if entry is None or entry.author != LogEntry.Author.SCHEDULER:
            return attempts.none()
        return attempts.filter(revision=entry.base_revision)

    def _chosen(self) -> int:
        if (time := cleaned(TimeForm(self.request.GET))["time"]) is None:
            revision: int | None = cleaned(RevisionForm(self.request.GET))["revision"]
            return self.cluster.revision if revision is None else revision
        earlier = self.cluster.log.filter(created_at__lte=time).order_by("-revision")
        if found := earlier.values_list("revision", flat=True).first():
            return found
        raise invalid("time", "no revision that is kept is as old as that")
