"""Small clusters and policies to rebalance."""

from scheduler_core.engine import make_scheduler
from scheduler_core.planning.question import from_json, to_json
from scheduler_core.planning.rebalance.applying import plan_changes
from scheduler_core.planning.rebalance.question import QUESTION
from scheduler_core.planning.rebalance.strategies import STRATEGIES
from scheduler_core.state import ClusterState
from tests.planning.clusters import asked
from tests.support.asking import NOW, state_of
from tests.support.builders import pod, resource


def replicas(app, nodes, kind="ReplicaSet", **spec):
    """One running pod for each node name given."""
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": app, "uid": app, "controller": True}
    pods = [
        pod(f"{app}-{index}", labels={"app": app}, nodeName=name, **spec) for index, name in enumerate(nodes)
    ]
    for each in pods:
        each["metadata"]["ownerReferences"] = [owner]
    return pods


def budget(app, **spec):
    selector = {"matchLabels": {"app": app}}
    return resource("policy/v1", "PodDisruptionBudget", app, "default", spec={"selector": selector, **spec})


def policy(top=None, evictor=None, **strategies):
    plugins = {}
    for name in strategies:
        point = STRATEGIES[name].point if name in STRATEGIES else "deschedule"
        plugins.setdefault(point, {"enabled": []})["enabled"].append(name)
    configs = [
        {"name": name, "args": args} for name, args in {"DefaultEvictor": evictor or {}, **strategies}.items()
    ]
    profile = {"name": "only", "pluginConfig": configs, "plugins": plugins}
    return {
        "apiVersion": "descheduler/v1alpha2",
        "kind": "DeschedulerPolicy",
        "profiles": [profile],
        **(top or {}),
    }


def planned(cluster, config=None, **request):
    state = cluster if isinstance(cluster, ClusterState) else state_of(cluster)
    return asked(QUESTION, state, config, **request)


def applied(state, plan, config=None):
    """The state after the plan, which goes through its JSON form first."""
    plan, state = from_json(QUESTION.result, to_json(plan)), state.fork()
    with make_scheduler(config) as scheduler:
        state.apply(plan_changes(state.catalog, plan, scheduler, now=NOW).changes)
    return state


def routes(plan):
    return [(each.source, each.target) for each in plan.moves]


def obstacles(plan):
    return {each.obstacle for each in plan.unresolved}
