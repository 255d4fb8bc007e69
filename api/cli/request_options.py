"""A command's options made from a request's fields, and the request read back from their values."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic

import click

from api.cli.files import document_in, stdin_only_once
from api.cli.sources import ClusterSource
from scheduler_core.manifests import Bundle
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.planning.question import Input, Json, read_request
from scheduler_core.planning.registry import Question, RequestField, RequestT

_OF_THE_SOURCE = ("config", "kubernetes_version", "feature_gates")
"""These are among the source's options, because commands without a request have them too."""


class RequestOptions(Generic[RequestT]):
    """An option for each way to give each field of a question's request."""

    def __init__(self, question: Question[RequestT, Any]) -> None:
        self._request = question.request
        fields = (field for field in question.fields if field.name not in _OF_THE_SOURCE)
        self.inputs = {_parameter(field, way): (field, way) for field in fields for way in field.inputs}

    def read(self, source: ClusterSource, read_manifests: Callable[[Sequence[str]], Bundle]) -> RequestT:
        """The request that the running command was given."""
        options = click.get_current_context().params
        given: Json = {"config": source.config, **source.version_fields}
        files = {"config": source.config_file or ""}
        for parameter, (field, way) in self.inputs.items():
            if not was_given(str(parameter.name)):
                continue
            name, value = field.json_name, options[str(parameter.name)]
            if field.kind == "manifests":
                given[name] = read_manifests([value] if way.flags else value)
            elif parameter.nargs == -1:
                given[name] = [_parsed(way, text) for text in value]
            elif parameter.multiple and not field.many:
                given[name] = _merged(way, value)
            elif parameter.multiple:
                given.setdefault(name, []).extend(item for text in value for item in _items(way, text))
            elif way.document:
                given[name], files[name] = document_in(value), value
            else:
                given[name] = way.value or _parsed(way, value)
        try:
            return read_request(
                self._request, self._request.with_implied(given, files["config"] or "current")
            )
        except InputError as error:
            raise InputError(*(_in_its_file(each, files) for each in error.problems)) from None


def was_given(name: str) -> bool:
    """Whether the running command's option is on the command line, even if with its default value."""
    ctx = click.get_current_context()
    return ctx.get_parameter_source(name) == click.core.ParameterSource.COMMANDLINE and ctx.params[name] != ()


def _parameter(field: RequestField, way: Input) -> click.Parameter:
    callback = stdin_only_once if way.document or field.kind == "manifests" else None
    required = field.required and len(field.inputs) == 1
    if not way.flags:
        metavar = "MANIFEST..." if required else "[MANIFEST]..."
        return click.Argument([field.name], nargs=-1, metavar=metavar, required=required, callback=callback)
    if not way.flags[0].startswith("-"):
        return click.Argument([field.name], nargs=-1, metavar=f"[{way.flags[0]}]...")
    if way.value:
        return click.Option(way.flags, is_flag=True, help=way.help)
    if field.kind == "flag":
        flags = [f"{each}/--no-{each.lstrip('-')}" for each in way.flags] if field.default else way.flags
        return click.Option(flags, is_flag=True, default=bool(field.default), help=way.help)
    is_mapping = field.kind == "document" and not field.many and way.parse is not None
    multiple = is_mapping or (field.many and bool(way.items or not way.document))
    has_default = field.default not in (None, "", ()) and not (way.parse or way.document)
    # click takes even `default=None` for a value, which would satisfy `required`.
    default: Json = {"default": field.default, "show_default": True} if has_default else {}
    return click.Option(
        way.flags,
        type=click.STRING if way.parse or way.document else _type_of(field),
        metavar=way.metavar or ("FILE" if way.document else None),
        multiple=multiple,
        required=required,
        callback=callback,
        help=f"{way.help} Repeatable." if multiple else way.help,
        **default,
    )


def _type_of(field: RequestField) -> Any:
    bounds: tuple[Any, Any] = (field.minimum, field.maximum)
    match field.kind:
        case "integer":
            return int if bounds == (None, None) else click.IntRange(*bounds)
        case "number":
            return float if bounds == (None, None) else click.FloatRange(*bounds)
        case "choice":
            return click.Choice(field.choices)
    return str


def _items(way: Input, text: str) -> list[Any]:
    """What one use of a repeatable option adds to its list."""
    return way.items(document_in(text), text) if way.items else [_parsed(way, text)]


def _merged(way: Input, texts: Sequence[str]) -> Json:
    """The mapping that all uses of a repeatable option make together."""
    merged: Json = {}
    for text in texts:
        for key, value in _parsed(way, text).items():
            if merged.setdefault(key, value) != value:
                raise click.BadParameter(f"{key} is given two values", param_hint=way.flags[0])
    return merged


def _parsed(way: Input, value: Any) -> Any:
    try:
        return way.parse(value) if way.parse else value
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint=way.flags[0]) from None


def _in_its_file(problem: Problem, files: Mapping[str, str]) -> Problem:
    """A problem in a field that came from a file names that file instead of the field."""
    for name, file in files.items():
        rest, found = re.subn(rf"^{name}\b[.: ]*", "", problem.object or problem.field)
        if found:
            problem = problem._replace(source=file)
            return problem._replace(object=rest) if problem.object else problem._replace(field=rest)
    return problem
