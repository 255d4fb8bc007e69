"""The queue, and what the scheduler has done: attempts and their replays, events, preemptions, revisions."""

from typing import Any

from django.db.models import QuerySet
from django.http import Http404
from django_filters import CharFilter
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request
from rest_framework.response import Response

from api import allowance, filters, queries
from api.problems import invalid
from api.rest.base import ClusterResource, Strict, texts
from api.times import time_span
from scheduler_core.store.models import Attempt, Departure, Event, LogEntry, Preemption, QueueEntry
from tasks.clusters import require_sandbox
from tasks.replays import replay


class QueueEntrySerializer(serializers.ModelSerializer[QueueEntry]):
    position = serializers.IntegerField(source="place", help_text="From 1, within its queue.")
    rejected_by = texts(help_text="The plugins that rejected a node, or kept preemption from making room.")
    waiting_for = texts(source="awaited", help_text="The events that would bring it back.")

    class Meta:
        model = QueueEntry
        fields = [
            *("pod", "queue", "position", "priority", "attempts"),
            *("failed_at", "backoff_until", "rejected_by", "waiting_for", "message"),
        ]


class QueueViewSet(ClusterResource):
    """The pods that wait for a node, queue by queue, in order of priority and then arrival."""

    queryset = QueueEntry.objects.all()
    serializer_class = QueueEntrySerializer
    filterset_class = filters.QueueFilterSet

    def get_queryset(self) -> QuerySet[QueueEntry]:
        return queries.queue(self.cluster)

    def get_object(self) -> QueueEntry:
        pod = "{namespace}/{name}".format_map(self.kwargs)
        if entry := queries.queue_entry(self.cluster, pod):
            return entry
        raise Http404(f"Pod {pod} is not in the queue.")


class HistoryViewSet(mixins.DestroyModelMixin, ClusterResource):
    lookup_field = "id"

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        if request.method not in SAFE_METHODS:
            require_sandbox(self.cluster)


class AttemptSerializer(serializers.ModelSerializer[Attempt]):
    time = serializers.DateTimeField(source="created_at")

    class Meta:
        model = Attempt
        exclude = ["cluster", "uid", "created_at"]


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


class AttemptViewSet(HistoryViewSet):
    """The scheduler's decisions, newest first."""

    queryset = Attempt.objects.order_by("-id")
    serializer_class = AttemptSerializer
    filterset_class = filters.AttemptFilterSet

    @extend_schema(responses=ReplaySerializer)
    def replay(self, request: Request, cluster: str, id: int) -> Response:
        """Make a stored decision again, on the state that it saw. 410 if that is no longer kept."""
        attempt = self.get_object()
        allowance.charge(request.user, heavy=True)
        return Response(ReplaySerializer({"attempt": attempt, **replay(attempt)}).data)


class ReplacementSerializer(serializers.ModelSerializer[Departure]):
    victim = serializers.CharField(source="pod")

    class Meta:
        model = Departure
        fields = ["victim", "replacement", "guessed"]


class PreemptionListSerializer(serializers.ListSerializer[Any]):
    def to_representation(self, data: Any) -> Any:
        return super().to_representation(queries.with_departures(list(data)))


class PreemptionSerializer(serializers.ModelSerializer[Preemption]):
    time = serializers.DateTimeField(source="created_at")
    victims = texts(help_text="Each as namespace/name.")
    replacements = ReplacementSerializer(
        source="departures", many=True, help_text="For each victim that was seen to leave."
    )

    class Meta:
        model = Preemption
        list_serializer_class = PreemptionListSerializer
        fields = [
            "id",
            "time",
            "preemptor",
            "priority",
            "node",
            "victims",
            "replacements",
            "report",
            "revision",
        ]


class PreemptionViewSet(HistoryViewSet):
    """Preemptions, newest first. They outlive their pods."""

    queryset = Preemption.objects.order_by("-id")
    serializer_class = PreemptionSerializer
    filterset_class = filters.PreemptionFilterSet

    def get_object(self) -> Any:
        return queries.with_departures([super().get_object()])[0]


class EventSerializer(Strict, serializers.ModelSerializer[Event]):
    time = serializers.DateTimeField(source="created_at", read_only=True)

    class Meta:
        model = Event
        fields = ["id", "time", "pod", "type", "reason", "message", "count"]
        read_only_fields = ["count"]
        extra_kwargs = {
            "type": {"default": Event.Type.NORMAL},
            "reason": {"max_length": 128},
            "message": {"max_length": 4096},
        }


class EventViewSet(mixins.CreateModelMixin, mixins.UpdateModelMixin, HistoryViewSet):
    """Pods' events, newest first. Add your own to leave a note in a pod's history."""

    queryset = Event.objects.order_by("-id")
    serializer_class = EventSerializer
    filterset_class = filters.EventFilterSet

    def perform_create(self, serializer: Any) -> None:
        serializer.save(cluster=self.cluster, uid=self._uid_of(serializer.validated_data["pod"]))

    def perform_update(self, serializer: Any) -> None:
        if serializer.validated_data.get("pod") not in (None, serializer.instance.pod):
            raise invalid("pod", "an event cannot move to another pod")
        serializer.save()

    def _uid_of(self, key: str) -> str:
        if pod := self.cluster.pods.filter(key=key).first():
            return pod.uid
        raise invalid("pod", f"there is no pod {key}; write namespace/name")


class RevisionSerializer(serializers.ModelSerializer[LogEntry]):
    time = serializers.DateTimeField(source="created_at")
    changes = serializers.IntegerField(source="size", help_text="How many changes to objects it holds.")

    class Meta:
        model = LogEntry
        fields = ["revision", "time", "author", "changes"]


class RevisionFilterSet(filters.HistoryFilterSet):
    at = CharFilter(
        method="as_at", help_text="Up to the end of this second, minute or day, as it is written."
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # At the very time of a revision, the cluster is at that revision.
        self.filters["until"].lookup_expr = "lte"

    def as_at(self, rows: QuerySet[LogEntry], name: str, text: str) -> QuerySet[LogEntry]:
        try:
            return rows.filter(created_at__lte=time_span(text).last)
        except ValueError as error:
            raise invalid(name, str(error)) from None


class RevisionViewSet(ClusterResource):
    """The revisions that are kept, newest first. With `at`, the first is the cluster at that time."""

    queryset = LogEntry.objects.defer("payload").order_by("-revision")
    serializer_class = RevisionSerializer
    filterset_class = RevisionFilterSet
