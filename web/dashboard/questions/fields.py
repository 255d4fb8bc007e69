"""What the questions' forms have in common: reading their fields, and what to suggest in them."""

import re
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

import yaml
from django.http import QueryDict

from api.problems import invalid
from scheduler_core.manifests import read_bytes, read_document
from scheduler_core.planning.question import Json, Manifests, bundle_warnings
from scheduler_core.store.models import Cluster
from tasks import clusters

Row = dict[str, str]

SUGGESTIONS = 1000
SCALABLE = ("Deployment", "StatefulSet", "ReplicaSet", "ReplicationController")

_OBJECT = re.compile(r"(\w+)[ /]+(?:([^/ ]+)/)?([^/ ]+)")


def text(form: QueryDict, name: str) -> str:
    return str(form.get(name, "")).strip()


def words(written: str) -> list[str]:
    return written.replace(",", " ").split()


def rows(form: QueryDict, *names: str) -> list[Row]:
    """Fields that repeat, read across. Blank rows are left out."""
    found = zip_longest(*(form.getlist(name) for name in names), fillvalue="")
    stripped = (dict(zip(names, map(str.strip, each), strict=True)) for each in found)
    return [row for row in stripped if any(row.values())]


def filled(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value}


def revision_in(written: str) -> int | None:
    if not written:
        return None
    if not re.fullmatch(r"[0-9]{1,18}", written):
        raise invalid("revision", "use a whole number, or leave it empty for the present")
    return int(written)


def object_named(written: str, field: str) -> Json:
    if not (match := _OBJECT.fullmatch(written)):
        raise invalid(field, "name it with its kind, like Deployment shop/web")
    return filled(kind=match[1], namespace=match[2], name=match[3])


def object_name(named: Json) -> str:
    namespace = f"{named['namespace']}/" if "namespace" in named else ""
    return f"{named['kind']} {namespace}{named['name']}"


def document(form: QueryDict, name: str) -> Any:
    written = str(form.get(name, ""))
    return read_document(written.encode(), name) if written.strip() else None


def manifests(form: QueryDict, cluster: Cluster, question: str) -> Json:
    """The part of the request that the pasted manifests make."""
    if not text(form, "manifests"):
        return {}
    pasted = str(form["manifests"]).encode()
    bundle = read_bytes(pasted, "manifests", hash_key=clusters.hash_key(cluster))
    if not bundle.objects:
        raise invalid("", "the manifests hold nothing that scheduling reads")
    return filled(
        manifests=Manifests(bundle).to_json(), warnings=bundle_warnings(bundle), config=bundle.config
    )


def as_yaml(documents: Iterable[object]) -> str:
    return yaml.safe_dump_all([each for each in documents if each], sort_keys=False, allow_unicode=True)


def node_names(cluster: Cluster) -> list[str]:
    return list(cluster.nodes.order_by("key").values_list("name", flat=True)[:SUGGESTIONS])


def workload_names(cluster: Cluster, kinds: Iterable[str] = SCALABLE[:2]) -> list[str]:
    found = cluster.other_objects.filter(kind__in=kinds).order_by("key").values_list("kind", "key")
    return [f"{kind} {key}" for kind, key in found[:SUGGESTIONS]]


def node_groups(cluster: Cluster) -> dict[str, set[str]]:
    """The values of each node label that some nodes share."""
    values: dict[str, set[str]] = {}
    sample = list(cluster.nodes.values_list("labels", flat=True)[:SUGGESTIONS])
    for labels in sample:
        for key, value in labels.items():
            values.setdefault(key, set()).add(value)
    return {key: values[key] for key in sorted(values) if len(values[key]) < len(sample)}
