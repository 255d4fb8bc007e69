"""From a user's DeschedulerPolicy to the strategies that it asks for."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from scheduler_core.manifests import read_document
from scheduler_core.manifests.schema import did_you_mean
from scheduler_core.planning.question import convert, refusal, within
from scheduler_core.planning.rebalance.policy import (
    API_VERSION,
    KIND,
    DeschedulerPluginArgs,
    DeschedulerPolicy,
    DeschedulerProfile,
    EvictorArgs,
    LowUtilizationArgs,
)
from scheduler_core.planning.rebalance.strategies import STRATEGIES

_EVICTOR = "DefaultEvictor"
_UNPLANNED = {
    "RemovePodsHavingTooManyRestarts": "it needs restart counts, which are not kept",
    "RemoveFailedPods": "it needs exit codes and reasons, which are not kept, and failed pods take no room",
    "PodLifeTime": "it needs container states, which are not kept, and it does not depend on placement",
}
# These say how the descheduler runs, and not which pods it evicts.
_OPERATIONAL = (
    "metadata",
    "gracePeriodSeconds",
    "evictionFailureEventNotification",
    "metricsCollector",
    "metricsProviders",
)
_CONFIG_MAP_KEY = "policy.yaml"

_BY_DEFAULT = [each for each in STRATEGIES.values() if each.name != "HighNodeUtilization"]
DEFAULT_POLICY = {
    "profiles": [
        {
            "name": "default",
            "pluginConfig": [
                {
                    "name": "RemovePodsViolatingNodeTaints",
                    "args": {"excludedTaints": ["node.kubernetes.io/unschedulable"]},
                },
                {
                    "name": "RemovePodsViolatingNodeAffinity",
                    "args": {"nodeAffinityType": ["requiredDuringSchedulingIgnoredDuringExecution"]},
                },
                {
                    "name": "LowNodeUtilization",
                    "args": {
                        "useDeviationThresholds": True,
                        "thresholds": {"cpu": 0, "memory": 0},
                        "targetThresholds": {"cpu": 10, "memory": 10},
                    },
                },
            ],
            "plugins": {
                point: {"enabled": [each.name for each in _BY_DEFAULT if each.point == point]}
                for point in ("deschedule", "balance")
            },
        }
    ]
}


class EnabledStrategy(NamedTuple):
    """A strategy that a policy enables, with its arguments and its profile's evictor."""

    name: str
    args: DeschedulerPluginArgs
    evictor: EvictorArgs


class ParsedPolicy(NamedTuple):
    """A checked policy, and the strategies to run in order."""

    policy: DeschedulerPolicy
    evictor: EvictorArgs
    """The first profile's."""
    strategies: list[EnabledStrategy]
    warnings: list[str]


def plain_policy(document: Any) -> dict[str, Any]:
    """The policy alone and checked, fit to be stored. It may come in the descheduler's ConfigMap."""
    if isinstance(document, dict) and document.get("kind") == "ConfigMap":
        text = data.get(_CONFIG_MAP_KEY) if isinstance(data := document.get("data"), dict) else None
        if not isinstance(text, str):
            raise refusal("data", f"the ConfigMap has no {_CONFIG_MAP_KEY}")
        document = read_document(text.encode(), _CONFIG_MAP_KEY)
    plain: dict[str, Any] = msgspec.to_builtins(read_policy(document).policy)
    return plain


def read_policy(document: Any) -> ParsedPolicy:
    """Raises an InputError that names the field."""
    if not isinstance(document, dict):
        raise refusal("", f"expected a {KIND}")
    if document.get("kind", KIND) != KIND:
        raise refusal("kind", f"must be {KIND}")
    if document.get("apiVersion", API_VERSION) != API_VERSION or "strategies" in document:
        raise refusal("apiVersion", f"must be {API_VERSION}, which has profiles in place of strategies")
    fields = {key: each for key, each in document.items() if key not in _OPERATIONAL}
    policy = convert(fields, DeschedulerPolicy)
    strategies: list[EnabledStrategy] = []
    warnings: list[str] = []
    evictors = []
    for index, profile in enumerate(policy.profiles):
        with within(f"profiles[{index}]"):
            args = _arguments(profile)
            evictor = args.get(_EVICTOR)
            evictors.append(evictor if isinstance(evictor, EvictorArgs) else EvictorArgs())
            strategies += _enabled(profile, args, evictors[-1], warnings)
    strategies.sort(key=lambda each: STRATEGIES[each.name].point == "balance")
    return ParsedPolicy(policy, next(iter(evictors), EvictorArgs()), strategies, warnings)


def _arguments(profile: DeschedulerProfile) -> dict[str, DeschedulerPluginArgs]:
    args: dict[str, DeschedulerPluginArgs] = {}
    for index, each in enumerate(profile.plugin_config):
        _check_name(each.name, f"pluginConfig[{index}].name")
        if each.name in args:
            raise refusal(f"pluginConfig[{index}].name", f"{each.name} is configured twice")
        if each.name not in _UNPLANNED:
            with within(f"pluginConfig[{index}].args"):
                kind = EvictorArgs if each.name == _EVICTOR else STRATEGIES[each.name].args_type
                args[each.name] = convert(each.args, kind)
    return args


def _enabled(
    profile: DeschedulerProfile,
    args: dict[str, DeschedulerPluginArgs],
    evictor: EvictorArgs,
    warnings: list[str],
) -> Iterator[EnabledStrategy]:
    plugins = profile.plugins
    for point, chosen in (("deschedule", plugins.deschedule), ("balance", plugins.balance)):
        for index, name in enumerate(chosen.enabled):
            _check_name(name, field := f"plugins.{point}.enabled[{index}]")
            if name in chosen.disabled or name in chosen.enabled[:index]:
                continue
            if name in _UNPLANNED:
                warnings.append(f"{name} is left out: {_UNPLANNED[name]}")
                continue
            if (home := STRATEGIES[name].point if name in STRATEGIES else "filter") != point:
                raise refusal(field, f"{name} belongs under plugins.{home}")
            with within(f"pluginConfig[{name}].args"):
                own = args.get(name) or convert({}, STRATEGIES[name].args_type)
            if isinstance(own, LowUtilizationArgs) and "MetricResource" in own.thresholds:
                warnings.append(f"{name} is left out: it needs a Prometheus query's results")
                continue
            if isinstance(own, LowUtilizationArgs) and own.metrics_utilization:
                warnings.append(
                    f"{name}: metricsUtilization needs measured usage, so requests are used instead"
                )
            yield EnabledStrategy(name, own, evictor)
    for name in sorted(args.keys() - {_EVICTOR, *plugins.deschedule.enabled, *plugins.balance.enabled}):
        warnings.append(f"{name} is configured but not enabled")
    for chosen in (plugins.filter, plugins.pre_eviction_filter, plugins.presort, plugins.sort):
        if chosen.disabled or set(chosen.enabled) - {_EVICTOR}:
            warnings.append(f"filter and sort plugins are not modelled; {_EVICTOR} alone protects pods")


def _check_name(name: str, field: str) -> None:
    known = [_EVICTOR, *STRATEGIES, *_UNPLANNED]
    if name not in known:
        raise refusal(field, f"no plugin is named {name[:80]}{did_you_mean(name, known)}")
