"""Set-up: the cluster's version of Kubernetes and its feature gates."""

from django.http import HttpResponse

from scheduler_core.objects.cluster_version import SETTING_REF, ClusterVersion, gates_text
from scheduler_core.objects.releases import GATES
from scheduler_core.store.versions import stored_version
from tasks import clusters
from web.dashboard.forms.versions import VersionSettingForm
from web.dashboard.views.base import Context
from web.dashboard.views.editing import EditPage
from web.dashboard.views.setup import SetupPage

_SOURCES = {
    "setting": "Set here",
    "api-server": "The API server runs {}",
    "kubelet": "The newest kubelet runs {}",
    "objects": "The oldest version that can hold the cluster's objects",
    "default": "The default, as no node reports a version",
}


class VersionPage(SetupPage, EditPage):
    template = "web/pages/setup_version.html"

    def context(self) -> Context:
        version = self.version
        initial = {"version": version.setting.version, "gates": gates_text(version.setting.feature_gates)}
        return {
            "form": self.sent or VersionSettingForm(self.cluster, initial=initial),
            "source": _SOURCES[version.source].format(version.reported),
            "gates": _gate_rows(version),
            "warnings": list(version.warnings()),
        }

    def edit(self) -> HttpResponse:
        with self.submitting(VersionSettingForm(self.cluster, self.request.POST)) as values:
            seen = self.seen(SETTING_REF)
            applied = clusters.set_version(self.cluster, values["version"] or "", values["gates"] or {}, seen)
        release = stored_version(self.cluster).release
        return self.done(f"{self.cluster.name} follows Kubernetes {release}.", applied.warnings)


def _gate_rows(version: ClusterVersion) -> list[tuple[str, bool, str]]:
    """The gates that this version lets a user set, each with its state and what overrules its default."""
    release = version.release
    reasons = {name: f"as {witness} uses it" for name, witness in version.inferred.items()}
    reasons |= dict.fromkeys(version.set_gates, "set here")
    names = sorted(name for name, gate in GATES.items() if gate.can_be_set(release.minor))
    rows = [(name, release.has(name), reasons.get(name, "")) for name in names]
    return sorted(rows, key=lambda row: not row[2])
