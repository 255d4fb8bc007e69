"""CEL expressions over the GPUs of the device scenarios. `@` stands for attributes, `#` for capacity."""

GPU, NIC, FPGA = "gpu.example.com", "nic.example.com", "fpga.example.com"
ROOT = "resource.kubernetes.io/pcieRoot"

EVERYDAY = """
@.model == "large"
@.model in ["small", "medium"]
@.model != "small"
@.model.upperAscii().startsWith("ME")
@.model.matches("^(large|medium)$") && @.index < 3
#.memory.compareTo(quantity("40Gi")) >= 0
#.memory.isLessThan(quantity("50G"))
#.memory == quantity("81920Mi")
@.driverVersion.isGreaterThan(semver("550.0.0"))
@.driverVersion.major() == 535
has(@.ecc) && @.ecc
"ecc" in @ && !@.ecc
cel.bind(g, @, g.index % 2 == 0 || g.model == "small")
@.?ecc.orValue(true)
@.uuid.endsWith("0") || @.uuid.endsWith("1")
device.attributes["resource.kubernetes.io"].?pcieRoot.orValue("pci0") != "pci0"
"""

# Each of these fails on some GPUs, or on all.
FAILING = """
@.ecc
@.ecc || @.index > 0
@.missing == 1
device.attributes["other.example.com"].model == "large"
@.model > 3
6 / (@.index - 1) > 0
#.cores.isGreaterThan(quantity("1"))
@.driverVersion == "570.86.15"
@.model
semver(@.model).major() > 1
"""

# Parts of expressions, by type. A name in braces stands for a part of that type.
GRAMMAR = {
    "bool": """
        {bool} && {bool} ; {bool} || {bool} ; !({bool}) ; ({bool} ? {bool} : {bool}) ; ({bool}) == ({bool})
        {int} < {int} ; {int} == {int} ; {int} >= {int} ; {int} != {int} ; {int} in {ints} ; {int} < {double}
        {double} > {double} ; uint({int}) <= 2u ; {text} == {text} ; {text} < {text} ; {text} in {texts}
        {text}.contains({text}) ; {text}.startsWith({text}) ; {text}.endsWith({text}) ; {text} in @
        {text}.matches('^[a-m]+$') ; {text}.matches(r'(?i)LARGE|\\d') ; {text} in device.attributes
        {amount}.isLessThan({amount}) ; {amount}.isGreaterThan({amount}) ; {amount} == {amount}
        {amount} != {amount} ; {amount}.isInteger() ; {amount} in [{amount}, {amount}] ; isQuantity({text})
        {version}.isLessThan({version}) ; {version}.isGreaterThan({version}) ; {version} == {version}
        isSemver({text}) ; isSemver({text}, true) ; {any} == {any} ; {any} != {any} ; {any} in [{any}]
        {ints}.all(x, x > {int}) ; {ints}.exists(x, x == {int}) ; {texts}.exists_one(x, x == {text})
        @.exists(k, k.startsWith({text})) ; @.exists(k, v, k == 'index' && v == {int}) ; {ints}.isSorted()
        #.all(k, #[k].isGreaterThan({amount})) ; {ints}.all(i, x, i <= x) ; {ints} == {ints}
        device.attributes.exists(d, 'pcieRoot' in device.attributes[d]) ; {ints}.existsOne(i, x, i == x)
        sets.contains({ints}, {ints}) ; sets.intersects({texts}, {texts}) ; sets.equivalent({ints}, {ints})
        has(@.ecc) ; has(device.attributes['none.example.com'].x) ; has(device.attributes.other) ; @.ecc
        @.?ecc.hasValue() ; @[?{text}].hasValue() ; @.?ecc == optional.of(true) ; has(device.driver)
        device.attributes[?'none.example.com'].hasValue() ; optional.ofNonZeroValue({int}).hasValue()
        type({any}) == string ; type({any}) == int ; cel.bind(v, {int}, v * v > v) ; bool({text})
        cel.bind(d, device, d.driver != {text}) ; duration('1h') > duration(string({int}) + 'm')
        @.?ecc.orValue(false) ; true ; false
    """,
    "int": """
        ({int} + {int}) ; ({int} - {int}) ; ({int} * {int}) ; ({int} / {int}) ; ({int} % {int}) ; (-{int})
        size({text}) ; {texts}.size() ; size(@) ; size(device.attributes) ; size(#) ; {ints}[{int}]
        {text}.indexOf({text}) ; {text}.lastIndexOf({text}) ; {text}.indexOf({text}, {int}) ; int({text})
        {ints}.sum() ; {ints}.min() ; {ints}.max() ; {ints}.indexOf({int}) ; {texts}.lastIndexOf({text})
        {amount}.asInteger() ; sign({amount}) ; {amount}.compareTo({amount}) ; int({double})
        {version}.major() ; {version}.minor() ; {version}.patch() ; {version}.compareTo({version})
        @.?index.optMap(x, x + 1).orValue(0) ; {{'small': 1, 'large': 2}}[{text}] ; {ints}[?{int}].orValue(7)
        @.?absent.or(optional.of({int})).value()
        @.index ; @['index'] ; 0 ; 1 ; 2 ; 3 ; 570 ; 9223372036854775807
    """,
    "double": "double({int}) ; {amount}.asApproximateFloat() ; ({double} / 2.0) ; 1.5 ; 0.0 ; 4e10",
    "text": """
        ({text} + {text}) ; {text}.upperAscii() ; {text}.lowerAscii() ; {text}.trim() ; string({int})
        {text}.substring({int}) ; {text}.substring({int}, {int}) ; {text}.charAt({int}) ; {texts}[0]
        {text}.replace({text}, {text}) ; {text}.replace('a', 'bb', {int}) ; {texts}.join('-') ; {texts}.join()
        {text}.find('[a-e]+') ; '%s-%d'.format([{text}, {int}]) ; strings.quote({text}) ; string({any})
        @.model ; @.uuid ; device.driver ; device.attributes[device.driver].model ; 'large' ; 'a' ; '' ; 'ecc'
        'é ' ; '12' ; '1.5Gi' ; 'v1.2' ; '570.86.15'
    """,
    "ints": """
        ({ints} + {ints}) ; {ints}.map(x, x * {int}) ; {ints}.filter(x, x > {int}) ; [{int}, {int}]
        {ints}.transformList(i, x, i + x) ; {texts}.map(x, size(x)) ; {ints}.map(x, x > 0, x - 1)
        [0, 2] ; [1] ; [3, 1, 2]
    """,
    "texts": """
        {text}.split({text}) ; {text}.split('', 2) ; {text}.findAll('[a-z]') ; {text}.findAll('a*', 3)
        [{text}, {text}] ; ['small', 'large'] ; ['a']
    """,
    "amount": """
        {amount}.add({amount}) ; {amount}.sub({amount}) ; {amount}.add({int}) ; quantity({text})
        #.memory ; #['memory'] ; quantity('40Gi') ; quantity('85899345920') ; quantity('1.5Gi')
        quantity('1000m') ; quantity('-2e3') ; quantity('0.5')
    """,
    "version": """
        semver({text}) ; semver({text}, true) ; @.driverVersion ; semver('570.86.15+b1')
        semver('570.86.15-rc.1') ; semver('535.104.5')
    """,
    "any": "@[{text}] ; @.model ; @.index ; @.driverVersion ; @.ecc",
}


def written(expression):
    return expression.replace("@", f'device.attributes["{GPU}"]').replace("#", f'device.capacity["{GPU}"]')


def listed(lines):
    return [written(line) for line in lines.strip().splitlines()]


def random_expression(dice, kind="bool", depth=3):
    forms = [form.strip() for line in GRAMMAR[kind].strip().splitlines() for form in line.split(" ; ")]
    leaves = [form for form in forms if "{" not in form]
    is_leaf = depth == 0 or (kind != "bool" and dice.chance(0.55))
    return written(dice.choice(leaves if is_leaf else forms).format_map(_Parts(dice, depth - 1)))


class _Parts:
    """Gives a new random part each time that a form asks for one."""

    def __init__(self, dice, depth):
        self.dice, self.depth = dice, depth

    def __getitem__(self, kind):
        return random_expression(self.dice, kind, self.depth)
