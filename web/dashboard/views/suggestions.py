"""What web/suggestions.js offers in a field as one types."""

from django.http import Http404, HttpRequest, JsonResponse

from web.dashboard.forms.suggestions import SOURCES, suggest
from web.dashboard.views.base import ClusterView


class SuggestionsView(ClusterView):
    def get(self, request: HttpRequest) -> JsonResponse:
        if (source := self.asked("list")) not in SOURCES:
            raise Http404(f"The lists of suggestions are {', '.join(SOURCES)}.")
        found = suggest(self.cluster, source, request.GET.get("q", "").lstrip(), self.namespace)
        return JsonResponse(found._asdict())
