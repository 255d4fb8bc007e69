"""Priorities, disruption budgets, terminating victims and nominations."""

from tests.oracle.scenarios.draft import APPS, NAMESPACES, is_pending, requirement
from tests.support.builders import priority_class, resource

PRIORITIES = {"low": -5, "normal": 100, "high": 1000, "urgent": 50000}
# Victims' priorities are summed with 2^31 added to each. Only near -2^31 can unequal numbers of victims
# tie on that sum, and so reach the rung that counts them.
LADDER_PRIORITIES = {"floor": -(2**31), "half": -(2**30), "zero": 0}
PREEMPTED = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}


def add_fixtures(draft):
    if not draft.has("preemption"):
        return
    for name, value in (PRIORITIES | (LADDER_PRIORITIES if draft.has("ladder") else {})).items():
        draft.add(priority_class(name, value, globalDefault=name == "normal"))
        draft.add(priority_class(f"polite-{name}", value, preemptionPolicy="Never"))
    for namespace in NAMESPACES:
        for app in draft.sample(APPS, 1 if draft.has("ladder") else 3 if draft.has("odd-budgets") else 2):
            draft.add(budget(draft, app, namespace))


def budget(draft, app, namespace):
    spec = {"maxUnavailable": 1, "selector": {"matchLabels": {"app": app}}}
    if draft.has("odd-budgets") and draft.chance(0.5):
        others = {"matchExpressions": [requirement("app", "NotIn", app)]}
        spec["selector"] = draft.choice([None, {}, others, {"matchLabels": {"revision": "1"}}])
    status = {"disruptionsAllowed": draft.choice([0, 0, 1, 2])}
    return resource("policy/v1", "PodDisruptionBudget", app, namespace, spec=spec, status=status)


def shape_pod(draft, pod):
    if not draft.has("preemption"):
        return
    if draft.has("ladder"):
        shape_for_ladder(draft, pod)
    elif is_pending(pod):
        shape_preemptor(draft, pod)
    else:
        shape_victim(draft, pod)


def set_class(pod, name):
    if name != "normal":
        pod["spec"]["priorityClassName"] = name


def shape_preemptor(draft, pod):
    set_class(pod, draft.weighted({"low": 1, "normal": 2, "high": 5, "urgent": 5, "polite-high": 1}))
    if draft.chance(0.04):
        set_class(pod, draft.choice(["system-cluster-critical", "system-node-critical"]))
    if draft.has("nominated") and draft.chance(0.35):
        pod["status"] = {"nominatedNodeName": "no-such-node" if draft.chance(0.05) else draft.node_name()}
    if draft.has("nominated") and draft.chance(0.4):
        pod["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "500m"}}


def shape_victim(draft, pod):
    metadata, status = pod["metadata"], pod["status"]
    set_class(pod, draft.weighted({"low": 4, "normal": 4, "high": 2, "urgent": 1}))
    if status["phase"] == "Running" and draft.sometimes("terminating", 0.25):
        metadata["deletionTimestamp"] = status["startTime"]
        marks = [[], [PREEMPTED], [PREEMPTED], [PREEMPTED | {"reason": "EvictionByEvictionAPI"}]]
        status["conditions"] = status.get("conditions", []) + draft.choice(marks)
    if draft.sometimes("odd-budgets", 0.1):
        metadata["labels"] = {}
    if draft.sometimes("odd-budgets", 0.25):
        counted = draft.choice(draft.all("PodDisruptionBudget", metadata["namespace"]))
        counted["status"].setdefault("disruptedPods", {})[metadata["name"]] = status["startTime"]


def shape_for_ladder(draft, pod):
    """Equal nodes and few kinds of pod, so that candidates tie on the early rungs."""
    if is_pending(pod):
        cpu, name = draft.choice("1234"), draft.choice(["half", "zero", "high", "high"])
    else:
        cpu, name = draft.choice("112"), draft.weighted({"floor": 4, "half": 2, "zero": 3, "low": 1})
    pod["spec"]["containers"][0]["resources"] = {"requests": {"cpu": cpu}}
    set_class(pod, name)


def nominated(draft, pod):
    """A pending pod that holds a nomination for good: it fits nowhere, and may not preempt."""
    pod["spec"]["priorityClassName"] = f"polite-{draft.choice(list(PRIORITIES))}"
    pod["spec"]["nodeSelector"] = {"pool": "none"}
    pod["spec"].get("affinity", {}).pop("nodeAffinity", None)
    pod["spec"].pop("resources", None)
    pod["spec"]["containers"][0]["resources"] = {"requests": {"cpu": draft.choice(["100m", "1", "3"])}}
    return pod | {"status": {"phase": "Pending", "nominatedNodeName": draft.node_name()}}
