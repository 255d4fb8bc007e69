"""Shortest-path trees over the core of a graph. Each keeps all the paths that tie for least latency.

Whole nanoseconds and bits a second are exact in float64, and infinity stands for no path or no limit.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from heapq import heappop, heappush
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler_core.state.arrays import Floats, Ints, Mask

Route = tuple[int, ...]
"""Link numbers, in order."""

NO_LINK = -1

SCIPY_FROM_ARCS = 200
"""A smaller core is searched as quickly in Python, and importing SciPy takes longer than a small question."""


def components(size: int, pairs: Ints) -> Ints:
    """Per vertex, the lowest vertex that these pairs join it to."""
    lowest = np.arange(size)
    while True:
        one, other = lowest[pairs].T
        if (one == other).all():
            return lowest
        np.minimum.at(lowest, np.maximum(one, other), np.minimum(one, other))
        while ((further := lowest[lowest]) != lowest).any():
            lowest = further


class CoreGraph:
    """The part of a graph that is searched. Each link is two arcs, one each way, sorted by their heads."""

    def __init__(self, sites: Sequence[tuple[int, ...]], links: Ints, ends: Ints, latency: Floats) -> None:
        width = max(map(len, sites), default=1)
        gateways = np.array([each + each[:1] * (width - len(each)) for each in sites], np.int64).reshape(
            -1, width
        )
        used = np.flatnonzero(np.bincount(np.append(gateways, ends)))
        self.size = len(used)
        self.site_count = len(sites)
        self.gateways = np.searchsorted(used, gateways)
        """A row per site, padded by repeating its first gateway."""
        self.links = links
        self.link_latency = latency
        one, other = np.searchsorted(used, ends).T
        tails, heads, numbers = np.append(one, other), np.append(other, one), np.append(links, links)
        order = np.lexsort((latency[numbers], tails, heads))
        self.tails, self.heads, self.arc_links = tails[order], heads[order], numbers[order]
        self.arc_latency = latency[self.arc_links]

    def search(self, roots: list[int]) -> tuple[Floats, Ints]:
        """Dijkstra's search. Per vertex, the latency from the nearest root, and its parent or itself."""
        if len(self.heads) < SCIPY_FROM_ARCS:
            return self._search_in_python(roots)
        from scipy.sparse.csgraph import dijkstra

        reach, parents, _ = dijkstra(self._matrix, indices=roots, min_only=True, return_predecessors=True)
        return reach, np.where(parents < 0, np.arange(self.size), parents)

    def _search_in_python(self, roots: list[int]) -> tuple[Floats, Ints]:
        reach, parents = [0 if each in roots else inf for each in range(self.size)], list(range(self.size))
        # Of vertices that tie the highest goes first, as in SciPy.
        heap = sorted((0.0, -each) for each in roots)
        while heap:
            vertex = -heappop(heap)[1]
            for head, latency in self._arcs_by_tail[vertex]:
                if reach[vertex] + latency < reach[head]:
                    reach[head], parents[head] = reach[vertex] + latency, vertex
                    heappush(heap, (reach[head], -head))
        return np.array(reach, np.float64), np.array(parents)

    @cached_property
    def _arcs_by_tail(self) -> list[list[tuple[int, float]]]:
        arcs: list[list[tuple[int, float]]] = [[] for _ in range(self.size)]
        for arc, tail in enumerate(self.tails.tolist()):
            arcs[tail].append((self.heads.item(arc), self.arc_latency.item(arc)))
        return arcs

    @cached_property
    def _matrix(self) -> Any:
        from scipy.sparse import csr_array

        # Of parallel links only the fastest goes in, since a sparse matrix would add them up.
        first = np.unique(self.heads * self.size + self.tails, return_index=True)[1]
        places = self.tails[first].astype(np.int32), self.heads[first].astype(np.int32)
        return csr_array((self.arc_latency[first], places), (self.size, self.size))


class PathTree:
    """The shortest paths between one site and all the others. Routes run towards this site."""

    def __init__(self, core: CoreGraph, site: int) -> None:
        self._core = core
        self._roots = set(core.gateways[site].tolist())
        reach, self._parents = core.search(sorted(self._roots))
        on_time = (reach[core.tails] + core.arc_latency == reach[core.heads]) & (reach[core.heads] < inf)
        self._arcs = np.flatnonzero(on_time)
        options = reach[core.gateways]
        shared = (core.gateways[:, :, None] == core.gateways[site]).any(axis=2)
        # Being in one domain joins two nodes only where no link does.
        by_link = (~shared & (options < inf)).any(axis=1)
        options[shared & by_link[:, None]] = inf
        self.latency: Floats = options.min(axis=1)
        """Per site."""
        best = core.gateways[np.arange(len(options)), options.argmin(axis=1)]
        self._exits = np.where(options == self.latency[:, None], core.gateways, best[:, None])
        self._steps: dict[int, list[tuple[int, int]]] = {}
        self._sole_routes: dict[int, Route | None] = {}

    # Measures for all sites at once. Where paths tie, all but `narrower` follow one of them.

    @cached_property
    def _parent_links(self) -> Ints:
        core = self._core
        arcs = self._arcs[self._parents[core.heads[self._arcs]] == core.tails[self._arcs]]
        links = np.full(core.size, NO_LINK)
        links[core.heads[arcs]] = core.arc_links[arcs]
        return links

    @cached_property
    def _jumps(self) -> list[Ints]:
        """Each vertex's ancestors 1, 2, 4... steps up, which fold a whole path in a few array operations."""
        jumps = [self._parents]
        while ((further := jumps[-1][jumps[-1]]) != jumps[-1]).any():
            jumps.append(further)
        return jumps

    def _fold(self, combine: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
        for jump in self._jumps[:-1]:
            values = combine(values, values[jump])
        folded: NDArray[Any] = values[self._exits[:, 0]]
        return folded

    @cached_property
    def costs(self) -> Floats:
        """Two rows, latency and hops, in which a site without a path is twice as far as any could be."""
        hops = self._fold(np.add, (self._parent_links != NO_LINK).astype(np.float64))
        costs, joined = np.array([self.latency, hops]), self.latency < inf
        uplinks = np.array([2 * self._core.link_latency.max() + 1, 2])
        costs[:, ~joined] = 2 * (costs[:, joined].max(axis=1) + uplinks)[:, None]
        return costs

    @cached_property
    def slowest(self) -> Ints:
        """Per site, its path's link of most latency."""
        return self.lowest(-self._core.link_latency)

    def lowest(self, values: Floats) -> Ints:
        """Per site, its path's link of the lowest value."""
        links = self._parent_links
        ranked = np.argsort(np.where(links == NO_LINK, inf, values[links]), kind="stable")
        lowest: Ints = links[ranked][self._fold(np.minimum, np.argsort(ranked))]
        return lowest

    def highest(self, values: Floats) -> Floats:
        """Per site, the highest of its path's links' values, which are 0 for NO_LINK and never less."""
        return self._fold(np.maximum, values[self._parent_links])

    def narrower(self, free: Floats, bandwidth: int) -> Mask:
        """The sites that have paths, but none with this much free."""
        tails, heads, links = self._arc_columns
        wide = free[links] >= bandwidth
        tails, heads = tails[wide], heads[wide]
        reached = np.zeros(self._core.size, np.bool_)
        reached[list(self._roots)] = True
        while (fresh := heads[reached[tails] > reached[heads]]).size:
            reached[fresh] = True
        narrow: Mask = (self.latency < inf) > reached[self._exits].any(axis=1)
        return narrow

    @cached_property
    def _arc_columns(self) -> tuple[Ints, Ints, Ints]:
        return self._core.tails[self._arcs], self._core.heads[self._arcs], self._core.arc_links[self._arcs]

    # Routes for one site.

    def widest_route(self, site: int, width_of: Callable[[int], float]) -> Route | None:
        if (sole := self._sole_route(site)) is not None:
            return sole
        heap: list[tuple[float, int, Route, int]] = [(-inf, 0, (), each) for each in self._starts(site)]
        seen = set()
        while heap:
            narrowness, hops, route, vertex = heappop(heap)
            if vertex in self._roots:
                return route
            if vertex not in seen:
                seen.add(vertex)
                for link, nearer in self._steps_from(vertex):
                    if nearer not in seen:
                        heappush(heap, (max(narrowness, -width_of(link)), hops + 1, (*route, link), nearer))
        return None

    def routes(self, site: int, usable: Callable[[int], bool]) -> Iterator[Route]:
        """All shortest routes from a site that have only usable links. There can be very many."""
        stack: list[tuple[tuple[int, ...], Route]] = [((each,), ()) for each in self._starts(site)]
        while stack:
            visited, route = stack.pop()
            if visited[-1] in self._roots:
                yield route
                continue
            for link, nearer in self._steps_from(visited[-1]):
                if nearer not in visited and usable(link):
                    stack.append(((*visited, nearer), (*route, link)))

    def has_route(self, site: int, route: Route) -> bool:
        if (sole := self._sole_route(site)) is not None:
            return route == sole
        here = self._starts(site)
        for link in route:
            here = [nearer for vertex in here for each, nearer in self._steps_from(vertex) if each == link]
        return not self._roots.isdisjoint(here)

    def has_choice(self, site: int) -> bool:
        return self._sole_route(site) is None

    def _starts(self, site: int) -> list[int]:
        return sorted(set(self._exits[site].tolist())) if self.latency.item(site) < inf else []

    def _steps_from(self, vertex: int) -> list[tuple[int, int]]:
        """The links that continue a shortest path, each with its other end."""
        if (steps := self._steps.get(vertex)) is None:
            core = self._core
            arcs = self._arcs[
                slice(*np.searchsorted(self._arcs, core.heads.searchsorted((vertex, vertex + 1))))
            ]
            steps = list(zip(core.arc_links[arcs].tolist(), core.tails[arcs].tolist(), strict=True))
            self._steps[vertex] = steps
        return steps

    def _sole_route(self, site: int) -> Route | None:
        if site not in self._sole_routes:
            steps, route = [(NO_LINK, each) for each in self._starts(site)], []
            while len(steps) == 1 and steps[0][1] not in self._roots:
                route.append(steps[0][0])
                steps = self._steps_from(steps[0][1])
            self._sole_routes[site] = (*route, steps[0][0])[1:] if len(steps) == 1 else None
        return self._sole_routes[site]
