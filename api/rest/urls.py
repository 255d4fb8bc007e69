"""The routes under /api/v1/."""

from django.urls import URLPattern, include, path

from api.rest import (
    accounts,
    analyses,
    clusters,
    descriptions,
    history,
    inspected,
    live,
    objects,
    previews,
    questions,
    versions,
)
from api.rest.base import Resource

_COLLECTION = {"get": "list", "post": "create"}
_ITEM = {"get": "retrieve", "put": "update", "patch": "partial_update", "delete": "destroy"}
_RECORD = {"get": "retrieve", "delete": "destroy"}


def _route(address: str, view: type[Resource], name: str, **actions: str) -> URLPattern:
    return path(address, view.as_view({**actions}, basename=name), name=name)


_IN_CLUSTER = [
    _route("", clusters.ClusterViewSet, "cluster", **_ITEM),
    _route("fork/", clusters.ClusterViewSet, "cluster-copy", post="fork"),
    _route("config/", clusters.ConfigView, "config", put="update", **_RECORD),
    _route("version/", versions.VersionView, "version", put="update", **_RECORD),
    _route("what-if/", questions.WhatIfView, "what-if", post="ask"),
    _route("objects/", objects.OtherObjectViewSet, "objects", get="list", post="apply"),
    _route("objects/<kind>/<name>/", objects.OtherObjectViewSet, "object", **_ITEM),
    _route("objects/<kind>/<namespace>/<name>/", objects.OtherObjectViewSet, "namespaced-object", **_ITEM),
    _route("objects/<kind>/<namespace>/<name>/scale/", objects.OtherObjectViewSet, "workload", post="scale"),
    _route(
        "objects/<kind>/<namespace>/<name>/describe/",
        descriptions.DescribeWorkloadView,
        "workload-status",
        get="describe",
    ),
    _route("nodes/", objects.NodeViewSet, "nodes", **_COLLECTION),
    _route("nodes/<name>/", objects.NodeViewSet, "node", **_ITEM),
    _route("nodes/<name>/describe/", descriptions.DescribeNodeView, "node-status", get="describe"),
    _route("pods/", objects.PodViewSet, "pods", **_COLLECTION),
    _route("pods/<namespace>/<name>/", objects.PodViewSet, "pod", **_ITEM),
    _route("pods/<namespace>/<name>/describe/", questions.DescribeView, "pod-status", get="describe"),
    _route("pods/<namespace>/<name>/finish/", objects.PodViewSet, "pod-run", post="finish"),
    _route("priority-classes/", objects.PriorityClassViewSet, "priority-classes", **_COLLECTION),
    _route("priority-classes/<name>/", objects.PriorityClassViewSet, "priority-class", **_ITEM),
    _route("topology-links/", objects.TopologyLinkViewSet, "topology-links", **_COLLECTION),
    _route("topology-links/<name>/", objects.TopologyLinkViewSet, "topology-link", **_ITEM),
    _route("live/", live.ConnectionView, "live", get="retrieve", patch="partial_update"),
    _route("checks/", live.CheckViewSet, "checks", get="list"),
    _route("writes/", live.WriteViewSet, "writes", get="list"),
    _route("network/links/", inspected.NetworkLinksView, "network-links", get="page"),
    _route("network/path/", inspected.NetworkPathView, "network-path", get="retrieve"),
    _route("gangs/", inspected.GangsView, "gangs", get="page"),
    _route("fair-queues/", inspected.FairQueuesView, "fair-queues", get="page"),
    _route("quota-queues/", inspected.QuotaQueuesView, "quota-queues", get="page"),
    _route("unqueued-jobs/", inspected.UnqueuedJobsView, "unqueued-jobs", get="page"),
    _route("gpus/", inspected.GpusView, "gpus", get="retrieve"),
    _route("gpus/nodes/", inspected.GpuNodesView, "gpu-nodes", get="page"),
    _route("devices/", inspected.DevicesView, "devices", get="page"),
    _route("device-classes/", inspected.DeviceClassesView, "device-classes", get="page"),
    _route("device-models/", inspected.DeviceModelsView, "device-models", get="page"),
    _route("resource-claims/", inspected.ClaimsView, "resource-claims", get="page"),
    _route("queue/", history.QueueViewSet, "queue", get="list"),
    _route("queue/<namespace>/<name>/", history.QueueViewSet, "queue-entry", get="retrieve"),
    _route("attempts/", history.AttemptViewSet, "attempts", get="list"),
    _route("attempts/<int:id>/", history.AttemptViewSet, "attempt", **_RECORD),
    _route("attempts/<int:id>/replay/", history.AttemptViewSet, "attempt-decision", get="replay"),
    _route("revisions/", history.RevisionViewSet, "revisions", get="list"),
    _route("imports/", previews.PreviewViewSet, "imports", post="upload"),
    _route("restores/", previews.PreviewViewSet, "restores", post="restore"),
    _route("previews/<int:id>/", previews.PreviewViewSet, "preview", get="retrieve"),
    _route("previews/<int:id>/objects/", previews.PreviewViewSet, "preview-objects", get="names"),
    _route("previews/<int:id>/again/", previews.PreviewViewSet, "preview-copy", post="again"),
    _route("previews/<int:id>/apply/", previews.PreviewViewSet, "preview-plan", post="apply"),
    _route("analyses/", analyses.AnalysisViewSet, "analyses", get="list"),
    *(
        _route(f"analyses/{name}/", view, f"analysis-{name}", post="ask")
        for name, view in analyses.SUBMIT_VIEWS.items()
    ),
    _route("analyses/<int:id>/", analyses.AnalysisViewSet, "analysis", **_RECORD),
    _route("analyses/<int:id>/cancel/", analyses.CancelAnalysisView, "analysis-job", post="cancel"),
    _route("analyses/<int:id>/apply/", analyses.AnalysisViewSet, "analysis-plan", post="apply"),
    _route("headroom/", analyses.HeadroomViewSet, "saved-headrooms", get="list"),
    _route("headroom/<name>/", analyses.HeadroomViewSet, "saved-headroom", put="update", **_RECORD),
    _route("events/", history.EventViewSet, "events", **_COLLECTION),
    _route("events/<int:id>/", history.EventViewSet, "event", **_ITEM),
    _route("preemptions/", history.PreemptionViewSet, "preemptions", get="list"),
    _route("preemptions/<int:id>/", history.PreemptionViewSet, "preemption", **_RECORD),
]

urlpatterns = [
    _route("clusters/", clusters.ClusterViewSet, "clusters", **_COLLECTION),
    path("clusters/<cluster>/", include(_IN_CLUSTER)),
    _route("me/", accounts.MeView, "me", get="retrieve"),
    _route("users/", accounts.UserViewSet, "users", **_COLLECTION),
    _route("users/<username>/", accounts.UserViewSet, "user", **_ITEM),
    _route("tokens/", accounts.TokenViewSet, "tokens", **_COLLECTION),
    _route("tokens/<int:id>/", accounts.TokenViewSet, "token", **_RECORD),
]
