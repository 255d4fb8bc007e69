"""Pages of a list. A cursor holds an item's sort key, so it still works after that item has gone."""

import base64
from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

import msgspec
import strawberry
from django.db.models import QuerySet

from api.problems import invalid

PAGE_SIZE = 50
MAX_PAGE_SIZE = 1000

T = TypeVar("T")
Item = TypeVar("Item")
First = Annotated[int, strawberry.argument(description=f"The page's size, up to {MAX_PAGE_SIZE}.")]
After = Annotated[str | None, strawberry.argument(description="The `endCursor` of the page before.")]
Position = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


@strawberry.type
class PageInfo:
    has_next_page: bool
    end_cursor: str | None


@strawberry.type
class Page(Generic[T]):
    results: list[T]
    page_info: PageInfo
    count: strawberry.Private[Callable[[], int]]

    @strawberry.field(description="Of all pages.")
    def total_count(self) -> int:
        return self.count()


class SortOrder(NamedTuple):
    """How a list is sorted. Its name keeps another list's cursor from being taken for one of its own."""

    name: str
    key: Callable[[Any], Any]
    key_type: Any = str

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


def page(
    items: Sequence[Item],
    order: SortOrder,
    show: Callable[[Item], T],
    first: int,
    after: str | None,
    keep: Callable[[Item], bool] | None = None,
) -> Page[T]:
    """`items` are in `order` already. Only a count makes the filter run beyond the page."""
    start = 0 if after is None else bisect_right(items, order.read(after), key=order.key)
    rest = map(items.__getitem__, range(start, len(items)))
    found = list(islice(rest if keep is None else filter(keep, rest), first + 1))
    return _page(found, order, show, first, lambda: len(items) if keep is None else sum(map(keep, items)))


def page_of_rows(
    rows: QuerySet[Any],
    order: SortOrder,
    beyond: str,
    show: Callable[[Any], T],
    first: int,
    after: str | None,
) -> Page[T]:
    """`beyond` is the lookup that selects the rows after a key."""
    rest = rows if after is None else rows.filter(**{beyond: order.read(after)})
    return _page(list(rest[: first + 1]), order, show, first, rows.count)


def _page(
    found: list[Item], order: SortOrder, show: Callable[[Item], T], first: int, count: Callable[[], int]
) -> Page[T]:
    shown = found[:first]
    info = PageInfo(has_next_page=len(found) > first, end_cursor=order.cursor(shown[-1]) if shown else None)
    return Page(results=list(map(show, shown)), page_info=info, count=count)
