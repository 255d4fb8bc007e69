"""The library's runtime errors in the words of kube-scheduler, as they reach a pod's message."""

import re

from scheduler_core.cel.errors import SelectorError, UnsupportedSelectorError

_WORDS = (
    (r'Key not found in map : "?(.*?)"?', r"no such key: \1"),
    (r"No matching overloads found : .*\bsize\(.*", "no such overload: size"),
    (r"No matching overloads found.*", "no such overload"),
    (r"Type (conversion error.*)", r"type \1"),
    (r"int64 out of uint64 range", "unsigned integer overflow"),
    (r"divide by zero", "division by zero"),
    (r"Index error: index=(\S+) .*", r"index out of bounds: \1"),
    (r"cannot convert string to (\w+)", r"type conversion error from 'string' to '\1'"),
)
_NO_OVERLOAD = re.compile(r"No matching overloads found : (?:\((\w+)\)\.)?([a-zA-Z]+)\((.*)\)")
_WITHOUT_SIGNATURE = (
    "contains",
    "startsWith",
    "endsWith",
    "matches",
    "find",
    "findAll",
    "size",
    "comparable",
)
# Bytes that no function expected came from an attribute, so they are a version.
_TYPE_NAMES = {"int64": "int", "uint64": "uint", "bytes": "kubernetes.Semver"}


def runtime_error(message: str) -> SelectorError:
    if message.startswith(("Applying SELECT", "Invalid container type")):
        return UnsupportedSelectorError("it looks inside a value that is not a map or a list")
    if (call := _NO_OVERLOAD.fullmatch(message)) and call[2] not in _WITHOUT_SIGNATURE:
        types = [_TYPE_NAMES.get(name, name) for name in (call[1], *call[3].split(", ")) if name]
        return no_overload(call[2][0].lower() + call[2][1:], types)
    for pattern, words in _WORDS:
        if match := re.fullmatch(pattern, message, re.DOTALL):
            return SelectorError(match.expand(words))
    return SelectorError(message)


def no_overload(function: str, types: list[str]) -> SelectorError:
    return SelectorError(f"no such overload: {function}({', '.join(types)})")


def not_a_bool(library_type: str) -> SelectorError:
    name = _TYPE_NAMES.get(library_type, library_type)
    reasons = {
        "kubernetes.Semver": "type conversion error from 'Semver' to 'bool'",
        "string": "unsupported native conversion from string to 'bool'",
    }
    reason = reasons.get(name, f"unsupported type conversion from '{name}' to bool")
    return SelectorError(f"CEL result of type {name} could not be converted to bool: {reason}")
