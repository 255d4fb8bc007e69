"""What an import or a restore would do, the button that does it, and afterwards the one that undoes it."""

from django.http import Http404, HttpResponse, HttpResponseRedirect

from api.problems import invalid
from scheduler_core.objects.caching import cached_property
from scheduler_core.store.models import Preview
from tasks.previews import staging
from tasks.previews.planning import GROUPS, IMPORT_MODES, Mode
from web.dashboard.views.base import ClusterPage, Context

_COLUMNS = {
    "created": "Created",
    "updated": "Changed",
    "deleted": "Deleted",
    "kept": "Made here, stays",
    "uncovered": "Not covered, stays",
}
_HEADINGS = _COLUMNS | {"lost": "Made in Stowage, and deleted", "requeued": "Scheduled again"}
_MODES = {
    Mode.REFRESH: "Refresh from this dump",
    Mode.ADD: "Add and update only",
    Mode.PRUNE: "Keep only this file",
}


class PreviewPage(ClusterPage):
    template = "web/pages/preview.html"

    @cached_property
    def preview(self) -> Preview:
        if preview := staging.find(self.cluster, self.kwargs["id"]):
            return preview
        raise Http404("There is no such preview. One that is not applied is kept for an hour.")

    def context(self) -> Context:
        preview = self.preview
        is_restore = preview.mode == Mode.RESTORE
        self.title = f"Restore revision {preview.target_revision:,}" if is_restore else "Import"
        self.section = "history" if is_restore else "setup"
        totals = {group: sum(preview.counts[group].values()) for group in GROUPS}
        columns = {group: label for group, label in _COLUMNS.items() if totals[group]}
        kinds = sorted({kind for group in columns for kind in preview.counts[group]})
        group, kind = self.asked("group"), self.asked("kind")
        return {
            "preview": preview,
            "is_restore": is_restore,
            "is_done": preview.applied_revision is not None,
            "modes": self._modes(),
            "totals": totals,
            "has_changes": preview.changes_config or any(map(totals.get, ("created", "updated", "deleted"))),
            "columns": columns,
            "rows": [
                (each, [(name, label, preview.counts[name].get(each)) for name, label in columns.items()])
                for each in kinds
            ],
            "heading": _HEADINGS.get(group),
            "names": self.paged(staging.names_in(preview, group, kind)) if group in GROUPS else None,
        }

    def act(self) -> HttpResponse:
        preview, action = self.preview, self.request.POST.get("action")
        if action == "apply":
            preview = staging.apply(preview)
        elif action == "again" or action in IMPORT_MODES:
            preview = staging.preview_again(preview, None if action == "again" else action)
        elif action == "undo" and preview.undo_revision is not None:
            preview = staging.preview_restore(self.cluster, preview.undo_revision)
        else:
            raise invalid("action", "this preview has no such action")
        return HttpResponseRedirect(self.url("preview", preview.pk))

    def _modes(self) -> list[tuple[str, str, bool]]:
        """Each with its label, and whether this is a preview of it. The suggested one is first."""
        preview = self.preview
        current = Mode.REFRESH if preview.mode == Mode.REFRESH_ALL else preview.mode
        offered = [mode for mode in _MODES if preview.has_dump or mode != Mode.REFRESH]
        offered.sort(key=lambda mode: mode != preview.suggested_mode)
        return [(mode, _MODES[mode], mode == current) for mode in offered]
