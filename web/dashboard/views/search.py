"""The search box: its suggestions while one types, and its page of results."""

from typing import Any, NamedTuple

from django.core.paginator import Page

from api import queries
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.store import warm
from web.dashboard import search
from web.dashboard.views.base import ClusterPage, Context

_ROWS = 20
_SUGGESTIONS = 4


class Matches(NamedTuple):
    kind: str
    """Also the name of its page number in the address."""
    title: str
    page: Page[Any]


class SearchPage(ClusterPage):
    """It looks in every namespace, whatever the namespace filter is."""

    template = "web/pages/search.html"
    title = "Search"

    def context(self) -> Context:
        text, size = self.asked("q"), _ROWS
        if self.is_fragment:
            self.template, size = "web/parts/matches.html", _SUGGESTIONS
        if not text:
            return {}
        cluster = self.cluster
        found = {
            "namespaces": ("Namespaces", search.namespaces(cluster, text)),
            "workloads": ("Workloads", search.workloads(warm.catalog(cluster), text)),
            "nodes": ("Nodes", search.rows(cluster, Node.kind_id, text)),
            "pods": ("Pods", search.rows(cluster, Pod.kind_id, text)),
            "claims": ("ResourceClaims", search.rows(cluster, ResourceClaim.kind_id, text)),
            "gone": ("Pods that are gone", queries.gone_pods(cluster, *search.parts_for(Pod.kind_id, text))),
        }
        pages = {kind: self.paged(rows, kind, size) for kind, (_, rows) in found.items()}
        queries.with_preemptions(cluster, pages["gone"])
        matches = [Matches(kind, found[kind][0], page) for kind, page in pages.items() if page]
        return {"searched": text, "matches": matches}
