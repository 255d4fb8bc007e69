"""Scheduler extenders: outside services that filter, rank, veto preemptions or bind."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from scheduler_core.framework.config import ExtenderConfig
from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.plugin import Cluster, PluginError, Refused, Rejection, Reservation
from scheduler_core.framework.profile import logger
from scheduler_core.framework.scoring import PluginScores
from scheduler_core.framework.verdicts import FilterResult, Verdicts
from scheduler_core.objects.kinds import to_manifest
from scheduler_core.objects.pod import Pod
from scheduler_core.state.arrays import Ints

Json = dict[str, Any]
Victims = tuple[list[Pod], int]
"""The pods to evict from a node, and how many of them violate a disruption budget."""

_SCORE_SCALE = 10
_MALFORMED = (AttributeError, KeyError, OverflowError, TypeError, ValueError)


class ExtenderAccess(Protocol):
    """The way to call extenders over the network, which the engine does not do itself."""

    def objection(self, config: ExtenderConfig) -> str | None:
        """Why this extender may not be used, if it may not."""

    def post(self, config: ExtenderConfig, verb: str, body: Json) -> Any:
        """The decoded reply. Raises PluginError for any failure."""


class Extender:
    """A client for one scheduler extender."""

    def __init__(self, config: ExtenderConfig, access: ExtenderAccess) -> None:
        self.config = config
        self.name = config.url_prefix
        self.ranks_or_filters = bool(config.filter_verb or config.prioritize_verb)
        self._access = access

    def concerns(self, pod: Pod) -> bool:
        managed = {each.name for each in self.config.managed_resources}
        return not managed or any(
            not managed.isdisjoint([*each.resources.requests, *each.resources.limits])
            for each in (*pod.spec.containers, *pod.spec.init_containers)
        )

    def filter(self, cycle: Cycle, rows: Ints) -> FilterResult:
        table = cycle.table
        reply = self._call(self.config.filter_verb, self._about_nodes(cycle, rows))
        if reply.get("error"):
            raise PluginError(str(reply["error"]))
        if self.config.node_cache_capable and reply.get("nodenames") is not None:
            survivors = reply["nodenames"]
        else:
            survivors = [
                each["metadata"]["name"] for each in _lower_keys(reply.get("nodes")).get("items") or ()
            ]
            cycle.bare_nodes = cycle.profile.release.has("ExtenderNodesScoreAsEmpty")
        asked = {table.names[row] for row in rows.tolist()}
        if unknown := set(survivors) - asked:
            raise PluginError(
                f'extender "{self.name}" claims a filtered node "{min(unknown)}" '
                "which is not in the input node list"
            )
        resolvable, unresolvable = (
            reply.get("failednodes") or {},
            reply.get("failedandunresolvablenodes") or {},
        )
        numbers: dict[Rejection, int] = {}
        codes = np.zeros(table.size, np.int64)
        for name in sorted(asked - set(survivors)):
            message = unresolvable.get(name, resolvable.get(name))
            # A node dropped with no message has no reason, and preemption does not try it.
            rejection = (
                Rejection((), unresolvable=True)
                if message is None
                else Rejection.of("Extender", str(message), unresolvable=name in unresolvable)
            )
            codes[table.row_of[name]] = numbers.setdefault(rejection, len(numbers) + 1)
        meanings = list(numbers)
        return FilterResult(self.name, codes, lambda code: meanings[code - 1])

    def prioritize(self, cycle: Cycle, rows: Ints) -> PluginScores:
        reply = self._access.post(self.config, self.config.prioritize_verb, self._about_nodes(cycle, rows))
        scores = np.zeros(cycle.table.size, np.int64)
        for entry in map(_lower_keys, reply or ()):
            if (row := cycle.table.row_of.get(entry.get("host", ""))) is not None:
                scores[row] += int(entry.get("score", 0))
        return PluginScores(self.name, self.config.weight * _SCORE_SCALE, scores[rows])

    def preempt(self, cycle: Cycle, candidates: Mapping[str, Victims]) -> dict[str, Victims]:
        brief = self.config.node_cache_capable
        listed = {
            node: {
                "Pods": [{"UID": pod.metadata.uid} if brief else to_manifest(pod) for pod in pods],
                "NumPDBViolations": violations,
            }
            for node, (pods, violations) in candidates.items()
        }
        body = {
            "NodeNameToVictims": None if brief else listed,
            "NodeNameToMetaVictims": listed if brief else None,
        }
        reply = self._call(self.config.preempt_verb, {"Pod": to_manifest(cycle.pod), **body})
        result = {}
        for node, entry in (reply.get("nodenametometavictims") or {}).items():
            by_uid = {info.pod.metadata.uid: info.pod for info in cycle.state.node_pods(node).pods}
            pods = [by_uid[_lower_keys(each)["uid"]] for each in _lower_keys(entry).get("pods") or ()]
            if pods:
                result[node] = pods, int(_lower_keys(entry).get("numpdbviolations") or 0)
        return result

    def bind(self, reservation: Reservation, cluster: Cluster) -> bool:
        """Whether this extender has bound the pod."""
        pod = cluster.get(Pod, reservation.pod) if self.config.bind_verb else None
        if pod is None or not self.concerns(pod):
            return False
        body = {
            "PodName": pod.name,
            "PodNamespace": pod.namespace,
            "PodUID": reservation.uid,
            "Node": reservation.node,
        }
        try:
            failure = self._call(self.config.bind_verb, body).get("error")
        except (PluginError, *_MALFORMED) as error:
            failure = self.as_plugin_error(error)
        if failure:
            raise Refused(str(failure), self.name, retriable=True)
        cluster.bind(pod)
        return True

    def as_plugin_error(self, error: Exception) -> PluginError:
        if isinstance(error, PluginError):
            return error
        return PluginError(f'extender "{self.name}" sent a reply that cannot be read: {error!r}')

    def raise_unless_ignorable(self, error: Exception) -> None:
        if not self.config.ignorable:
            raise self.as_plugin_error(error) from error
        logger.warning("skipping an ignorable extender: %s", self.as_plugin_error(error))

    def _call(self, verb: str, body: Json) -> Json:
        return _lower_keys(self._access.post(self.config, verb, body))

    def _about_nodes(self, cycle: Cycle, rows: Ints) -> Json:
        nodes = [cycle.table.node(row) for row in rows.tolist()]
        if self.config.node_cache_capable:
            return {"Pod": to_manifest(cycle.pod), "Nodes": None, "NodeNames": [node.name for node in nodes]}
        listing = {"metadata": {}, "items": [to_manifest(node) for node in nodes]}
        return {"Pod": to_manifest(cycle.pod), "Nodes": listing, "NodeNames": None}


def _lower_keys(reply: Any) -> Json:
    """Go reads JSON keys without regard to case, so extenders spell them either way."""
    return {key.lower(): value for key, value in (reply or {}).items()}


def _concerned(cycle: Cycle, verb: str) -> Sequence[Extender]:
    return [
        each for each in cycle.profile.extenders if getattr(each.config, verb) and each.concerns(cycle.pod)
    ]


def extender_filters(cycle: Cycle, verdicts: Verdicts) -> Verdicts:
    for extender in _concerned(cycle, "filter_verb") if cycle.profile.extenders else ():
        rows = np.flatnonzero(verdicts.passed())
        try:
            if len(rows):
                verdicts.add(extender.filter(cycle, rows))
        except (PluginError, *_MALFORMED) as error:
            extender.raise_unless_ignorable(error)
    return verdicts


def extender_scores(cycle: Cycle, rows: Ints) -> list[PluginScores]:
    results = []
    for extender in _concerned(cycle, "prioritize_verb"):
        try:
            results.append(extender.prioritize(cycle, rows))
        except (PluginError, *_MALFORMED) as error:
            logger.warning("scoring without an extender: %s", extender.as_plugin_error(error))
    return results


def vets_preemption(cycle: Cycle) -> bool:
    return bool(_concerned(cycle, "preempt_verb"))


def extender_preemptions(cycle: Cycle, candidates: Mapping[str, Victims]) -> Mapping[str, Victims]:
    for extender in _concerned(cycle, "preempt_verb"):
        try:
            candidates = extender.preempt(cycle, candidates) if candidates else candidates
        except (PluginError, *_MALFORMED) as error:
            extender.raise_unless_ignorable(error)
    return candidates
