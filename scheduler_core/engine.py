"""Where a configuration becomes a scheduler."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import cache
from typing import Any

from msgspec.structs import replace

from scheduler_core.framework.config import GROUP, Configuration, ProfileConfig, parse, refusal
from scheduler_core.framework.extender import Extender, ExtenderAccess
from scheduler_core.framework.plugin import FrameworkHandle, Plugin
from scheduler_core.framework.profile_builder import ProfileBuilder
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.objects.releases import DEFAULT_RELEASE, Release
from scheduler_core.plugins.node_resources_fit import NodeResourcesFit, NodeResourcesFitArgs
from scheduler_core.plugins.old_names import modernize
from scheduler_core.plugins.registry import PluginRegistry, default_plugins

__all__ = ["ExtenderAccess", "Scheduler", "engine_version", "make_scheduler"]


@cache
def engine_version() -> str:
    # Imported late: it is slow to import, and a question has no need of it.
    from importlib.metadata import version

    return version("stowage-scheduler")


def make_scheduler(
    config: Mapping[str, Any] | None = None,
    *,
    seed: int = 0,
    extenders: ExtenderAccess | None = None,
    plugins: Iterable[type[Plugin]] = (),
    managed: bool = False,
    release: Release = DEFAULT_RELEASE,
) -> Scheduler:
    """A scheduler for a KubeSchedulerConfiguration. `plugins` adds to those that are installed."""
    parsed = parse({} if config is None else config)
    registry = PluginRegistry({plugin.name: plugin for plugin in plugins}, release)
    notes = [] if parsed.api_version == f"{GROUP}/v1" else [f"{parsed.api_version} is read as {GROUP}/v1"]
    builders, handle, defaults = [], FrameworkHandle(release), default_plugins(release)
    for index, profile in enumerate(parsed.profiles or (ProfileConfig(),)):
        profile, renames = modernize(profile, f"profiles[{index}]")
        builder = ProfileBuilder(profile, f"profiles[{index}]", registry, defaults, handle, registry.newer)
        builders.append(builder)
        notes += renames + builder.notes
        if builder.order["queueSort"] != builders[0].order["queueSort"]:
            raise refusal(f"profiles[{index}].plugins.queueSort", "must be the same for all profiles")
        _leave_to_extenders(parsed, builder)
    connected = _connect(parsed, extenders)
    with ExitStack() as on_failure:
        profiles = []
        for builder in builders:
            profiles.append(builder.build(parsed.percentage_of_nodes_to_score, connected))
            on_failure.callback(profiles[-1].close)
        on_failure.pop_all()
    return Scheduler(parsed, profiles, notes, seed, managed)


def _leave_to_extenders(config: Configuration, builder: ProfileBuilder) -> None:
    """Resources that extenders manage alone replace NodeResourcesFit's own list of those to ignore."""
    managed = [resource for extender in config.extenders for resource in extender.managed_resources]
    if ignored := tuple(each.name for each in managed if each.ignored_by_scheduler):
        args = builder.args.get(NodeResourcesFit.name, NodeResourcesFitArgs())
        builder.args[NodeResourcesFit.name] = replace(args, ignored_resources=ignored)


def _connect(config: Configuration, access: ExtenderAccess | None) -> list[Extender]:
    extenders = []
    for index, each in enumerate(config.extenders):
        objection = access.objection(each) if access else "extenders cannot be called from here"
        if access is None or objection:
            raise refusal(f"extenders[{index}]", str(objection))
        extenders.append(Extender(each, access))
    return sorted(extenders, key=lambda extender: extender.config.ignorable)
