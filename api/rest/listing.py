"""Filters and pages for every list."""

from collections.abc import Collection
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

from django.db.models import QuerySet
from django_filters.rest_framework import DjangoFilterBackend
from rest_framework import serializers
from rest_framework.pagination import BasePagination
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from api.problems import invalid

if TYPE_CHECKING:
    from rest_framework.views import APIView

MAX_PAGE_SIZE = 10_000


def refuse_unknown(given: Collection[str], known: Collection[str], what: str) -> None:
    """Raises InputError for a name that is not known, as ignoring a typo would give a wrong answer."""
    for name in given:
        if name not in known:
            nearest = get_close_matches(str(name), known, n=1)
            advice = (
                f"did you mean {nearest[0]}?" if nearest else f"known: {', '.join(sorted(known)) or 'none'}"
            )
            raise invalid(str(name), f"unknown {what}; {advice}")


class PageQuery(serializers.Serializer[None]):
    page = serializers.IntegerField(min_value=1, max_value=10**9, default=1)
    page_size = serializers.IntegerField(min_value=1, default=100)


class PagePagination(BasePagination):
    """A page past the end is empty, not missing: lists shrink while a client walks them."""

    def paginate_queryset(self, queryset: Any, request: Request, view: "APIView | None" = None) -> list[Any]:
        query = PageQuery(data=request.query_params)
        query.is_valid(raise_exception=True)
        page, size = query.validated_data["page"], min(query.validated_data["page_size"], MAX_PAGE_SIZE)
        self.count = len(queryset) if isinstance(queryset, list) else queryset.count()
        has_more = page * size < self.count
        self.next = replace_query_param(request.build_absolute_uri(), "page", page + 1) if has_more else None
        return list(queryset[(page - 1) * size : page * size])

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"count": self.count, "next": self.next, "results": data})

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        next_page = {"type": "string", "format": "uri", "nullable": True}
        properties = {"count": {"type": "integer"}, "next": next_page, "results": schema}
        return {"type": "object", "required": list(properties), "properties": properties}

    def get_schema_operation_parameters(self, view: "APIView") -> list[Any]:
        descriptions = {"page": "From 1.", "page_size": f"100 unless given; at most {MAX_PAGE_SIZE}."}
        return [
            {"name": name, "in": "query", "description": text, "schema": {"type": "integer", "minimum": 1}}
            for name, text in descriptions.items()
        ]


class StrictFilterBackend(DjangoFilterBackend):  # type: ignore[misc]
    def filter_queryset(self, request: Request, queryset: QuerySet[Any], view: "APIView") -> Any:
        filters = self.get_filterset_class(view, queryset)
        known = [*(filters.base_filters if filters else ()), *PageQuery().fields]
        refuse_unknown(request.query_params, known, "parameter")
        return super().filter_queryset(request, queryset, view)
