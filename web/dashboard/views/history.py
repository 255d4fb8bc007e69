"""The past: the revisions that are kept, and the cluster at one of them."""

from django.core.paginator import Paginator
from django.db.models import Count, Max, Min, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from msgspec import UNSET

from api import allowance
from api.problems import invalid, problem
from api.times import TimeSpan
from scheduler_core.objects.caching import cached_property
from scheduler_core.objects.errors import InputError
from scheduler_core.planning import registry
from scheduler_core.store import log, past, warm
from scheduler_core.store.models import Attempt, LogEntry, Preview
from tasks import clusters
from tasks.previews import staging
from tasks.previews.planning import IMPORT_MODES, Mode
from web.dashboard.forms.actions import ForkForm
from web.dashboard.forms.base import RevisionForm
from web.dashboard.forms.fields import cleaned
from web.dashboard.forms.history import TimeSpanForm
from web.dashboard.views.base import ClusterPage, Context
from web.dashboard.views.placements import MapDataView

_CHANGES_SHOWN = 24
_DECISIONS_SHOWN = 12
_REVISIONS_SHOWN = 20
_ACTS: dict[str, str] = dict.fromkeys(IMPORT_MODES, "import") | {Mode.RESTORE: "restore"}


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
        oldest = past.oldest_revision(self.cluster)
        try:
            span: TimeSpan | None = cleaned(TimeSpanForm(self.request.GET))["time"]
            revision = self._chosen(span)
            past.check(self.cluster, revision)
        except InputError as error:
            return self._listing(self.cluster.revision) | {"oldest": oldest, "problems": error.problems}
        self._pin(revision)
        entry = self.cluster.log.filter(revision=revision).first()
        payload = log.Payload.unpack(entry.payload) if entry else log.Payload([])
        return self._listing(revision) | {
            "oldest": oldest,
            "revision": revision,
            "entry": entry,
            "preview": self._previews().filter(undo_revision=revision - 1).first(),
            "in_span": span and self._made_within(span),
            "questions": registry.questions(),
            "decisions": self.paged(self._decisions(entry), "decisions", _DECISIONS_SHOWN),
            "changed": self.paged(payload.outcomes(), "changes", _CHANGES_SHOWN),
            "sets_config": payload.config is not UNSET,
        }

    def act(self) -> HttpResponse:
        if self.request.POST.get("action") == "restore":
            if (revision := self.posted(RevisionForm)["revision"]) is None:
                raise invalid("revision", "say which revision to restore")
            return HttpResponseRedirect(
                self.url("preview", staging.preview_restore(self.cluster, revision).pk)
            )
        source, values = self.cluster.name, self.posted(ForkForm)
        self.cluster = clusters.fork(self.cluster, values["name"], values["revision"])
        return self.done(f"This is a copy of {source} as it was.", to=self.url("overview"))

    def _pin(self, revision: int) -> None:
        """The pagers copy the query. With the revision in it, they stay there while the cluster moves on."""
        self.request.GET = query = self.request.GET.copy()  # type: ignore[assignment]
        query["revision"] = str(revision)

    def _listing(self, chosen: int) -> Context:
        """The list opens on the page that has the chosen revision."""
        entries = Paginator(self.cluster.log.defer("payload").order_by("-revision"), _REVISIONS_SHOWN)
        number = self.asked("page") or (self.cluster.revision - chosen) // _REVISIONS_SHOWN + 1
        page = entries.get_page(number)
        modes = dict(self._previews().values_list("applied_revision", "mode"))
        return {
            "entries": page,
            "rows": [(each, _ACTS.get(modes.get(each.revision, ""), each.author)) for each in page],
            "last_import": self._previews().exclude(mode=Mode.RESTORE).order_by("applied_revision").last(),
        }

    def _previews(self) -> QuerySet[Preview]:
        """The imports and restores that made a revision."""
        return self.cluster.previews.filter(undo_revision__isnull=False).defer("names", "bundle")

    def _made_within(self, span: TimeSpan) -> Context:
        entries = self.cluster.log.filter(created_at__range=span)
        return entries.aggregate(count=Count("id"), first=Min("revision"), last=Max("revision"))

    def _decisions(self, entry: LogEntry | None) -> QuerySet[Attempt]:
        """The attempts that led to this revision, if the scheduler wrote it."""
        attempts = self.cluster.attempts.defer("summary").order_by("id")
        if entry is None or entry.author != LogEntry.Author.SCHEDULER:
            return attempts.none()
        return attempts.filter(revision=entry.base_revision)

    def _chosen(self, span: TimeSpan | None) -> int:
        revision: int | None = cleaned(RevisionForm(self.request.GET))["revision"]
        if span is None or revision is not None:
            return self.cluster.revision if revision is None else revision
        if (found := past.revision_at(self.cluster, span.last)) is None:
            raise invalid("time", "no revision that is kept is as old as that")
        return found
