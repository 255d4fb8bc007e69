"""The searches that need no SciPy give what SciPy gives."""

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from scheduler_core.network import trees

SEEDS = range(40)


def random_links(dice):
    size = dice.integers(2, 30)
    return size, dice.integers(size, size=(dice.integers(2 * size), 2))


@pytest.mark.parametrize("seed", SEEDS)
def test_components_are_named_after_their_lowest_vertex(seed):
    size, ends = random_links(np.random.default_rng(seed))
    numbers = connected_components(coo_array((np.ones(len(ends)), ends.T), (size, size)), directed=False)[1]
    assert trees.components(size, ends).tolist() == [numbers.tolist().index(each) for each in numbers]


@pytest.mark.parametrize("seed", SEEDS)
def test_both_searches_choose_the_same_of_paths_that_tie(seed, monkeypatch):
    dice = np.random.default_rng(seed)
    size, ends = random_links(dice)
    latency = dice.integers(3, size=len(ends)).astype(float)
    core = trees.CoreGraph([(each,) for each in range(size)], np.arange(len(ends)), ends, latency)
    roots = sorted(set(dice.integers(size, size=2).tolist()))
    in_python = core.search(roots)
    monkeypatch.setattr(trees, "SCIPY_FROM_ARCS", 0)
    np.testing.assert_array_equal(in_python, core.search(roots))
