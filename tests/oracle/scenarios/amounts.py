"""What a pod asks for: containers, overhead, pod-level resources, resizes and LimitRanges."""

from tests.oracle.scenarios.draft import BATCH_CPU, DONGLE, GPU, NAMESPACES, is_pending
from tests.support.builders import resource

CPUS = ["100m", "0.25", "500m", "1", "1500m", "2"]
MEMORIES = ["128Mi", "0.5Gi", "1G", "1536Mi", "2e9"]
ODD_CPUS = ["0", "0", "1m", "0.0001", "1500u", "333333n", "1e3", "64k"]
ODD_MEMORIES = ["0", "0", "1", "100m", "1.5Ki", "123456789.5", "3Ti", "40Pi", "100Pi", "1Ei"]


def add_fixtures(draft):
    overhead = {"podFixed": {"cpu": "250m", "memory": "120Mi"}}
    draft.add(resource("node.k8s.io/v1", "RuntimeClass", "sandbox", handler="sandbox", overhead=overhead))
    if draft.has("limit-ranges"):
        for namespace in NAMESPACES:
            draft.add(resource("v1", "LimitRange", "limits", namespace, spec={"limits": limit_items(draft)}))


def limit_items(draft):
    fields = {
        "max": {"cpu": "7", "memory": "30G"},
        "default": {"cpu": "3", "memory": "3Gi", "ephemeral-storage": "2Gi"},
        "defaultRequest": {"cpu": "700m", "memory": "900Mi"},
        "min": {"cpu": "110m", "memory": "64Mi"},
    }
    container = {field: draft.some_fields(amounts, 0.55) for field, amounts in fields.items()}
    if draft.chance(0.15):
        container["maxLimitRequestRatio"] = {"cpu": "25"}
    whole_pod = [{"type": "Pod", draft.choice(["min", "max"]): {"cpu": draft.choice(["200m", "9"])}}]
    return [{"type": "Container", **container}, *(whole_pod if draft.chance(0.15) else [])]


def shape_pod(draft, pod):
    spec = pod["spec"]
    large = is_pending(pod) and not draft.has("sequence")
    spec["containers"] = [container(draft, "main", large)]
    if draft.sometimes("requests", 0.3):
        spec["containers"].append(container(draft, "helper"))
    if draft.sometimes("requests", 0.4):
        spec["initContainers"] = [
            container(draft, f"init-{index}") | draft.some_fields({"restartPolicy": "Always"}, 0.5)
            for index in range(draft.randint(1, 3))
        ]
    if draft.sometimes("requests", 0.15):
        spec["runtimeClassName"] = "sandbox"
    if draft.sometimes("pod-level", 0.5 if is_pending(pod) else 0.3):
        add_pod_level(draft, spec)
    if not is_pending(pod) and draft.sometimes("resize", 0.6):
        add_resize(draft, pod)


def container(draft, name, large=False):
    amounts = {"cpu": draft.choice(CPUS), "memory": draft.choice(MEMORIES)}
    if large and draft.chance(0.8 if draft.has("preemption") and not draft.has("roomy") else 0.3):
        amounts["cpu"] = draft.choice(["3", "3500m", "5", "7", "12"])
    if large and draft.chance(0.12):
        amounts["memory"] = draft.choice(["12Gi", "30G", "70Gi"])
    if draft.has("extremes"):
        amounts |= draft.some_fields(
            {"cpu": draft.choice(ODD_CPUS), "memory": draft.choice(ODD_MEMORIES)}, 0.3
        )
    if draft.sometimes("requests", 0.15):
        amounts["ephemeral-storage"] = draft.choice(["1Gi", "30Gi"] if large else ["1Gi"])
    if draft.sometimes("requests", 0.5 if draft.has("limit-ranges") else 0.25):
        del amounts[draft.choice(["cpu", "memory"])]
    resources = {"limits" if draft.sometimes("requests", 0.2) else "requests": amounts}
    if draft.sometimes("requests", 0.25 if large else 0.04):
        scalars = [{GPU: "1"}, {GPU: "4"}, {GPU: "0"}, {DONGLE: "1", GPU: "1"}, {"hugepages-2Mi": "128Mi"}]
        resources["limits"] = resources.get("limits", {}) | draft.choice([*scalars, {BATCH_CPU: "1500m"}])
    bare = draft.sometimes("requests", 0.12)
    return {"name": name, "image": "app:1"} | ({} if bare else {"resources": resources})


def add_pod_level(draft, spec):
    """Pod-level amounts must cover the containers', so those are made small or left out."""
    for each in spec["containers"] + spec.get("initContainers", []):
        small = draft.some_fields({"cpu": draft.choice(["0", "50m", "200m"]), "memory": "100Mi"}, 0.5)
        pages = {"hugepages-2Mi": "64Mi"} if small and draft.chance(0.1) else {}
        limits = (small if draft.chance(0.3) else {}) | pages
        each["resources"] = {"requests": small, "limits": limits}
    requests = {"cpu": draft.choice(["1", "2500m", "6"]), "memory": draft.choice(["1Gi", "5G"])}
    limits = {"cpu": draft.choice(["6", "9"]), "memory": draft.choice(["6Gi", "20Gi"])}
    spec["resources"] = {
        "requests": draft.some_fields(requests, 0.5),
        "limits": draft.some_fields(limits, 0.4),
    }
    if spec["resources"]["limits"] and draft.chance(0.15):
        spec["resources"]["limits"]["hugepages-2Mi"] = "384Mi"


def add_resize(draft, pod):
    def amounts():
        return draft.some_fields({"cpu": draft.choice([*CPUS, "3"]), "memory": draft.choice(MEMORIES)}, 0.8)

    def status(each):
        held = draft.some_fields(
            {"resources": {"requests": amounts()}, "allocatedResources": amounts()}, 0.75
        )
        return {
            "name": each["name"],
            "image": each["image"],
            "imageID": "",
            "ready": True,
            "restartCount": 0,
        } | held

    for field, statuses in (("containers", "containerStatuses"), ("initContainers", "initContainerStatuses")):
        pod["status"][statuses] = [status(each) for each in pod["spec"].get(field, []) if draft.chance(0.85)]
    if draft.chance(0.5):
        reason = draft.choice(["Infeasible", "Infeasible", "Deferred"])
        pod["status"]["conditions"] = [{"type": "PodResizePending", "status": "True", "reason": reason}]
