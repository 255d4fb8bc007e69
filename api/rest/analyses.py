"""Long questions, which a worker answers."""

import threading
import time
from contextlib import suppress
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django_filters import rest_framework as filters
from drf_spectacular.utils import OpenApiExample, extend_schema, extend_schema_field
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from api import asking
from api.changes import SOURCE
from api.permissions import Action
from api.rest.base import AtRevision, ClusterResource, Strict
from api.rest.bodies import read_body, read_bundle
from api.rest.struct_schemas import schema_of
from scheduler_core.manifests import read_document
from scheduler_core.objects.errors import InputError
from scheduler_core.store.models import Analysis, Cluster
from tasks.analyses import jobs
from tasks.analyses.questions import QUESTIONS, Json, about

_MAX_WAIT_SECONDS = 60
_POLL_SECONDS = 0.05
_POLICIES = ("DeschedulerPolicy", "ConfigMap")
_WEB = {"kind": "Deployment", "namespace": "shop", "name": "web"}
_SUMMARIES: dict[str, tuple[str, Json]] = {
    "what-if": ("A what-if as a job, for one that takes long or is to be shared.", {"fixes": True}),
    "capacity": ("How many more replicas of a workload, or sets of a mix, fit?", {"workloads": [_WEB]}),
    "node-plan": (
        "Which are the fewest, or the cheapest, nodes to add so that everything fits?",
        {"scenario": {"changes": [{"scale": {**_WEB, "replicas": 60}}]}},
    ),
    "outages": ("What breaks when each node, rack, zone, switch or link fails in turn?", {"by": "zone"}),
    "rebalance": ("Which moves even the cluster out, empty nodes, or let a pod fit?", {"goal": "empty"}),
    "compare": (
        "How do the same pods fare under several configurations?",
        {"configs": [{"name": "current"}, {"name": "default", "config": {}}], "fromScratch": True},
    ),
}

# Waiting takes one of a web process's threads, and the rest must stay free for other requests.
_waiters = threading.Semaphore(3)


class WaitQuery(serializers.Serializer[Any]):
    wait = serializers.IntegerField(
        default=0,
        min_value=0,
        max_value=_MAX_WAIT_SECONDS,
        help_text="Seconds to wait for it to finish, at most.",
    )


class AskQuery(AtRevision, WaitQuery):
    pass


class AnalysisSerializer(serializers.ModelSerializer[Analysis]):
    state = serializers.CharField(help_text="waiting, running, done, failed or cancelled.")

    class Meta:
        model = Analysis
        fields = [
            *("id", "question", "state", "done", "total", "ok", "error", "revision"),
            *("asked_by", "created_at", "started_at", "finished_at"),
        ]


class AnalysisDetailSerializer(AnalysisSerializer):
    result = serializers.SerializerMethodField()
    note = serializers.SerializerMethodField(help_text="Why it does not start, if it cannot.")

    class Meta(AnalysisSerializer.Meta):
        fields = [*AnalysisSerializer.Meta.fields, "note", "request", "config", "result"]

    @extend_schema_field(
        {
            "description": "Once it is done: what the command prints with `-o json`, and `revision`.",
            "nullable": True,
            "anyOf": [
                schema_of(each.result) if each.result else {"$ref": "#/components/schemas/Answer"}
                for each in QUESTIONS.values()
            ],
        }
    )
    def get_result(self, job: Analysis) -> Json | None:
        return jobs.result_of(job)

    def get_note(self, job: Analysis) -> str:
        return jobs.note_on(job)


class ApplySerializer(Strict):
    fork = serializers.CharField(default="", help_text="Apply it to a new fork of this name instead.")


class PlanAppliedSerializer(serializers.Serializer[Any]):
    cluster = serializers.CharField()
    revision = serializers.IntegerField()


class AnalysisFilter(filters.FilterSet):  # type: ignore[misc]
    question = filters.ChoiceFilter(choices=[(name, name) for name in QUESTIONS])
    state = filters.ChoiceFilter(choices=Analysis.State.choices)
    asked_by = filters.CharFilter()


class Jobs(ClusterResource):
    queryset = Analysis.objects.order_by("-id")
    serializer_class = AnalysisDetailSerializer
    lookup_field = "id"

    def _after_wait(self, job: Analysis) -> Analysis:
        if self.query["wait"] and not job.finished and _waiters.acquire(blocking=False):
            deadline = time.monotonic() + self.query["wait"]
            unfinished = self.get_queryset().filter(pk=job.pk, state__in=Analysis.UNFINISHED)
            try:
                while time.monotonic() < deadline and unfinished.exists():
                    time.sleep(_POLL_SECONDS)
            finally:
                _waiters.release()
            self.kwargs["id"] = job.pk
            job = self.get_object()
        return job


class Analyses(mixins.ListModelMixin, mixins.DestroyModelMixin, Jobs):
    """Analyses, newest first. Deleting one that is under way stops it."""

    filterset_class = AnalysisFilter
    parameters = {"retrieve": WaitQuery}

    def get_queryset(self) -> QuerySet[Analysis]:
        rows = super().get_queryset()
        return rows.defer("request", "config", "result") if self.action == "list" else rows

    def get_serializer_class(self) -> type[AnalysisSerializer]:
        return AnalysisSerializer if self.action == "list" else AnalysisDetailSerializer

    def retrieve(self, request: Request, cluster: str, id: int) -> Response:
        """An analysis with its progress and, once it is done, its result."""
        return Response(AnalysisDetailSerializer(self._after_wait(self.get_object())).data)

    @extend_schema(request=ApplySerializer, responses=PlanAppliedSerializer)
    def apply(self, request: Request, cluster: str, id: int) -> Response:
        """Carry out a rebalancing plan. 409 if nodes or placed pods have changed since it was made."""
        target, applied = jobs.apply_plan(self.get_object(), **self.checked(ApplySerializer, request.data))
        return Response({"cluster": target.name, "revision": applied.revision})


class Cancelling(Jobs):
    needs = Action.READ

    @extend_schema(request=None)
    def cancel(self, request: Request, cluster: str, id: int) -> Response:
        """Stop an analysis: your own, or as an operator anyone's."""
        asking.cancel(request.user, self.get_object())
        return Response(AnalysisDetailSerializer(self.get_object()).data)


def read_question(request: HttpRequest, cluster: Cluster, question: str) -> Json:
    """The body is the request itself, a DeschedulerPolicy, or manifests. No body asks with the defaults."""
    if not (body := read_body(request)).strip():
        return {}
    # What is not one plain document is left to the manifest reader, to read or to refuse.
    with suppress(InputError):
        document = read_document(body, SOURCE)
        if isinstance(document, dict) and "kind" not in document:
            return document
        if question == "rebalance" and isinstance(document, dict) and document["kind"] in _POLICIES:
            return {"policy": document}
    return about(read_bundle(request, body, cluster), question)


def _asking_view(question: str) -> type[Jobs]:
    summary, example = _SUMMARIES[question]
    body = schema_of(QUESTIONS[question].request)
    body["properties"]["config"] = {
        "type": "object",
        "description": "In place of the cluster's scheduler config.",
    }

    class Ask(Jobs):
        needs = Action.READ
        parameters = {"ask": AskQuery}

        @extend_schema(
            description=f"{summary} The reply is 202, or 200 if it ends within `wait`.",
            request={"application/json": body},
            responses=dict.fromkeys((200, 202), AnalysisDetailSerializer),
            examples=[OpenApiExample("For the demo", example, request_only=True)],
        )
        def ask(self, request: Request, cluster: str) -> Response:
            document = read_question(request._request, self.cluster, question)
            job = asking.submit(request.user, self.cluster, question, document, self.query["revision"])
            job = self._after_wait(job)
            headers = {"Location": reverse("analysis", args=[cluster, job.pk])}
            return Response(AnalysisDetailSerializer(job).data, 200 if job.finished else 202, headers=headers)

    return Ask


ASK = {question: _asking_view(question) for question in QUESTIONS}
