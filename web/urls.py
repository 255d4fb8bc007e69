"""Every address that the site answers, but for the health checks in `web.middleware`."""

from django.urls import include, path
from django.views.generic import TemplateView
from drf_spectacular.views import SpectacularAPIView

from web import errors, explorer, metrics, signin
from web.dashboard.views import start

urlpatterns = [
    path("", start.home, name="home"),
    path("clusters/", start.new_cluster, name="new-cluster"),
    path("clusters/<cluster>/", include("web.dashboard.urls")),
    path("sign-in/", signin.sign_in, name="sign-in"),
    path("sign-in/<code>/", signin.follow_link, name="sign-in-link"),
    path("sign-out/", signin.sign_out, name="sign-out"),
    path("metrics", metrics.metrics, name="metrics"),
    path("api/v1/", include("api.rest.urls")),
    path("graphql/", explorer.graphql, name="graphql"),
    path("api/schema/", SpectacularAPIView.as_view(), name="schema"),
    path("api/docs/", TemplateView.as_view(template_name="web/api_docs.html"), name="api-docs"),
]

handler400 = errors.bad_request
handler403 = errors.forbidden
handler404 = errors.not_found
handler500 = errors.server_error
