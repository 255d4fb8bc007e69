"""The pages under /clusters/NAME/. Their route names are in the namespace `page`."""

from django.urls import path

from api.permissions import Action
from scheduler_core.planning import registry
from web.dashboard.views import (
    base,
    batch,
    fixes,
    history,
    imports,
    live,
    nodes,
    overview,
    placements,
    pods,
    preemptions,
    previews,
    questions,
    queues,
    results,
    search,
    setup,
    suggestions,
    topology,
    versions,
)

_QUESTION_PATHS = {"what-if": "scenarios/", "node-plan": "capacity/nodes/", "rebalance": "rebalancing/"}
"""Any other question's form is at its name."""

app_name = "page"
urlpatterns = [
    path("", overview.OverviewPage.as_view(), name="overview"),
    path("search/", search.SearchPage.as_view(), name="search"),
    path("status/", base.StatusView.as_view(), name="status"),
    path("suggestions/", suggestions.SuggestionsView.as_view(), name="suggestions"),
    path("placements/", placements.PlacementsPage.as_view(), name="placements"),
    path("map.json", placements.MapDataView.as_view(), name="map-data"),
    path("nodes/<path:name>/", nodes.NodePage.as_view(), name="node"),
    path("pods/<path:key>/", pods.PodPage.as_view(), name="pod"),
    path("queues/", queues.QueuesPage.as_view(), name="queues"),
    path("preemptions/", preemptions.PreemptionsPage.as_view(), name="preemptions"),
    path("preemptions/<int:number>/", preemptions.PreemptionsPage.as_view(), name="preemption"),
    path("batch/", batch.BatchPage.as_view(), name="batch"),
    path("live/", live.LivePage.as_view(), name="live"),
    path("topology/", topology.TopologyPage.as_view(), name="topology"),
    path("what-if/", questions.QuickWhatIfPage.as_view(), name="quick-what-if"),
    path("what-if/<code>/", results.ResultPage.as_view(needs=Action.CHANGE), name="shared-result"),
    *(
        path(_QUESTION_PATHS.get(name, f"{name}/"), questions.QuestionPage.as_view(name=name), name=name)
        for name in registry.names()
    ),
    path("capacity/saved/<name>/delete/", questions.ForgetHeadroomView.as_view(), name="forget-headroom"),
    path("results/", results.ResultListPage.as_view(), name="analyses"),
    path("results/<int:id>/", results.ResultPage.as_view(), name="analysis"),
    path("history/", history.HistoryPage.as_view(), name="history"),
    path("history/<int:revision>/map.json", history.PastMapDataView.as_view(), name="past-map-data"),
    path("fixes/<path:key>/", fixes.FixesView.as_view(), name="pod-fixes"),
    path("attempts/<int:id>/", pods.ReplayPage.as_view(), name="replay"),
    path("setup/", imports.ImportPage.as_view(), name="setup"),
    path("previews/<int:id>/", previews.PreviewPage.as_view(), name="preview"),
    path("setup/config/", setup.ConfigPage.as_view(), name="config"),
    path("setup/version/", versions.VersionPage.as_view(), name="version"),
    path("setup/priority-classes/", setup.PriorityClassesPage.as_view(), name="priority-classes"),
    path("setup/links/", setup.LinksPage.as_view(), name="links"),
    path("setup/tokens/", setup.TokensPage.as_view(), name="tokens"),
]
