"""From a profile's configuration to a Profile: merging with the defaults, and making the plugins."""

from collections.abc import Container, Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, cast

from msgspec import structs

from scheduler_core.framework.config import (
    GROUP,
    PluginEntry,
    PluginSet,
    Point,
    ProfileConfig,
    convert,
    refusal,
)
from scheduler_core.framework.extender import Extender
from scheduler_core.framework.plugin import Args, FrameworkHandle, Plugin
from scheduler_core.framework.profile import IDLE_POINTS, POINTS, Profile, extends
from scheduler_core.objects.pod import DEFAULT_SCHEDULER

_NOTHING = PluginSet()


class ProfileBuilder:
    """Checks one profile's configuration, merges it with the default plugins, and builds the Profile."""

    def __init__(
        self,
        config: ProfileConfig,
        path: str,
        registry: Mapping[str, type[Plugin]],
        defaults: Sequence[PluginEntry],
        handle: FrameworkHandle,
        newer: Container[str] = (),
    ) -> None:
        """`newer` names the plugins that only later releases have."""
        self._newer = newer
        self._handle = handle
        self._config = config
        self._path = path
        self._registry = registry
        self.name = config.scheduler_name or DEFAULT_SCHEDULER
        self.notes: list[str] = []
        self._multi_point = self._merge_multi_point(defaults)
        self.order = {point: self._order_at(point) for point in POINTS}
        self._check_idle_points()
        self.args = self._read_args()
        self._check_essentials()
        self._check_weights()

    def build(self, percentage: int | None, extenders: Sequence[Extender]) -> Profile:
        own = self._config.percentage_of_nodes_to_score
        return Profile(
            self.name,
            self._make_plugins(),
            self.order,
            self._weights(),
            percentage if own is None else own,
            extenders,
        )

    def _set(self, point: str) -> PluginSet:
        return self._config.plugins.get(cast(Point, point), _NOTHING)

    def _merge_multi_point(self, defaults: Sequence[PluginEntry]) -> list[PluginEntry]:
        self._check_enabled("multiPoint")
        enabled = {entry.name: entry for entry in self._set("multiPoint").enabled}
        disabled = self._disabled("multiPoint")
        kept = [] if "*" in disabled else [entry for entry in defaults if entry.name not in disabled]
        return [enabled.pop(entry.name, entry) for entry in kept] + list(enabled.values())

    def _order_at(self, point: str) -> list[str]:
        self._check_enabled(point)
        enabled, disabled = _names(self._set(point).enabled), self._disabled(point)
        if "*" in disabled:
            return enabled
        general = [
            name for name in _names(self._multi_point) if name not in disabled and self._extends(name, point)
        ]
        return list(dict.fromkeys([*(name for name in enabled if name in general), *general, *enabled]))

    def _extends(self, name: str, point: str) -> bool:
        plugin = self._registry[name]
        feature = plugin.point_needs.get(point)
        return extends(plugin, point) and (feature is None or self._handle.release.has(feature))

    def _check_idle_points(self) -> None:
        release = self._handle.release
        for point in IDLE_POINTS:
            if point in self._config.plugins and not release.has("PlacementPlugins"):
                raise refusal(
                    f"{self._path}.plugins.{point}", f"Kubernetes {release} has no such extension point"
                )
            self._check_enabled(point)

    def _disabled(self, point: str) -> list[str]:
        names = _names(self._set(point).disabled)
        for name in names:
            if name != "*" and name not in self._registry:
                self.notes.append(f"{self._path}.plugins.{point}.disabled: {self._unknown(name)}")
        return names

    def _check_enabled(self, point: str) -> None:
        names = _names(self._set(point).enabled)
        kind = f"{point[0].upper()}{point[1:]}Plugin"
        for index, name in enumerate(names):
            path = f"{self._path}.plugins.{point}.enabled[{index}]"
            if name not in self._registry:
                raise refusal(path, self._unknown(name))
            if point != "multiPoint" and not self._extends(name, point):
                raise refusal(path, f'plugin "{name}" does not extend {kind} plugin')
            if name in names[:index]:
                raise refusal(path, f'plugin "{name}" already registered as "{kind}"')

    def _unknown(self, name: str) -> str:
        if name in self._newer:
            return f'plugin "{name}" does not exist in Kubernetes {self._handle.release}'
        nearest = get_close_matches(name, list(self._registry), 1)
        return f'plugin "{name}" does not exist' + (f"; did you mean {nearest[0]}?" if nearest else "")

    def _check_essentials(self) -> None:
        whose = f'profile with scheduler name "{self.name}"'
        if (count := len(self.order["queueSort"])) != 1:
            message = f"only one queue sort plugin required for {whose}, but got {count}"
            raise refusal(f"{self._path}.plugins.queueSort", message)
        if not self.order["bind"]:
            raise refusal(f"{self._path}.plugins.bind", f"at least one bind plugin is needed for {whose}")

    def _check_weights(self) -> None:
        """Refuses weights whose running sum falls below 0, as upstream's check for overflow does."""
        weights, running = self._weights(), 0
        for name in dict.fromkeys(_names((*self._set("score").enabled, *self._multi_point))):
            if (running := running + weights[name]) < 0:
                raise refusal(f"{self._path}.plugins", f'the weight of plugin "{name}" must not be negative')

    def _weights(self) -> dict[str, int]:
        return {entry.name: entry.weight or 1 for entry in (*self._multi_point, *self._set("score").enabled)}

    def _read_args(self) -> dict[str, Args]:
        args: dict[str, Args] = {}
        seen: set[str] = set()
        for index, entry in enumerate(self._config.plugin_config):
            path = f"{self._path}.pluginConfig[{index}]"
            if entry.name in seen:
                raise refusal(f"{path}.name", f'plugin "{entry.name}" is configured twice')
            seen.add(entry.name)
            if entry.name in self._registry and self._registry[entry.name].args_type is Args and entry.args:
                self.notes.append(f"{path} is ignored: {entry.name} takes no arguments")
            elif entry.name in self._registry:
                fields = _without_type(entry.args, entry.name, f"{path}.args")
                kind = self._registry[entry.name].args_type
                if kind.ignores_unknown_fields:
                    for name in [each for each in fields if each not in _field_names(kind)]:
                        self.notes.append(f"{path}.args.{name} is ignored: {entry.name} has no such argument")
                        del fields[name]
                args[entry.name] = convert(fields, kind, f"{path}.args")
                try:
                    args[entry.name].check_release(self._handle.release)
                except ValueError as error:
                    raise refusal(f"{path}.args", str(error)) from None
                if note := args[entry.name].note_for_release(self._handle.release):
                    self.notes.append(f"{path}.args.{note}")
            else:
                self.notes.append(f"{path} is ignored: {self._unknown(entry.name)}")
        return args

    def _make_plugins(self) -> dict[str, Plugin]:
        plugins: dict[str, Plugin] = {}
        at_points = [name for names in self.order.values() for name in names]
        at_none = [
            name
            for name in _names(self._multi_point)
            if not any(extends(self._registry[name], point) for point in POINTS)
        ]
        for name in dict.fromkeys(at_points + at_none):
            kind = self._registry[name]
            try:
                plugins[name] = self._make(kind, self.args[name] if name in self.args else kind.args_type())
            except Exception as error:
                for made in plugins.values():
                    made.close()
                raise refusal(self._path, f'initializing plugin "{name}": {error}') from error
        return plugins

    def _make(self, kind: type[Plugin], args: Args) -> Plugin:
        """A plugin's `__init__` takes only its arguments, so the handle is put in place before it runs."""
        plugin = kind.__new__(kind, args)  # type: ignore[call-arg]
        object.__setattr__(plugin, "framework_handle", self._handle)  # It may be a frozen dataclass.
        kind.__init__(plugin, args)
        return plugin


def _names(entries: Iterable[PluginEntry]) -> list[str]:
    return [entry.name for entry in entries]


def _field_names(kind: type[Args]) -> list[str]:
    return [each.encode_name for each in structs.fields(kind)]


def _without_type(args: Mapping[str, Any], plugin: str, path: str) -> dict[str, Any]:
    if args.get("kind", f"{plugin}Args") != f"{plugin}Args":
        raise refusal(f"{path}.kind", f"must be {plugin}Args")
    if not str(args.get("apiVersion", GROUP)).startswith(GROUP):
        raise refusal(f"{path}.apiVersion", f"must be {GROUP}/v1")
    return {name: value for name, value in args.items() if name not in ("kind", "apiVersion")}
