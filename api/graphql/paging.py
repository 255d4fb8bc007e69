"""Pages of a list. A cursor holds an item's sort key, so it still works after that item has gone."""

import base64
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from operator import itemgetter
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

import msgspec
import strawberry
from django.db.models import QuerySet
from strawberry.annotation import StrawberryAnnotation
from strawberry.extensions import FieldExtension
from strawberry.types.arguments import StrawberryArgument
from strawberry.types.field import StrawberryField

from api.filters import Test
from api.graphql.scalars import as_is
from api.problems import invalid
from scheduler_core.objects.interrupts import interruptible

PAGE_SIZE = 50
MAX_PAGE_SIZE = 1000

T = TypeVar("T")
First = Annotated[int, strawberry.argument(description=f"The page's size, up to {MAX_PAGE_SIZE}.")]
After = Annotated[str | None, strawberry.argument(description="The `endCursor` of the page before.")]
Position = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class SortOrder(NamedTuple):
    """How a list is sorted. Its name keeps another list's cursor from being taken for one of its own."""

    name: str
    key: Callable[[Any], Any]
    key_type: Any = str
    beyond: str = ""
    """For rows of the database: the lookup that selects those after a key."""

    def cursor(self, item: object) -> str:
        return base64.urlsafe_b64encode(msgspec.json.encode((self.name, self.key(item)))).decode()

    def read(self, cursor: str) -> Any:
        try:
            name, key = msgspec.json.decode(base64.urlsafe_b64decode(cursor), type=tuple[str, msgspec.Raw])
            if name == self.name:
                return msgspec.json.decode(key, type=self.key_type)
        except (ValueError, msgspec.DecodeError, RecursionError):
            pass
        raise invalid(
            "after", f"not a cursor of a list of {self.name}; pass the `endCursor` of its last page"
        )


@strawberry.type
class PageInfo:
    has_next_page: bool
    end_cursor: str | None


@strawberry.type
class Page(Generic[T]):
    """The resolver of a `paged_field` gives the whole list, and the field then selects the page of it."""

    results: list[T]
    page_info: PageInfo

    def __init__(
        self,
        items: Sequence[Any] | QuerySet[Any],
        order: SortOrder,
        show: Callable[[Any], T | None] = as_is,
        keep: Test | None = None,
    ) -> None:
        """`items` are in `order` already. Only a count makes `keep` run beyond the page."""
        self.items, self.order, self.show, self.keep = items, order, show, keep

    def select(self, first: int, after: str | None) -> None:
        items, order = self.items, self.order
        if isinstance(items, QuerySet):
            rows = items if after is None else items.filter(**{order.beyond: order.read(after)})
            found = list(rows[: first + 1])
        else:
            start = 0 if after is None else bisect_right(items, order.read(after), key=order.key)
            rest = map(items.__getitem__, range(start, len(items)))
            found = list(islice(filter(self.keep, interruptible(rest)) if self.keep else rest, first + 1))
        shown = found[:first]
        self.results = as_is(list(map(self.show, shown)))
        cursor = order.cursor(shown[-1]) if shown else None
        self.page_info = PageInfo(has_next_page=len(found) > first, end_cursor=cursor)

    @strawberry.field(description="Of all pages.")
    def total_count(self) -> int:
        if isinstance(self.items, QuerySet):
            return self.items.count()
        return sum(map(self.keep, interruptible(self.items))) if self.keep else len(self.items)


def page_by_position(name: str, items: Sequence[Any], keep: Test | None = None) -> Page[Any]:
    """For a list whose items have no sort key."""
    order = SortOrder(name, itemgetter(0), Position)
    return Page(list(enumerate(items)), order, itemgetter(1), (lambda each: keep(each[1])) if keep else None)


class PagingExtension(FieldExtension):
    """Adds the arguments `first` and `after` to a field whose resolver returns a `Page`."""

    def apply(self, field: StrawberryField) -> None:
        first = StrawberryArgument("first", None, StrawberryAnnotation(First), default=PAGE_SIZE)
        after = StrawberryArgument("after", None, StrawberryAnnotation(After), default=None)
        field.arguments = [*field.arguments, first, after]

    def resolve(self, next_: Callable[..., Any], source: Any, info: Any, **arguments: Any) -> Any:
        first, after = arguments.pop("first"), arguments.pop("after")
        if page := next_(source, info, **arguments):
            page.select(first, after)
        return page


paged_field: Any = partial(strawberry.field, extensions=[PagingExtension()])
