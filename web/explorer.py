"""/graphql/: the endpoint, and for a browser a page to explore it."""

from django.http import HttpResponse
from django.shortcuts import render
from rest_framework.request import Request

from api.graphql.endpoint import GraphQLView
from scheduler_core.store.models import Cluster


class Explorer(GraphQLView):
    def page(self, request: Request) -> HttpResponse:
        names = Cluster.objects.values_list("name", flat=True)
        context = {"cluster_names": names, "chosen": request.query_params.get("cluster", "")}
        return render(request._request, "web/explorer.html", context)


graphql = Explorer.as_view({"get": "page", "post": "ask"})
