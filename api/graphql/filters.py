"""The filters of api.filters as GraphQL inputs. All that are given must hold."""

from datetime import datetime
from enum import StrEnum
from typing import Any

import django_filters
import strawberry
from django.db.models import QuerySet
from rest_framework.exceptions import ValidationError

from api import filters
from api.graphql.scalars import as_is
from api.inspection import StoredCluster
from api.problems import invalid
from api.rest.errors import problems_of
from scheduler_core.inspection.claims import CLAIM_STATE_HELP, CLAIM_STATES
from scheduler_core.inspection.device_entries import DEVICE_STATE_HELP, DEVICE_STATES
from scheduler_core.inspection.workloads import WORKLOAD_KINDS
from scheduler_core.objects.errors import InputError
from scheduler_core.store.models import PodState

strawberry.enum(PodState)


def _enum(name: str, values: tuple[str, ...], description: str) -> Any:
    return strawberry.enum(as_is(StrEnum)(name, [each.upper() for each in values]), description=description)


DeviceStateType: Any = _enum("DeviceState", DEVICE_STATES, DEVICE_STATE_HELP)
ClaimStateType: Any = _enum("ClaimState", CLAIM_STATES, CLAIM_STATE_HELP)

_VALUE_TYPES = {
    django_filters.CharFilter: str,
    filters.TimeFilter: datetime,
    django_filters.NumberFilter: float,
    django_filters.TypedChoiceFilter: bool,
    filters.IntegerFilter: int,
    filters.LabelSelectorFilter: str,
    filters.MemberFilter: str,
}


class FilterInput:
    """A subclass gets a field for each filter of its set, unless it declares that field itself."""

    filter_set: Any

    def __init_subclass__(cls, filter_set: Any) -> None:
        cls.filter_set, declared = filter_set, cls.__annotations__
        for name, each in filter_set.base_filters.items():
            if name in declared:
                declared[name] = declared.pop(name)  # Filters are tested in the set's order.
            else:
                declared[name] = _VALUE_TYPES[type(each)] | None
                setattr(cls, name, strawberry.field(default=None, description=each.extra.get("help_text")))

    def test(self, cluster: StoredCluster) -> filters.Test | None:
        found: filters.Test | None = self.filter_set.test(cluster, **vars(self))
        return found


@strawberry.input
class ObjectFilter(FilterInput, filter_set=filters.ObjectFilterSet): ...


@strawberry.input
class NodeFilter(FilterInput, filter_set=filters.NodeFilterSet): ...


@strawberry.input
class PodFilter(FilterInput, filter_set=filters.PodFilterSet):
    state: list[PodState] | None = strawberry.field(default=None, description="Any of these.")


@strawberry.input
class WorkloadFilter(FilterInput, filter_set=filters.WorkloadFilterSet):
    kind: str | None = None

    def test(self, cluster: StoredCluster) -> filters.Test | None:
        kind = None if self.kind is None else workload_kind(cluster, self.kind)
        return filters.WorkloadFilterSet.test(cluster, **vars(self) | {"kind": kind})


@strawberry.input
class LinkFilter(FilterInput, filter_set=filters.LinkFilterSet): ...


@strawberry.input
class DeviceFilter(FilterInput, filter_set=filters.DeviceFilterSet):
    state: list[DeviceStateType] | None = strawberry.field(default=None, description="Any of these.")


@strawberry.input
class ClaimFilter(FilterInput, filter_set=filters.ClaimFilterSet):
    state: list[ClaimStateType] | None = strawberry.field(default=None, description="Any of these.")


@strawberry.input
class PreemptionFilter(FilterInput, filter_set=filters.PreemptionFilterSet): ...


def workload_kind(cluster: StoredCluster, name: str) -> str:
    """In any case. An operator's kind is known if one of the cluster's pods belongs to it."""
    kinds = {kind.lower(): kind for kind in WORKLOAD_KINDS}
    if name.lower() not in kinds:
        kinds |= {each.kind.lower(): each.kind for each in cluster.workloads.all}
    if kind := kinds.get(name.lower()):
        return kind
    raise invalid("kind", f"give one of {', '.join(kinds.values())}")


def filtered_rows(filter_set: Any, rows: QuerySet[Any], values: dict[str, Any]) -> QuerySet[Any]:
    bound = filter_set({name: value for name, value in values.items() if value is not None}, rows)
    if not bound.is_valid():
        raise InputError(*problems_of(ValidationError(bound.errors).detail))
    result: QuerySet[Any] = bound.qs
    return result
