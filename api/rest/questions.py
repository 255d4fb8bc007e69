"""Questions for the engine: what if, and why. They run on a private fork and change nothing."""

from typing import Any

from django.http import Http404, StreamingHttpResponse
from drf_spectacular.utils import OpenApiExample, extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from api import allowance, queries, questions
from api.outlook import outlook
from api.permissions import Action
from api.rest.analyses import one_mapping
from api.rest.base import AcceptQuery, AtRevision, ClusterResource, texts
from api.rest.bodies import read_body, read_bundle
from api.rest.history import AttemptSerializer, PreemptionSerializer
from api.rest.listing import refuse_unknown
from api.rest.schema import MANIFEST_BODY, UnknownListField, schema_of
from scheduler_core.inspection.claims import PodClaim, pod_claims
from scheduler_core.objects.kinds import to_manifest
from scheduler_core.objects.meta import Ref
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.descriptions import unknowns_of
from scheduler_core.planning.diagnosis import PodDiagnosis, diagnose
from scheduler_core.planning.question import to_json
from scheduler_core.planning.what_if.question import QUESTION
from tasks.analyses.questions import context_for, read

_FLAGS = {each.json_name: each for each in QUESTION.fields if each.kind == "flag"}
_ENVELOPE = {*QUESTION.request.__struct_encode_fields__} - _FLAGS.keys()
_HISTORY = ("attempts", "events", "preemptions")
_HISTORY_SHOWN = 50
_EXAMPLE_POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": "trial"},
    "spec": {"containers": [{"name": "main", "image": "nginx", "resources": {"requests": {"cpu": "2"}}}]},
}


class WhatIfQuery(AtRevision, AcceptQuery):
    def get_fields(self) -> dict[str, Any]:
        return super().get_fields() | {
            name: serializers.BooleanField(default=each.default, help_text=each.help)
            for name, each in _FLAGS.items()
        }


class WhatIfView(ClusterResource):
    needs = Action.READ
    parameters = {"ask": WhatIfQuery}

    @extend_schema(
        request=MANIFEST_BODY,
        responses={200: schema_of(QUESTION.result)},
        examples=[
            OpenApiExample("One pod", _EXAMPLE_POD, request_only=True, media_type=each)
            for each in MANIFEST_BODY
        ],
    )
    def ask(self, request: Request, cluster: str) -> StreamingHttpResponse:
        """Where would these pods go? The body is a manifest, or has `manifests`, `scenario` and so on."""
        revision, accepted = self.query.pop("revision"), self.query.pop("accept")
        asked = read(self.cluster, QUESTION, self._given(read_body(request._request)) | self.query)
        asked = questions.accepting(asked, accepted)
        result = questions.ask(request.user, self.cluster, QUESTION, asked, revision)
        return StreamingHttpResponse(result.json_chunks(), content_type="application/json")

    def _given(self, body: bytes) -> dict[str, Any]:
        envelope = one_mapping(body) or {}
        if "kind" in envelope or not envelope.keys() & _ENVELOPE:
            return {"manifests": read_bundle(self.request._request, body, self.cluster)}
        refuse_unknown(envelope, _ENVELOPE, "field")
        return questions.with_subject(envelope)


class DescribeQuery(AtRevision):
    table = serializers.BooleanField(default=True, help_text="Include the per-node, per-plugin table.")
    fixes = serializers.BooleanField(
        default=False, help_text="Add proven fixes to a pending pod's diagnosis."
    )


class FoldedEventSerializer(serializers.Serializer[Any]):
    time = serializers.DateTimeField(help_text="When it last happened.")
    type = serializers.CharField()
    reason = serializers.CharField()
    message = serializers.CharField()
    count = serializers.IntegerField()


@extend_schema_field(schema_of(PodDiagnosis))
class DiagnosisField(serializers.JSONField):
    pass


@extend_schema_field(schema_of(list[PodClaim]))
class PodClaimsField(serializers.JSONField):
    pass


class OutlookSerializer(serializers.Serializer[Any]):
    verdict = serializers.CharField(help_text="yes, no or unknown.")
    headline = serializers.CharField()


class DescriptionSerializer(serializers.Serializer[Any]):
    manifest = serializers.DictField()
    state = serializers.CharField(
        help_text="As in the pod's row; at an earlier revision pending, bound or finished."
    )
    node = serializers.CharField()
    message = serializers.CharField()
    revision = serializers.IntegerField(help_text="The revision that the diagnosis is of.")
    waiting_for = texts()
    attempts = AttemptSerializer(many=True)
    events = FoldedEventSerializer(many=True)
    preemptions = PreemptionSerializer(many=True, help_text="Those in which it is preemptor or victim.")
    claims = PodClaimsField()
    diagnosis = DiagnosisField()
    outlook = OutlookSerializer(
        allow_null=True,
        help_text="Whether it will get a node. Null if it has one, or at an earlier revision.",
    )
    unknowns = UnknownListField()


class DescribeView(ClusterResource):
    serializer_class = DescriptionSerializer
    parameters = {"describe": DescribeQuery}

    def describe(self, request: Request, cluster: str, namespace: str, name: str) -> Response:
        """Why a pod is where it is, or nowhere, with the last 50 of each kind of history, oldest first."""
        ref = Ref(Pod.kind_id, f"{namespace}/{name}")
        earlier, fixes = self.query.pop("revision"), self.query.pop("fixes")
        snapshot = allowance.snapshot_at(request.user, self.cluster, earlier, heavy=fixes)
        state, revision = snapshot.state, snapshot.revision
        if (pod := state.get(Pod, ref.key)) is None:
            raise Http404(f"There is no {ref}{'' if earlier is None else f' at revision {earlier}'}.")
        with context_for(self.cluster, snapshot) as context:
            found, unknowns = diagnose(context, pod, **self.query), unknowns_of(context, pod)
            is_waiting = earlier is None and not pod.spec.node_name
            ahead = outlook(self.cluster, context, pod, found) if is_waiting else None
        if fixes and pod.pending:
            found.fixes = questions.fixes_for(self.cluster, snapshot, pod)
        known = self._as_it_is(pod) if earlier is None else self._as_it_was(pod, revision)
        history = {name: list(known[name][:_HISTORY_SHOWN])[::-1] for name in _HISTORY}
        judged = {"revision": revision, "diagnosis": to_json(found), "unknowns": to_json(unknowns)}
        known["claims"] = to_json(pod_claims(state.catalog, pod))
        return Response(DescriptionSerializer(known | history | judged | {"outlook": ahead}).data)

    def _as_it_is(self, pod: Pod) -> dict[str, Any]:
        row = queries.row_of(self.cluster, pod.ref)
        entry = self.cluster.queue_entries.filter(pod=pod.key).first()
        return {
            **{field: getattr(row, field) for field in ("manifest", "state", "node", "message")},
            "waiting_for": entry.awaited if entry else [],
            "attempts": queries.attempts_of(self.cluster, pod),
            "events": queries.events_of(self.cluster, pod),
            "preemptions": queries.preemptions_of(self.cluster, pod.key),
        }

    def _as_it_was(self, pod: Pod, revision: int) -> dict[str, Any]:
        """The queue and the events have no revisions, so they are left out."""
        return {
            "manifest": to_manifest(pod),
            "state": "pending" if pod.pending else "finished" if pod.finished else "bound",
            "node": pod.spec.node_name,
            "message": "",
            "waiting_for": [],
            "attempts": queries.attempts_of(self.cluster, pod).filter(revision__lt=revision),
            "events": [],
            "preemptions": queries.preemptions_of(self.cluster, pod.key).filter(revision__lte=revision),
        }
