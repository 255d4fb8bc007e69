"""Finds a cluster's objects by part of a name. An exact name comes first, and then the order is by key."""

import re
from typing import Any

from django.db.models import Case, Q, QuerySet, When

from scheduler_core.inspection.workloads import WorkloadIndex, is_called
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.meta import Ref
from scheduler_core.store.models import Cluster, rows_of


def rows(cluster: Cluster, kind_id: str, text: str) -> QuerySet[Any]:
    """The rows of one kind, such as pods or nodes."""
    parts = parts_for(kind_id, text)
    found = rows_of(cluster.pk, kind_id).filter(
        Q(*(Q(key__contains=each) for each in parts), _connector=Q.OR)
    )
    exact_first = Case(When(Q(name__in=parts) | Q(key__in=parts), then=0), default=1)
    return found.defer("document").order_by(exact_first, "key")


def workloads(catalog: Catalog, text: str) -> list[Ref]:
    known = WorkloadIndex(catalog).all
    parts = {kind: parts_for(kind, text) for kind in {each.kind for each in known}}
    found = [each for each in known if any(part in each.key for part in parts[each.kind])]
    return sorted(found, key=lambda each: {each.key, each.key.partition("/")[2]}.isdisjoint(parts[each.kind]))


def namespaces(cluster: Cluster, text: str = "") -> list[str]:
    """Those that are stored, and those that only their objects name."""
    named = (
        each.values_list("namespace", flat=True).distinct() for each in (cluster.pods, cluster.other_objects)
    )
    known = set(rows_of(cluster.pk, "Namespace").values_list("name", flat=True)).union(*named) - {""}
    parts = parts_for("Namespace", text)
    found = (name for name in known if any(part in name for part in parts))
    return sorted(found, key=lambda name: (name not in parts, name))


def parts_for(kind_id: str, text: str) -> list[str]:
    """What to look for in this kind's keys. The text may begin with the kind, as in `deploy/web`."""
    text = text.strip().lower()
    word, *rest = re.split(r"\s+|/", text, maxsplit=1)
    return [text, *rest] if is_called(kind_id, word) else [text]
