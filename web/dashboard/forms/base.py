"""The form for any question, made from the fields of its request."""

import re
from functools import partial
from typing import Any

from django import forms
from django.http import QueryDict

from api import allowance
from scheduler_core.manifests import read_bytes, read_document
from scheduler_core.objects.cluster_version import gates_text
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.kinds import KINDS
from scheduler_core.planning.question import Json, Manifests, QuestionRequest
from scheduler_core.planning.registry import Question, RequestField
from scheduler_core.planning.scenarios.model import Scenario, parse_scenario
from scheduler_core.state import ClusterState
from scheduler_core.store import past, warm
from scheduler_core.store.models import Analysis, Cluster
from tasks import clusters
from tasks.analyses import jobs
from tasks.analyses.questions import read
from web.dashboard.forms import fields
from web.dashboard.forms.names import NameResolver
from web.dashboard.forms.rows import RowsField
from web.dashboard.forms.scenario import ChangeRow
from web.dashboard.forms.suggestions import COUNTABLE
from web.dashboard.forms.versions import GatesField, VersionSelect

_IN_EVERY_FORM = ("scenario", "config", "accept", "kubernetes_version", "feature_gates")
"""The fields that form.html places."""
_LEADING_FIELD = re.compile(r"(\w*)(?:: |\.)?(.*)", re.DOTALL)


def form_field(field: RequestField, cluster: Cluster) -> forms.Field:
    """The form field for one field of a request."""
    given = field.inputs[-1]
    options: Json = {"label": given.label, "help_text": given.help, "required": field.required}
    if field.name == "kubernetes_version":
        return fields.TextField(label=given.label, widget=VersionSelect("The cluster's"))
    if field.name == "feature_gates":
        return GatesField()
    if field.kind == "flag":
        return forms.BooleanField(
            label=given.label, help_text=given.help, required=False, initial=field.default
        )
    if field.kind == "choice" and not field.many:
        choices = {each: str(each).capitalize() for each in field.choices}
        return forms.ChoiceField(**options, choices=choices, initial=field.default, widget=forms.RadioSelect)
    if field.kind in ("integer", "number") and not field.many:
        number = fields.WholeNumberField if field.kind == "integer" else fields.NumberField
        return number(**options, placeholder=field.default, min_value=field.minimum, max_value=field.maximum)
    if field.kind in ("manifests", "document"):
        return fields.DocumentField(**options, parse=partial(_document, field, clusters.hash_key(cluster)))
    return fields.ParsedField(**options, placeholder=field.default, parse=fields.words if field.many else str)


def _document(field: RequestField, hash_key: bytes, text: str) -> object:
    if field.kind == "manifests":
        bundle = read_bytes(text.encode(), field.name, hash_key=hash_key)
        if not (bundle.objects or bundle.unknowns):
            raise ValueError("There is nothing here that scheduling reads.")
        return Manifests(bundle)
    document = read_document(text.encode(), field.name)
    if field.name == "scenario":
        return parse_scenario(document, hash_key=hash_key)
    return [document] if field.many and not isinstance(document, list) else document


def _outdated_revision(job: Analysis) -> str:
    """For a job that does not record whether a revision was asked for: its own, if that was past already."""
    if job.revision is None:
        return ""
    newer = job.cluster.log.filter(revision__gt=job.revision, created_at__lt=job.created_at)
    return str(job.revision) if job.state == Analysis.State.WAITING or newer.exists() else ""


class RevisionForm(forms.Form):
    revision = fields.WholeNumberField("At revision", "Now", min_value=0, max_value=10**18)


class QuestionForm(RevisionForm):
    """A field for each field of the request. A subclass may replace some of them, and add its own."""

    exclude: tuple[str, ...] = ()
    html_names: dict[str, str] = {}
    """A field's name in pages and links, if that is another."""
    seldom = ("explain",)
    """The page shows these only if they are set, as in a question that came from the API."""
    request: QuestionRequest
    """What was asked, once the form is valid."""

    def __init__(
        self,
        cluster: Cluster,
        question: Question[Any, Any],
        data: QueryDict | None,
        earlier: Analysis | None = None,
        query: QueryDict | None = None,
        *,
        user: object = None,
        namespace: str = "",
    ) -> None:
        """Without posted `data`, it starts from an earlier question, with the address's values over it."""
        super().__init__(None if data is None else data.copy(), auto_id=False)
        self.cluster, self.question, self._user = cluster, question, user
        self.namespace_filter = namespace
        self.request_fields = {each.name: each for each in question.fields if each.name not in self.exclude}
        self.fields = {
            name: form_field(each, cluster) for name, each in self.request_fields.items()
        } | self.fields
        if "scenario" in self.fields:
            self.fields["changes"] = RowsField("Changes", ChangeRow)
        asked = earlier and jobs.request_of(earlier)
        if earlier:
            self.initial = self.inputs_for(asked) | earlier.form_inputs
            if "revision" not in self.initial:
                self.initial["revision"] = _outdated_revision(earlier)
        if unknowns := fields.UnknownsField.sent_in(data) if data else asked and asked.unknowns:
            self.fields["unknowns"] = field = fields.UnknownsField(unknowns)
            # Empty manifests may mean that all were unknown, or that the unknowns are the scenario's.
            self.fields["no_manifests"] = forms.BooleanField(required=False, widget=forms.HiddenInput)
            self.initial["unknowns"] = list(field.by_value)
            self.initial["no_manifests"] = getattr(asked, "manifests", None) is None or ""
        self.names = NameResolver(self._state, self.kinds_made())
        for each in self:
            if isinstance(each.field, RowsField):
                each.field.names = self.names
            widget, name = each.field.widget, each.html_name
            if query and any(one in query for one in getattr(widget, "names", [name])):
                self.initial[each.name] = widget.value_from_datadict(query, {}, name)
            if self.is_bound and each.field.initial and widget.value_omitted_from_data(self.data, {}, name):
                self.data[name] = each.field.initial  # type: ignore[index]
        self.prepare()
        apart = (*_IN_EVERY_FORM, *(name for name in self.seldom if not self.those_set(name)))
        self.unplaced = {name: self[name] for name in self.request_fields if name not in apart}
        """The page shows these after the fields that its own template places."""

    def _state(self) -> ClusterState:
        """The cluster that the question is about. With a revision that is refused, it is the present one."""
        try:
            revision = self.fields["revision"].clean(self["revision"].data)
            if revision is not None:
                return allowance.snapshot_at(self._user, self.cluster, revision).state
        except (forms.ValidationError, InputError):
            pass
        return warm.snapshot(self.cluster).state

    def kinds_made(self) -> set[str]:
        """The kinds of which the question's own changes may make objects."""
        if not self.is_bound:
            return set()
        if self.data.get("scenario", "").strip():
            return {*KINDS, *COUNTABLE}
        verbs = list(filter(None, self.data.getlist("change")))  # type: ignore[attr-defined]
        made = {"Pod"} if len(verbs) > 1 else set()
        if "addNodes" in verbs or "addSize" in verbs:
            made |= {"Node", "CSINode", "TopologyLink"}
        return made

    def clean_revision(self) -> int | None:
        revision: int | None = self.cleaned_data["revision"]
        if revision is not None:
            try:
                past.check(self.cluster, revision)
            except InputError as error:
                raise forms.ValidationError([each.message for each in error.problems]) from None
        return revision

    def those_set(self, *names: str) -> list[forms.BoundField]:
        return [self[name] for name in names if name in self.fields and self[name].value()]

    def nodes_in(self, field: str) -> list[str]:
        """The full names of the nodes in a cleaned field."""
        with fields.form_errors(field):
            return [self.names.node(each) for each in self.cleaned_data[field] or ()]

    def prepare(self) -> None:
        """Adjusts the fields, for example with choices that depend on the cluster."""

    def own_values(self, **values: Any) -> Json:
        """What a subclass's own fields give the request, by JSON name. Raises InputError or ValueError."""
        return {}

    def add_prefix(self, field_name: str) -> str:
        return self.html_names.get(field_name, field_name)

    def clean(self) -> None:
        if self.errors:
            return
        values = self.cleaned_data
        self._given = {each.json_name: values[name] for name, each in self.request_fields.items()}
        if unknowns := values.get("unknowns"):
            self._given["unknowns"] = unknowns
            if "manifests" in self._given and not (values["manifests"] or values["no_manifests"]):
                self._given["manifests"] = values["manifests"] = Manifests.of()
        if steps := values.get("changes"):
            rest = values["scenario"] or Scenario(())
            self._given["scenario"] = {"changes": [*steps, *rest.changes], "warnings": rest.warnings}
        with fields.form_errors():
            self._given |= self.own_values(**values)
        try:
            given = {name: value for name, value in self._given.items() if value != ""}
            self.request = read(self.cluster, self.question, given)
        except InputError as error:
            self.refuse(error)

    def refuse(self, error: InputError) -> None:
        """Puts each problem with the request beside the field that it came from, if that is known."""
        names = {each.json_name: name for name, each in self.request_fields.items()}
        for problem in error.problems:
            text = str(problem._replace(source=""))
            word, rest = _LEADING_FIELD.fullmatch(text).groups()  # type: ignore[union-attr]
            name = names.get(word, word)
            if name in self.fields and self[name].data:
                # The label takes the place of the field's name in JSON.
                self.add_error(name, fields.form_error(Problem(rest, line=problem.line)))
            else:
                self.add_error(None, fields.form_error(problem))

    def as_sent(self) -> Json:
        """The inputs, to be stored. A document may hold secrets, so its text is never among them.

        One that went into the request whole is left out, as the request has it. Any other is written anew.
        """
        inputs = {}
        for name, field in self.fields.items():
            if name in ("unknowns", "no_manifests"):
                continue
            value, own = self.cleaned_data[name], self.request_fields.get(name)
            if not isinstance(field, fields.DocumentField):
                inputs[name] = self[name].data
            elif not (own and self._given[own.json_name] is value):
                inputs[name] = fields.as_yaml(value)
        return inputs

    def inputs_for(self, request: Any) -> Json:
        """The inputs that would make this request, which may have been asked elsewhere."""
        inputs = {name: getattr(request, name) for name in self.request_fields}
        for name, value in inputs.items():
            if isinstance(self.fields[name], fields.DocumentField):
                inputs[name] = fields.as_yaml(value)
            elif isinstance(value, tuple):
                inputs[name] = fields.as_words(value)
        inputs["feature_gates"] = gates_text(request.feature_gates)
        return inputs
