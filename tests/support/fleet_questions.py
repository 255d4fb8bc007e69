"""The questions that are asked of the fleet, to hold how their cost grows."""

from scheduler_core.planning import registry
from scheduler_core.planning.question import read_request
from tests.support.builders import ZONE, deployment, spread
from tests.support.fleet import manifests


def _newcomer():
    rules = [spread(ZONE, {"app": "newcomer"})]
    return deployment("newcomer", 1, "team-0001", cpu="500m", topologySpreadConstraints=rules)


REQUESTS = {
    "unchanged": ("what-if", lambda objects: {"manifests": manifests(objects)}),
    "rollout": ("what-if", lambda objects: {"manifests": manifests(objects, bump=True)}),
    "node outages": ("outages", lambda _: {"by": "node"}),
    "zone outages": ("outages", lambda _: {"by": "zone"}),
    "rebalance": ("rebalance", lambda _: {}),
    "empty": ("rebalance", lambda _: {"goal": "empty"}),
    "capacity": ("capacity", lambda _: {"manifests": [_newcomer()], "limit": 200_000}),
    "fixes": ("what-if", lambda _: {"fixes": True}),
}
"""By name: the question, and its request's JSON for a fleet."""


def ask(context, name, document):
    question = registry.get(REQUESTS[name][0])
    return question.ask(context, read_request(question.request, document))
