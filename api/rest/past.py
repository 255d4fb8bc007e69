"""The revisions that can still be asked about, and stored decisions replayed."""

from typing import Any

from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from api import allowance
from api.filters import HistoryFilterSet
from api.rest.base import ClusterResource
from api.rest.history import AttemptSerializer
from api.rest.rows import texts
from scheduler_core.store.models import Attempt, LogEntry
from tasks.replays import replay


class RevisionSerializer(serializers.ModelSerializer[LogEntry]):
    time = serializers.DateTimeField(source="created_at")
    changes = serializers.IntegerField(source="size", help_text="How many changes to objects it holds.")

    class Meta:
        model = LogEntry
        fields = ["revision", "time", "author", "changes"]


class RevisionViewSet(mixins.ListModelMixin, ClusterResource):
    """The revisions that are kept, newest first. With `until`, the first is the cluster at that time."""

    queryset = LogEntry.objects.defer("payload").order_by("-revision")
    serializer_class = RevisionSerializer
    filterset_class = HistoryFilterSet


class ReplaySerializer(serializers.Serializer[Any]):
    attempt = AttemptSerializer(help_text="What was stored.")
    exact = serializers.BooleanField(help_text="Whether this is the very decision that was made.")
    caveats = texts(help_text="Why it may not be.")
    outcome = serializers.CharField()
    node = serializers.CharField()
    message = serializers.CharField()
    victims = texts()
    cause = serializers.CharField()
    nearest = serializers.JSONField(help_text="The nodes nearest to fitting, with all that fails on each.")
    summary = serializers.JSONField()
    preemption = serializers.JSONField(allow_null=True)
    nodes = serializers.JSONField(help_text="Each node's verdict and scores, as `explain` gives them.")


class ReplayView(ClusterResource):
    queryset = Attempt.objects.all()
    serializer_class = ReplaySerializer
    lookup_field = "id"

    def replay(self, request: Request, cluster: str, id: int) -> Response:
        """Make a stored decision again, on the state that it saw. 410 if that is no longer kept."""
        attempt = self.get_object()
        allowance.charge(request.user, heavy=True)
        return Response(ReplaySerializer({"attempt": attempt, **replay(attempt)}).data)
