"""The forms whose templates draw the inputs, so that a label here shows only in errors."""

from collections.abc import Iterable

from django import forms

from scheduler_core.store.models import Cluster
from web.dashboard.forms.base import RevisionForm
from web.dashboard.forms.fields import TextField


def _always(message: str) -> dict[str, str]:
    """The `error_messages` of a field that says the same, whatever is wrong."""
    codes = ("required", "invalid", "invalid_choice", "max_length", "min_value", "max_value")
    return dict.fromkeys(codes, message)


def _choice(label: str, choices: Iterable[str], message: str) -> forms.ChoiceField:
    """`message` may have {} for the list of choices."""
    messages = _always(message.format(", ".join(choices)))
    return forms.ChoiceField(label=label, choices={each: each for each in choices}, error_messages=messages)


class NameForm(forms.Form):
    """The code that uses the name checks it."""

    name = TextField("name")


class NewClusterForm(NameForm):
    source = forms.ModelChoiceField(
        Cluster.objects.all(),
        to_field_name="name",
        label="",
        required=False,
        error_messages=_always("the cluster to copy no longer exists"),
    )


class ForkForm(NameForm, RevisionForm): ...


class NodeForm(forms.Form):
    action = _choice(
        "action",
        ("cordon", "uncordon", "label", "unlabel", "taint", "untaint"),
        "expected cordon, uncordon, label, unlabel, taint or untaint",
    )
    key = TextField()
    effect = TextField()


class PauseForm(forms.Form):
    action = _choice("action", ("pause", "resume"), "must be pause or resume")


class ResultForm(NameForm):
    action = _choice("action", ("cancel", "again", "apply", "save", "submit"), "must be one of {}")
    into = TextField()
    accept = TextField()


class ApplyToCopyForm(forms.Form):
    fork = forms.CharField(label="fork", error_messages=_always("give the new sandbox a name"))


class ConfigForm(forms.Form):
    action = TextField()
    config = TextField(strip=False)


class RevokeForm(forms.Form):
    revoke = forms.IntegerField(
        label="revoke", min_value=0, max_value=10**18, error_messages=_always("expected a token's number")
    )
