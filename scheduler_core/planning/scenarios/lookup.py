"""Finding what a request names, or saying that it is not there."""

from itertools import islice
from typing import TypeVar

import numpy as np

from scheduler_core.manifests.schema import nearest
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.node import Node
from scheduler_core.objects.selectors import Selector
from scheduler_core.planning.question import refusal
from scheduler_core.planning.scenarios.model import Nodes
from scheduler_core.state import ClusterState

T = TypeVar("T", bound=KubeObject)

_MAX_COMPARED = 5000


def existing(state: ClusterState, kind: type[T], key: str, field: str) -> T:
    found = state.get(kind, key)
    if found is None:
        meant = nearest(key, (each.key for each in islice(state.catalog.all(kind), _MAX_COMPARED)))
        hint = f"; did you mean {meant}?" if meant else ""
        raise refusal(field, f"the cluster has no {kind.kind} {key[:320]}{hint}")
    return found


def chosen_nodes(state: ClusterState, choice: Nodes) -> list[Node]:
    if not choice.selector:
        field = "node" if choice.node else "nodes"
        return [existing(state, Node, name, field) for name in dict.fromkeys(choice.nodes or [choice.node])]
    selector = Selector.of_labels(choice.selector)
    rows = np.flatnonzero(state.nodes.selected(selector)).tolist()
    if not rows:
        raise refusal("selector", f"no node has the labels {selector}")
    return [state.nodes.node(row) for row in rows]
