"""The questions that Stowage answers. The command line, REST, GraphQL, jobs and forms are built from here.

A question is a folder of this package whose `question.py` defines `QUESTION`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, Generic, TypeVar

from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.question import Request, Result

RequestT = TypeVar("RequestT", bound=Request)
ResultT = TypeVar("ResultT", bound=Result)


@dataclass(frozen=True)
class Question(Generic[RequestT, ResultT]):
    """A request type, a result type, and the function from one to the other."""

    name: str
    """Its folder's name with hyphens. Routes and saved results use it."""
    title: str
    request: type[RequestT]
    """Its docstring is the question's help text."""
    result: type[ResultT]
    answer: Callable[[QuestionContext, RequestT], ResultT]


@dataclass(frozen=True)
class Input:
    """How people give a request's field, as an option or in a form. It goes in the field's `Annotated`.

    A field without one gets an option and a form field from its name and type.
    """

    flags: tuple[str, ...] = ()
    metavar: str = ""
    label: str = ""
    parse: Callable[[str], object] | None = None
    """Turns one typed value, such as `deployment/shop/web=3`, into its JSON form. Raises ValueError."""
    format: Callable[[Any], str] | None = None
    """The inverse of `parse`."""
    document: bool = False
    """Whether it is YAML or JSON: a file on the command line, and a text area in a form."""


@cache
def names() -> list[str]:
    """The names of all questions. None is imported, so a command loads only its own."""
    return sorted(each.parent.name.replace("_", "-") for each in Path(__file__).parent.glob("*/question.py"))


def get(name: str) -> Question[Any, Any]:
    question: Question[Any, Any] = import_module(f"{__package__}.{name.replace('-', '_')}.question").QUESTION
    return question
