"""The view that every page of a cluster is built on."""

from collections.abc import Iterable
from typing import Any

from django import forms
from django.contrib import messages
from django.core.paginator import Page, Paginator
from django.db.models import Q
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.shortcuts import render
from django.urls import reverse
from django.views import View

from api import allowance, queries
from api.permissions import Action, allows, require
from api.problems import ConflictError
from scheduler_core.objects.caching import cached_property
from scheduler_core.objects.cluster_version import ClusterVersion
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.planning.question import Json
from scheduler_core.store import warm
from scheduler_core.store.models import Cluster
from scheduler_core.store.versions import stored_version
from tasks import clusters
from web.dashboard import search
from web.dashboard.forms.fields import cleaned
from web.dashboard.navigation import ABOUT_THE_CLUSTER, LIVE_ONLY, SECTIONS
from web.errors import error as error_page
from web.errors import wants_page

Context = dict[str, Any]

PAGE_SIZE = 50
_WARNINGS_SHOWN = 20


class ClusterView(View):
    """Checks the caller's role, and gives the cluster, and a snapshot of it on demand."""

    needs = Action.CHANGE
    """What a POST needs. A question that changes nothing needs only READ."""

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        require(request.user, Action.READ if request.method in ("GET", "HEAD") else self.needs)
        self.cluster = queries.cluster_named(kwargs["cluster"])
        try:
            return super().dispatch(request)
        except Cluster.DoesNotExist:
            raise Http404("The cluster was deleted meanwhile.") from None
        except allowance.TooManyError as refusal:
            return error_page(request, 429, str(refusal), refusal.headers)

    @cached_property
    def snapshot(self) -> warm.Snapshot:
        return warm.snapshot(self.cluster)

    @cached_property
    def version(self) -> ClusterVersion:
        return stored_version(self.cluster)

    @property
    def is_fragment(self) -> bool:
        """Whether htmx asks, which takes only a part of the reply."""
        return "HX-Request" in self.request.headers

    def asked(self, name: str, default: str = "") -> str:
        """A value from the address."""
        return self.request.GET.get(name, "").strip() or default

    @cached_property
    def namespace(self) -> str:
        """The namespace filter, or "" for all. It is `ns` in the address, or else the last one chosen."""
        session, key = self.request.session, f"namespace:{self.cluster.uid}"
        kept: str = session.get(key, "")
        if "ns" not in self.request.GET:
            return kept
        # A tab that only refreshes itself must not undo the choice made in another.
        if (chosen := self.asked("ns")) != kept and wants_page(self.request):
            session[key] = chosen
        return chosen

    def in_namespace(self, column: str) -> Q:
        """Applies the namespace filter to a column that holds namespace/name."""
        return Q((f"{column}__startswith", f"{self.namespace}/")) if self.namespace else Q()

    def posted(self, form: type[forms.Form]) -> Json:
        """The posted values, as the form cleans them. Raises InputError."""
        return cleaned(form(self.request.POST))

    def url(self, route: str, *args: object, **query: str) -> str:
        return reverse(f"page:{route}", args=[self.cluster.name, *args], query=query)


class ClusterPage(ClusterView):
    """A page gives `context`, and `act` if it has a form. Its template extends web/page.html."""

    template: str | list[str] = ""
    """With several, the first that exists."""
    title = ""
    section = ""
    """The sidebar's route to mark, if it is not the page's own."""
    script = ""
    """A static ES module that the page loads."""
    refresh_seconds = 0
    """How often the template's `live` block is fetched again."""
    by_namespace = False
    """Whether the page follows the namespace filter, and so offers it."""

    @property
    def route(self) -> str:
        match = self.request.resolver_match
        return (match and match.url_name) or ""

    @property
    def shows_the_present(self) -> bool:
        """Whether any change to the cluster can make the page out of date. A form or a result is not so."""
        return self.route in ABOUT_THE_CLUSTER

    def context(self) -> Context:
        return {}

    def act(self) -> HttpResponse:
        """Handles a POST. After an InputError the page is shown again, with `problems`."""
        return self.http_method_not_allowed(self.request)

    def get(self, request: HttpRequest) -> HttpResponse:
        return self.show()

    def post(self, request: HttpRequest) -> HttpResponse:
        try:
            if any("\0" in text for _, texts in request.POST.lists() for text in texts):
                raise InputError(Problem("the form holds a NUL character"))
            return self.act()
        except clusters.ReadOnlyError as error:
            response = self.show(problems=error.problems)
            response.status_code = 409
            return response
        except InputError as error:
            return self.show(problems=error.problems)
        except ConflictError as error:
            return self.show(problems=[Problem(str(error))])

    def show(self, **extra: Any) -> HttpResponse:
        if self.cluster.unread and self.shows_the_present:
            if self.is_fragment:
                return HttpResponse(status=204)
            self.refresh_seconds, self.script, self.by_namespace = 0, "", False
            self.title = self.title or next(reversed(self.kwargs.values()))
            return render(self.request, "web/pages/unread.html", self._frame() | extra)
        try:
            context = self.context()
            template = self.template
        except InputError as error:
            template, context = "web/pages/failed.html", {"failure": error}
        return render(self.request, template, self._frame() | context | extra)

    def done(self, message: str, warnings: Iterable[str] = (), to: str = "") -> HttpResponse:
        """Ends an action: the next page says what happened."""
        messages.success(self.request, message)
        warnings = list(warnings)
        for warning in warnings[:_WARNINGS_SHOWN]:
            messages.warning(self.request, warning)
        if len(warnings) > _WARNINGS_SHOWN:
            messages.warning(self.request, f"{len(warnings) - _WARNINGS_SHOWN} more warnings are not shown.")
        return HttpResponseRedirect(to or self.request.get_full_path())

    def paged(self, rows: Any, parameter: str = "page", size: int = PAGE_SIZE) -> Page[Any]:
        return Paginator(rows, size).get_page(self.asked(parameter))

    def _frame(self) -> Context:
        here = self.section or self.route
        kept = {"ns": self.namespace} if self.namespace else {}
        navigation = {
            heading: [
                (self.url(route, **(kept if route in ABOUT_THE_CLUSTER else {})), label, route == here)
                for route, label in pages
                if self.cluster.live or route not in LIVE_ONLY
            ]
            for heading, pages in SECTIONS.items()
        }
        return {
            "view": self,
            "cluster": self.cluster,
            "cluster_names": Cluster.objects.values_list("name", flat=True),
            "navigation": navigation,
            "namespaces": self._namespaces() if self.by_namespace and not self.is_fragment else [],
            "can_change": (can_change := allows(self.request.user, Action.CHANGE)),
            "can_edit_objects": can_change and not self.cluster.live,
            "form": self.request.POST,
        }

    def _namespaces(self) -> list[str]:
        """The filter's choices. The chosen one is shown even if it is gone, as it still filters."""
        return sorted({*search.namespaces(self.cluster), self.namespace} - {""})


class StatusView(ClusterView):
    """What an open page asks while it does not refresh: how the connection is, and if it is out of date."""

    def get(self, request: HttpRequest) -> HttpResponse:
        if self.asked("unread") and not self.cluster.unread:
            return HttpResponse(status=204, headers={"HX-Refresh": "true"})
        is_behind = self.asked("revision") not in ("", str(self.cluster.revision))
        return render(request, "web/parts/status.html", {"cluster": self.cluster, "is_behind": is_behind})
