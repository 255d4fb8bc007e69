"""The proven fixes on a pending pod's page."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from api import allowance, questions
from scheduler_core.objects.errors import InputError
from scheduler_core.objects.pod import Pod
from web.dashboard.base import ClusterView


class PodFixesView(ClusterView):
    """Part of a pending pod's page. It is fetched afterwards, as the search may take a while."""

    def get(self, request: HttpRequest) -> HttpResponse:
        return render(request, "web/questions/pod_fixes.html", self._context())

    def _context(self) -> dict[str, object]:
        try:
            snapshot = allowance.snapshot_at(self.request.user, self.cluster, heavy=True)
            pod = snapshot.state.get(Pod, self.kwargs["key"])
            if pod is None or not pod.pending:
                return {"obstacle": "It is no longer pending."}
            return {"fixes": questions.fixes_for(self.cluster, snapshot, pod)}
        except (InputError, allowance.TooManyError) as error:
            return {"obstacle": str(error)}
