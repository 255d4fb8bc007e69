"""The base of the types that show one item of the read model."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import cache, partial
from operator import attrgetter
from typing import Any, ClassVar, Generic, Self, TypeVar, get_args, get_origin

import strawberry

from api.filters import Test
from api.graphql.filters import FilterInput
from api.graphql.paging import Page, SortOrder
from api.graphql.scalars import as_is
from api.inspection import StoredCluster

Subject = TypeVar("Subject")


class SubjectType(Generic[Subject]):
    """A field without a resolver takes the subject's attribute of the same name, or its `paths` entry."""

    paths: ClassVar[dict[str, str]] = {}
    order: ClassVar[SortOrder]
    cluster: StoredCluster
    subject: Subject

    @classmethod
    def of(cls, cluster: StoredCluster, subject: Subject) -> Self:
        shown = cls(**{name: read(subject) for name, read in _readers(as_is(cls))})
        shown.cluster, shown.subject = cluster, subject
        return shown

    @classmethod
    def find(cls, cluster: StoredCluster, reference: Any, /) -> Self | None:
        """Follows a reference, which is the subject itself. A type that is found by name overrides this."""
        return None if reference is None else cls.of(cluster, reference)

    @classmethod
    def page(
        cls, cluster: StoredCluster, subjects: Sequence[Subject], keep: FilterInput | Test | None = None
    ) -> Page[Self]:
        """The subjects are in `order` already."""
        test = keep.test(cluster) if isinstance(keep, FilterInput) else keep
        return Page(subjects, cls.order, partial(cls.of, cluster), test)


def related(kind: Any, path: str = "", description: str | None = None) -> Any:
    """A field for the subject's attribute of the same name, or at `path`, which leads to another type.

    `kind` is a `SubjectType`, a list of one, or one `| None`. Its `find` is given the attribute's value.
    """
    target = next(iter(get_args(kind)), kind)
    # A lazy type cannot be resolved yet, and resolving one reads the disk, so it is done once, on first use.
    resolved = cache(target.resolve_type) if isinstance(target, strawberry.LazyType) else lambda: target

    def resolve(root: Any, info: strawberry.Info) -> Any:
        find = resolved().find
        value = attrgetter(path or info.python_name)(root.subject)
        if get_origin(kind) is list:
            return [find(root.cluster, each) for each in value]
        return find(root.cluster, value)

    return strawberry.field(resolve, graphql_type=kind, description=description)


@cache
def _readers(kind: Any) -> list[tuple[str, Callable[[Any], Any]]]:
    return [
        (each.name, attrgetter(kind.paths.get(each.name, each.name))) for each in fields(kind) if each.init
    ]
