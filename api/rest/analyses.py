"""Questions that a worker answers: analyses once, and saved headroom questions after each change."""

import threading
import time
from contextlib import suppress
from typing import Any, get_args

from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django_filters import rest_framework as filters
from drf_spectacular.utils import OpenApiExample, extend_schema, extend_schema_field
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from api import allowance, applying, questions
from api.changes import SOURCE
from api.permissions import Action
from api.problems import invalid
from api.rest.base import AcceptQuery, AtRevision, ClusterResource, Strict
from api.rest.bodies import read_body, read_bundle
from api.rest.schema import UnknownListField, schema_of
from scheduler_core.manifests import Bundle, read_document
from scheduler_core.objects.errors import InputError
from scheduler_core.planning import registry
from scheduler_core.planning.capacity.question import QUESTION
from scheduler_core.planning.question import Json, Verdict
from scheduler_core.planning.registry import Question, RequestT
from scheduler_core.store.models import Analysis, Cluster, SavedHeadroom
from scheduler_core.store.models.analyses import AppliedAnalysis
from tasks.analyses import headroom, jobs
from tasks.analyses.questions import read

_MAX_WAIT_SECONDS = 60
_POLL_SECONDS = 0.05

# Waiting takes one of a web process's threads, and the rest must stay free for other requests.
_waiters = threading.Semaphore(3)


class WaitQuery(serializers.Serializer[Any]):
    wait = serializers.IntegerField(
        default=0,
        min_value=0,
        max_value=_MAX_WAIT_SECONDS,
        help_text="Seconds to wait for it to finish, at most.",
    )


class AskQuery(AtRevision, WaitQuery, AcceptQuery):
    pass


class AnalysisSerializer(serializers.ModelSerializer[Analysis]):
    state = serializers.CharField(help_text="waiting, running, done, failed or cancelled.")

    class Meta:
        model = Analysis
        fields = [
            *("id", "question", "state", "done", "total", "ok", "verdict", "error", "revision"),
            *("code", "asked_by", "created_at", "started_at", "finished_at"),
        ]


class AppliedAnalysisSerializer(serializers.ModelSerializer[AppliedAnalysis]):
    cluster = serializers.CharField(source="cluster_name")

    class Meta:
        model = AppliedAnalysis
        fields = ["cluster", "revision", "applied_by", "applied_at"]


class AnalysisDetailSerializer(AnalysisSerializer):
    applied = AppliedAnalysisSerializer(
        source="applications", many=True, help_text="Where it was carried out."
    )
    result = serializers.SerializerMethodField()
    note = serializers.SerializerMethodField(help_text="Why it does not start, if it cannot.")

    class Meta(AnalysisSerializer.Meta):
        fields = [*AnalysisSerializer.Meta.fields, "note", "applied", "request", "config", "result"]

    @extend_schema_field(
        {
            "description": "Once it is done: what the command prints with `-o json`.",
            "nullable": True,
            "anyOf": [schema_of(each.result) for each in registry.questions()],
        }
    )
    def get_result(self, job: Analysis) -> Json | None:
        return jobs.result_json(job)

    def get_note(self, job: Analysis) -> str:
        return jobs.note_on(job)


class ApplySerializer(Strict):
    fork = serializers.CharField(default="", help_text="Apply it to a new fork of this name instead.")
    overwrite = serializers.IntegerField(
        required=False,
        min_value=0,
        max_value=2**62,
        help_text="For a what-if: overwrite what has changed since it was answered, up to this revision.",
    )


class PlanAppliedSerializer(serializers.Serializer[Any]):
    cluster = serializers.CharField()
    revision = serializers.IntegerField()


class AnalysisFilterSet(filters.FilterSet):  # type: ignore[misc]
    question = filters.ChoiceFilter(choices=[(name, name) for name in registry.names()])
    state = filters.ChoiceFilter(choices=Analysis.State.choices)
    verdict = filters.ChoiceFilter(choices=[(each, each) for each in get_args(Verdict)])
    asked_by = filters.CharFilter()


class AnalysisResource(ClusterResource):
    """The base of the views of analyses."""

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


class AnalysisViewSet(mixins.DestroyModelMixin, AnalysisResource):
    """Analyses, newest first. Deleting one that is under way stops it."""

    filterset_class = AnalysisFilterSet
    parameters = {"retrieve": WaitQuery}

    def get_queryset(self) -> QuerySet[Analysis]:
        rows = super().get_queryset()
        return rows.defer("request", "config", "result", "nodes") if self.action == "list" else rows

    def get_serializer_class(self) -> type[AnalysisSerializer]:
        return AnalysisSerializer if self.action == "list" else AnalysisDetailSerializer

    def retrieve(self, request: Request, cluster: str, id: int) -> Response:
        """An analysis with its progress and, once it is done, its result."""
        return Response(AnalysisDetailSerializer(self._after_wait(self.get_object())).data)

    @extend_schema(request=ApplySerializer, responses=PlanAppliedSerializer)
    def apply(self, request: Request, cluster: str, id: int) -> Response:
        """Carry out a rebalancing plan or a what-if. 409 if it is applied already, or out of date."""
        job, options = self.get_object(), self.checked(ApplySerializer, request.data)
        target, applied = applying.apply(job, allowance.name_of(request.user), **options)
        return Response({"cluster": target.name, "revision": applied.revision})


class CancelAnalysisView(AnalysisResource):
    needs = Action.READ

    @extend_schema(request=None)
    def cancel(self, request: Request, cluster: str, id: int) -> Response:
        """Stop an analysis: your own, or as an operator anyone's."""
        questions.cancel(request.user, self.get_object())
        return Response(AnalysisDetailSerializer(self.get_object()).data)


def read_question(request: HttpRequest, cluster: Cluster, question: Question[RequestT, Any]) -> RequestT:
    """The body is the request itself, one of its documents, or manifests. No body asks with the defaults."""
    if not (body := read_body(request)).strip():
        return read(cluster, question, {})
    document = one_mapping(body)
    if document is None or "kind" in document:
        kind = document and document["kind"]
        fields = [each.json_name for each in question.fields if any(kind in way.kinds for way in each.inputs)]
        given = {fields[0]: document} if fields else {"manifests": _manifests(request, body, cluster)}
        document = question.request.with_implied(given)
    return read(cluster, question, document)


def one_mapping(body: bytes) -> Json | None:
    """None if the body is anything else. The manifest reader then reads it, or refuses it."""
    with suppress(InputError):
        if isinstance(document := read_document(body, SOURCE), dict):
            return document
    return None


def _manifests(request: HttpRequest, body: bytes, cluster: Cluster) -> Bundle:
    bundle = read_bundle(request, body, cluster)
    if not (bundle.objects or bundle.unknowns):
        raise invalid("", "the manifests hold nothing that scheduling reads")
    return bundle


def _asking_view(question: Question[Any, Any]) -> type[AnalysisResource]:
    class SubmitAnalysisView(AnalysisResource):
        needs = Action.READ
        parameters = {"ask": AskQuery}

        @extend_schema(
            description=f"{question.help}\n\nThe reply is 202, or 200 if it ends within `wait`.",
            request={"application/json": schema_of(question.request)},
            responses=dict.fromkeys((200, 202), AnalysisDetailSerializer),
            examples=[OpenApiExample("For the demo", question.example, request_only=True)],
        )
        def ask(self, request: Request, cluster: str) -> Response:
            asked = read_question(request._request, self.cluster, question)
            asked = questions.accepting(asked, self.query["accept"])
            job = questions.submit(request.user, self.cluster, question, asked, self.query["revision"])
            job = self._after_wait(job)
            headers = {"Location": reverse("analysis", args=[cluster, job.pk])}
            return Response(AnalysisDetailSerializer(job).data, 200 if job.finished else 202, headers=headers)

    return SubmitAnalysisView


SUBMIT_VIEWS = {question.name: _asking_view(question) for question in registry.questions()}


class SavedHeadroomSerializer(serializers.ModelSerializer[SavedHeadroom]):
    unknowns = UnknownListField(allow_null=True)

    class Meta:
        model = SavedHeadroom
        fields = [
            *("name", "count", "exact", "ok", "verdict", "unknowns", "bottleneck", "error"),
            *("revision", "measured_at", "request"),
        ]


class HeadroomViewSet(mixins.DestroyModelMixin, ClusterResource):
    """Capacity questions that are measured again after the cluster changes, and shown at /metrics."""

    queryset = SavedHeadroom.objects.order_by("name")
    serializer_class = SavedHeadroomSerializer
    lookup_field = "name"
    parameters = {"update": AcceptQuery}

    @extend_schema(
        request={"application/json": schema_of(QUESTION.request)},
        responses=dict.fromkeys((200, 201), SavedHeadroomSerializer),
    )
    def update(self, request: Request, cluster: str, name: str) -> Response:
        """Save a capacity question under this name. Its figures are null until it has been measured."""
        asked = read_question(request._request, self.cluster, QUESTION)
        saved, new = headroom.save(self.cluster, name, questions.accepting(asked, self.query["accept"]))
        return Response(SavedHeadroomSerializer(saved).data, 201 if new else 200)
