"""A stored question, in a line of words."""

from scheduler_core.planning.question import Json, some
from scheduler_core.store.models import Analysis
from web.dashboard.questions.fields import object_name
from web.dashboard.questions.scenario_form import described

TITLES = {
    "what-if": "What-if",
    "capacity": "Capacity",
    "node-plan": "Nodes to add",
    "outages": "Outages",
    "rebalance": "Rebalancing",
    "compare": "Compare profiles",
}


def question_in_words(job: Analysis) -> str:
    changes = [described(step) for step in job.request.get("scenario", {}).get("changes", ())]
    if changes and job.question == "what-if" and "manifests" not in job.request:
        return some(changes)
    return _subject(job.question, job.request) + (f". First: {some(changes)}" if changes else "")


def _name(manifest: Json) -> str:
    """A pod is told by its size too, as the form's all have one name."""
    containers = manifest["spec"].get("containers", []) if manifest["kind"] == "Pod" else []
    resources = containers[0].get("resources", {}) if len(containers) == 1 else {}
    amounts = resources.get("limits", {}) | resources.get("requests", {})
    size = ", ".join(f"{amount} {name}" for name, amount in amounts.items())
    return f"{manifest['kind']} {manifest['metadata'].get('name', '')}" + (f" ({size})" if size else "")


def _subject(question: str, request: Json) -> str:
    named = some([*map(object_name, request.get("workloads", ())), *map(_name, request.get("manifests", ()))])
    pods = named or ("the scenario's pods" if "scenario" in request else "the pending pods")
    match question, request.get("goal"):
        case "capacity", _:
            return f"How many more of {named}"
        case "node-plan", _:
            return f"Nodes for {pods}"
        case "outages", _:
            only = f" of {some(request['only'])}" if "only" in request else ""
            return f"Each {request.get('by', 'node')}{only} fails in turn"
        case "compare", _:
            names = " against ".join(each["name"] for each in request["configs"])
            return f"{names}, placing {'all pods again' if request.get('fromScratch') else pods}"
        case "rebalance", "empty":
            return f"Empty {some(request.get('nodes', ())) or 'as many nodes as can be'}"
        case "rebalance", "fit":
            return f"Make room for {request.get('pod') or named}"
        case "rebalance", _:
            return "Mend broken rules and even out the load"
    return f"Place {pods}"
