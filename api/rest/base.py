"""What all REST views share."""

from collections.abc import Collection, Mapping
from typing import Any

from django.db.models import QuerySet
from django.http import Http404
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.viewsets import ReadOnlyModelViewSet

from api.permissions import Action
from api.queries import cluster_named
from api.rest.bodies import read_mapping
from api.rest.listing import refuse_unknown
from scheduler_core.objects.caching import cached_property
from scheduler_core.store.models import Cluster


def texts(**options: Any) -> serializers.ListField:
    return serializers.ListField(child=serializers.CharField(), **options)


class Strict(serializers.Serializer[Any]):
    """Refuses a field that it does not have."""

    def to_internal_value(self, data: Any) -> Any:
        refuse_unknown(data, self.fields, "field")
        return super().to_internal_value(data)


class AtRevision(serializers.Serializer[Any]):
    revision = serializers.IntegerField(
        default=None, allow_null=True, help_text="Ask about the cluster as it was at this revision."
    )


class AcceptQuery(serializers.Serializer[Any]):
    """For a body that is plain manifests, and so has no place for `accept`."""

    accept = texts(default=list, help_text="Turn the unknowns that have this code or kind into warnings.")


class DocumentRequest(Request):
    @cached_property
    def data(self) -> dict[str, Any]:
        return read_mapping(self._request)


class Resource(ReadOnlyModelViewSet[Any]):
    # Only the actions that `urls.py` names for a route can be reached.
    needs: Action | None = None
    """In place of what the method implies."""
    parameters: Mapping[str, type[serializers.Serializer[Any]]] = {}
    """Each action's query parameters, which end up in `query`. A list's are its filters."""
    query: dict[str, Any]
    conditional: Collection[str] = ()
    """The actions that honour If-Match."""

    def initialize_request(self, request: Any, *args: Any, **kwargs: Any) -> Request:
        super().initialize_request(request, *args, **kwargs)  # Sets `action`.
        return DocumentRequest(request, authenticators=self.get_authenticators())

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        """The reply is JSON, whatever the client would prefer."""
        return super().perform_content_negotiation(request, force=True)

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        if self.action not in ("list", None):
            parameters = self.parameters.get(self.action, serializers.Serializer)
            given, fields = request.query_params, parameters().fields
            refuse_unknown(given, fields, "parameter")
            repeated = (name for name in given if isinstance(fields[name], serializers.ListField))
            self.query = self.checked(parameters, given.dict() | {n: given.getlist(n) for n in repeated})

    def checked(self, form: type[serializers.Serializer[Any]], data: Any) -> dict[str, Any]:
        serializer = form(data=data, context={"request": self.request})
        serializer.is_valid(raise_exception=True)
        return dict(serializer.validated_data)

    def get_object(self) -> Any:
        rows, value = self.get_queryset(), self.kwargs[self.lookup_url_kwarg or self.lookup_field]
        if row := rows.filter(**{self.lookup_field: value}).first():
            return row
        raise Http404(f"There is no {rows.model._meta.verbose_name} {value}.")


class ClusterResource(Resource):
    """Rows of the cluster that the address names."""

    @cached_property
    def cluster(self) -> Cluster:
        return cluster_named(self.kwargs["cluster"])

    def get_queryset(self) -> QuerySet[Any]:
        return super().get_queryset().filter(cluster=self.cluster)
