"""The filters of each list, for every front door. A bad value is an error, never ignored.

A filter set narrows rows in the database. A `ListFilterSet` also tests the items of a snapshot, so a list has
the same filters wherever it is read from.
"""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import reduce
from operator import attrgetter
from typing import Any

import django_filters as filters
from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db.models import F, Func, Q, QuerySet, TextField, Value
from django.db.models.lookups import Exact, IsNull
from django_filters.fields import IsoDateTimeField

from api.accounts.models import Role
from api.inspection import StoredCluster
from api.problems import invalid
from api.queries import has_victim
from scheduler_core.inspection.batch import GANG_STATES
from scheduler_core.inspection.claims import CLAIM_STATES
from scheduler_core.inspection.device_entries import DEVICE_STATES, DeviceEntry
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.selectors import Requirement, Selector
from scheduler_core.store.columns import owner_column
from scheduler_core.store.models import Attempt, Check, Event, OtherObject, PodState, QueueEntry, Write
from scheduler_core.store.models.objects import model_of

Test = Callable[[Any], bool]
Readers = Mapping[str, Callable[[Any], Any]]

_COMPARISONS = {"exact": operator.eq, "gte": operator.ge, "lte": operator.le}
_LABEL_TERM = re.compile(r"(!?)([\w./-]+)|([\w./-]+)\s*(==?|!=)\s*([\w.-]*)", re.ASCII)
_MAX_LABEL_TERMS = 20
# A time outside these may have no UTC form.
_TIME_RANGE = [
    MinValueValidator(datetime.min.replace(tzinfo=UTC)),
    MaxValueValidator(datetime.max.replace(tzinfo=UTC)),
]


def other_kinds() -> list[str]:
    """The kinds with no table, and so no route, of their own."""
    return sorted(kind for kind in KINDS if model_of(kind) is OtherObject)


class LabelValue(Func):
    """A label's value, or NULL. Django's own key lookups take a key of digits for an array index."""

    function = "jsonb_extract_path_text"
    output_field = TextField()

    def as_sqlite(self, compiler: Any, connection: Any, **context: Any) -> Any:
        template = """json_extract(%(expressions)s || '"')"""
        return self.as_sql(compiler, connection, template=template, arg_joiner=""", '$."' || """)


def _label_requirements(selector: str) -> list[Requirement]:
    terms = selector.split(",") if selector else []
    if len(terms) > _MAX_LABEL_TERMS:
        raise forms.ValidationError(f"Give at most {_MAX_LABEL_TERMS} terms.")
    return list(map(_label_requirement, terms))


def _label_requirement(term: str) -> Requirement:
    if not (match := _LABEL_TERM.fullmatch(term.strip())):
        raise forms.ValidationError("Write terms like app=web, app!=web, app or !app, with commas between.")
    absent, bare_key, key, sign, value = match.groups()
    if bare_key:
        return Requirement(bare_key, "DoesNotExist" if absent else "Exists")
    return Requirement(key, "NotIn" if sign == "!=" else "In", (value,))


def _label_condition(term: Requirement) -> Q:
    label = LabelValue(F("labels"), Value(term.key))
    if not term.values:
        return Q(IsNull(label, term.operator == "DoesNotExist"))
    equal = Q(Exact(label, term.values[0]))
    return equal if term.operator == "In" else Q(IsNull(label, True)) | ~equal


class LabelSelectorFilter(filters.CharFilter):
    def filter(self, rows: QuerySet[Any], selector: str) -> QuerySet[Any]:
        return rows.filter(*map(_label_condition, _label_requirements(selector)))


class MemberFilter(filters.CharFilter):
    """For a column of a snapshot that has several values. One of them must be the one given."""


class IntegerFilter(filters.NumberFilter):
    field_class = forms.IntegerField


class ShownTimeField(IsoDateTimeField):
    """Also takes a time as the dashboard shows it."""

    def to_python(self, value: Any) -> Any:
        return super().to_python(value.replace(" UTC", "Z") if isinstance(value, str) else value)


class TimeFilter(filters.IsoDateTimeFilter):
    field_class = ShownTimeField


def _flag(field: str | None = None, **options: Any) -> filters.Filter:
    # BooleanFilter would take a word that it does not know for "either".
    choices = [("true", "true"), ("false", "false")]
    return filters.TypedChoiceFilter(field, choices=choices, coerce="true".__eq__, **options)


def _any_of(values: Sequence[str]) -> filters.Filter:
    return filters.MultipleChoiceFilter(choices=[(each, each) for each in values], distinct=False)


def _search(field: str) -> filters.Filter:
    return filters.CharFilter(field, "icontains", help_text="Part of the name.")


def _both(one: Test, other: Test) -> Test:
    return lambda item: one(item) and other(item)


def _test(name: str, definition: filters.Filter, read: Callable[[Any], Any], value: Any) -> Test:
    if isinstance(definition, LabelSelectorFilter):
        try:
            selector = Selector(tuple(_label_requirements(value)))
        except forms.ValidationError as error:
            raise invalid(name, error.messages[0]) from None
        return lambda item: selector.matches(read(item))
    if isinstance(definition, filters.MultipleChoiceFilter):
        choices, known = frozenset(value), dict(definition.extra["choices"])
        if not choices <= known.keys():
            raise invalid(name, f"give one of {', '.join(known)}")
        return lambda item: read(item) in choices
    if isinstance(definition, MemberFilter):
        return lambda item: value in read(item)
    if definition.lookup_expr == "icontains":
        part = value.lower()
        return lambda item: part in read(item).lower()
    compare = _COMPARISONS[definition.lookup_expr]
    return lambda item: compare(read(item), value)


class ListFilterSet(filters.FilterSet):
    """Filters that can also test the items of a snapshot."""

    @classmethod
    def readers(cls, cluster: StoredCluster) -> Readers:
        """How to get each column from an item that has no attribute of that name."""
        return {}

    @classmethod
    def test(cls, cluster: StoredCluster, **values: Any) -> Test | None:
        """Values of None are not given. With none given it returns None, so that a count needs no scan."""
        readers, tests = cls.readers(cluster), []
        for name, value in values.items():
            if value is not None:
                column = cls.base_filters[name].field_name
                tests.append(
                    _test(name, cls.base_filters[name], readers.get(column, attrgetter(column)), value)
                )
        return reduce(_both, tests) if tests else None


class UserFilterSet(filters.FilterSet):
    role = _any_of(Role.values)
    is_active = _flag()
    search = _search("username")


class TokenFilterSet(filters.FilterSet):
    user = filters.CharFilter("user__username")
    revoked = _flag("revoked_at", lookup_expr="isnull", exclude=True)


class NameFilterSet(ListFilterSet):
    search = _search("name")


class ObjectFilterSet(ListFilterSet):
    name = filters.CharFilter()
    search = _search("key")
    labels = LabelSelectorFilter(
        help_text="A selector such as `app=web,tier!=db,gpu,!spot`.", validators=[_label_requirements]
    )

    @classmethod
    def readers(cls, cluster: StoredCluster) -> Readers:
        return {
            "labels": attrgetter("metadata.labels"),
            "namespace": attrgetter("metadata.namespace"),
            "unschedulable": attrgetter("spec.unschedulable"),
            "node": attrgetter("spec.node_name"),
            "owner": owner_column,
            "state": lambda pod: cluster.status(pod)[0],
            "cause": cluster.cause,
        }


class NodeFilterSet(ObjectFilterSet):
    zone = filters.CharFilter()
    unschedulable = _flag()


class PodFilterSet(ObjectFilterSet):
    namespace = filters.CharFilter()
    node = filters.CharFilter()
    state = _any_of(PodState.values)
    cause = filters.CharFilter(help_text="Why it is pending, as a code such as `Insufficient:cpu`.")
    owner = filters.CharFilter(help_text="The controller, as Kind/name.")
    terminating = _flag()
    min_priority = IntegerFilter("priority", "gte")
    max_priority = IntegerFilter("priority", "lte")


class TopologyLinkFilterSet(ObjectFilterSet):
    end = filters.CharFilter(method="by_end", help_text="node/NAME, switch/NAME or label/KEY=VALUE.")

    def by_end(self, rows: QuerySet[Any], name: str, end: str) -> QuerySet[Any]:
        return rows.filter(Q(source=end) | Q(target=end))


class OtherObjectFilterSet(ObjectFilterSet):
    kind = _any_of(other_kinds())
    namespace = filters.CharFilter()


class WorkloadFilterSet(ObjectFilterSet):
    namespace = filters.CharFilter()
    kind = filters.CharFilter()

    @classmethod
    def readers(cls, cluster: StoredCluster) -> Readers:
        return {}


class LinkFilterSet(NameFilterSet):
    assumed = _flag()
    min_utilisation = filters.NumberFilter("utilisation", "gte", help_text="1 is full.")

    @classmethod
    def readers(cls, cluster: StoredCluster) -> Readers:
        return {"utilisation": lambda link: cluster.network.usage(link.name).utilisation}


class SwitchFilterSet(NameFilterSet):
    tier = IntegerFilter()


class ConstraintFilterSet(ListFilterSet):
    namespace = filters.CharFilter("holder.identity.namespace")
    exceeded = _flag()

    @classmethod
    def readers(cls, cluster: StoredCluster) -> Readers:
        return {"exceeded": lambda constraint: constraint.distribution(cluster.state).exceeded}


class GangFilterSet(ListFilterSet):
    namespace = filters.CharFilter()
    queue = filters.CharFilter()
    state = filters.ChoiceFilter(choices=[(each, each) for each in GANG_STATES])


class FairQueueFilterSet(ListFilterSet):
    name = filters.CharFilter()


class QuotaQueueFilterSet(FairQueueFilterSet):
    cohort = filters.CharFilter()


class GpuNodeFilterSet(ListFilterSet):
    node = filters.CharFilter()
    model = filters.CharFilter()


class DeviceFilterSet(ListFilterSet):
    search = filters.CharFilter(
        "names", "icontains", help_text="Part of its id, or of the name of its node, a claim or a pod."
    )
    driver = filters.CharFilter()
    pool = filters.CharFilter()
    node = filters.CharFilter(help_text="The node that it is on.")
    network = _flag(help_text="Whether it is on the network, and so on no node.")
    device_class = MemberFilter("classes")
    model = filters.CharFilter()
    state = _any_of(DEVICE_STATES)
    namespace = MemberFilter("namespaces", help_text="Of a claim that has it.")
    claim = MemberFilter("claims", help_text="A claim that has it, as namespace/name.")
    pod = MemberFilter("pods", help_text="A pod that has it, as namespace/name.")

    @classmethod
    def readers(cls, cluster: StoredCluster) -> Readers:
        def names(device: DeviceEntry) -> str:
            return "\n".join((device.id, device.node or "", *device.claims, *device.pods))

        return {"names": names, "network": lambda device: device.node is None}


class ClaimFilterSet(ListFilterSet):
    search = _search("key")
    name = filters.CharFilter()
    namespace = filters.CharFilter()
    state = _any_of(CLAIM_STATES)
    device_class = MemberFilter("classes", help_text="A class that it asks for.")
    device = MemberFilter("device_ids", help_text="A device that it has, as driver/pool/name.")
    pod = MemberFilter("users", help_text="A pod that it is reserved for or that waits, as namespace/name.")

    @classmethod
    def readers(cls, cluster: StoredCluster) -> Readers:
        return {
            "device_ids": lambda claim: [str(each.id) for each in claim.devices],
            "users": lambda claim: claim.pods + claim.waiting_pods,
        }


class QueueFilterSet(ListFilterSet):
    queue = _any_of(QueueEntry.Queue.values)


class HistoryFilterSet(filters.FilterSet):
    since = TimeFilter("created_at", "gte", validators=_TIME_RANGE)
    until = TimeFilter("created_at", "lt", validators=_TIME_RANGE)


class AttemptFilterSet(HistoryFilterSet):
    pod = filters.CharFilter(help_text="namespace/name")
    node = filters.CharFilter()
    outcome = _any_of(Attempt.Outcome.values)


class EventFilterSet(HistoryFilterSet):
    pod = filters.CharFilter(help_text="namespace/name")
    type = _any_of(Event.Type.values)
    reason = filters.CharFilter()


class PreemptionFilterSet(HistoryFilterSet):
    preemptor = filters.CharFilter(help_text="namespace/name")
    victim = filters.CharFilter(method="by_victim", help_text="namespace/name")
    node = filters.CharFilter()

    def by_victim(self, rows: QuerySet[Any], name: str, pod: str) -> QuerySet[Any]:
        return rows.filter(has_victim(pod))


class CheckFilterSet(HistoryFilterSet):
    pod = filters.CharFilter(help_text="namespace/name")
    action = _any_of(Check.Action.values)
    verdict = _any_of(Check.Verdict.values)


class WriteFilterSet(filters.FilterSet):
    subject = filters.CharFilter(help_text="namespace/name")
    action = _any_of(Write.Action.values)
    result = _any_of(Write.Result.values)
