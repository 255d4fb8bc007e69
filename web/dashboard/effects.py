"""All that carrying an answer out does, in words. The same lines are shown before and after."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from django.template.defaultfilters import pluralize

from scheduler_core.objects.cluster_version import gates_text
from scheduler_core.planning.inputs import object_names
from scheduler_core.planning.rebalance.plan import RebalanceResult
from scheduler_core.planning.rebalance.question import RebalanceRequest
from scheduler_core.planning.what_if.question import WhatIfRequest
from scheduler_core.planning.what_if.result import WhatIfResult
from web.dashboard.forms.scenario import step_in_words


class Effect(NamedTuple):
    """The start of a sentence, and the names that end it."""

    text: str
    names: Sequence[str] = ()


def _pods(count: int) -> str:
    return f"{count:,} pod{pluralize(count)}"


def plan_effects(request: RebalanceRequest, plan: RebalanceResult) -> list[Effect]:
    effects = []
    if plan.emptied:
        effects.append(Effect("Cordon, and leave cordoned:", plan.emptied))
    if plan.moves:
        effects.append(
            Effect(f"Evict {_pods(len(plan.moves))}, and start each replacement on its planned node")
        )
    if plan.fitted and request.pod:
        effects.append(Effect(f"Place {plan.fitted.pod} on {plan.fitted.node}"))
    elif plan.fitted:
        effects.append(Effect(f"Leave room on {plan.fitted.node} for {plan.fitted.pod}, but not create it"))
    return effects


def what_if_effects(request: WhatIfRequest, result: WhatIfResult) -> list[Effect]:
    return [*_changes(request), *([] if request.each else _consequences(result))]


def _changes(request: WhatIfRequest) -> Iterator[Effect]:
    if request.config is not None:
        yield Effect("Replace the scheduler configuration with the question's")
    if request.kubernetes_version:
        yield Effect(f"Set the cluster's version to Kubernetes {request.kubernetes_version}")
    if request.feature_gates:
        yield Effect(f"Set the cluster's feature gates {gates_text(request.feature_gates)}")
    if steps := request.scenario.changes if request.scenario else ():
        yield Effect("Change the cluster, in this order:", list(map(step_in_words, steps)))
    if any(each.drain for each in steps):
        yield Effect("Cordon the drained nodes, and evict their pods")
    if any(each.fail for each in steps):
        yield Effect("Mark the failed nodes as not ready, and taint them as unreachable")
    if request.removed:
        yield Effect(
            "Delete, unless the manifests have it or it is marked to be kept:",
            object_names(request.removed.bundle),
        )
    if names := object_names(request.bundle):
        yield Effect("Create or update:", names)


def _consequences(result: WhatIfResult) -> Iterator[Effect]:
    named = {
        "Preempt:": [victim for each in result.placements for victim in each.victims],
        "Remove:": [each.pod for each in result.removed],
        "Lose for good:": [each.pod for each in result.lost],
        "Start rollouts that hang:": [each.workload for each in result.rollouts if each.outcome == "hangs"],
    }
    yield from (Effect(text, names) for text, names in named.items() if names)
    if pending := result.summary["unschedulable"] + result.summary.get("gated", 0):
        yield Effect(f"Leave {_pods(pending)} pending")


def what_if_omissions(request: WhatIfRequest, result: WhatIfResult) -> list[Effect]:
    """Where the sandbox will differ from the answer."""
    omissions = []
    if request.unknowns:
        subjects = list(dict.fromkeys(each.subject for each in request.unknowns))
        omissions.append(Effect("What Stowage does not model is not submitted:", subjects))
    if request.each:
        text = "The answer tried each pod alone. They are submitted together, so fewer may fit"
        omissions.append(Effect(f"{text}, and a changed workload is rolled out"))
    if result.blocked:
        omissions.append(
            Effect(f"The drain is not tried again for the {_pods(len(result.blocked))} that it may not evict")
        )
    if result.stuck and request.scenario and any(each.drain for each in request.scenario.changes):
        omissions.append(
            Effect("A sandbox ends a terminating pod after its grace period, even on a failed node")
        )
    return omissions
