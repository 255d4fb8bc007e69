"""Each result is that of the API servers of 1.32.3 and 1.34.3."""

import pytest

from scheduler_core.cel.estimate import likely_refusal
from scheduler_core.objects.releases import Release


@pytest.mark.parametrize(
    ("expression", "refused_by"),
    [
        ("@.a.lowerAscii().contains('a')", ()),
        ("@.?a.orValue('') == 'a'", ()),
        ("@.?a.orValue('').startsWith('a')", ()),
        ("@.?a.orValue('').matches('a')", (32, 34)),
        ("@.?a.orValue(0) == @.?b.orValue(1)", (32, 34)),
        ("device.attributes.d.a.contains('a')", (32, 34)),
        ("isQuantity(@.a.split('-')[0])", (32, 34)),
        ("device.capacity['d'].m == quantity('1')", ()),
        ("device.capacity['d'].m != quantity('1')", (32, 34)),
        ("cel.bind(g, @, g.a.contains('a'))", (32,)),
        ("cel.bind(g, @, 'a' in g)", ()),
        ("['a', 'b'].exists(x, @.a.contains(x))", (32,)),
        ("@.all(a, @.all(b, @.all(c, a == b)))", ()),
        ("@.all(a, @.all(b, @.all(c, @.all(d, true))))", (32, 34)),
        ("@.a in ['a', device.driver]", ()),
        ("@.a in ['a', @.a]", (32, 34)),
    ],
)
def test_the_estimate_agrees_with_the_api_server(expression, refused_by):
    written = expression.replace("@", "device.attributes['d']")
    assert tuple(minor for minor in (32, 34) if likely_refusal(written, Release(minor))) == refused_by
