"""The fields for a version of Kubernetes and its feature gates."""

from typing import Any

from django import forms

from scheduler_core.objects.cluster_version import parse_gates, parse_version
from scheduler_core.objects.releases import NEWEST, OLDEST
from web.dashboard.forms.edits import EditForm
from web.dashboard.forms.fields import ParsedField

VERSIONS = {f"1.{minor}": f"1.{minor}" for minor in range(NEWEST, OLDEST - 1, -1)}


class VersionSelect(forms.Select):
    """The versions that Stowage follows. Another that was given through the API stays chosen."""

    def __init__(self, unset: str) -> None:
        super().__init__(choices=[("", unset), *VERSIONS.items()])

    def get_context(self, name: str, value: Any, attrs: dict[str, Any] | None) -> dict[str, Any]:
        if value and value not in dict(self.choices):
            self.choices = [*self.choices, (value, value)]
        return super().get_context(name, value, attrs)


class GatesField(ParsedField):
    """Feature gates, as Kubernetes' --feature-gates takes them."""

    def __init__(self) -> None:
        help_text = "Those that differ from the version's defaults, with commas between them."
        super().__init__("Feature gates", "DRADeviceTaints=true", help_text=help_text, parse=parse_gates)


class VersionSettingForm(EditForm):
    version = ParsedField("Version", parse=parse_version, widget=VersionSelect("As the cluster reports"))
    gates = GatesField()
