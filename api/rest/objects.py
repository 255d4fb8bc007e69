"""A cluster's Kubernetes objects: manifests in, rows out. A list leaves out the manifests."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from django.conf import settings
from django.http import Http404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from api import changes, filters, queries
from api.rest import etags
from api.rest.base import ClusterResource, DocumentRequest, Strict, texts
from api.rest.bodies import read_bundle, read_patch, read_upload
from api.rest.schema import MANIFEST_BODY, PATCH_BODY
from scheduler_core.objects.meta import Ref
from scheduler_core.store import models
from tasks import clusters


def amounts() -> serializers.DictField:
    return serializers.DictField(
        child=serializers.IntegerField(), help_text="Millicores of cpu, whole units of the rest."
    )


class RowSerializer(serializers.ModelSerializer[Any]):
    labels = serializers.DictField(child=serializers.CharField())


class NodeSerializer(RowSerializer):
    allocatable = amounts()
    requested = amounts()

    class Meta:
        model = models.Node
        fields = ["name", "zone", "unschedulable", "allocatable", "requested", "labels", "revision"]


class PodSerializer(RowSerializer):
    requests = amounts()

    class Meta:
        model = models.Pod
        fields = [
            *("namespace", "name", "node", "state", "message", "cause", "nominated_node", "terminating"),
            *("priority", "requests", "owner", "labels", "revision"),
        ]


class PriorityClassSerializer(RowSerializer):
    class Meta:
        model = models.PriorityClass
        fields = ["name", "value", "global_default", "preemption_policy", "labels", "revision"]


class TopologyLinkSerializer(RowSerializer):
    class Meta:
        model = models.TopologyLink
        fields = ["name", "source", "target", "latency", "bandwidth", "labels", "revision"]


class ObjectSerializer(RowSerializer):
    class Meta:
        model = models.OtherObject
        fields = ["kind", "namespace", "name", "labels", "revision"]


@cache
def detailed(row: Any) -> type[RowSerializer]:
    """The row, its manifest and, in reply to a change, the warnings."""

    class Detail(row):  # type: ignore[misc]
        manifest = serializers.DictField()
        warnings = texts(required=False)

        class Meta(row.Meta):  # type: ignore[misc]
            fields = [*row.Meta.fields, "manifest", "warnings"]
            ref_name = f"{row.__name__.removesuffix('Serializer')}Detail"

    return Detail


class ObjectViewSet(ClusterResource):
    serializer_class: Any
    conditional = ("update", "partial_update", "destroy", "finish", "scale", "apply")

    @property
    def kind_id(self) -> str:
        return self.get_queryset().model.__name__

    @property
    def ref(self) -> Ref:
        namespace, name = self.kwargs.get("namespace"), self.kwargs["name"]
        return Ref(self.kind_id, f"{namespace}/{name}" if namespace else name)

    @property
    def seen(self) -> clusters.Seen | None:
        return etags.seen(self.request, self.cluster, [self.ref])

    def get_serializer_class(self) -> Any:
        return self.serializer_class if self.action == "list" else detailed(self.serializer_class)

    def paginate_queryset(self, queryset: Any) -> list[Any]:
        return list(self.completed(super().paginate_queryset(queryset.defer("document")) or []))

    def completed(self, page: Sequence[Any]) -> Sequence[Any]:
        """Adds what the rows' own table lacks."""
        return page

    def retrieve(self, request: Request, *args: Any, **address: Any) -> Response:
        """One object, with its manifest."""
        return self.shown(self.ref)

    @extend_schema(request=MANIFEST_BODY)
    def create(self, request: DocumentRequest, **address: str) -> Response:
        """Add one object from its manifest, in which apiVersion and kind may be left out."""
        ref, applied = changes.create(self.cluster, self.kind_id, request.data)
        return self.shown(ref, 201, warnings=applied.warnings)

    @extend_schema(request=MANIFEST_BODY)
    def update(self, request: DocumentRequest, **address: str) -> Response:
        """Replace the manifest."""
        return self.changed(changes.replace(self.cluster, self.ref, request.data, self.seen))

    @extend_schema(request=PATCH_BODY)
    def partial_update(self, request: DocumentRequest, **address: str) -> Response:
        """Change the manifest by a JSON merge patch (RFC 7386), or by a JSON Patch (RFC 6902)."""
        cluster, ref, seen = self.cluster, self.ref, self.seen
        if isinstance(patch := read_patch(request._request), list):
            return self.changed(changes.json_patch(cluster, ref, patch, seen))
        return self.changed(changes.patch(cluster, ref, patch, seen))

    def destroy(self, request: DocumentRequest, **address: str) -> Response:
        """Delete the object and its dependants."""
        changes.delete(self.cluster, self.ref, self.seen)
        return Response(status=204)

    def changed(self, applied: clusters.Applied) -> Response:
        return self.shown(self.ref, warnings=applied.warnings)

    def shown(self, ref: Ref, status: int = 200, **extra: Any) -> Response:
        (row,) = self.completed([queries.row_of(self.cluster, ref)])
        return Response(
            {**self.get_serializer(row).data, **extra},
            status,
            headers=etags.header(self.cluster, row.revision),
        )


class NodeViewSet(ObjectViewSet):
    """Nodes, each with what its pods request."""

    queryset = models.Node.objects.order_by("key")
    serializer_class = NodeSerializer
    filterset_class = filters.NodeFilterSet

    def completed(self, page: Sequence[Any]) -> Sequence[Any]:
        return queries.with_requested(self.cluster, page)


class FinishSerializer(Strict):
    succeeded = serializers.BooleanField(default=True)


class PodViewSet(ObjectViewSet):
    """Pods, with where each is placed or why it is not."""

    queryset = models.Pod.objects.order_by("key")
    serializer_class = PodSerializer
    filterset_class = filters.PodFilterSet

    @extend_schema(request=FinishSerializer)
    def finish(self, request: DocumentRequest, **address: str) -> Response:
        """End a pod's run, which frees its room."""
        return self.changed(
            changes.finish(
                self.cluster, self.ref, seen=self.seen, **self.checked(FinishSerializer, request.data)
            )
        )


class PriorityClassViewSet(ObjectViewSet):
    """Priority classes."""

    queryset = models.PriorityClass.objects.order_by("key")
    serializer_class = PriorityClassSerializer
    filterset_class = filters.ObjectFilterSet


class TopologyLinkViewSet(ObjectViewSet):
    """The network's links."""

    queryset = models.TopologyLink.objects.order_by("key")
    serializer_class = TopologyLinkSerializer
    filterset_class = filters.TopologyLinkFilterSet


class ScaleSerializer(Strict):
    replicas = serializers.IntegerField(min_value=0, help_text="For a Job, its parallelism.")


class ImportQuery(serializers.Serializer[Any]):
    prune = serializers.BooleanField(default=False, help_text="Also delete what the body lacks.")


class ImportSerializer(serializers.Serializer[Any]):
    revision = serializers.IntegerField()
    created, updated, deleted, skipped = (
        serializers.DictField(child=serializers.IntegerField(), help_text="How many, by kind.")
        for _ in range(4)
    )
    warnings = texts()


class OtherObjectViewSet(ObjectViewSet):
    """Objects of every kind that has no route of its own: workloads, volumes, budgets and the rest."""

    queryset = models.OtherObject.objects.order_by("kind", "key")
    serializer_class = ObjectSerializer
    filterset_class = filters.OtherObjectFilterSet
    parameters = {"apply": ImportQuery}

    @property
    def kind_id(self) -> str:
        """The API group may be left out where no other kind has the name."""
        given, kinds = self.kwargs["kind"], filters.other_kinds()
        exact = [kind for kind in kinds if kind.lower() == given.lower()]
        found = exact or [kind for kind in kinds if kind.partition(".")[0].lower() == given.lower()]
        if len(found) == 1:
            return found[0]
        if found:
            raise Http404(f"Several API groups have a {given}. Write one of {', '.join(found)}.")
        raise Http404(f"This route has no kind {given}. It has {', '.join(kinds)}.")

    @extend_schema(request=MANIFEST_BODY, responses=ImportSerializer)
    def apply(self, request: DocumentRequest, cluster: str) -> Response:
        """Import a manifest or a dump with objects of any kind, whole or not at all. It may be gzipped."""
        target = self.cluster
        bundle = read_bundle(
            request._request, read_upload(request._request, settings.MAX_UPLOAD_BYTES), target
        )
        seen = etags.seen(request, target, everything=True)
        applied = clusters.apply(target, bundle, prune=self.query["prune"], seen=seen)
        counts = changes.counted(applied.changes)
        return Response(
            {"revision": applied.revision, **counts, "skipped": bundle.skipped, "warnings": applied.warnings},
            headers=etags.header(target, applied.revision),
        )

    @extend_schema(request=ScaleSerializer)
    def scale(self, request: DocumentRequest, **address: str) -> Response:
        """Set a workload's number of pods."""
        return self.changed(
            changes.scale(
                self.cluster, self.ref, seen=self.seen, **self.checked(ScaleSerializer, request.data)
            )
        )
