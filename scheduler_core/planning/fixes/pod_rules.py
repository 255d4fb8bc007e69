"""Edits to the rules that relate a pod to other pods: spread, affinity, network needs and host ports."""

import json
from collections.abc import Iterator
from functools import partial

from scheduler_core.framework.plugin import Plugin
from scheduler_core.objects.network_annotations import NETWORK_AFFINITY, network_rules
from scheduler_core.objects.selectors import Selector
from scheduler_core.planning.fixes.model import Edit, EditKind, Edits
from scheduler_core.planning.fixes.node_rules import REQUIRED
from scheduler_core.planning.obstacles import FilterFailures
from scheduler_core.planning.question import Manifest
from scheduler_core.plugins.spread_rules import HARD, SOFT, Spread
from scheduler_core.state.index_entries import ConflictsWith

_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_FULL_WEIGHT = 100


def looser_spread(obstacles: FilterFailures, plugin: Plugin, row: int) -> Iterator[Edits]:
    pod = obstacles.cycle.pod
    if not pod.spec.topology_spread_constraints:
        return
    least, broken = [], []
    spreads: list[Spread] = obstacles.cycle.notes[plugin.name]
    for spread in spreads:
        key, domain = spread.constraint.topology_key, spread.domains.of_node[row]
        count = int(spread.per_domain[domain]) + spread.selector.matches(pod.metadata.labels)
        skew = count - spread.minimum(spread.per_domain)
        if not domain or skew > spread.constraint.max_skew:
            broken.append(key)
            least.append(_raised_skew(key, skew) if domain else _softened(key))
    if least:
        yield tuple(least)
    # Which nodes count depends on the other edits, so a raised maxSkew can fall short.
    yield tuple(map(_softened, broken or [each.constraint.topology_key for each in spreads]))


def preferred_affinity(obstacles: FilterFailures, plugin: Plugin, row: int) -> Iterator[Edits]:
    """Offers every term; the search then keeps only those that are needed."""
    affinity = obstacles.cycle.pod.spec.affinity
    sides = (
        ("podAffinity", "affinity to", affinity.pod_affinity),
        ("podAntiAffinity", "anti-affinity to", affinity.pod_anti_affinity),
    )
    edits = tuple(
        Edit(
            EditKind.AFFINITY,
            f"only prefer the {words} {Selector.of(term.label_selector)} by {term.topology_key}",
            partial(_prefer, field, index, len(side.required)),
        )
        for field, words, side in sides
        for index, term in enumerate(side.required)
    )
    if edits:
        yield edits


def preferred_nearness(obstacles: FilterFailures, plugin: Plugin, row: int) -> Iterator[Edits]:
    rules = network_rules(obstacles.cycle.pod.metadata.annotations.get(NETWORK_AFFINITY, ""))
    edits = tuple(
        Edit(
            EditKind.NETWORK,
            f"give up {field} {limit} to {Selector.of(rule.label_selector)} and only prefer nearness",
            partial(_drop_network_limit, index, field),
        )
        for index, rule in enumerate(rules)
        for field, limit in (("maxLatency", rule.max_latency), ("minBandwidth", rule.min_bandwidth))
        if limit is not None
    )
    if edits:
        yield edits


def no_host_port(obstacles: FilterFailures, plugin: Plugin, row: int) -> Iterator[Edits]:
    shape = obstacles.cycle.info.shape
    taken = {each.port for each in shape.host_ports if obstacles.nodes.count(ConflictsWith((each,)))[row]}
    if not shape.spec.host_network:
        yield tuple(
            Edit(EditKind.PORT, f"give up host port {port}", partial(_drop_port, port), drastic=True)
            for port in sorted(taken)
        )


def _raised_skew(key: str, skew: int) -> Edit:
    return Edit(
        EditKind.SPREAD,
        f"raise maxSkew over {key} to {skew}",
        lambda manifest: _constraint(manifest, key, HARD).update(maxSkew=skew),
    )


def _softened(key: str) -> Edit:
    def rewrite(manifest: Manifest) -> None:
        hard = _constraint(manifest, key, HARD)
        if hard and _constraint(manifest, key, SOFT):
            manifest["spec"]["topologySpreadConstraints"].remove(hard)
        else:
            hard.pop("minDomains", None)
            hard["whenUnsatisfiable"] = SOFT

    return Edit(EditKind.SPREAD, f"make the spread over {key} {SOFT}", rewrite)


def _constraint(manifest: Manifest, key: str, action: str) -> Manifest:
    constraints: list[Manifest] = manifest["spec"]["topologySpreadConstraints"]
    return next(
        (each for each in constraints if (each["topologyKey"], each["whenUnsatisfiable"]) == (key, action)),
        {},
    )


def _prefer(field: str, index: int, terms: int, manifest: Manifest) -> None:
    side = manifest["spec"]["affinity"][field]
    # Counted from the end, the index holds after earlier terms have gone.
    term = side[REQUIRED].pop(index - terms)
    side.setdefault(_PREFERRED, []).append({"weight": _FULL_WEIGHT, "podAffinityTerm": term})
    if not side[REQUIRED]:
        del side[REQUIRED]


def _drop_network_limit(index: int, field: str, manifest: Manifest) -> None:
    annotations = manifest["metadata"]["annotations"]
    rules = json.loads(annotations[NETWORK_AFFINITY])
    del rules[index][field]
    rules[index]["weight"] = rules[index].get("weight") or _FULL_WEIGHT
    annotations[NETWORK_AFFINITY] = json.dumps(rules)


def _drop_port(number: int, manifest: Manifest) -> None:
    spec = manifest["spec"]
    for container in (*spec["containers"], *spec.get("initContainers", ())):
        for port in container.get("ports", ()):
            if port.get("hostPort") == number:
                del port["hostPort"]
