"""Rules between pods: spread constraints, the owners that imply them, and pod affinity."""

from itertools import product

from tests.oracle.scenarios.draft import (
    APPS,
    HOST,
    NAMESPACES,
    PREFERRED,
    RACK,
    REQUIRED,
    ZONE,
    is_pending,
    requirement,
)
from tests.support.builders import pod_spec, resource

# By app. The Job's pods get no default spreading, and the owner of `etl` in `ml` is missing.
OWNERS = {
    "web": ("v1", "ReplicationController"),
    "db": ("apps/v1", "StatefulSet"),
    "cache": ("batch/v1", "Job"),
    "etl": ("apps/v1", "ReplicaSet"),
}


def add_fixtures(draft):
    if draft.has("spread") or draft.has("owners"):
        add_service(draft, "web", "shop", {"app": "web"})
    if not draft.has("owners"):
        return
    selectors = [{"revision": "1"}, {"app": "db"}, {"app": "cache", "revision": "2"}, {}]
    for index, selector in enumerate(selectors):
        add_service(draft, f"service-{index}", draft.choice(NAMESPACES), selector)
    for namespace in NAMESPACES[:2]:
        for app in ("web", "db", "etl"):
            add_owner(draft, app, namespace)


def add_service(draft, name, namespace, selector):
    draft.add(
        resource("v1", "Service", name, namespace, spec={"selector": selector, "ports": [{"port": 80}]})
    )


def add_owner(draft, app, namespace):
    api_version, kind = OWNERS[app]
    labels = {"app": app}
    wider = {"matchExpressions": [requirement("app", "In", app, "cache")]}
    selector = labels if api_version == "v1" else draft.choice([{"matchLabels": labels}, wider])
    spec = {"selector": selector, "template": {"metadata": {"labels": labels}, "spec": pod_spec()}}
    draft.add(resource(api_version, kind, app, namespace, spec=spec, metadata={"uid": f"{namespace}-{app}"}))


def shape_pod(draft, pod):
    metadata, spec, pending = pod["metadata"], pod["spec"], is_pending(pod)
    app = metadata["labels"]["app"]
    if draft.has("owners") and draft.chance(0.8):
        api_version, kind = OWNERS[app]
        owner = {
            "apiVersion": api_version,
            "kind": kind,
            "name": app,
            "uid": f"{metadata['namespace']}-{app}",
        }
        metadata["ownerReferences"] = [owner | {"controller": draft.chance(0.9)}]
    if pending and draft.sometimes("spread", 0.75):
        kinds = draft.some(product([ZONE, HOST, RACK], [True, False]), 1, draft.choice([2, 2, 3]))
        spec["topologySpreadConstraints"] = [spread(draft, key, hard, app) for key, hard in kinds]
    for side in ("podAffinity", "podAntiAffinity"):
        if draft.sometimes("interpod", 0.5 if pending else 0.02 if draft.has("large") else 0.12):
            spec.setdefault("affinity", {})[side] = pod_affinity(draft, app, hard=0.5 if pending else 0.25)
    if draft.sometimes("odd-selectors", 0.1):
        metadata["labels"] = draft.choice([{}, {"app": app}])


def selection(draft, app):
    """The labelSelector field, or nothing for a null selector."""
    if draft.sometimes("odd-selectors", 0.4):
        absent = requirement(draft.choice(["revision", "tier"]), draft.choice(["Exists", "DoesNotExist"]))
        return draft.choice([{}, {"labelSelector": {}}, {"labelSelector": {"matchExpressions": [absent]}}])
    listed = requirement("app", draft.choice(["In", "NotIn"]), *draft.sample(APPS, 2))
    return {
        "labelSelector": draft.choices(
            [{"matchLabels": {"app": app}}, {"matchExpressions": [listed]}, {}], [12, 4, 1]
        )[0]
    }


def takes_label_keys(selected):
    return bool(selected) and "revision" not in str(selected)


def spread(draft, key, hard, app):
    selected = selection(draft, app)
    optional = {"nodeAffinityPolicy": "Ignore", "nodeTaintsPolicy": "Honor"}
    if takes_label_keys(selected):
        optional["matchLabelKeys"] = ["revision"]
    if hard:
        optional["minDomains"] = draft.randint(2, 6)
    return {
        "topologyKey": key,
        "maxSkew": draft.choice([1, 1, 2, 3]),
        "whenUnsatisfiable": "DoNotSchedule" if hard else "ScheduleAnyway",
        **selected,
        **draft.some_fields(optional, 0.25),
    }


def pod_affinity(draft, own_app, hard):
    if draft.chance(hard):
        return {REQUIRED: [affinity_term(draft, own_app) for _ in range(draft.choice([1, 1, 2]))]}
    terms = [affinity_term(draft, own_app) for _ in range(draft.randint(1, 2))]
    return {PREFERRED: [{"weight": draft.randint(1, 100), "podAffinityTerm": term} for term in terms]}


def affinity_term(draft, own_app):
    selected = selection(draft, draft.choice([own_app, *APPS]))
    term = {"topologyKey": draft.weighted({HOST: 4, ZONE: 2, RACK: 2}), **selected, **namespace_scope(draft)}
    if takes_label_keys(selected) and draft.chance(0.2):
        term[draft.choice(["matchLabelKeys", "mismatchLabelKeys"])] = ["revision"]
    return term


def namespace_scope(draft):
    listed = {"namespaces": draft.some(NAMESPACES, 1, 2)}
    if draft.sometimes("odd-selectors", 0.5):
        choices = [
            requirement("team", "NotIn", "shop"),
            requirement("team", "DoesNotExist"),
            requirement("kubernetes.io/metadata.name", draft.choice(["In", "NotIn"]), "default"),
            requirement("team", "In", "nobody"),
        ]
        return {"namespaceSelector": {"matchExpressions": draft.some(choices, 1, 2)}} | draft.some_fields(
            listed, 0.3
        )
    return draft.choice(
        [{}, {}, listed, {"namespaceSelector": {}}, {"namespaceSelector": {"matchLabels": {"team": "shop"}}}]
    )
