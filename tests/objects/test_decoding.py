"""What a decoder refuses is said in plain words, for every field of every request and of the config."""

import re

import pytest
from msgspec import inspect

from scheduler_core.framework.config import Configuration, convert
from scheduler_core.objects.errors import InputError
from scheduler_core.planning import registry
from scheduler_core.planning.capacity.question import MixMember
from scheduler_core.planning.node_plan.question import CandidateNodeType
from scheduler_core.planning.question import bare
from scheduler_core.planning.scenarios.model import Scenario

DECODERS_WORDS = re.compile(
    r"enum value|`(int|float|str|bool|array|object)\b|object (contains|missing)|\$[.\[]|[<>]="
)
WRONG = ("shop", -1, 10**12, 1.5, True, [], ["x"] * 200, {}, {"nonsense": 1})


@pytest.mark.parametrize(
    ("kind", "document", "said"),
    [
        (MixMember, {"kind": "shop", "name": "web"}, "kind: must be one of CronJob, Deployment, "),
        (MixMember, {"kind": "Deploymnt", "name": "web"}, "StatefulSet; did you mean Deployment?"),
        (MixMember, {"kind": "Job"}, "name: is required"),
        (CandidateNodeType, {"like": "a", "price": "cheap"}, "price: expected a number, found text"),
        (CandidateNodeType, {"like": "a", "max": 10**6}, "max: must be at most 10,000"),
        (CandidateNodeType, {"zone": "a"}, "unknown field `zone`; the fields here are like, template, name"),
        (Scenario, {"changes": [{"fail": {"nodse": []}}]}, "fail: unknown field `nodse`; did you mean node"),
    ],
)
def test_a_refusal_says_what_would_do(kind, document, said):
    with pytest.raises(InputError, match=re.escape(said)):
        convert(document, kind)


def structs_in(shape):
    shape = bare(shape)
    if isinstance(shape, inspect.StructType):
        yield shape
        for each in shape.fields:
            yield from structs_in(each.type)
    elif isinstance(shape, inspect.VarTupleType):
        yield from structs_in(shape.item_type)


def test_no_field_is_refused_in_the_decoders_words():
    roots = inspect.multi_type_info([Configuration, *(each.request for each in registry.questions())])
    said = set()
    for kind, shape in {each.cls: each for root in roots for each in structs_in(root)}.items():
        for field in (each for each in shape.fields if not isinstance(bare(each.type), inspect.CustomType)):
            for value in WRONG:
                try:
                    convert({field.encode_name: value}, kind)
                except InputError as error:
                    said.add(str(error))
    assert len(said) > 100
    assert [each for each in said if DECODERS_WORDS.search(each)] == []
