"""A scenario as rows of a form. What the rows cannot say goes in a YAML field, and comes after them."""

from django.http import QueryDict
from django.template.defaultfilters import pluralize

from api.problems import invalid
from scheduler_core.planning.question import Json, to_json, within
from scheduler_core.planning.scenarios import parse_scenario
from scheduler_core.store.models import Cluster
from tasks import clusters
from web.dashboard.questions import fields
from web.dashboard.questions.fields import Row

VERBS = {"drain": "Drain", "fail": "Fail", "addNodes": "Add nodes like", "scale": "Scale", "delete": "Delete"}

_COLUMNS = ("change", "target", "count")


def read_scenario(form: QueryDict, cluster: Cluster) -> Json | None:
    steps = [_step(row, f"change {number}") for number, row in enumerate(_rows(form), 1)]
    scenario: Json = {"changes": []}
    if (written := fields.document(form, "scenario")) is not None:
        with within("scenario"):
            scenario = to_json(parse_scenario(written, hash_key=clusters.hash_key(cluster)))
    changes = [*steps, *scenario["changes"]]
    return scenario | {"changes": changes} if changes else None


def scenario_fields(scenario: Json | None) -> dict[str, list[str]]:
    """The inverse of `read_scenario`."""
    steps, rows = list((scenario or {}).get("changes", ())), []
    while steps and (row := _row(steps[0])):
        rows.append(row)
        del steps[0]
    columns = {name: [row[name] for row in rows] for name in _COLUMNS}
    return columns | {"scenario": [fields.as_yaml([steps and {"changes": steps}])]}


def scenario_context(form: QueryDict, cluster: Cluster) -> Json:
    nodes, workloads = fields.node_names(cluster), fields.workload_names(cluster)
    groups = [
        f"{key}={value}" for key, values in fields.node_groups(cluster).items() for value in sorted(values)
    ]
    links = cluster.topology_links.order_by("key").values_list("name", flat=True)[: fields.SUGGESTIONS]
    return {
        "verbs": VERBS,
        "changes": _rows(form) or [{}],
        "written": form.get("scenario", ""),
        "suggestions": {
            "places": [*groups[: fields.SUGGESTIONS], *nodes],
            "originals": nodes,
            "scalable": workloads,
            "deletable": [*workloads, *(f"TopologyLink {name}" for name in links)],
        },
    }


def described(step: Json) -> str:
    """One change, in words."""
    ((verb, what),) = step.items()
    if verb == "apply":
        return f"Apply {what['kind']} {what['metadata'].get('name', '')}"
    if verb == "addNodes":
        shape = f"like {what['like']}" if "like" in what else "from a template"
        count = what.get("count", 1)
        return f"Add {count:,} node{pluralize(count)} {shape}"
    row = _row(step) or {"target": "", "count": ""}
    return f"{VERBS[verb]} {row['target']}" + (f" to {row['count']}" if row["count"] else "")


def _rows(form: QueryDict) -> list[Row]:
    return [row for row in fields.rows(form, *_COLUMNS) if row["change"] or row["target"]]


def _step(row: Row, field: str) -> Json:
    verb, target, count = (row[name] for name in _COLUMNS)
    if verb not in VERBS or not target:
        raise invalid(field, "choose a change, and say what it is made to")
    if verb in ("drain", "fail"):
        return {verb: _nodes(fields.words(target), field)}
    if verb == "addNodes":
        return {verb: {"like": target, "count": count or 1}}
    if verb == "scale" and not count:
        raise invalid(field, "say how many replicas to scale to")
    return {verb: fields.object_named(target, field) | ({"replicas": count} if verb == "scale" else {})}


def _nodes(words: list[str], field: str) -> Json:
    labels = dict(word.split("=", 1) for word in words if "=" in word)
    if labels and len(labels) < len(words):
        raise invalid(field, "give either nodes' names, or labels as key=value with each key once")
    return {"selector": labels} if labels else {"nodes": words}


def _row(step: Json) -> Row | None:
    ((verb, what),) = step.items()
    if verb in ("drain", "fail"):
        labels = [f"{key}={value}" for key, value in what.get("selector", {}).items()]
        target, count = ", ".join(labels or what.get("nodes") or [what["node"]]), ""
    elif verb == "addNodes" and what.keys() <= {"like", "count"}:
        target, count = what["like"], what.get("count", 1)
    elif verb in ("scale", "delete"):
        target, count = fields.object_name(what), what.get("replicas", "")
    else:
        return None
    return {"change": verb, "target": target, "count": str(count)}
