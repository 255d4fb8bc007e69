"""Finds the cheapest numbers of nodes that pass a costly test. It assumes that more nodes never hurt."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, islice
from typing import NamedTuple

from scheduler_core.objects.grouping import grouped

Counts = tuple[int, ...]

_MAX_ENUMERATED = 20_000
_DIGITS = 9


class NodeOption(NamedTuple):
    """What the search knows of one type of node."""

    price: float
    size: float
    """Of two plans at one price, the smaller is better."""
    most: int
    family: object
    """Equal for one model of node in different zones, which spread pods need evenly."""


class NodeCountSearch:
    """Searches for the cheapest number of nodes of each type that passes a test."""

    def __init__(self, options: Sequence[NodeOption], test: Callable[[Counts], bool], enough: Counts) -> None:
        self._options = options
        self._test = test
        self._failed: list[Counts] = []
        self._passed = {enough}
        self._enough = enough
        self.best = enough

    def cost(self, counts: Counts) -> tuple[float, float]:
        pairs = list(zip(counts, self._options, strict=True))
        price = sum(number * option.price for number, option in pairs)
        return round(price, _DIGITS), round(sum(number * option.size for number, option in pairs), _DIGITS)

    def descend(self) -> None:
        """Tries each family alone, then cuts down the plan that has some of everything."""
        families = grouped((self._options[index].family, index) for index in self._by_value())
        for members in families.values():
            self._try_evenly(members)
        self._trim(self.best)
        if len(families) > 1:
            self._trim(self._enough)

    def prove(self, spent: Callable[[], bool]) -> bool:
        """Tries all that costs less than the best, until `spent`. True if nothing is left to try."""
        while True:
            price = self.cost(self.best)[0]
            cheaper = list(islice(self._under(price, ()), _MAX_ENUMERATED + 1))
            for counts in (each for each in cheaper if self._is_full(each, price)):
                if spent():
                    return False
                if self._passes(counts):
                    self._trim(counts)
                    break
            else:
                return len(cheaper) <= _MAX_ENUMERATED

    def _passes(self, counts: Counts) -> bool:
        if counts in self._passed:
            return True
        if any(all(map(int.__le__, counts, failed)) for failed in self._failed):
            return False
        if not self._test(counts):
            self._failed.append(counts)
            return False
        self._passed.add(counts)
        self.best = min(self.best, counts, key=self.cost)
        return True

    def _by_value(self) -> list[int]:
        """The types' indexes, by their size for their price, best first."""
        options = self._options
        return sorted(range(len(options)), key=lambda index: -options[index].size / options[index].price)

    def _try_evenly(self, members: list[int]) -> None:
        steps, counts = [], [0] * len(self._options)
        ceiling = self.cost(self.best)
        for index in islice(cycle(members), max(self._options[each].most for each in members) * len(members)):
            if counts[index] < self._options[index].most:
                counts[index] += 1
                if self.cost(tuple(counts)) >= ceiling:
                    break
                steps.append(tuple(counts))
        if steps and self._passes(steps[-1]):
            # `_passes` keeps the cheapest plan that the search meets.
            bisect_left(steps[:-1], True, key=self._passes)

    def _trim(self, counts: Counts) -> None:
        for index in reversed(self._by_value()):
            counts = self._least_of(index, counts)

    def _least_of(self, index: int, counts: Counts) -> Counts:
        def having(number: int) -> Counts:
            return (*counts[:index], number, *counts[index + 1 :])

        if not counts[index] or not self._passes(having(counts[index] - 1)):
            return counts
        if counts[index] == 1 or self._passes(having(0)):
            return having(0)
        return having(bisect_left(range(counts[index] - 1), True, key=lambda n: self._passes(having(n))))

    def _under(self, price: float, start: Counts) -> Iterator[Counts]:
        """The plans below a price that have as many of the last type as they can."""
        option = self._options[len(start)]
        most = min(option.most, int((price - 10**-_DIGITS) / option.price)) if price > 0 else -1
        if len(start) == len(self._options) - 1:
            yield from [(*start, most)] if most >= 0 else ()
            return
        for number in range(most, -1, -1):
            yield from self._under(price - number * option.price, (*start, number))

    def _is_full(self, counts: Counts, price: float) -> bool:
        left = price - self.cost(counts)[0] - 10**-_DIGITS
        return all(n == each.most or each.price > left for n, each in zip(counts, self._options, strict=True))
