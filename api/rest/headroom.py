"""Saved headroom questions."""

from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from api.rest.analyses import read_question
from api.rest.base import ClusterResource
from api.rest.struct_schemas import schema_of
from scheduler_core.planning.capacity.question import QUESTION
from scheduler_core.store.models import SavedHeadroom
from tasks.analyses import headroom


class SavedHeadroomSerializer(serializers.ModelSerializer[SavedHeadroom]):
    class Meta:
        model = SavedHeadroom
        fields = ["name", "count", "exact", "ok", "bottleneck", "error", "revision", "measured_at", "request"]


class HeadroomViewSet(
    mixins.ListModelMixin, mixins.RetrieveModelMixin, mixins.DestroyModelMixin, ClusterResource
):
    """Capacity questions that are measured again after the cluster changes, and shown at /metrics."""

    queryset = SavedHeadroom.objects.order_by("name")
    serializer_class = SavedHeadroomSerializer
    lookup_field = "name"

    @extend_schema(
        request={"application/json": schema_of(QUESTION.request)},
        responses=dict.fromkeys((200, 201), SavedHeadroomSerializer),
    )
    def update(self, request: Request, cluster: str, name: str) -> Response:
        """Save a capacity question under this name. Its figures are null until it has been measured."""
        saved, new = headroom.save(
            self.cluster, name, read_question(request._request, self.cluster, QUESTION)
        )
        return Response(SavedHeadroomSerializer(saved).data, 201 if new else 200)
