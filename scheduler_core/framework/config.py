"""KubeSchedulerConfiguration v1: its fields, and the rules that need no knowledge of plugins."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, field

from scheduler_core.framework.plugin import Args
from scheduler_core.manifests.schema import coerced, shape_of
from scheduler_core.objects.decoding import explain
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.requests import is_extended

T = TypeVar("T")

GROUP = "kubescheduler.config.k8s.io"
KIND = "KubeSchedulerConfiguration"

Percentage = Annotated[int, Meta(ge=0, le=100)]
Positive = Annotated[int, Meta(gt=0, lt=2**31)]

_MAX_NAME = 253
_MAX_PROFILES = 100
_MAX_EXTENDERS = 100
_MAX_DURATION = 40
_DURATION_PART = re.compile(r"(\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h)")
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}


def seconds(duration: str) -> float:
    if duration != "0" and (not 0 < len(duration) <= _MAX_DURATION or _DURATION_PART.sub("", duration)):
        raise ValueError(f"{duration[:_MAX_DURATION]!r} is not a duration; write it like 500ms, 15s or 1m30s")
    return sum(float(number) * _SECONDS[unit] for number, unit in _DURATION_PART.findall(duration))


class PluginEntry(Args):
    """A plugin's name and weight, in a list of enabled or disabled plugins."""

    name: str
    weight: Annotated[int, Meta(ge=-(2**31), lt=2**31)] = 0


class PluginSet(Args):
    """The plugins enabled and disabled at one extension point."""

    enabled: tuple[PluginEntry, ...] = ()
    disabled: tuple[PluginEntry, ...] = ()


Point = Literal[
    "multiPoint", "preEnqueue", "queueSort", "preFilter", "filter", "postFilter", "preScore", "score",
    "reserve", "permit", "preBind", "bind", "postBind", "placementGenerate", "placementScore",
]  # fmt: skip


class PluginConfig(Args):
    """An entry of a profile's `pluginConfig`: one plugin's arguments."""

    name: str
    args: dict[str, Any] = {}


class ProfileConfig(Args):
    """An entry of `profiles`."""

    scheduler_name: str | None = None
    percentage_of_nodes_to_score: Percentage | None = None
    plugins: dict[Point, PluginSet] = {}
    plugin_config: tuple[PluginConfig, ...] = ()


class ManagedResource(Args):
    """An extended resource that an extender is responsible for."""

    name: str
    ignored_by_scheduler: bool = False


class TlsConfig(Args):
    """An extender's `tlsConfig`."""

    insecure: bool = False
    server_name: str = ""
    cert_file: str = ""
    key_file: str = ""
    ca_file: str = ""
    cert_data: bytes = b""
    key_data: bytes = b""
    ca_data: bytes = b""


class ExtenderConfig(Args):
    """An entry of `extenders`."""

    url_prefix: str = ""
    filter_verb: str = ""
    preempt_verb: str = ""
    prioritize_verb: str = ""
    bind_verb: str = ""
    weight: Annotated[int, Meta(lt=2**31)] = 0
    enable_https: bool = field(default=False, name="enableHTTPS")
    tls_config: TlsConfig = TlsConfig()
    http_timeout: str = "5s"
    node_cache_capable: bool = False
    managed_resources: tuple[ManagedResource, ...] = ()
    ignorable: bool = False

    def __post_init__(self) -> None:
        seconds(self.http_timeout)
        if self.prioritize_verb and self.weight <= 0:
            raise ValueError("weight must be positive when there is a prioritizeVerb")


class LeaderElection(Args):
    """The `leaderElection` section. It is validated and not used."""

    leader_elect: bool = True
    lease_duration: str = "15s"
    renew_deadline: str = "10s"
    retry_period: str = "2s"
    resource_lock: str = "leases"
    resource_name: str = "kube-scheduler"
    resource_namespace: str = "kube-system"

    def __post_init__(self) -> None:
        lease, renew = seconds(self.lease_duration) or 15, seconds(self.renew_deadline) or 10
        seconds(self.retry_period)
        if self.leader_elect and lease <= renew:
            raise ValueError("leaseDuration must be greater than renewDeadline")
        if self.leader_elect and self.resource_lock not in ("", "leases"):
            raise ValueError('resourceLock must be "leases"')


class ClientConnection(Args):
    """The `clientConnection` section. It is not used: credentials never come from a configuration."""

    kubeconfig: str = ""
    accept_content_types: str = ""
    content_type: str = ""
    qps: float = 50
    burst: Annotated[int, Meta(ge=0)] = 100


class Configuration(Args):
    """A whole KubeSchedulerConfiguration."""

    api_version: str = f"{GROUP}/v1"
    kind: str = KIND
    parallelism: Positive = 16
    percentage_of_nodes_to_score: Percentage | None = None
    pod_initial_backoff_seconds: Positive = 1
    pod_max_backoff_seconds: Positive = 10
    profiles: Annotated[tuple[ProfileConfig, ...], Meta(max_length=_MAX_PROFILES)] = ()
    extenders: Annotated[tuple[ExtenderConfig, ...], Meta(max_length=_MAX_EXTENDERS)] = ()
    leader_election: LeaderElection = LeaderElection()
    client_connection: ClientConnection = ClientConnection()
    enable_profiling: bool = True
    enable_contention_profiling: bool = True
    delay_cache_until_active: bool = False


def refusal(path: str, message: str) -> InputError:
    return InputError(Problem(message, object=KIND, field=path))


def convert(document: object, kind: type[T], path: str = "") -> T:
    """The document as a typed value, or an InputError that names the field."""
    try:
        document = _without_nulls(document)
        with suppress(msgspec.ValidationError):
            return msgspec.convert(document, kind)
        return msgspec.convert(coerced(document, shape_of(kind)), kind)
    except RecursionError:
        raise refusal(path, "nested too deeply") from None
    except msgspec.ValidationError as error:
        inner, message = explain(error, kind)
        raise refusal((path + inner).lstrip("."), message) from None


def _without_nulls(document: object) -> object:
    if isinstance(document, Mapping):
        return {key: _without_nulls(value) for key, value in document.items() if value is not None}
    return [_without_nulls(each) for each in document] if isinstance(document, list | tuple) else document


def parse(document: object) -> Configuration:
    config = convert(document, Configuration)
    problems = [Problem(message, object=KIND, field=path) for path, message in _broken_rules(config)]
    if problems:
        raise InputError(*problems)
    return config


def _broken_rules(config: Configuration) -> Iterator[tuple[str, str]]:
    if config.kind != KIND:
        yield "kind", f"must be {KIND}"
    if config.api_version not in (f"{GROUP}/{each}" for each in ("v1", "v1beta1", "v1beta2", "v1beta3")):
        yield "apiVersion", f"must be {GROUP}/v1"
    if config.pod_max_backoff_seconds < config.pod_initial_backoff_seconds:
        yield "podMaxBackoffSeconds", "must be greater than or equal to podInitialBackoffSeconds"
    names = [profile.scheduler_name for profile in config.profiles]
    for index, name in enumerate(names):
        if name == "" or (name is None and len(names) > 1):
            yield f"profiles[{index}].schedulerName", "is required"
        elif name and not (len(name) <= _MAX_NAME and name.isprintable()):
            yield f"profiles[{index}].schedulerName", f"must be printable, and {_MAX_NAME} characters at most"
        elif name in names[:index]:
            yield f"profiles[{index}].schedulerName", f"{name!r} is used twice"
    sorts = [profile.plugins.get("queueSort", PluginSet()).enabled for profile in config.profiles]
    for index, enabled in enumerate(sorts):
        if enabled != sorts[0]:
            yield f"profiles[{index}].plugins.queueSort", "must be the same for all profiles"
    if sum(bool(each.bind_verb) for each in config.extenders) > 1:
        yield "extenders", "only one extender can implement bind"
    managed: set[str] = set()
    for index, extender in enumerate(config.extenders):
        for position, resource in enumerate(extender.managed_resources):
            path = f"extenders[{index}].managedResources[{position}].name"
            if not is_extended(resource.name):
                yield path, f"{resource.name!r} is not an extended resource name"
            elif resource.name in managed:
                yield path, f"{resource.name!r} is managed twice"
            managed.add(resource.name)
