"""The set-up tab that imports a dump, and deletes the cluster."""

from django.conf import settings
from django.http import HttpResponse
from django.urls import reverse

from api.problems import invalid
from scheduler_core.manifests.dump_command import dump_command
from tasks import clusters
from web.dashboard.forms import actions
from web.dashboard.views.base import Context
from web.dashboard.views.setup import SetupPage


class ImportPage(SetupPage):
    """Its script sends the file to REST, which is how it can show progress, and opens the preview."""

    template = "web/pages/setup_import.html"
    script = "web/pages/import.js"

    def context(self) -> Context:
        return import_form()

    def act(self) -> HttpResponse:
        if self.posted(actions.NameForm)["name"] != self.cluster.name:
            raise invalid("", f"to delete the cluster, type its name: {self.cluster.name}")
        clusters.delete(self.cluster)
        return self.done(f"Cluster {self.cluster.name} is deleted.", to=reverse("home"))


def import_form() -> Context:
    return {"dump_command": dump_command(), "upload_limit": settings.MAX_UPLOAD_BYTES}
