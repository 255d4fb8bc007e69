"""POST /graphql/. It is a REST resource, so it shares REST's tokens, CSRF check, roles and body limits."""

from typing import Any

from django.http import JsonResponse
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request

from api.concurrency import ServerBusy
from api.permissions import Action
from api.problems import invalid
from api.rest.base import Resource
from api.rest.listing import refuse_unknown

_FIELDS = {"query": str, "variables": dict, "operationName": str, "extensions": dict}
_MAX_QUERY_LENGTH = 2**20


@extend_schema(exclude=True)
class GraphQLView(Resource):
    needs = Action.READ

    def ask(self, request: Request) -> JsonResponse:
        """A refused query has no `data`, and is a 400 or a 429. One that ran is a 200, errors or not."""
        # Imported late: workers and commands load the URL map too, and start sooner without the schema.
        from api.graphql.schema import execute, refusal

        body = _checked(request.data)
        operation = body.get("operationName") or None
        try:
            reply = execute(request.user, body["query"], body.get("variables"), operation)
        except ServerBusy as busy:
            return JsonResponse(refusal("TOO_MANY", str(busy)), status=429, headers=busy.headers)
        return JsonResponse(reply, status=200 if "data" in reply else 400)


def _checked(body: Any) -> dict[str, Any]:
    refuse_unknown(body, _FIELDS, "field")
    for name, kind in _FIELDS.items():
        if not isinstance(body.get(name), kind | None):
            raise invalid(name, "expected a string" if kind is str else "expected an object")
    if not body.get("query"):
        raise invalid("query", 'send JSON such as {"query": "{ clusters { results { name } } }"}')
    if len(body["query"]) > _MAX_QUERY_LENGTH:
        raise invalid("query", "it is over 1 MiB; pass manifests as variables")
    return dict(body)
