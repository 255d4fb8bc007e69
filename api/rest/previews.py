"""Dry runs of imports and restores, and applying what they showed."""

from typing import Any

from django.conf import settings
from django.http import Http404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from api.rest.base import ClusterResource, Strict, texts
from api.rest.bodies import read_bundle, read_upload
from api.rest.listing import PageQuery
from api.rest.schema import MANIFEST_BODY
from scheduler_core.store.models import Preview
from tasks import clusters
from tasks.previews import staging
from tasks.previews.planning import GROUPS, IMPORT_MODES


def _by_kind(description: str, **options: Any) -> serializers.DictField:
    return serializers.DictField(
        child=serializers.IntegerField(), help_text=f"{description} How many, by kind.", **options
    )


class PreviewSerializer(serializers.ModelSerializer[Preview]):
    mode = serializers.CharField(help_text=f"One of {', '.join(Preview.Mode.values)}.")
    suggested_mode = serializers.CharField(help_text="The mode that suits the file.")
    skipped = _by_kind("What the file holds and Stowage does not read.")
    warnings = texts()

    class Meta:
        model = Preview
        fields = [
            *("id", "mode", "suggested_mode", "revision", "target_revision", "applied_revision"),
            *("undo_revision", "changes_config", "skipped", "warnings"),
        ]

    def get_fields(self) -> dict[str, Any]:
        groups = {group: _by_kind(text, source=f"counts.{group}") for group, text in GROUPS.items()}
        return super().get_fields() | groups


class ImportModeSerializer(Strict):
    mode = serializers.ChoiceField(IMPORT_MODES, default=None, help_text="By default, what suits the file.")


class RestoreSerializer(Strict):
    revision = serializers.IntegerField(help_text="The revision to go back to.")


class PreviewedObjectQuery(PageQuery):
    group = serializers.ChoiceField(list(GROUPS), default="")
    kind = serializers.CharField(default="")


class PreviewedObjectSerializer(serializers.Serializer[Any]):
    group = serializers.ChoiceField(list(GROUPS))
    kind = serializers.CharField()
    key = serializers.CharField(help_text="namespace/name, or the name alone outside namespaces.")


class PreviewedObjectPageSerializer(serializers.Serializer[Any]):
    count = serializers.IntegerField()
    next = serializers.URLField(allow_null=True)
    results = PreviewedObjectSerializer(many=True)


class PreviewViewSet(ClusterResource):
    """What an import or a restore would do. One that is not applied is kept for an hour."""

    queryset = Preview.objects.all()
    serializer_class = PreviewSerializer
    filter_backends = []
    parameters = {"upload": ImportModeSerializer, "names": PreviewedObjectQuery}

    def get_object(self) -> Preview:
        if preview := staging.find(self.cluster, self.kwargs["id"]):
            return preview
        raise Http404(
            f"There is no preview {self.kwargs['id']}. One that is not applied is kept for an hour."
        )

    @extend_schema(request=MANIFEST_BODY, responses={201: PreviewSerializer})
    def upload(self, request: Request, cluster: str) -> Response:
        """A dry run of an import. The body is the file, which may be gzipped. The cluster does not change."""
        clusters.require_sandbox(self.cluster)
        raw = request._request
        bundle = read_bundle(raw, read_upload(raw, settings.MAX_UPLOAD_BYTES), self.cluster)
        return self._reply(staging.preview_import(self.cluster, bundle, self.query["mode"]), 201)

    @extend_schema(request=RestoreSerializer, responses={201: PreviewSerializer})
    def restore(self, request: Request, cluster: str) -> Response:
        """A dry run of going back to an earlier revision. 410 if that is no longer kept."""
        revision = self.checked(RestoreSerializer, request.data)["revision"]
        return self._reply(staging.preview_restore(self.cluster, revision), 201)

    @extend_schema(request=ImportModeSerializer, responses={201: PreviewSerializer})
    def again(self, request: Request, **address: Any) -> Response:
        """A new preview of the same file or revision, on the cluster as it is now. The mode may change."""
        mode = self.checked(ImportModeSerializer, request.data)["mode"]
        return self._reply(staging.preview_again(self.get_object(), mode), 201)

    @extend_schema(request=None)
    def apply(self, request: Request, **address: Any) -> Response:
        """Do what the preview showed, as one revision. 409 if the plan is no longer the same."""
        return self._reply(staging.apply(self.get_object()), 200)

    @extend_schema(responses=PreviewedObjectPageSerializer)
    def names(self, request: Request, **address: Any) -> Response:
        """The objects that a preview counts."""
        names = staging.names_in(self.get_object(), self.query["group"], self.query["kind"])
        page = self.paginate_queryset(names) or []
        return self.get_paginated_response([{"group": g, "kind": kind, "key": key} for g, kind, key in page])

    def _reply(self, preview: Preview, status: int) -> Response:
        return Response(PreviewSerializer(preview).data, status=status)
