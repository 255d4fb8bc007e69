"""What the pages that edit a cluster share: the revision that their forms saw, and errors beside fields."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.http import HttpResponse

from scheduler_core.objects.errors import InputError
from scheduler_core.objects.meta import Ref
from tasks.clusters import ChangedError, ReadOnlyError, Seen
from web.dashboard.forms.base import RevisionForm
from web.dashboard.forms.edits import EditForm
from web.dashboard.forms.fields import cleaned, problems_in
from web.dashboard.views.base import ClusterPage


class EditPage(ClusterPage):
    """A page gives `edit` in place of `act`, and each of its forms posts a `revision`."""

    sent: EditForm | None = None
    """The form that was posted, to be shown again with its errors."""
    is_stale = False

    def edit(self) -> HttpResponse:
        raise NotImplementedError

    def act(self) -> HttpResponse:
        try:
            return self.edit()
        except ChangedError:
            self.is_stale = True
            raise

    def seen(self, *refs: Ref) -> Seen | None:
        """None for a script's post, which need not name a revision."""
        revision = self.posted(RevisionForm)["revision"]
        return None if revision is None else Seen(revision, refs)

    @property
    def form_revision(self) -> str:
        """What a form that comes back is based on. It moves on only once its author is told what changed."""
        posted = "" if self.is_stale else self.request.POST.get("revision", "")
        return posted or str(self.cluster.revision)

    @contextmanager
    def submitting(self, form: EditForm) -> Iterator[dict[str, Any]]:
        """Gives the form's values. What is refused inside the block becomes the form's error."""
        self.sent = form
        values = cleaned(form)
        try:
            yield values
        except (ChangedError, ReadOnlyError):
            raise
        except InputError as error:
            for problem in error.problems:
                form.add_problem(problem)
            raise InputError(*problems_in(form)) from None
