"""Small, nasty edits of valid documents."""

import json
from copy import deepcopy

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from msgspec import inspect

from scheduler_core.manifests.dispatch import model_for

REMOVE, REPEAT = object(), object()
NUMBERS = [0, -1, 1, 2, 101, 2**31 - 1, 2**31, -(2**31), 2**63 - 1, 2**63, -(2**63), 10**30, 0.5, 1e308]
FIGURES = [
    "0",
    "-1",
    "1n",
    "8Ei",
    "1e60",
    "9" * 400,
    "nan",
    "inf",
    "\N{SUPERSCRIPT TWO}",
    "2562047h",
    "1000T",
]
TEXTS = ["", " ", "x", "a/b/c", "*", "a" * 253, "a" * 5000, "é\N{PILE OF POO}", "a\0", "\ud800", "%s{0}\n"]
TIMES = ["0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59Z", "2026-01-01T00:00:00"]
SHAPES = [REMOVE, REPEAT, None, True, False, [], {}, [{}], [None], [""], {"": ""}, {"cpu": "8Ei"}]
ODD = [*SHAPES, *NUMBERS, *FIGURES, *TEXTS, *TIMES]


def seeded(examples):
    """The `long` profile of conftest.py lifts both the count and the seed."""
    if settings.get_current_profile_name() == "long":
        return settings()
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def _embedded(value):
    """Some annotations hold JSON."""
    return json.loads(value) if isinstance(value, str) and value.startswith(("[{", '{"')) else value


def places(document, path=(), shape=None):
    """The path and value of each part, and of each field that a manifest's kind has and it leaves out."""
    document = _embedded(document)
    yield path, document
    shape = shape.types[0] if isinstance(shape, inspect.UnionType) else shape
    if isinstance(document, list):
        for index, each in enumerate(document):
            yield from places(each, (*path, index), getattr(shape, "item_type", None))
    elif isinstance(document, dict):
        if "metadata" in document and (
            model := model_for(document.get("apiVersion", ""), document.get("kind", ""))
        ):
            shape = inspect.type_info(model)
        fields = {each.encode_name: each.type for each in getattr(shape, "fields", ())}
        for key, each in document.items():
            yield from places(each, (*path, key), fields.get(key))
        yield from (((*path, key), None) for key in fields if key not in document)


def edited(document, path, value):
    """A copy with the edit. One that an earlier edit has left no place for does nothing."""
    if not path:
        return document if value in (REMOVE, REPEAT) else deepcopy(value)
    if (inner := _embedded(document)) is not document:
        return json.dumps(edited(inner, path, value))
    key, rest = path[0], path[1:]
    if isinstance(document, dict) and isinstance(key, str):
        if value is REMOVE and not rest:
            return {name: each for name, each in document.items() if name != key}
        return document | {key: edited(document.get(key), rest, value)}
    if isinstance(document, list) and isinstance(key, int) and key < len(document):
        copies = 1 if rest else 0 if value is REMOVE else 2 if value is REPEAT else 1
        return [*document[:key], *[edited(document[key], rest, value)] * copies, *document[key + 1 :]]
    return document


def values_for(current, found):
    """Odd values, and the document's own, which make references, cycles and clashes."""
    own = [each for _, each in found if type(each) is type(current) and each != current]
    return st.sampled_from(ODD) | st.sampled_from(own or ODD)


def mutants(document):
    """The document after one to three edits."""
    found = list(places(document))[1:]

    @st.composite
    def mutant(draw):
        result = document
        for _ in range(draw(st.sampled_from([1, 1, 2, 3]))):
            path, current = draw(st.sampled_from(found))
            result = edited(result, path, draw(values_for(current, found)))
        return result

    return mutant()


@st.composite
def damaged(draw, text):
    """The bytes with a stretch replaced."""
    start = draw(st.integers(0, len(text)))
    marks = st.sampled_from([each.encode() for each in [*"\"',;:=\t\r\n\0-[]{}&*!|>#", *FIGURES]])
    return text[:start] + draw(marks | st.binary(max_size=4)) + text[start + draw(st.integers(0, 12)) :]
