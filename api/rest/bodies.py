"""Request bodies. The format is told from the bytes, as `curl --data-binary` calls every body a form."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any

from django.conf import settings
from django.http import HttpRequest
from rest_framework.exceptions import APIException, ParseError

from api.changes import SOURCE
from scheduler_core.manifests import Bundle, read_bytes, read_document
from scheduler_core.manifests.files import GZIP_MAGIC, unpacked
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.store.models import Cluster
from tasks.clusters import hash_key

MAX_DOCUMENT_BYTES = 32 * 2**20
"""For every body but an import's, as sent and unpacked."""

JSON_PATCH = "application/json-patch+json"
MERGE_PATCH = "application/merge-patch+json"

_CHUNK = 2**20


class TooLarge(APIException):
    status_code = 413


def read_body(request: HttpRequest) -> bytes:
    body = read_upload(request, MAX_DOCUMENT_BYTES)
    if body.startswith(GZIP_MAGIC):
        unpacked(body, SOURCE, MAX_DOCUMENT_BYTES)
    return body


def read_upload(request: HttpRequest, limit: int) -> bytes:
    limit = min(limit, settings.MAX_UPLOAD_BYTES)
    too_large = TooLarge(f"The body is over this route's limit of {limit / 2**20:g} MiB.")
    if request.content_type == "multipart/form-data":
        raise ParseError("Send the file itself as the body (curl --data-binary @FILE), not a form.")
    declared = int(request.META.get("CONTENT_LENGTH") or 0)
    if declared > limit:
        raise too_large
    # Django takes a body without a length for empty. A server that sets this flag has undone the chunking.
    is_chunked = not declared and request.META.get("wsgi.input_terminated")
    stream = request.META["wsgi.input"] if is_chunked else request
    body = BytesIO()
    try:
        while chunk := stream.read(_CHUNK):
            if body.tell() + len(chunk) > limit:
                raise too_large
            body.write(chunk)
    except OSError as error:
        raise ParseError("The body was cut short.") from error
    # Half a YAML file is still YAML, and importing it with `prune` would delete the other half.
    if body.tell() < declared:
        raise ParseError(f"The body was cut short: {body.tell()} of {declared} bytes came.")
    return body.getvalue()


def read_mapping(request: HttpRequest) -> dict[str, Any]:
    """The body as one JSON or YAML object. No body is an empty one."""
    return mapping_in(request, read_body(request))


def mapping_in(request: HttpRequest, body: bytes) -> dict[str, Any]:
    with _curl_hint(request, body):
        document = read_document(body, SOURCE) if body.strip() else {}
        if not isinstance(document, dict):
            raise InputError(Problem("expected one JSON or YAML object", SOURCE))
    return document


def read_patch(request: HttpRequest) -> dict[str, Any] | list[Any]:
    """A list is a JSON Patch, and an object is a merge patch. A media type that names one must be right."""
    body, declared = read_body(request), request.content_type
    with _curl_hint(request, body):
        document = read_document(body, SOURCE) if body.strip() else {}
        if declared == JSON_PATCH and not isinstance(document, list):
            raise InputError(Problem("a JSON Patch is a list of operations", SOURCE))
        if isinstance(document, dict) or (isinstance(document, list) and declared != MERGE_PATCH):
            return document
        raise InputError(Problem(f"expected one JSON or YAML object, or a list as {JSON_PATCH}", SOURCE))


def read_bundle(request: HttpRequest, body: bytes, cluster: Cluster) -> Bundle:
    with _curl_hint(request, body):
        return read_bytes(body, SOURCE, hash_key=hash_key(cluster))


@contextmanager
def _curl_hint(request: HttpRequest, body: bytes) -> Iterator[None]:
    """Adds the likely cause to an error in YAML that has lost its line breaks."""
    try:
        yield
    except InputError as error:
        is_form = request.content_type == "application/x-www-form-urlencoded"
        if is_form and b"\n" not in body and b"apiVersion:" in body:
            hint = Problem("`curl -d @FILE` drops line breaks; use `curl --data-binary @FILE`", SOURCE)
            raise InputError(*error.problems, hint) from error
        raise
