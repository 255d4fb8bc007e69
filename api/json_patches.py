"""JSON Patch (RFC 6902) from callers. The library applies it; this checks it, and words its errors."""

from typing import Any

import jsonpatch
from jsonpointer import JsonPointer, JsonPointerException

from api.problems import ConflictError, invalid
from scheduler_core.manifests.documents import to_json
from scheduler_core.manifests.source import printable

OPERATIONS = {
    "add": "value",
    "remove": "path",
    "replace": "value",
    "move": "from",
    "copy": "from",
    "test": "value",
}
"""Each with the member that it needs."""

# Both are the API server's own limits. Without the second, 40 copies would double a document 40 times.
_MAX_OPERATIONS = 10_000
_MAX_COPIED_BYTES = 3 * 2**20


def patched(manifest: dict[str, Any], operations: Any) -> dict[str, Any]:
    """Changes the manifest in place. Raises InputError for a bad patch, and ConflictError for a misfit."""
    if not isinstance(operations, list) or len(operations) > _MAX_OPERATIONS:
        raise invalid("", f"a JSON Patch is a list of up to {_MAX_OPERATIONS:,} operations")
    for index, operation in enumerate(operations):
        _check(operation, f"[{index}]")
    copied = 0
    for index, operation in enumerate(operations):
        step = f"Operation {index} ({operation['op']} {printable(operation['path'], 200)})"
        try:
            if operation["op"] == "copy":
                copied += len(to_json(JsonPointer(operation["from"]).resolve(manifest), "the patch"))
            if copied > _MAX_COPIED_BYTES:
                raise invalid(f"[{index}]", f"the patch copies more than {_MAX_COPIED_BYTES >> 20} MiB")
            manifest = jsonpatch.apply_patch(manifest, [operation], in_place=True)
        except jsonpatch.JsonPatchTestFailed:
            raise ConflictError(f"{step} failed: the stored manifest does not have that value.") from None
        except RecursionError:
            raise invalid(f"[{index}]", "the patch nests the manifest too deeply") from None
        except (jsonpatch.JsonPatchException, JsonPointerException, LookupError, TypeError, ValueError):
            raise ConflictError(
                f"{step} names a place that the stored manifest lacks. "
                "It holds only what scheduling needs, and leaves out defaults and empty fields."
            ) from None
        if not isinstance(manifest, dict):
            raise invalid(f"[{index}]", "the patch must leave an object")
    return manifest


def _check(operation: Any, field: str) -> None:
    if not isinstance(operation, dict):
        raise invalid(field, "an operation is an object with op and path")
    if not isinstance(name := operation.get("op"), str) or name not in OPERATIONS:
        raise invalid(f"{field}.op", f"must be one of {', '.join(OPERATIONS)}")
    for member in ("path", OPERATIONS[name]):
        if member not in operation:
            raise invalid(f"{field}.{member}", f"is required for {name}")
        try:
            if member != "value":
                JsonPointer(operation[member])
        except (JsonPointerException, TypeError):
            raise invalid(f"{field}.{member}", "must be a JSON Pointer, such as /spec/replicas") from None
