"""Compiles a selector once, and evaluates it once for each device that it can tell from the others."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from functools import cache, lru_cache
from hashlib import sha256
from typing import Any

from scheduler_core.cel.analysis import (
    MAX_ENTRIES,
    MAX_TEXT,
    OWN_DOMAIN,
    SECTIONS,
    SelectorAnalysis,
    check_type_sizes,
)
from scheduler_core.cel.errors import SelectorError, UnsupportedSelectorError
from scheduler_core.cel.quantities import stored_quantity
from scheduler_core.cel.semvers import semver
from scheduler_core.objects.devices import Device, DeviceAttribute, DeviceCapacity
from scheduler_core.objects.interrupts import check_interrupt
from scheduler_core.objects.releases import DEFAULT_RELEASE, Release

MAX_EXPRESSION_BYTES = 10 * 1024
_SHORT_EXPRESSION = 500
MAX_RESULTS = 100_000
MAX_TOTAL_COST = 2_000_000_000
"""For one selector over all the devices whose results are remembered."""

# All selectors share these, so that one bound holds however many there are.
_results: dict[Hashable, bool | SelectorError] = {}
_spent: Counter[bytes] = Counter()


class CompiledSelector:
    """An expression that can be asked about devices."""

    def __init__(self, expression: str, release: Release) -> None:
        # Clusters without devices never load the library.
        from scheduler_core.cel import dialect, library

        if len(expression.encode(errors="replace")) > MAX_EXPRESSION_BYTES:
            raise SelectorError(f"may not be more than {MAX_EXPRESSION_BYTES} bytes")
        tree = library.parse(expression.encode(errors="replace").decode())
        dialect.check_support(tree)
        dialect.check_release(tree, release)
        check_type_sizes(tree)
        library.check(expression.encode(errors="replace").decode())
        dialect.check_literals(tree)
        self.expression = expression
        # It stands for the selector in what is remembered, which would otherwise keep the program alive.
        self._id = sha256(repr((expression, release)).encode()).digest()
        self._analysis = SelectorAnalysis(tree, release)
        self._cost = cache(lambda *sizes: SelectorAnalysis(tree, release, *sizes).cost)
        self._program = library.CelProgram(dialect.rewrite(tree, self._analysis.domain_lookups))
        self._names: dict[str, list[list[str] | None]] = {}

    def matches(self, driver: str, device: Device) -> bool:
        """Raises SelectorError where kube-scheduler has a runtime error, with the same text."""
        attributes, capacity = self._names.get(driver) or self._names_read(driver)
        key = (
            self._id,
            driver,
            device.allow_multiple_allocations,
            *(device.attributes.items() if attributes is None else map(device.attributes.get, attributes)),
            None,
            *(device.capacity.items() if capacity is None else map(device.capacity.get, capacity)),
        )
        result = _results.get(key)
        if result is None:
            check_interrupt()
            if len(_results) >= MAX_RESULTS:
                _results.clear()
                _spent.clear()
            result = _results[key] = self._evaluate(driver, device)
        if isinstance(result, bool):
            return result
        # A remembered error would gather tracebacks if it were raised itself.
        raise type(result)(*result.args)

    def _names_read(self, driver: str) -> list[list[str] | None]:
        """For each section, the keys under which a device may have what is read. None stands for all."""
        found: dict[str, set[str]] = {section: set() for section in SECTIONS}
        for section, domain, name in self._analysis.names:
            is_own = domain in (driver, OWN_DOMAIN)
            found[section].update([name, f"{driver}/{name}"] if is_own else [f"{domain}/{name}"])
        if len(self._names) >= MAX_ENTRIES:
            self._names.clear()
        whole = self._analysis.whole_sections
        names = self._names[driver] = [None if each in whole else sorted(found[each]) for each in SECTIONS]
        return names

    def _evaluate(self, driver: str, device: Device) -> bool | SelectorError:
        attributes, capacity = self._names.get(driver) or self._names_read(driver)
        try:
            sections = {
                "attributes": _by_domain(driver, device.attributes, attributes),
                "capacity": _by_domain(driver, device.capacity, capacity),
            }
            entries = max(
                (len(each) for section in sections.values() for each in section.values()), default=0
            )
            _spent[self._id] += self._cost(max(map(len, sections.values())), entries)
            if _spent[self._id] > MAX_TOTAL_COST:
                return UnsupportedSelectorError("it could cost too much to evaluate for so many devices")
            fields = {
                "driver": _bounded(driver),
                "allowMultipleAllocations": device.allow_multiple_allocations,
            }
            return self._program.evaluate({"device": fields | sections})
        except SelectorError as error:
            return type(error)(*error.args)


def compile_selector(expression: str, release: Release = DEFAULT_RELEASE) -> CompiledSelector:
    """Raises SelectorError for an expression that the API server would refuse."""
    remembered = _compiled_long if len(expression) > _SHORT_EXPRESSION else _compiled_short
    compiled = remembered(expression[: MAX_EXPRESSION_BYTES + 1], release)
    if isinstance(compiled, SelectorError):
        raise type(compiled)(*compiled.args)
    return compiled


def _compiled(expression: str, release: Release) -> CompiledSelector | SelectorError:
    try:
        return CompiledSelector(expression, release)
    except SelectorError as error:
        return type(error)(*error.args)
    except RecursionError:
        return UnsupportedSelectorError("it is nested too deeply")


# A compiled selector takes some hundreds of bytes for each character.
_compiled_short, _compiled_long = lru_cache(1024)(_compiled), lru_cache(64)(_compiled)


def _by_domain(
    driver: str, entries: Mapping[str, DeviceAttribute | DeviceCapacity], names: Iterable[str] | None
) -> dict[str, dict[str, Any]]:
    if names is None and len(entries) > MAX_ENTRIES:
        raise UnsupportedSelectorError(f"a device has more than {MAX_ENTRIES} attributes and capacities")
    found: dict[str, dict[str, Any]] = {}
    for key in entries if names is None else filter(entries.__contains__, names):
        domain, _, name = key.rpartition("/")
        found.setdefault(_bounded(domain or driver), {})[_bounded(name)] = _value(key, entries[key])
    return found


def _value(name: str, entry: DeviceAttribute | DeviceCapacity) -> Any:
    if isinstance(entry, DeviceCapacity):
        return stored_quantity(entry.value)
    if entry.version is not None:
        return semver(_bounded(entry.version))
    if entry.string is not None:
        return _bounded(entry.string)
    if entry.number is None and entry.flag is None:
        raise SelectorError(f"attribute {name}: unsupported attribute value")
    return entry.flag if entry.number is None else entry.number


def _bounded(text: str) -> str:
    """The estimate of cost counts on Kubernetes' limit."""
    if len(text) > MAX_TEXT:
        raise UnsupportedSelectorError(f"a device has a name or a value of more than {MAX_TEXT} characters")
    return text
