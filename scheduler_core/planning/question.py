"""What all questions have in common: a request from JSON, a progress callback, and a result for JSON."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar, dataclass_transform

import msgspec
from msgspec import Struct

from scheduler_core.framework import config
from scheduler_core.manifests import Bundle, dispatch, read_manifests
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.kinds import to_manifest

Manifest = dict[str, Any]
Progress = Callable[[int, int], None]
"""Called with the steps done and the steps in all, or 0 when that is unknown. It may raise, to cancel."""

_NAMED = 3


@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Request(Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True, frozen=True):
    """Raise ValueError in `__post_init__` to refuse it."""


class Result(Struct):
    """`msgspec.to_builtins` gives its JSON form."""


R = TypeVar("R", bound=Request)


def unwatched(done: int, total: int) -> None:
    """The progress callback of a question that no one follows."""


def convert(document: object, kind: type[R], source: str = "") -> R:
    """A user's JSON or YAML as a request, or an InputError that names the field."""
    try:
        return config.convert(document, kind)
    except InputError as error:
        raise InputError(*(each._replace(source=source, object="") for each in error.problems)) from None


def refusal(field: str, message: str) -> InputError:
    return InputError(Problem(message, field=field))


@contextmanager
def within(field: str, source: str = "") -> Iterator[None]:
    """Says, of the problems found inside, which part of the request they are in."""
    try:
        yield
    except InputError as error:
        raise InputError(*(_placed(each, field, source) for each in error.problems)) from None


def _placed(problem: Problem, field: str, source: str) -> Problem:
    source = source or problem.source
    if problem.object:
        return problem._replace(
            source=source, object=f"{field}: {problem.object}".removeprefix(": "), line=None
        )
    return problem._replace(source=source, field=f"{field}.{problem.field}".strip("."), line=None)


def cleaned(manifests: Sequence[Manifest], hash_key: bytes = b"") -> tuple[tuple[Manifest, ...], list[str]]:
    """Users' manifests validated and rid of secrets, so that a request can be stored; and the warnings."""
    if not manifests:
        return (), []
    bundle = read_manifests(list(manifests), "", hash_key=hash_key)
    return tuple(map(to_manifest, bundle.objects)), [*bundle.warnings, *skipped_note(bundle)]


def bundle_of(manifests: Iterable[Manifest]) -> Bundle:
    """For manifests that `cleaned` or `to_manifest` made."""
    typed = ((each, dispatch.model_for(each["apiVersion"], each["kind"])) for each in manifests)
    return Bundle([msgspec.convert(each, model) for each, model in typed if model])


def skipped_note(bundle: Bundle) -> list[str]:
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in bundle.skipped.most_common())
    return [f"skipped kinds that scheduling does not read: {kinds}"] if kinds else []


def some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more


def distinct(*warnings: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(each for group in warnings for each in group))
