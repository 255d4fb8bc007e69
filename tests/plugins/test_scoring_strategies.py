import random

import numpy as np

from scheduler_core.plugins.scoring_strategies import AllocatableColumn
from scheduler_core.state.view import NodeView
from tests.support.asking import placement, scores, state_of
from tests.support.builders import node, pod


def test_percentages_in_floats_equal_integer_division_next_to_every_boundary():
    rng, everything = random.Random(1), NodeView(state_of([]))
    for bits in (10, 30, 46, 52):
        sizes = [rng.randrange(2 ** (bits - 1), 2**bits) for _ in range(3000)]
        amounts = [
            min(max(size * rng.randrange(101) // 100 + rng.choice((-1, 0, 1)), 0), size) for size in sizes
        ]
        percent = AllocatableColumn(np.array(sizes)).percent(np.array(amounts), everything)
        assert percent.tolist() == [amount * 100 // size for amount, size in zip(amounts, sizes, strict=True)]


def test_a_resource_that_a_node_lacks_is_left_out_of_its_score():
    result = placement([node("full"), node("no-memory", memory="0")], pod("p", cpu="1", memory="0"))
    assert scores(result, "NodeResourcesFit") == {"full": 87, "no-memory": 75}
    assert scores(result, "NodeResourcesBalancedAllocation") == {"full": 87, "no-memory": 100}
