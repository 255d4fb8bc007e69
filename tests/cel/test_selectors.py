import subprocess
import sys
import weakref

import msgspec
import pytest

from scheduler_core.cel import SelectorError, UnsupportedSelectorError, compile_selector, library, selector
from scheduler_core.objects.devices import Device
from scheduler_core.objects.interrupts import Interrupted, watching
from scheduler_core.objects.releases import Release
from tests.support.devices import DRIVER, gpu


def device(index=1, **rest):
    return msgspec.convert(gpu(index, **rest), Device)


def written(expression):
    return expression.replace("@", f"device.attributes['{DRIVER}']").replace(
        "#", f"device.capacity['{DRIVER}']"
    )


def matches(expression, of=None, minor=36):
    return compile_selector(written(expression), Release(minor)).matches(DRIVER, of or device())


@pytest.mark.parametrize(
    "expression",
    [
        f"device.driver == '{DRIVER}' && has(device.driver) && !device.allowMultipleAllocations",
        "@.productName.lowerAscii().matches('^nvidia a100') && @.index < 1.5",
        "device.attributes['resource.kubernetes.io'].pcieRoot == 'pci0000:00'",
        "device.attributes[device.driver].index == 1",
        "size(device.attributes['other.io']) == 0 && !('other.io' in device.attributes)",
        "cel.bind(all, device.attributes, !has(all['other.io'].x) && all[?'other.io'].hasValue())",
        "@.?absent.orValue(true) && @.?index.optMap(x, x + 1) == optional.of(2)",
        "@.absent == 1 || true",
        "#.memory == quantity('40960Mi') && #.memory in [quantity('40.0Gi')]",
        "#.memory.sub(quantity('40Gi')).add(3).asInteger() == 3 && sign(quantity('-1m')) == -1",
        "#.memory.isGreaterThan(quantity('40G')) && #.memory.isInteger() && !quantity('1000m').isInteger()",
        "isQuantity('1.5Gi') && !isQuantity('1GB') && quantity('500m').asApproximateFloat() == 0.5",
        "@.driverVersion == semver('570.86.15+build') && @.driverVersion != '570.86.15'",
        "semver('1.0.0-rc.2').isLessThan(semver('1.0.0-rc.10')) && @.driverVersion.minor() == 86",
        "semver('1.0.0-rc').isLessThan(semver('v01', true)) && !isSemver('1.0')",
        "[2, 1].min() == 1 && [2, 1].sum() == 3 && ['a', 'b'].indexOf('b') == 1 && ![2, 1].isSorted()",
        "@.productName.findAll('[0-9]+') == ['100', '4', '40'] && 'ab'.indexOf('a', 9) == -1",
        "@.exists(name, value, name == 'index' && value == 1) && sets.contains([1, 2], [@.index])",
        # Left to itself, the library gives the bind the value at which the loop stopped.
        "[5, 2].exists(x, x == 5) && cel.bind(y, 3, y == 3) && @.index == 1",
    ],
)
def test_an_expression_is_evaluated_as_in_kubernetes(expression):
    assert matches(expression)
    assert not matches(f"!({expression})")


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("@.absent", "no such key: absent"),
        ("device.attributes['other.io'].model == 'a'", "no such key: model"),
        ("@.productName > 3", "no such overload"),
        ("@.driverVersion == '570.86.15'", "no such overload"),
        ("@.driverVersion >= '570'", "no such overload: _>=_"),
        ("@.index.substring(1) == ''", "no such overload: substring(int, int)"),
        ("@.index.startsWith('1')", "no such overload"),
        ("@.index.isLessThan(quantity('1'))", "no such overload: isLessThan(int, kubernetes.Quantity)"),
        ("semver(@.driverVersion).major() > 1", "no such overload: semver(kubernetes.Semver)"),
        ("quantity('40Gi') == #.memory.add(0)", "no such overload"),
        ("1 / (@.index - 1) > 0", "division by zero"),
        ("semver(@.type).major() > 0", "No Major.Minor.Patch elements found"),
        ("@.type.substring(9) == ''", "index out of range: 9"),
    ],
)
def test_a_runtime_error_has_the_words_of_kube_scheduler(expression, message):
    for _ in ("evaluated", "remembered"):
        with pytest.raises(SelectorError) as raised:
            matches(expression)
        assert (type(raised.value), str(raised.value)) == (SelectorError, message)


@pytest.mark.parametrize(
    ("expression", "minor", "reason"),
    [
        ("device.driver ==", 34, "Syntax error"),
        ("device.model == 'a'", 34, "undefined field 'model'"),
        ("device.driver", 34, "must evaluate to bool"),
        ("#.memory > 5", 34, "no matching overload"),
        ("@.type.matches('(')", 34, "error parsing regexp"),
        ("@.index in [1, 'a']", 34, "one type"),
        ("fail('x')", 34, "undeclared reference"),
        ("device.allowMultipleAllocations", 34, "undefined field"),
        ("[1].all(i, x, true)", 32, "1.32 does not accept"),
        ("isSemver('v1', true)", 33, "1.33 does not accept"),
        ("[1].sort() == [1]", 34, "1.34 does not accept"),
        pytest.param("true" + " " * 10240, 34, "10240 bytes", id="long"),
    ],
)
def test_what_the_api_server_refuses_is_refused(expression, minor, reason):
    with pytest.raises(SelectorError, match=reason) as raised:
        compile_selector(written(expression), Release(minor))
    assert type(raised.value) is SelectorError


def repeated(template, times, inner):
    for _ in range(times):
        inner = template.replace("X", inner)
    return inner


@pytest.mark.parametrize(
    "expression",
    [
        "ip('10.0.0.1').family() == 4",
        "'%.999999999f'.format([1.0]) == ''",
        "size([1].transformMap(i, x, x)) == 1",
        "[device].size() == 1",
        "size(b'a') == 1",
        "quantity('1e999999999').isInteger()",
        "lists.range(2000000000).size() > 0",
        "lists.range(3000).map(x, x).size() > 0",
        f"[1]{'.map(x, {x: x})' * 14}.size() > 0",
        "'x'.matches('\\\\pL' + '{100}')",
        "[{1: optional.of(1)}].max() == 1",
        "lists.range(200).all(x, lists.range(200).all(y, true))",
        repeated("(X)", 200, "true"),
        repeated("[1, 2, 3, 4, 5, 6, 7, 8].all(x, X)", 10, "true"),
        f"cel.bind(s, 'abcdefgh', {repeated('cel.bind(s, s + s + s + s + s + s, X)', 14, 'size(s) > 0')})",
        f"cel.bind(s, 'abcdefgh', {repeated('X.replace(s.trim(), s + s)', 9, 's')} == '')",
        f"cel.bind(s, [1], {repeated('cel.bind(s, [s, s, s, s, s, s, s, s], X)', 12, 's == s')})",
    ],
    ids=lambda expression: expression[:50],
)
def test_what_is_not_modelled_or_could_cost_too_much_is_unsupported(expression):
    with pytest.raises(UnsupportedSelectorError):
        matches(expression)


@pytest.fixture
def evaluations(monkeypatch):
    """The variables of each evaluation, from an empty cache."""
    seen, evaluate = [], library.CelProgram.evaluate
    monkeypatch.setattr(selector, "_results", {})
    monkeypatch.setattr(
        library.CelProgram, "evaluate", lambda self, given: seen.append(given) or evaluate(self, given)
    )
    return seen


def with_uuid(number):
    return device(number % 2, attributes={"uuid": {"string": f"GPU-{number}"}})


def test_devices_that_differ_only_in_what_is_not_read_are_evaluated_once(evaluations):
    found = [matches("cel.bind(g, @, g.index == 1)", with_uuid(number)) for number in range(6)]
    assert (found, len(evaluations)) == ([False, True] * 3, 2)


@pytest.mark.parametrize(
    "expression",
    [
        "@.uuid == 'GPU-2'",
        "@['uu' + 'id'] == 'GPU-2'",
        "@.exists(name, @[name] == 'GPU-2' ? true : false)",
        "[@][0].uuid == 'GPU-2'",
        "device.attributes.exists(domain, device.attributes[domain].?uuid.orValue('') == 'GPU-2')",
        "device.attributes[?device.driver].value().uuid == 'GPU-2'",
    ],
)
def test_devices_are_told_apart_however_an_attribute_is_read(expression):
    def without_version(number):
        found = with_uuid(number)
        del found.attributes["driverVersion"]
        return found

    assert [matches(expression, without_version(number)) for number in (0, 2, 4)] == [False, True, False]


def test_the_results_that_are_remembered_are_bounded(evaluations, monkeypatch):
    monkeypatch.setattr(selector, "MAX_RESULTS", 4)
    assert [matches("@.uuid.endsWith('3')", with_uuid(number)) for number in range(10)].count(True) == 1
    assert len(selector._results) <= 4


def test_format_refuses_a_version_and_the_library_survives_it():
    assert matches("'%s-%d'.format([@.type, @.index]).find('u.*') == 'u-1'")
    with pytest.raises(SelectorError, match="error during formatting"):
        matches("'%s'.format([@.driverVersion]).find('570') != ''")


def test_remembered_results_do_not_keep_a_selector_alive():
    compiled = selector.CompiledSelector("device.driver != 'forgotten'", Release())
    assert compiled.matches(DRIVER, device())
    left = weakref.ref(compiled)
    del compiled
    assert left() is None


def test_a_deadline_is_heeded_between_devices():
    def stop(_):
        raise Interrupted

    with pytest.raises(Interrupted), watching(stop):
        matches("@.uuid != 'interrupted'", with_uuid(1))


def test_a_costly_selector_is_not_evaluated_for_ever_more_devices(monkeypatch):
    monkeypatch.setattr(selector, "MAX_TOTAL_COST", 2000)
    with pytest.raises(UnsupportedSelectorError, match="so many devices"):
        all(matches("@.uuid != 'costly'", with_uuid(number)) for number in range(100))


def test_a_search_through_all_attributes_is_charged_for_those_that_a_device_has(monkeypatch):
    monkeypatch.setattr(selector, "MAX_TOTAL_COST", selector.MAX_TOTAL_COST // 800)
    search = "device.attributes.exists(d, device.attributes[d].exists(name, name.matches('^uu')))"
    assert all(matches(search, with_uuid(number)) for number in range(10))


def test_the_library_is_not_loaded_until_a_selector_is_compiled():
    script = "import sys, scheduler_core.cel; sys.exit('cel_expr_python' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
