"""Clusters and their scheduler configuration."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from api.changes import SOURCE
from api.filters import NameFilterSet
from api.problems import invalid
from api.rest import etags
from api.rest.base import ClusterResource, DocumentRequest, Resource, Strict, texts
from api.rest.bodies import mapping_in, read_body
from api.rest.schema import MANIFEST_BODY
from api.rest.versions import VersionField
from scheduler_core.manifests.files import as_utf8
from scheduler_core.store.models import Cluster
from scheduler_core.store.versions import stored_version
from tasks import clusters
from tasks.health import pod_counts


class NameSerializer(Strict):
    name = serializers.CharField(help_text="Lower-case letters, digits and hyphens.")


class ClusterChangeSerializer(NameSerializer):
    kubernetes_version = VersionField(help_text="The cluster's setting. An empty one removes it.")


class ForkSerializer(NameSerializer):
    revision = serializers.IntegerField(default=None, allow_null=True, help_text="An earlier one to copy.")


class ClusterSerializer(NameSerializer, serializers.ModelSerializer[Cluster]):
    seed = serializers.IntegerField(
        default=0, min_value=0, max_value=2**53, help_text="Breaks ties between nodes of equal score."
    )

    class Meta:
        model = Cluster
        fields = ["name", "kind", "revision", "seed", "created_at", "changed_at"]
        read_only_fields = ["revision", "created_at", "changed_at"]


class ClusterVersionField(VersionField):
    def get_attribute(self, instance: Cluster) -> str:
        return str(stored_version(instance).release)


class ClusterDetailSerializer(ClusterSerializer):
    kubernetes_version = ClusterVersionField(
        help_text="The version that it follows. Writing it makes it the cluster's setting, as version/ does."
    )
    nodes = serializers.IntegerField(source="nodes.count", read_only=True)
    pods = serializers.SerializerMethodField(help_text="How many are in each state.")

    class Meta(ClusterSerializer.Meta):
        fields = [*ClusterSerializer.Meta.fields, "kubernetes_version", "nodes", "pods"]

    def get_pods(self, cluster: Cluster) -> dict[str, int]:
        return pod_counts(cluster)


class ClusterViewSet(mixins.DestroyModelMixin, Resource):
    """Clusters. Deleting one deletes all that is in it."""

    queryset = Cluster.objects.order_by("name")
    filterset_class = NameFilterSet
    lookup_field = "name"
    lookup_url_kwarg = "cluster"
    conditional = ("update", "partial_update", "destroy")

    def get_serializer_class(self) -> type[ClusterSerializer]:
        return ClusterSerializer if self.action == "list" else ClusterDetailSerializer

    def retrieve(self, request: Request, *args: Any, **address: Any) -> Response:
        """One cluster, with counts of its nodes and pods."""
        return self._reply(self.get_object(), 200)

    def create(self, request: Request) -> Response:
        """Make an empty sandbox."""
        fields = self.checked(ClusterDetailSerializer, request.data)
        row = clusters.create(fields["name"], seed=fields["seed"])
        if version := fields.get("kubernetes_version"):
            clusters.set_version(row, version, {})
        return self._reply(row, 201)

    @extend_schema(request=ClusterChangeSerializer)
    def update(self, request: DocumentRequest, cluster: str) -> Response:
        """Rename a cluster, or set its version of Kubernetes."""
        row = self.get_object()
        fields = self.checked(ClusterDetailSerializer, {"name": row.name, "seed": row.seed, **request.data})
        if fields["seed"] != row.seed:
            raise invalid("seed", "is fixed when the cluster is made")
        seen, version, current = (
            etags.seen(request, row, everything=True),
            fields.get("kubernetes_version"),
            stored_version(row),
        )
        # A client that puts back what it read does not mean to set anything.
        if request.method == "PUT" and version == str(current.release):
            version = None
        if version is None or fields["name"] != row.name:
            clusters.rename(row, fields["name"], seen)
        if version is not None:
            clusters.set_version(row, version, current.setting.feature_gates, seen)
        return self._reply(row, 200)

    partial_update = update

    @extend_schema(request=ForkSerializer, responses={201: ClusterDetailSerializer})
    def fork(self, request: Request, cluster: str) -> Response:
        """Copy a cluster's objects and config into a new sandbox."""
        source = self.get_object()
        return self._reply(clusters.fork(source, **self.checked(ForkSerializer, request.data)), 201)

    def perform_destroy(self, instance: Cluster) -> None:
        clusters.delete(instance, etags.seen(self.request, instance, everything=True))

    def _reply(self, cluster: Cluster, status: int) -> Response:
        return Response(
            ClusterDetailSerializer(cluster).data, status, headers=etags.header(cluster, cluster.revision)
        )


class ConfigSerializer(serializers.Serializer[Any]):
    revision = serializers.IntegerField()
    config = serializers.DictField(allow_null=True, help_text="Null means kube-scheduler's default.")
    text = serializers.CharField(
        required=False,
        allow_blank=True,
        help_text="The config as it was typed, with its comments, if that is kept.",
    )
    warnings = texts()


class ConfigView(ClusterResource):
    serializer_class = ConfigSerializer
    conditional = ("update", "destroy")

    def retrieve(self, request: Request, cluster: str) -> Response:
        """The cluster's KubeSchedulerConfiguration."""
        with clusters.scheduler_for(self.cluster) as scheduler:
            return self._reply(scheduler.notes)

    @extend_schema(request=MANIFEST_BODY)
    def update(self, request: DocumentRequest, cluster: str) -> Response:
        """Replace it. A bad one is refused with the field named, and the running one stays."""
        target, body = self.cluster, read_body(request._request)
        if not (config := mapping_in(request._request, body)):
            raise invalid(
                "", "the body is empty; send a KubeSchedulerConfiguration, or DELETE for the default"
            )
        text = as_utf8(body, SOURCE).decode()
        # JSON from a program has no comments to keep, and reads better as YAML.
        text = "" if text.lstrip().startswith("{") else text
        applied = clusters.set_config(target, config, text=text, seen=etags.seen(request, target))
        return self._reply(applied.warnings)

    def destroy(self, request: Request, cluster: str) -> Response:
        """Go back to the default."""
        clusters.set_config(self.cluster, None, seen=etags.seen(request, self.cluster))
        return Response(status=204)

    def _reply(self, warnings: list[str]) -> Response:
        cluster = self.cluster
        return Response(
            {
                "revision": cluster.revision,
                "config": cluster.config,
                "text": cluster.config_text,
                "warnings": warnings,
            },
            headers=etags.header(cluster, cluster.config_revision),
        )
