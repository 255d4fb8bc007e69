"""A what-if, as every front door reads and asks it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from api import asking
from api.changes import SOURCE
from api.problems import invalid
from scheduler_core.manifests import Bundle, read_manifests
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.answer import Answer
from scheduler_core.planning.question import within
from scheduler_core.planning.scenarios import Scenario, parse_scenario
from scheduler_core.planning.whatif import ask
from scheduler_core.store.models import Cluster
from scheduler_core.store.past import HistoricalSnapshot
from tasks import clusters, schedulers


class Question(NamedTuple):
    bundle: Bundle | None
    scenario: Scenario | None = None
    config: Mapping[str, Any] | None = None
    """It comes before one among the manifests, and that before the cluster's."""


def read_question(cluster: Cluster, manifests: object, scenario: object, config: object) -> Question:
    """From a user's JSON, but `manifests` may be a bundle already. A scenario can stand without them."""
    hash_key = clusters.hash_key(cluster)
    with within("scenario"):
        changes = None if scenario in (None, {}) else parse_scenario(scenario, hash_key=hash_key)
    if not isinstance(config, dict | None):
        raise invalid("config", "expected a KubeSchedulerConfiguration object")
    if isinstance(manifests, list):
        return Question(read_manifests(manifests, SOURCE, hash_key=hash_key), changes, config)
    if isinstance(manifests, Bundle) or (manifests is None and changes):
        return Question(manifests, changes, config)
    raise invalid("manifests", "expected a list of objects")


def answer(
    cluster: Cluster,
    snapshot: HistoricalSnapshot,
    question: Question,
    *,
    each: bool,
    explain: bool,
    fixes: bool,
) -> Answer:
    bundle, scenario, own_config = question
    configs = (own_config, bundle.config if bundle else None, snapshot.config)
    config = next((one for one in configs if one is not None), None)
    with (
        schedulers.for_questions(cluster, config) as scheduler,
        asking.bounded(snapshot.state.nodes.size if explain else 0) as progress,
    ):
        return ask(
            snapshot.state,
            bundle,
            scheduler,
            now=snapshot.now,
            scenario=scenario,
            each=each,
            explain=explain,
            fixes=fixes,
            revision=snapshot.revision,
            progress=progress,
        )


def fixes_for(cluster: Cluster, snapshot: HistoricalSnapshot, pod: Pod) -> list[Any]:
    """The proven fixes for one of the cluster's pending pods."""
    found = answer(cluster, snapshot, Question(Bundle([pod])), each=False, explain=False, fixes=True)
    own = (each.fixes or () for each in found.placements if each.pod == pod.key)
    return [msgspec.to_builtins(fix) for fixes in own for fix in fixes]
