"""The kinds of form field that Django lacks, and the way from its errors to Stowage's and back."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec
import yaml
from django import forms
from django.http import QueryDict

from scheduler_core.manifests.validation.basics import is_label_key, is_label_value
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.meta import Labels
from scheduler_core.objects.unknowns import Unknown
from scheduler_core.planning.drain.question import parse_labels
from scheduler_core.planning.question import Json, Manifests, to_json

_WORD = re.compile(r'"([^"]*)"|([^,\s]+)')


@contextmanager
def form_errors(field: str = "") -> Iterator[None]:
    """Turns an InputError or a ValueError into a ValidationError, of `field` if one is named."""
    try:
        yield
    except (InputError, ValueError) as error:
        problems = error.problems if isinstance(error, InputError) else [Problem(str(error))]
        errors = list(map(form_error, problems))
        raise forms.ValidationError({field: errors} if field else errors) from None


def form_error(problem: Problem) -> forms.ValidationError:
    text = str(problem._replace(source=""))
    return forms.ValidationError("%(text)s", params={"text": text, "line": problem.line})


def problems_in(form: forms.BaseForm) -> Iterator[Problem]:
    """The form's errors, for the list at the top of its page."""
    for name, errors in form.errors.as_data().items():
        source, label = (form[name].html_name, str(form[name].label)) if name in form.fields else ("", "")
        for error in errors:
            yield Problem(error.messages[0], source, label, line=(error.params or {}).get("line"))


def cleaned(form: forms.BaseForm) -> Json:
    """The form's values. Raises InputError."""
    if not form.is_valid():
        raise InputError(*problems_in(form))
    return form.cleaned_data


def filled(**values: Any) -> Json:
    return {name: value for name, value in values.items() if value}


def as_yaml(value: object) -> str:
    documents = to_json(value if isinstance(value, Manifests) else [value])
    return "" if value in (None, ()) else yaml.safe_dump_all(documents, sort_keys=False, allow_unicode=True)


def words(text: str) -> list[str]:
    """The words between commas and spaces. One that is empty or holds either is in double quotes."""
    return [bare or quoted for quoted, bare in _WORD.findall(text)]


def as_words(values: Iterable[object]) -> str:
    return ", ".join(each if words(each) == [each] else f'"{each}"' for each in map(str, values))


def joined_labels(text: str) -> str:
    """`disk = ssd`, and `disk: ssd` as YAML has it, become `disk=ssd`."""
    return re.sub(r"(?<=\S)(?:\s+=|:)\s*", "=", text)


def labels_in(text: str) -> Labels:
    """Raises ValueError."""
    labels = parse_labels(joined_labels(text))
    for key, value in labels.items():
        if not (is_label_key(key) and is_label_value(value)):
            raise ValueError(f"{key[:80]}={value[:80]} is not a valid label.")
    return labels


class OptionalField(forms.Field):
    """A field that may be left empty. `suggest` names a list in suggestions.py."""

    def __init__(self, label: str = "", placeholder: object = "", suggest: str = "", **options: Any) -> None:
        super().__init__(label=label or None, required=options.pop("required", False), **options)
        self.widget.attrs |= filled(placeholder=placeholder, list=suggest, autocomplete=suggest and "off")


class TextField(OptionalField, forms.CharField): ...


class WholeNumberField(OptionalField, forms.IntegerField): ...


class NumberField(OptionalField, forms.FloatField): ...


class ParsedField(TextField):
    """Text that `parse` turns into the value. It may raise InputError or ValueError."""

    def __init__(self, *args: Any, parse: Callable[[str], object], **options: Any) -> None:
        super().__init__(*args, **options)
        self.parse = parse

    @form_errors()
    def clean(self, value: Any) -> Any:
        text = super().clean(value)
        # A document keeps its blank lines, so that errors name the right line.
        return self.parse(value if isinstance(self, DocumentField) else text) if text else None


class DocumentField(ParsedField):
    """YAML or JSON. Its text area is folded away while it is empty."""

    widget = forms.Textarea({"spellcheck": "false", "data-editor": True})


class UnknownsField(forms.TypedMultipleChoiceField):
    """The objects of an earlier question that are not modelled, each with a box that keeps it.

    They are not stored, so the form's manifests lack them. Without this, an unknown would come back as a yes.
    """

    widget = forms.CheckboxSelectMultiple

    def __init__(self, unknowns: Iterable[Unknown]) -> None:
        self.by_value = {msgspec.json.encode(each).decode(): each for each in unknowns}
        super().__init__(
            label="Not modelled",
            help_text="the manifests also held these. Untick one to ask without it.",
            choices={value: each.subject for value, each in self.by_value.items()},
            coerce=lambda value: to_json(self.by_value[value]),
            required=False,
        )

    @staticmethod
    def sent_in(data: QueryDict) -> list[Unknown]:
        with suppress(msgspec.DecodeError):
            return [msgspec.json.decode(each, type=Unknown) for each in data.getlist("unknowns")]
        raise InputError(Problem("is not what the form offered", field="unknowns"))
