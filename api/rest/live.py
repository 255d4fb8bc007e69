"""A real cluster: its connection, the self-check and the audit log."""

from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from api import filters, live
from api.rest.base import ClusterResource, Strict, texts
from scheduler_core.store.models import Check, Connection, Write


class PauseSerializer(Strict):
    paused = serializers.BooleanField()


class SelfCheckSerializer(serializers.Serializer[Any]):
    verdicts = serializers.DictField(child=serializers.IntegerField(), help_text="How many of each.")
    rate = serializers.FloatField(allow_null=True, help_text="Agreed, of agreed and disagreed.")
    config_known = serializers.BooleanField()
    note = serializers.CharField()


class ConnectionSerializer(serializers.ModelSerializer[Connection]):
    scheduler_names = texts(source="cluster.scheduler_names")
    leader = serializers.CharField(source="holder")
    connected = serializers.BooleanField()
    age_seconds = serializers.FloatField(allow_null=True)
    stale = serializers.BooleanField()
    warnings = texts()
    self_check = serializers.SerializerMethodField()

    class Meta:
        model = Connection
        fields = [
            *("server", "connected", "leader", "epoch", "synced_at", "age_seconds", "stale", "warnings"),
            *("error", "scheduler_names", "paused", "dry_run", "evictions_per_minute", "self_check"),
        ]

    @extend_schema_field(SelfCheckSerializer)
    def get_self_check(self, connection: Connection) -> dict[str, Any]:
        return live.self_check(connection.cluster)


class ConnectionView(ClusterResource):
    serializer_class = ConnectionSerializer

    def retrieve(self, request: Request, cluster: str) -> Response:
        """How well the real cluster is followed, and how often Stowage agrees with its scheduler."""
        return Response(ConnectionSerializer(live.connection_of(self.cluster)).data)

    @extend_schema(request=PauseSerializer)
    def partial_update(self, request: Request, cluster: str) -> Response:
        """Pause or resume all writes to a managed cluster."""
        paused = self.checked(PauseSerializer, request.data)["paused"]
        live.set_paused(self.cluster, paused, str(request.user.username))
        return self.retrieve(request, cluster)


class CheckSerializer(serializers.ModelSerializer[Check]):
    time = serializers.DateTimeField(source="created_at")

    class Meta:
        model = Check
        fields = ["id", "time", "pod", "action", "node", "message", "verdict", "reason", "ours", "revision"]


class CheckViewSet(ClusterResource):
    """The decisions of the cluster's own scheduler, each with Stowage's verdict. Newest first."""

    queryset = Check.objects.order_by("-id")
    serializer_class = CheckSerializer
    filterset_class = filters.CheckFilterSet


class WriteSerializer(serializers.ModelSerializer[Write]):
    time = serializers.DateTimeField(source="at")

    class Meta:
        model = Write
        exclude = ["cluster", "at"]


class WriteViewSet(ClusterResource):
    """The audit log: every write to the real cluster, sent or pending. Newest first."""

    queryset = Write.objects.order_by("-id")
    serializer_class = WriteSerializer
    filterset_class = filters.WriteFilterSet
