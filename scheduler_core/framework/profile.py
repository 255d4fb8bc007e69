"""A profile: which plugins run at each extension point, and in what order."""

import logging
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING

import msgspec

from scheduler_core.framework.plugin import Plugin, PluginError

if TYPE_CHECKING:
    from scheduler_core.framework.extender import Extender
    from scheduler_core.framework.scoring import PluginScores

logger = logging.getLogger("stowage.plugins")

POINTS = {
    "preEnqueue": "pre_enqueue",
    "queueSort": "sort_key",
    "preFilter": "pre_filter",
    "filter": "filter",
    "postFilter": "post_filter",
    "preScore": "pre_score",
    "score": "score",
    "reserve": "reserve",
    "permit": "permit",
    "preBind": "pre_bind",
    "bind": "bind",
    "postBind": "post_bind",
}
"""Each extension point's name in a configuration, and the method that takes part in it."""
IDLE_POINTS = ("placementGenerate", "placementScore")
"""Upstream's points for placing groups. A configuration may list plugins there, and nothing runs."""


def works_at(plugin: type[Plugin], point: str) -> bool:
    methods = (POINTS[point], "unreserve") if point == "reserve" else (POINTS[point],)
    return any(overrides(plugin, method) for method in methods)


def overrides(plugin: type[Plugin], method: str) -> bool:
    return getattr(plugin, method) is not getattr(Plugin, method)


def extends(plugin: type[Plugin], point: str) -> bool:
    return point in plugin.idle_at or (point in POINTS and works_at(plugin, point))


def fault(context: str, error: Exception) -> PluginError:
    """A plugin's exception as the attempt's error. One that it did not mean to raise is logged in full."""
    if isinstance(error, PluginError):
        return PluginError(f"{context}: {error}")
    logger.error("%s", context, exc_info=error)
    return PluginError(f"{context}: {type(error).__name__}: {error}")


class Profile:
    """One schedulerName's plugins, listed for each extension point."""

    def __init__(
        self,
        name: str,
        plugins: Mapping[str, Plugin],
        order: Mapping[str, Sequence[str]],
        weights: Mapping[str, int],
        percentage: int | None,
        extenders: Sequence["Extender"],
    ) -> None:
        def at(point: str) -> list[Plugin]:
            return [plugins[each] for each in order[point] if works_at(type(plugins[each]), point)]

        def having(method: str) -> list[Plugin]:
            return [each for each in plugins.values() if overrides(type(each), method)]

        def unprepared(point: str) -> dict[str, str]:
            return {
                each: plugin.needs[point]
                for each, plugin in plugins.items()
                if point in plugin.needs and each not in order[point]
            }

        self.name = name
        self.plugins = plugins
        self.release = next(iter(plugins.values())).framework_handle.release
        self.weights = weights
        self.percentage = percentage
        """percentageOfNodesToScore. None scores all nodes."""
        self.extenders = extenders
        self.fingerprints: dict[str, Hashable] = {
            each: (type(plugin), msgspec.json.encode((plugin.args, plugin.framework_handle)))
            for each, plugin in plugins.items()
        }
        """Equal for plugins that behave alike, so that schedulers can share cached results."""
        self.pre_enqueue = at("preEnqueue")
        self.queue_sort = at("queueSort")[0]
        self.pre_filter = at("preFilter")
        self.filter = at("filter")
        self.post_filter = at("postFilter")
        self.pre_score = at("preScore")
        self.score = at("score")
        self.reserve = at("reserve")
        self.permit = at("permit")
        self.pre_bind = at("preBind")
        self.bind = at("bind")
        self.post_bind = at("postBind")
        # kube-scheduler's configuration has no points for these hooks, so enabling the plugin is enough.
        self.rearrange = having("rearrange")
        self.group_key = sorted(having("group_key"), key=lambda each: -each.group_priority)
        self.evicted_with = having("evicted_with")
        self.protects = having("protects")
        self.unprepared_filters = unprepared("preFilter")
        self.unprepared_scores = unprepared("preScore")
        self.known_scores: Mapping[str, PluginScores] = {}
        """In a short profile for replicas, the scores that every node gets for each of them."""
        self.takes_first_fit = not order["score"] and not any(each.ranks_or_filters for each in extenders)

    def close(self) -> None:
        for plugin in reversed(list(self.plugins.values())):
            try:
                plugin.close()
            except Exception:
                logger.exception("closing plugin %s", plugin.name)
