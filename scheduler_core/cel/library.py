"""The one place that calls the CEL library. Importing it loads the library."""

import json
import re
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

from cel_expr_python import cel

from scheduler_core.cel.errors import SelectorError, UnsupportedSelectorError
from scheduler_core.cel.functions import FUNCTIONS, INTERNAL_FUNCTIONS, RENAMED, CelFunction
from scheduler_core.cel.messages import not_a_bool, runtime_error
from scheduler_core.cel.syntax import Expr, decode_tree, encode_tree

_EXTENSIONS = """
extensions:
- {name: bindings}
- {name: optional}
- {name: strings, version: 2}
- {name: lists}
- {name: sets}
- {name: two-var-comprehensions}
"""
_ORDERINGS = ("_<_", "_<=_", "_>_", "_>=_")
_RENAMED = re.compile(rf"\b({'|'.join(RENAMED)})\b")
# The checker takes has(device.driver) for the variable "device.driver" itself.
_HAS_FIELD = re.compile(r"\bhas\s*\(\s*device\s*\.\s*\w+\s*\)")
_T = cel.Type
_PLAIN_TYPES = {
    "bool": _T.BOOL,
    "bytes": _T.BYTES,
    "double": _T.DOUBLE,
    "dyn": _T.DYN,
    "int": _T.INT,
    "list": _T.List(_T.DYN),
    "string": _T.STRING,
    "strings": _T.List(_T.STRING),
    "uint": _T.UINT,
    "duration": _T.DURATION,
    "timestamp": _T.TIMESTAMP,
}
_CHECKED_TYPES = _PLAIN_TYPES | {
    "quantity": _T.AbstractType("kubernetes.Quantity"),
    "semver": _T.AbstractType("kubernetes.Semver"),
}
_STATUS = re.compile(r"^[A-Z_]+: | \[[A-Z_]+\]$")
_OURS, _UNSUPPORTED = "stowage error: ", "stowage unsupported: "


def parse(expression: str) -> Expr:
    return decode_tree(_compile(expression, disable_check=True).serialize())


def check(expression: str) -> None:
    """Refuses an expression whose types do not fit, as the API server does."""
    expression = _RENAMED.sub(lambda name: RENAMED[name[0]], expression)
    expression = _HAS_FIELD.sub(lambda test: "true".ljust(len(test[0])), expression)
    compiled = _compile(expression, disable_check=False)
    try:
        result = compiled.return_type().name().lower()
    except RuntimeError:  # The wrapper has no name for optional types or ours.
        result = "another type"
    if result not in ("bool", "dyn"):
        raise SelectorError(f"must evaluate to bool or the unknown type, not {result}")


class CelProgram:
    """A tree that is ready to be evaluated."""

    def __init__(self, tree: Expr) -> None:
        try:
            self._expression = _runtime().deserialize(encode_tree(tree))
        except RuntimeError:
            raise UnsupportedSelectorError("it is nested too deeply") from None

    def evaluate(self, variables: Mapping[str, Any]) -> bool:
        try:
            result = self._expression.eval(data=variables)
            kind = result.type()
            value = result.value() if kind in (_T.BOOL, _T.ERROR) else None  # Some others crash the library.
        except RuntimeError as error:
            raise UnsupportedSelectorError(_STATUS.sub("", str(error))) from None
        if kind == _T.ERROR:
            raise _upstream_error(_STATUS.sub("", str(value)))
        if not isinstance(value, bool):
            raise not_a_bool(kind.name().lower())
        return value


def _upstream_error(message: str) -> SelectorError:
    for mark, kind in ((_OURS, SelectorError), (_UNSUPPORTED, UnsupportedSelectorError)):
        if mark in message:
            return kind(message.partition(mark)[2].partition("\n")[0])
    return runtime_error(message)


def _compile(expression: str, disable_check: bool) -> cel.Expression:
    checker = _checker()
    try:
        return checker.compile(expression, disable_check=disable_check)
    except RuntimeError as error:
        first_line = _STATUS.sub("", str(error)).partition("\n")[0]
        # Kubernetes' parser allows 250 levels, and this one 32.
        if "recursion" in first_line.lower():
            raise UnsupportedSelectorError("it is nested too deeply") from None
        raise SelectorError(f"compilation failed: {first_line}") from None


@cache
def _checker() -> cel.Env:
    numbers = ("int", "uint", "double")
    ordered = [f"{left} {right}" for left in numbers for right in numbers]
    ordered += [f"{name} {name}" for name in ("bool", "string", "duration", "timestamp")]
    # The library evaluates these, but its checker needs to be told of them. It compares only like numbers.
    declared = [CelFunction(name, pair, "bool", bool, False) for name in _ORDERINGS for pair in ordered]
    config = _EXTENSIONS + f"stdlib: {json.dumps({'exclude_functions': [{'name': n} for n in _ORDERINGS]})}"
    variables = {
        "device": _T.DYN,
        "device.driver": _T.STRING,
        "device.allowMultipleAllocations": _T.BOOL,
        "device.attributes": _T.Map(_T.STRING, _T.Map(_T.STRING, _T.DYN)),
        "device.capacity": _T.Map(_T.STRING, _T.Map(_T.STRING, _CHECKED_TYPES["quantity"])),
    }
    return _environment(config, variables, [*FUNCTIONS, *declared], _CHECKED_TYPES)


@cache
def _runtime() -> cel.Env:
    # At run time quantities and versions are both bytes, so their overloads become one.
    as_bytes = partial(re.sub, "quantity|semver", "bytes")
    functions = [
        each._replace(parameters=as_bytes(each.parameters), result=as_bytes(each.result))
        for each in (*FUNCTIONS, *INTERNAL_FUNCTIONS)
    ]
    return _environment(_EXTENSIONS, {"device": _T.DYN}, functions, _PLAIN_TYPES)


def _environment(
    config: str,
    variables: Mapping[str, cel.Type],
    functions: list[CelFunction],
    types: Mapping[str, cel.Type],
) -> cel.Env:
    overloads: dict[str, dict[str, cel.Overload]] = {}
    for function in functions:
        signature = function.parameters
        overloads.setdefault(function.name, {})[signature] = cel.Overload(
            f"kubernetes {function.name} {signature}",
            types[function.result],
            [types[name] for name in signature.split()],
            is_member=function.is_method,
            impl=_marking_errors(function.run),
        )
    return cel.NewEnv(
        config=cel.NewEnvConfigFromYaml(config),
        variables=variables,
        functions=[cel.FunctionDecl(name, list(each.values())) for name, each in overloads.items()],
    )


def _marking_errors(run: Callable[..., Any]) -> Callable[..., Any]:
    """The library keeps only an exception's text, so the text has to say which kind it was."""

    def marked(*arguments: Any) -> Any:
        try:
            return run(*(bytes(each) if isinstance(each, bytearray) else each for each in arguments))
        except UnsupportedSelectorError as error:
            raise ValueError(f"{_UNSUPPORTED}{error}") from None
        except SelectorError as error:
            raise ValueError(f"{_OURS}{error}") from None

    return marked
