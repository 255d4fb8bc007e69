"""Finds a cluster's objects by part of a name. An exact name comes first, then those that begin so."""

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

    def has(lookup: str) -> Q:
        return Q(*((lookup, part) for part in parts), _connector=Q.OR)

    rank = Case(When(has("name") | has("key"), then=0), When(has("name__startswith"), then=1), default=2)
    return rows_of(cluster.pk, kind_id).filter(has("key__contains")).defer("document").order_by(rank, "key")


def workloads(catalog: Catalog, text: str) -> list[Ref]:
    known = WorkloadIndex(catalog).all
    parts = {kind: parts_for(kind, text) for kind in {each.kind for each in known}}
    found = [each for each in known if any(part in each.key for part in parts[each.kind])]
    return sorted(found, key=lambda each: _rank(each.key, parts[each.kind]))


def namespaces(cluster: Cluster, text: str = "") -> list[str]:
    """Those that are stored, and those that only their objects name."""
    named = (
        each.values_list("namespace", flat=True).distinct() for each in (cluster.pods, cluster.other_objects)
    )
    known = set(rows_of(cluster.pk, "Namespace").values_list("name", flat=True)).union(*named) - {""}
    parts = parts_for("Namespace", text)
    found = (name for name in known if any(part in name for part in parts))
    return sorted(found, key=lambda name: (_rank(name, parts), name))


def parts_for(kind_id: str, text: str) -> list[str]:
    """What to look for in this kind's keys. The text may begin with the kind, as in `deploy/web`."""
    text = text.strip().lower()
    word, *rest = re.split(r"\s+|/", text, maxsplit=1)
    return [text, *rest] if is_called(kind_id, word) else [text]


def _rank(key: str, parts: list[str]) -> int:
    name = key.rpartition("/")[2]
    return 0 if key in parts or name in parts else 1 if name.startswith(tuple(parts)) else 2
