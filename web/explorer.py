"""/graphql/: the endpoint, and for a browser a page to explore it."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from rest_framework import serializers
from rest_framework.request import Request

from api.graphql.endpoint import GraphQLView
from scheduler_core.store.models import Cluster


class ExplorerQuery(serializers.Serializer[Any]):
    cluster = serializers.CharField(default="", allow_blank=True)


class Explorer(GraphQLView):
    parameters = {"page": ExplorerQuery}

    def page(self, request: Request) -> HttpResponse:
        names = Cluster.objects.values_list("name", flat=True)
        context = {"cluster_names": names, "chosen": self.query["cluster"]}
        return render(request._request, "web/explorer.html", context)


graphql = Explorer.as_view({"get": "page", "post": "ask"})
