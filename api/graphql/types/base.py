"""The base of the types that show one item of the read model."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import cache, partial
from operator import attrgetter
from typing import Any, ClassVar, Generic, Self, TypeVar

from api.filters import Test
from api.graphql.filters import FilterInput
from api.graphql.paging import Page, SortOrder, page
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
    def or_none(cls, cluster: StoredCluster, subject: Subject | None) -> Self | None:
        return None if subject is None else cls.of(cluster, subject)

    @classmethod
    def page(
        cls,
        cluster: StoredCluster,
        subjects: Sequence[Subject],
        first: int,
        after: str | None,
        keep: FilterInput | Test | None = None,
    ) -> Page[Self]:
        """The subjects are in `order` already."""
        test = keep.test(cluster) if isinstance(keep, FilterInput) else keep
        return page(subjects, cls.order, partial(cls.of, cluster), first, after, test)


@cache
def _readers(kind: Any) -> list[tuple[str, Callable[[Any], Any]]]:
    return [
        (each.name, attrgetter(kind.paths.get(each.name, each.name))) for each in fields(kind) if each.init
    ]
