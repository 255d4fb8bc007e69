"""Short ways to put a question to the engine."""

from datetime import UTC, datetime
from functools import partial

from scheduler_core import controllers
from scheduler_core.engine import make_scheduler
from scheduler_core.manifests import read_manifests
from scheduler_core.planning.context import QuestionContext, open_context
from scheduler_core.planning.question import Manifests, to_json
from scheduler_core.planning.what_if.question import QUESTION, WhatIfRequest
from scheduler_core.state import ClusterState

NOW = datetime(2026, 6, 1, tzinfo=UTC)


def state_of(objects):
    return ClusterState(controllers.load(read_manifests(list(objects), "cluster"), now=NOW)[0])


def admitted(state, manifest):
    """The object as the API server would store it."""
    plan = controllers.plan_apply(state.catalog, read_manifests([manifest], "manifest"), now=NOW)
    return next(change.new for change in plan.changes if change.new and change.new.kind == manifest["kind"])


def what_if(state, bundle, scheduler, now=NOW, **options):
    request = WhatIfRequest(bundle and Manifests(bundle), **options)
    return QUESTION.ask(QuestionContext(state, scheduler, now), request)


def answer(cluster, manifests, config=None, plugins=(), extenders=None, seed=0, **options):
    state = cluster if isinstance(cluster, ClusterState) else state_of(cluster)
    bundle = None if manifests is None else read_manifests(list(manifests), "question")
    now, request = options.pop("now", NOW), WhatIfRequest(bundle and Manifests(bundle), **options)
    build = partial(make_scheduler, plugins=plugins, extenders=extenders, seed=seed)
    with open_context(state, config, request, build, now=now) as context:
        return to_json(QUESTION.ask(context, request))


def placement(cluster, manifest, **options):
    [only] = answer(cluster, [manifest], explain=True, **options)["placements"]
    return only


def feasible(result):
    return sorted(name for name, entry in result["nodes"].items() if entry["feasible"])


def scores(result, plugin):
    return {name: entry["scores"].get(plugin) for name, entry in result["nodes"].items() if entry["feasible"]}


def profile(args=None, **plugins):
    """A configuration with one profile: plugin sets by extension point, and args by plugin."""
    configs = [{"name": name, "args": each} for name, each in (args or {}).items()]
    return {"profiles": [{"plugins": plugins, "pluginConfig": configs}]}


def enabled(*names, **weights):
    return {
        "enabled": [{"name": name} for name in names] + [{"name": n, "weight": w} for n, w in weights.items()]
    }


def disabled(*names):
    return {"disabled": [{"name": name} for name in names]}
