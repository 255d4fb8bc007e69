"""Keeps a stored object readable when it comes from a newer Kubernetes.

Each value that is not known gets a stand-in that forbids as little as possible. So a pod that does not fit
with the stand-in does not fit with the real value either, and only a yes is left in doubt.
"""

from typing import Any

from msgspec import inspect

from scheduler_core.manifests.fields import IGNORED
from scheduler_core.manifests.schema import fields_of, shape_of, without_null
from scheduler_core.manifests.source import Path, dotted, printable
from scheduler_core.objects import devices, node, pod, policy, selectors, storage, workloads
from scheduler_core.objects.devices import DEVICE_KINDS
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.unmodelled import UNMODELLED, Occasion, UnmodelledField

_ALWAYS = {"key": UNMODELLED, "operator": "DoesNotExist"}
_NEVER = {"key": UNMODELLED, "operator": "Exists"}
_ANY_NAME = {"key": "metadata.name", "operator": "NotIn", "values": ["stowage-unmodelled"]}
_REPELLING = {"podAntiAffinity", "topologySpreadConstraints"}

_STAND_INS: dict[tuple[type, str], dict[str, Any] | None] = {
    (pod.Toleration, "operator"): {"operator": "Exists", "value": None},
    (pod.Toleration, "effect"): None,
    (devices.DeviceToleration, "operator"): {"operator": "Exists", "value": None},
    (pod.ContainerPort, "protocol"): None,
    (pod.SpreadConstraint, "nodeAffinityPolicy"): None,
    (pod.SpreadConstraint, "nodeTaintsPolicy"): None,
    (policy.BudgetSpec, "unhealthyPodEvictionPolicy"): {"unhealthyPodEvictionPolicy": "AlwaysAllow"},
    (storage.StorageClass, "volumeBindingMode"): {"volumeBindingMode": "WaitForFirstConsumer"},
    (workloads.StatefulSetSpec, "podManagementPolicy"): {"podManagementPolicy": "Parallel"},
    (workloads.FailureRule, "action"): {"action": "Ignore"},
    (workloads.ExitCodeRequirement, "operator"): {"operator": "In", "values": None},
}
"""The fields to set, or None to drop the whole rule. Any other field takes its default, if it has one."""

_OCCASIONS: dict[str | int, Occasion | None] = {
    "preferredDuringSchedulingIgnoredDuringExecution": None,
    "persistentVolumeClaimRetentionPolicy": None,
    "status": None,
    "tolerations": "taint",
    "taints": "taint",
    "preemptionPolicy": "preemption",
    "strategy": "rollout",
    "updateStrategy": "rollout",
    "podManagementPolicy": "creation",
    "completionMode": "creation",
    "podFailurePolicy": "eviction",
    "unhealthyPodEvictionPolicy": "unready-eviction",
    "volumeMode": "binding",
}
"""When what is at or below a field could change an answer. None is for never."""
_OCCASIONS_BY_KIND: dict[type, Occasion] = {
    policy.PodDisruptionBudget: "eviction",
    policy.LimitRange: "creation",
    policy.ResourceQuota: "creation",
    storage.StorageClass: "binding",
    storage.CSIStorageCapacity: "binding",
}
_RULES = (
    devices.CapacityPolicy,
    devices.CapacityRange,
    devices.CapacityRequirements,
    devices.CounterConsumption,
    devices.Device,
    devices.DeviceClaim,
    devices.DeviceClassSpec,
    devices.DeviceConstraint,
    devices.DeviceRequest,
    devices.DeviceSelector,
    devices.DeviceToleration,
    devices.ExactRequest,
    devices.ResourceClaimSpec,
    devices.TaintedDevices,
    node.Taint,
    pod.Affinity,
    pod.NodeAffinity,
    pod.PodAffinity,
    pod.PodAffinityTerm,
    pod.SpreadConstraint,
    pod.Toleration,
    policy.BudgetSpec,
    policy.LimitItem,
    policy.QuotaSpec,
    selectors.LabelSelector,
    selectors.LabelSelectorRequirement,
    selectors.NodeSelector,
    selectors.NodeSelectorRequirement,
    selectors.NodeSelectorTerm,
    storage.VolumeNodeAffinity,
    workloads.DeploymentStrategy,
    workloads.FailureRule,
    workloads.RollingUpdate,
    workloads.UpdateStrategy,
)
"""Types that are nothing but rules, so that a new field in them is a new rule."""


def with_stand_ins(
    manifest: dict[str, Any], model: type, flagged: tuple[Path, ...]
) -> tuple[Any, list[UnmodelledField]]:
    """The stored object with stand-ins, and those of its newer fields that could change an answer.

    `flagged` leads to the values that validation found to be newer.
    """
    replacer = _ValueReplacer(manifest, model, set(flagged))
    data = replacer.value(manifest, shape_of(model), ())
    if model is policy.ResourceQuota and any(each.value for each in replacer.found):
        # Without one of its scopes, the quota would count pods that it does not really cover.
        data["spec"]["hard"] = None
    return data, replacer.found


class _ValueReplacer:
    """Walks one object's plain data. What it drops becomes None, which means that a field is absent."""

    def __init__(self, manifest: dict[str, Any], model: type[KubeObject], flagged: set[Path]) -> None:
        self.found: list[UnmodelledField] = []
        self._manifest = manifest
        self._model = model
        self._flagged = flagged

    def value(self, data: Any, shape: inspect.Type, path: Path) -> Any:
        shape = without_null(shape)
        if self._is_newer(data, shape, path):
            self._note(path, data if isinstance(data, str) else "")
            return _ANY_NAME if path[-2:-1] == ("matchFields",) else None
        if isinstance(shape, inspect.VarTupleType) and isinstance(data, list):
            return [self.value(each, shape.item_type, (*path, index)) for index, each in enumerate(data)]
        if isinstance(shape, inspect.StructType) and isinstance(data, dict):
            return self._struct(data, shape.cls, path)
        return data

    def _is_newer(self, data: Any, shape: inspect.Type, path: Path) -> bool:
        if isinstance(shape, inspect.LiteralType) and isinstance(data, str) and data:
            # The wrong case is a slip in an edited export, and keeps its error.
            return data.lower() not in [str(each).lower() for each in shape.values]
        return path in self._flagged

    def _struct(self, data: dict[str, Any], model: type, path: Path) -> dict[str, Any] | None:
        fields, result, newer = fields_of(model), dict(data), []
        for name, each in data.items():
            if name in fields:
                result[name] = self.value(each, fields[name].type, (*path, name))
                newer += [name] if result[name] is None and each is not None else []
            elif model in _RULES and name not in IGNORED[model] and each not in (None, "", [], {}):
                self._note((*path, name), "")
        if newer and model is selectors.NodeSelectorRequirement:
            return _ANY_NAME if "matchFields" in path else _ALWAYS
        if newer and model is selectors.LabelSelectorRequirement:
            repels = self._model is policy.PodDisruptionBudget or _REPELLING.intersection(path)
            return _NEVER if repels else _ALWAYS
        for name in newer:
            changes = _STAND_INS.get((model, name), None if fields[name].required else {})
            if changes is None:
                return None
            result |= changes
        return result

    def _note(self, path: Path, value: str) -> None:
        parents: list[Any] = [self._manifest]
        for step in path[:-1]:
            parents.append(parents[-1][step])
        parents = [each for each in parents if isinstance(each, dict)]
        occasion = next(
            (_OCCASIONS[step] for step in path if step in _OCCASIONS),
            _OCCASIONS_BY_KIND.get(self._model, "placing"),
        )
        if occasion == "taint" and self._model in DEVICE_KINDS:  # That occasion is for a node's taints.
            occasion = "placing"
        if occasion and not self._is_harmless(path, parents):
            key = str(parents[-1].get("key") or "")[:320] if occasion == "taint" else ""
            self.found.append(UnmodelledField(dotted(path), printable(value), occasion, key))

    def _is_harmless(self, path: Path, parents: list[dict[str, Any]]) -> bool:
        if path[-1] == "protocol":
            return not (parents[-1].get("hostPort") or any(each.get("hostNetwork") for each in parents))
        return (
            # It covers only taints with that effect, and those have marks of their own.
            ("tolerations" in path and path[-1] == "effect")
            # Pods name their owner, whatever its selector is.
            or (path[:2] == ("spec", "selector") and issubclass(self._model, workloads.Workload))
            # Only a claim that asks for the mode can use it, and that claim has a mark of its own.
            or (self._model is storage.PersistentVolume and "accessModes" in path)
            or any(each.get("whenUnsatisfiable") == "ScheduleAnyway" for each in parents)
        )
