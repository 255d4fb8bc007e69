"""The functions that Kubernetes adds to CEL, and those that rewritten expressions call."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import islice, pairwise
from typing import Any, NamedTuple

import re2

from scheduler_core.cel import quantities, semvers, texts
from scheduler_core.cel.errors import SelectorError, UnsupportedSelectorError
from scheduler_core.cel.messages import no_overload
from scheduler_core.cel.quantities import CelQuantity
from scheduler_core.objects.quantity import MAX_INT64

NOT_MODELLED = frozenset(
    """
    url isURL getScheme getHost getHostname getPort getEscapedPath getQuery
    ip isIP isCanonical family isUnspecified isLoopback isLinkLocalMulticast isLinkLocalUnicast
    isGlobalUnicast cidr isCIDR containsIP containsCIDR prefixLength masked
    validate named unwrap unwrapOpt bytes includes
    """.split()  # noqa: SIM905
)
"""Kubernetes has these, and we do not."""
RENAMED = {name: name[0].upper() + name[1:] for name in ("charAt", "indexOf", "lastIndexOf", "substring")}
"""The library does not let its functions be replaced or overloaded, so ours go by other names."""
TAKE_PATTERNS = ("matches", "find", "findAll")
MAX_COMPUTED_PATTERN = 10_000
"""In instructions of the compiled pattern."""
_BYTES_PER_INSTRUCTION = 12
_COMPARISONS = {"compareTo": "int", "isLessThan": "bool", "isGreaterThan": "bool"}


class CelFunction(NamedTuple):
    """One overload of a function. A method's first parameter is its target."""

    name: str
    parameters: str
    result: str
    run: Callable[..., Any]
    is_method: bool = True


@lru_cache(maxsize=64)
def regex(pattern: str, max_bytes: int = 8 << 20) -> Any:
    options = re2.Options()
    options.log_errors, options.max_mem = False, max_bytes
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        if "too large" in reason:
            raise UnsupportedSelectorError("a regular expression is too large") from None
        raise SelectorError(f"error parsing regexp: {reason}") from None


def _small_pattern(pattern: str) -> str:
    """Holds a pattern that is not a literal to the size that its cost was estimated with."""
    regex(pattern, _BYTES_PER_INSTRUCTION * MAX_COMPUTED_PATTERN)
    return pattern


def _find_all(text: str, pattern: str, limit: int = -1) -> list[str]:
    def matches() -> Iterator[str]:
        end = -1
        for match in regex(pattern).finditer(text):
            # Go skips an empty match that touches the match before it.
            if match.end() > end:
                yield match[0]
            end = match.end()

    return list(islice(matches(), None if limit < 0 else limit))


def _compare(left: bytes, right: bytes) -> int:
    first: Any
    second: Any
    if left.startswith(semvers.TAG):
        first, second = semvers.precedence(left), semvers.precedence(right)
    else:
        first, second = CelQuantity.unpack(left).nanos, CelQuantity.unpack(right).nanos
    return int(first > second) - int(first < second)


def _compared(name: str, left: Any, right: Any) -> int | bool:
    types = [_type_name(left), _type_name(right)]
    if types[0] != types[1]:
        raise no_overload(name, types)
    order = _compare(left, right)
    return {"isLessThan": order < 0, "isGreaterThan": order > 0}.get(name, order)


def _type_name(value: Any) -> str:
    if isinstance(value, bytes):
        return "kubernetes.Semver" if value.startswith(semvers.TAG) else "kubernetes.Quantity"
    return "string" if isinstance(value, str) else type(value).__name__


def _parses(parse: Callable[..., bytes]) -> Callable[..., bool]:
    def test(*arguments: Any) -> bool:
        try:
            return bool(parse(*arguments))
        except UnsupportedSelectorError:
            raise
        except SelectorError:
            return False

    return test


def _alike(items: list[Any], kinds: tuple[type, ...] = (int, float, str, bool)) -> list[Any]:
    """Python and CEL agree on how to order and add the items of such a list."""
    found = set(map(type, items))
    if len(found) > 1 or not found <= set(kinds):
        raise UnsupportedSelectorError("a list function is given mixed or unusual types")
    return items


def _extreme(pick: Callable[[list[Any]], Any]) -> Callable[[list[Any]], Any]:
    def run(items: list[Any]) -> Any:
        if not items:
            raise SelectorError(f"{pick.__name__} called on empty list")
        return pick(_alike(items))

    return run


def _sum(items: list[Any]) -> Any:
    total = 0
    for item in _alike(items, (int, float)):
        total += item
        if isinstance(total, int) and not -MAX_INT64 - 1 <= total <= MAX_INT64:
            raise SelectorError("integer overflow")
    return total


def _positions(items: list[Any], wanted: Any) -> list[int]:
    return [
        position
        for position, item in enumerate(items)
        if item == wanted and isinstance(item, bool) == isinstance(wanted, bool)
    ] or [-1]


def _fail(message: str) -> bool:
    raise SelectorError(message)


def _comparable(left: bytes, right: bytes) -> bool:
    """Whether `==` takes them. Upstream does not know the result of add() or sub() on its right."""
    if left.startswith(semvers.TAG):
        return right.startswith(semvers.TAG)
    return right.startswith(quantities.TAG) and not CelQuantity.unpack(right).is_sum


def _sign(value: bytes) -> int:
    return _compare(value, CelQuantity(0, True).pack())


FUNCTIONS = (
    CelFunction("quantity", "string", "quantity", quantities.quantity, is_method=False),
    CelFunction("isQuantity", "string", "bool", _parses(quantities.quantity), is_method=False),
    CelFunction("sign", "quantity", "int", _sign, is_method=False),
    CelFunction("isInteger", "quantity", "bool", lambda value: CelQuantity.unpack(value).is_integer),
    CelFunction("asInteger", "quantity", "int", quantities.as_integer),
    CelFunction("asApproximateFloat", "quantity", "double", quantities.as_float),
    *(
        function
        for operands in ("quantity quantity", "quantity int")
        for function in (
            CelFunction("add", operands, "quantity", quantities.add),
            CelFunction("sub", operands, "quantity", lambda left, right: quantities.add(left, right, -1)),
        )
    ),
    *(
        function
        for parameters in ("string", "string bool")
        for function in (
            CelFunction("semver", parameters, "semver", semvers.semver, is_method=False),
            CelFunction("isSemver", parameters, "bool", _parses(semvers.semver), is_method=False),
        )
    ),
    CelFunction("major", "semver", "int", lambda value: semvers.precedence(value)[0][0]),
    CelFunction("minor", "semver", "int", lambda value: semvers.precedence(value)[0][1]),
    CelFunction("patch", "semver", "int", lambda value: semvers.precedence(value)[0][2]),
    *(
        CelFunction(name, operands, result, partial(_compared, name))
        for name, result in _COMPARISONS.items()
        for operands in ("quantity quantity", "semver semver")
    ),
    CelFunction("find", "string string", "string", lambda *given: "".join(_find_all(*given)[:1])),
    CelFunction("findAll", "string string", "strings", _find_all),
    CelFunction("findAll", "string string int", "strings", _find_all),
    CelFunction("isSorted", "list", "bool", lambda items: all(a <= b for a, b in pairwise(_alike(items)))),
    CelFunction("sum", "list", "dyn", _sum),
    CelFunction("min", "list", "dyn", _extreme(min)),
    CelFunction("max", "list", "dyn", _extreme(max)),
    CelFunction("Substring", "string int", "string", texts.substring),
    CelFunction("Substring", "string int int", "string", texts.substring),
    CelFunction("CharAt", "string int", "string", texts.char_at),
    CelFunction("IndexOf", "string string", "int", texts.index_of),
    CelFunction("IndexOf", "string string int", "int", texts.index_of),
    CelFunction("LastIndexOf", "string string", "int", texts.last_index_of),
    CelFunction("LastIndexOf", "string string int", "int", texts.last_index_of),
    *(
        function
        for item in ("int", "uint", "double", "string", "bool")
        for function in (
            CelFunction("IndexOf", f"list {item}", "int", lambda *given: _positions(*given)[0]),
            CelFunction("LastIndexOf", f"list {item}", "int", lambda *given: _positions(*given)[-1]),
        )
    ),
)

INTERNAL_FUNCTIONS = (
    CelFunction("fail", "string", "bool", _fail, is_method=False),
    CelFunction("comparable", "bytes bytes", "bool", _comparable, is_method=False),
    CelFunction("formatted", "string", "string", texts.formatted, is_method=False),
    CelFunction("smallPattern", "string", "string", _small_pattern, is_method=False),
    # These only fail, and name the types as Kubernetes does.
    *(
        CelFunction(name, operands, result, partial(_compared, name))
        for name, result in _COMPARISONS.items()
        for plain in ("string", "int", "bool")
        for operands in (f"bytes {plain}", f"{plain} bytes")
    ),
)
"""The checker does not know these, so a user cannot call them."""
