"""Rows that repeat, as one field of a form.

Every row's inputs have the same names, so a link can fill them in: `?change=drain&target=a&change=fail&...`.
"""

from itertools import zip_longest
from typing import Any

from django import forms

from scheduler_core.objects.caching import cached_property
from scheduler_core.planning.question import Json
from web.dashboard.forms.fields import OptionalField, form_errors, problems_in
from web.dashboard.forms.names import NameResolver


class RowForm(forms.Form):
    """One row. Its fields may all be empty, and then it is left out."""

    item: object
    """What the row stands for, once it is valid."""
    names: NameResolver

    def build(self, *args: Any, **values: Any) -> object:
        """Makes `item` from the fields' values. Raises InputError or ValueError."""
        raise NotImplementedError

    @form_errors()
    def clean(self) -> None:
        if not self.errors:
            self.item = self.build(**self.cleaned_data)


class RowsWidget(forms.Widget):
    names: list[str]

    def value_from_datadict(self, data: Any, files: Any, name: str) -> list[Json]:
        rows = zip_longest(*map(data.getlist, self.names), fillvalue="")
        return [dict(zip(self.names, row, strict=True)) for row in rows if "".join(row).strip()]


class BoundRows(forms.BoundField):
    field: "RowsField"

    @cached_property
    def rows(self) -> list[RowForm]:
        return [self.field.row_form(each, self.form.is_bound) for each in self.value() or [{}]]


class RowsField(OptionalField):
    """Its value is the list of its rows' items."""

    widget = RowsWidget
    bound_field_class = BoundRows
    names: NameResolver
    """The form sets it."""

    def __init__(self, label: str, row: type[RowForm]) -> None:
        super().__init__(label)
        self._row, self.widget.names = row, list(row.base_fields)

    def row_form(self, values: Json, is_bound: bool) -> RowForm:
        data, initial = (values, None) if is_bound else (None, values)
        row = self._row(data, initial=initial, auto_id="", empty_permitted=True, use_required_attribute=False)
        row.names = self.names
        return row

    def clean(self, value: Any) -> list[object]:
        rows = [self.row_form(each, is_bound=True) for each in value]
        if errors := [
            f"row {n}: {each._replace(source='')}"
            for n, row in enumerate(rows, 1)
            for each in problems_in(row)
        ]:
            raise forms.ValidationError(errors)
        return [row.item for row in rows]
