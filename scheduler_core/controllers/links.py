"""Checks the ends of the links in an input against the cluster that the input makes.

Only a new end is refused. A link that loses its node later is left out of the graph until the node is back.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache

from msgspec.structs import replace

from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.manifests.schema import nearest
from scheduler_core.manifests.source import printable
from scheduler_core.objects.errors import Problem
from scheduler_core.objects.links import UNTYPED_ENDS, LinkEnd, TopologyLink
from scheduler_core.objects.meta import with_annotation
from scheduler_core.objects.node import Node


def with_typed_ends(txn: CatalogTransaction, link: TopologyLink) -> TopologyLink:
    """A table's bare name is the node of that name if there is one, or was when the link was stored."""
    untyped = link.metadata.annotations.get(UNTYPED_ENDS)
    if untyped is None:
        return link
    known = (txn.get(TopologyLink, link.key) or TopologyLink()).spec.ends
    ends = list(link.spec.ends)
    for index, end in enumerate(ends):
        node = LinkEnd(node=end.switch.lower())
        if end.switch and str(index) in untyped and (txn.get(Node, node.node) or node in known):
            ends[index] = node
    return with_annotation(replace(link, spec=replace(link.spec, ends=tuple(ends))), UNTYPED_ENDS, None)


def check_ends(txn: CatalogTransaction, given: Sequence[tuple[TopologyLink, str]]) -> None:
    """`given` has each link as it was read, with its file. The transaction holds them all by now."""
    if not given:
        return
    nodes = {node.name: node for node in txn.all(Node)}
    uses = Counter(end for link in txn.all(TopologyLink) for end in link.spec.ends)
    values = cache(lambda key: {node.metadata.labels.get(key, "") for node in nodes.values()})
    for read, source in given:
        link, old = txn.get(TopologyLink, read.key) or read, txn.base.get(TopologyLink, read.key)
        if link.spec.ends[0] == link.spec.ends[1]:
            txn.findings.refuse(Problem("the two ends are the same", source, str(link.ref), "spec.ends"))
        for index, end in enumerate(link.spec.ends):
            untyped = str(index) in read.metadata.annotations.get(UNTYPED_ENDS, "")
            dead_end = bool(end.switch) and uses[end] == 1
            fault = _missing(end, nodes, values) or (_dead_end(end, nodes, untyped) if dead_end else None)
            if fault is None:
                continue
            problem = Problem(fault, source, str(link.ref), f"spec.ends[{index}]")
            if read.metadata.uid or (old and end in old.spec.ends) or (dead_end and not untyped):
                txn.findings.warn(str(problem), "dead end" if dead_end else "dangling link")
            else:
                txn.findings.refuse(problem)


def _missing(end: LinkEnd, nodes: dict[str, Node], values: Callable[[str], set[str]]) -> str | None:
    if end.node and end.node not in nodes:
        return f"the cluster has no node {end.node}{_hint(end.node, nodes)}"
    if end.label and end.value not in values(end.label):
        return f"no node has the label {end.label}={end.value}{_hint(end.value, values(end.label))}"
    return None


def _dead_end(end: LinkEnd, nodes: dict[str, Node], untyped: bool) -> str:
    name = printable(end.switch)
    if untyped:
        hint = _hint(end.switch, nodes) or f"; write switch:{name} if it is a switch"
        return (
            f"`{name}` is not a node of the cluster, and no other link leads to a switch of that name{hint}"
        )
    return f"no other link leads to switch `{name}`, so this one leads nowhere"


def _hint(name: str, known: dict[str, Node] | set[str]) -> str:
    # Comparing with every name of a large cluster, for every link, would take minutes.
    meant = nearest(name, sorted(known), cutoff=0.8) if len(known) <= 200 else None
    return f"; did you mean {meant}?" if meant else ""
