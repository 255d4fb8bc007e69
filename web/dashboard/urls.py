"""The pages under /clusters/NAME/. Their route names are in the namespace `page`."""

from django.urls import include, path

from web.dashboard import (
    batch,
    live,
    node_map,
    nodes,
    overview,
    placements,
    pods,
    preemptions,
    queues,
    setup,
    tokens,
    topology,
    whatif,
)

app_name = "page"
urlpatterns = [
    path("", overview.OverviewPage.as_view(), name="overview"),
    path("placements/", placements.PlacementsPage.as_view(), name="placements"),
    path("map.json", node_map.MapDataView.as_view(), name="map-data"),
    path("nodes/<path:name>/", nodes.NodePage.as_view(), name="node"),
    path("pods/<path:key>/", pods.PodPage.as_view(), name="pod"),
    path("queues/", queues.QueuesPage.as_view(), name="queues"),
    path("preemptions/", preemptions.PreemptionsPage.as_view(), name="preemptions"),
    path("preemptions/<int:number>/", preemptions.PreemptionsPage.as_view(), name="preemption"),
    path("batch/", batch.BatchPage.as_view(), name="batch"),
    path("live/", live.LivePage.as_view(), name="live"),
    path("topology/", topology.TopologyPage.as_view(), name="topology"),
    path("what-if/", whatif.WhatIf.as_view(), name="what-if"),
    path("what-if/<code>/", whatif.WhatIfResult.as_view(), name="what-if-result"),
    path("", include("web.dashboard.questions.urls")),
    path("setup/", setup.ImportPage.as_view(), name="setup"),
    path("setup/config/", setup.ConfigPage.as_view(), name="config"),
    path("setup/priority-classes/", setup.PriorityClassesPage.as_view(), name="priority-classes"),
    path("setup/links/", setup.LinksPage.as_view(), name="links"),
    path("setup/tokens/", tokens.TokensPage.as_view(), name="tokens"),
]
