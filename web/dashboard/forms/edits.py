"""The forms that edit a priority class, a link or a node, and that make a token."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from functools import partial
from typing import Any, get_args, get_type_hints
from uuid import UUID, uuid4, uuid5

import msgspec
from django import forms
from django.db.models import Q

from api.accounts.models import User
from scheduler_core.manifests import link_tables
from scheduler_core.manifests.source import printable
from scheduler_core.manifests.validation.basics import is_label_key, is_label_value, is_name
from scheduler_core.objects.errors import Problem
from scheduler_core.objects.links import LinkEnd, bits_per_second
from scheduler_core.objects.node import Taint
from scheduler_core.objects.quantity import nanoseconds
from scheduler_core.planning.question import Json
from scheduler_core.store import warm
from scheduler_core.store.models import Cluster
from web.dashboard.forms.fields import ParsedField, TextField, form_errors
from web.dashboard.forms.names import NameResolver

LIFETIMES = {"30": timedelta(days=30), "90": timedelta(days=90), "365": timedelta(days=365), "never": None}
EFFECTS: tuple[str, ...] = get_args(get_type_hints(Taint)["effect"])

_WHOLE_NUMBER = re.compile(r"[-+]?(?:\d{1,30}|\d{1,3}(?:[,_' ]\d{3}){1,9})(?:\.00?)?", re.ASCII)
_LABEL_RULE = "Use up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end."
_END_ADVICE = "Name a node, or write switch/NAME or a label as KEY=VALUE."


def _required(
    label: str, placeholder: str, parse: Callable[[str], object], advice: str, **options: Any
) -> ParsedField:
    return ParsedField(
        label, placeholder, parse=parse, required=True, error_messages={"required": advice}, **options
    )


def _choice(label: str, choices: Mapping[str, str], required: bool = True) -> forms.ChoiceField:
    messages = dict.fromkeys(("required", "invalid_choice"), "Choose one from the list.")
    return forms.ChoiceField(label=label, choices=choices, required=required, error_messages=messages)


def _name(text: str) -> str:
    if not is_name(text):
        example = f", such as {link_tables.slug(text)}" if re.fullmatch(r"[A-Za-z][ -~]{0,60}", text) else ""
        raise ValueError(f"Use lower-case letters, digits, '-' and '.'{example}.")
    return text


def _whole_number(text: str) -> int:
    if not _WHOLE_NUMBER.fullmatch(text := text.replace("\N{MINUS SIGN}", "-")):
        raise ValueError("Write a whole number, such as 1000 or 1,000,000.")
    return int(re.sub(r"[,_' ]|\..*", "", text))


def _figure(as_stored: Callable[[str], int], with_unit: Callable[[Decimal, str], str], text: str) -> str:
    """A latency or a bandwidth, written as in a manifest or as in a table of links."""
    with suppress(ValueError):
        as_stored(text)
        return text
    return with_unit(*link_tables.split(text, set(), comma_likely=False))


class EditForm(forms.Form):
    def __init__(self, cluster: Cluster, data: Any = None, initial: Json | None = None) -> None:
        super().__init__(data, initial=initial, auto_id=False)
        self.cluster = cluster

    def add_problem(self, problem: Problem) -> None:
        """Takes a refusal of the manifest that the form made."""
        self.add_error(None, problem.message)


class ObjectForm(EditForm):
    """Adds an object, or changes one."""

    noun: str
    paths: Mapping[str, str]
    """The form's field for each part of the manifest."""

    name = _required("Name", "", _name, "Give it a name.")

    @staticmethod
    def values_of(row: Any) -> Json:
        raise NotImplementedError

    def manifest(self) -> Json:
        """The part beside the metadata."""
        raise NotImplementedError

    def add_problem(self, problem: Problem) -> None:
        paths = {"metadata.name": "name", **self.paths}
        field = next((name for path, name in paths.items() if problem.field.startswith(path)), None)
        self.add_error(field, problem.message)


class PriorityClassForm(ObjectForm):
    noun = "priority class"
    paths = {"value": "value", "globalDefault": "default"}

    value = _required("Value", "1000", _whole_number, "Give a whole number. A higher one goes first.")
    policy = _choice(
        "Preemption",
        {"PreemptLowerPriority": "Evicts lower priorities", "Never": "Never evicts"},
        required=False,
    )
    default = forms.BooleanField(label="The default", required=False)

    @staticmethod
    def values_of(row: Any) -> Json:
        return {"value": row.value, "policy": row.preemption_policy, "default": row.global_default}

    def manifest(self) -> Json:
        values = self.cleaned_data
        policy = values["policy"] or "PreemptLowerPriority"
        return {"value": values["value"], "preemptionPolicy": policy, "globalDefault": values["default"]}


class LinkForm(ObjectForm):
    noun = "link"
    paths = {
        "spec.ends[0]": "source",
        "spec.ends": "target",
        "spec.latency": "latency",
        "spec.bandwidth": "bandwidth",
    }

    source = _required("One end", "node-1", str, _END_ADVICE, suggest="places")
    target = _required("Other end", "switch/rack-1", str, _END_ADVICE, suggest="places")
    latency = _required(
        "Latency, one way",
        "20 us",
        partial(_figure, nanoseconds, link_tables.latency),
        "Write it like 20 us.",
    )
    bandwidth = _required(
        "Bandwidth",
        "25 Gbps",
        partial(_figure, bits_per_second, link_tables.bandwidth),
        "Write it like 25 Gbps.",
    )

    @staticmethod
    def values_of(row: Any) -> Json:
        return {name: getattr(row, name) for name in ("source", "target", "latency", "bandwidth")}

    def manifest(self) -> Json:
        values = self.cleaned_data
        ends = [msgspec.to_builtins(values[side]) for side in ("source", "target")]
        return {"spec": {"ends": ends, "latency": values["latency"], "bandwidth": values["bandwidth"]}}

    def clean_source(self) -> LinkEnd:
        return self._end(self.cleaned_data["source"])

    def clean_target(self) -> LinkEnd:
        return self._end(self.cleaned_data["target"])

    @form_errors()
    def _end(self, text: str) -> LinkEnd:
        """A bare name must be known, or a typo would make a switch."""
        if end := link_tables.link_end(text):
            return end
        switch = f"switch/{text}"
        try:
            return LinkEnd(node=NameResolver(lambda: warm.snapshot(self.cluster).state).node(text))
        except ValueError as error:
            if self.cluster.topology_links.filter(Q(source=switch) | Q(target=switch)).exists():
                return LinkEnd(switch=text)
            raise ValueError(f"{error} A new switch is {printable(switch)}.") from None


class LabelForm(EditForm):
    """The key may hold it all, as kubectl takes it: `disk=ssd`."""

    key = _required("Label key", "disk", str, "Give the key.")
    value = TextField("Label value", "ssd")

    def clean(self) -> None:
        values = self.cleaned_data
        if "key" not in values or "value" not in values:
            return
        key, *given = re.split(r"\s*[=:]\s*", values["key"], maxsplit=1)
        value = given[0] if given and given[0] else values["value"]
        if values["value"] not in ("", value):
            self.add_error("value", "The key has a value already. Give it in one place.")
        elif not is_label_value(value):
            self.add_error("value" if values["value"] else "key", _LABEL_RULE)
        if not is_label_key(key):
            self.add_error("key", f"{_LABEL_RULE} A prefix such as example.com/ may come first.")
        values |= {"key": key, "value": value}


class TaintForm(LabelForm):
    """The key may hold it all, as kubectl takes it: `team=web:NoSchedule`."""

    key = _required("Taint key", "dedicated", str, "Give the key.")
    value = TextField("Taint value", "gpu")
    effect = _choice("Effect", {each: each for each in EFFECTS})

    def clean(self) -> None:
        rest, colon, written = self.cleaned_data.get("key", "").rpartition(":")
        effect = next((each for each in EFFECTS if each.lower() == written.strip().lower()), None)
        if colon and effect:
            self.cleaned_data |= {"key": rest.strip(), "effect": effect}
        elif colon:
            self.add_error("key", f"After a colon comes the effect: {', '.join(EFFECTS)}.")
        super().clean()


class _UserField(forms.ModelChoiceField[User]):
    def label_from_instance(self, user: User) -> str:
        return f"{user.username} ({user.role})"


class TokenForm(EditForm):
    name = TextField(
        "Name",
        "ci",
        required=True,
        max_length=100,
        error_messages=dict.fromkeys(("required", "max_length"), "Give it a name of up to 100 characters."),
    )
    user = _UserField(
        User.objects.filter(is_active=True).order_by("username"),
        to_field_name="username",
        label="Acts as",
        empty_label=None,
        error_messages=dict.fromkeys(("required", "invalid_choice"), "There is no such active user."),
    )
    days = _choice(
        "Expires", {days: f"In {days} days" if span else "Never" for days, span in LIFETIMES.items()}
    )
    nonce = forms.UUIDField(widget=forms.HiddenInput, required=False, initial=uuid4)

    def request_key(self) -> UUID | None:
        """The same if the browser sends this very form again. A script's post may have none."""
        values = self.cleaned_data
        nonce = values["nonce"]
        return uuid5(nonce, repr([values["name"], values["user"].pk, values["days"]])) if nonce else None
