"""The sidebar: each heading, then its pages as route name and label."""

from scheduler_core.planning import registry

LIVE_ONLY = {"live"}
"""Routes that are listed only for a cluster that follows a real one."""

SIDEBAR_ROUTE = {"what-if": "quick-what-if", "node-plan": "capacity"}
"""For a question whose form is a tab of another page."""


def _questions() -> list[tuple[str, str]]:
    """Each question in the registry, the most used first."""
    titles: dict[str, str] = {}
    for name in ("what-if", "drain", "capacity", "outages", "rebalance", *registry.names()):
        titles.setdefault(SIDEBAR_ROUTE.get(name, name), registry.get(name).title)
    return list(titles.items())


SECTIONS = {
    "Cluster": [
        ("overview", "Overview"),
        ("placements", "Placements"),
        ("queues", "Queues"),
        ("preemptions", "Preemptions"),
        ("topology", "Topology"),
        ("batch", "Gangs and GPUs"),
    ],
    "Ask": [
        *_questions(),
        ("analyses", "Results"),
        ("history", "History"),
    ],
    "Manage": [
        ("live", "Live"),
        ("setup", "Set-up"),
    ],
}

ABOUT_THE_CLUSTER = {*dict(SECTIONS["Cluster"]), "node", "pod", "preemption", "search"}
"""Routes that would describe an empty cluster, if a live one has not been read yet."""
