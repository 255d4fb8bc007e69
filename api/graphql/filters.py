"""The filters of each list, under the names that REST gives them. All that are given must hold."""

from collections.abc import Callable
from datetime import datetime
from functools import reduce
from typing import Any

import strawberry
from django import forms
from django.db.models import QuerySet
from rest_framework.exceptions import ValidationError

from api import filters
from api.graphql.survey import Survey
from api.graphql.survey.ownership import WORKLOAD_KINDS
from api.problems import invalid
from api.rest.errors import problems_of
from scheduler_core.network import Link
from scheduler_core.objects import node
from scheduler_core.objects.errors import InputError
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.selectors import Selector
from scheduler_core.store import models

Test = Callable[[Any], bool]

strawberry.enum(models.PodState)
_LABELS = "A selector such as `app=web,tier!=db,gpu,!spot`."


def all_of(*given: tuple[object, Test]) -> Test | None:
    """Of the tests whose values are not null. None when there are none, so that a count needs no scan."""
    tests = [test for value, test in given if value is not None]
    return reduce(_both, tests) if tests else None


def _both(one: Test, other: Test) -> Test:
    return lambda item: one(item) and other(item)


def searching(search: str | None, name: Callable[[Any], str]) -> tuple[object, Test]:
    part = (search or "").lower()
    return search, lambda item: part in name(item).lower()


def filtered_rows(filter_set: Any, rows: QuerySet[Any], values: dict[str, Any]) -> QuerySet[Any]:
    """By one of REST's own filter sets."""
    bound = filter_set({name: value for name, value in values.items() if value is not None}, rows)
    if not bound.is_valid():
        raise InputError(*problems_of(ValidationError(bound.errors).detail))
    result: QuerySet[Any] = bound.qs
    return result


def zone_of(subject: node.Node) -> str | None:
    labels = subject.metadata.labels
    return labels.get(node.ZONE) or labels.get(node.BETA_ZONE)


@strawberry.input
class ObjectFilter:
    search: str | None = strawberry.field(default=None, description="Part of the name.")
    labels: str | None = strawberry.field(default=None, description=_LABELS)

    def test(self, cluster: Survey) -> Test | None:
        try:
            selector = Selector(tuple(filters.label_requirements(self.labels or "")))
        except forms.ValidationError as error:
            raise invalid("labels", error.messages[0]) from None
        return all_of(
            searching(self.search, lambda each: each.key),
            (self.labels, lambda each: selector.matches(each.metadata.labels)),
            *self.own_tests(cluster),
        )

    def own_tests(self, cluster: Survey) -> list[tuple[object, Test]]:
        return []


@strawberry.input
class NodeFilter(ObjectFilter):
    zone: str | None = None
    unschedulable: bool | None = None

    def own_tests(self, cluster: Survey) -> list[tuple[object, Test]]:
        return [
            (self.zone, lambda each: zone_of(each) == self.zone),
            (self.unschedulable, lambda each: each.spec.unschedulable == self.unschedulable),
        ]


@strawberry.input
class PodFilter(ObjectFilter):
    namespace: str | None = None
    node: str | None = None
    state: list[models.PodState] | None = strawberry.field(default=None, description="Any of these.")
    terminating: bool | None = None
    min_priority: int | None = None
    max_priority: int | None = None

    def own_tests(self, cluster: Survey) -> list[tuple[object, Test]]:
        states = frozenset(self.state or ())
        return [
            (self.namespace, lambda each: each.metadata.namespace == self.namespace),
            (self.node, lambda each: each.spec.node_name == self.node),
            (self.terminating, lambda each: each.terminating == self.terminating),
            (self.min_priority, lambda each: each.priority >= self.min_priority),
            (self.max_priority, lambda each: each.priority <= self.max_priority),
            (self.state, lambda each: cluster.progress.status(each)[0] in states),
        ]


@strawberry.input
class WorkloadFilter(ObjectFilter):
    namespace: str | None = None
    kind: str | None = None

    def own_tests(self, cluster: Survey) -> list[tuple[object, Test]]:
        kind = None if self.kind is None else workload_kind(self.kind)
        return [
            (self.namespace, lambda each: each.namespace == self.namespace),
            (kind, lambda each: type(each) is kind),
        ]


def workload_kind(name: str) -> type[KubeObject]:
    for known, kind in WORKLOAD_KINDS.items():
        if known.lower() == name.lower():
            return kind
    raise invalid("kind", f"give one of {', '.join(WORKLOAD_KINDS)}")


@strawberry.input
class LinkFilter:
    search: str | None = strawberry.field(default=None, description="Part of the name.")
    assumed: bool | None = None
    min_utilisation: float | None = strawberry.field(default=None, description="1 is full.")

    def test(self, cluster: Survey) -> Callable[[Link], bool] | None:
        least = self.min_utilisation or 0
        return all_of(
            searching(self.search, lambda each: each.name),
            (self.assumed, lambda each: each.assumed == self.assumed),
            (self.min_utilisation, lambda each: cluster.network.usage(each.name).utilisation >= least),
        )


@strawberry.input
class PreemptionFilter:
    preemptor: str | None = strawberry.field(default=None, description="namespace/name")
    victim: str | None = strawberry.field(default=None, description="namespace/name")
    node: str | None = None
    since: datetime | None = None
    until: datetime | None = None
