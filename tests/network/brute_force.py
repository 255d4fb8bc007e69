"""The network's rules restated as exhaustive search, sharing no code with the engine."""

from collections import Counter
from itertools import product
from math import inf

from tests.support.networks import G, app, link, term


class Wires:
    """Links are name: (end, end, microseconds, gigabits)."""

    def __init__(self, nodes, links):
        self.nodes, self.links = nodes, links

    @staticmethod
    def random(rng):
        nodes = [f"n{number}" for number in range(rng.randint(2, 6))]
        switches = [f"s{number}" for number in range(rng.randint(0, 4))]
        shape = rng.choice(["mesh", "fabric", "tree"]) if len(switches) > 1 else "mesh"
        if shape == "mesh":
            pairs = [rng.sample(nodes + switches, 2) for _ in range(rng.randint(len(nodes), 10))]
        elif shape == "tree":
            pairs = [(each, rng.choice(switches[:index])) for index, each in enumerate(switches) if index]
            pairs += [(each, rng.choice(switches)) for each in nodes]
        else:
            pairs = list(product(switches[:2], [*switches[2:], "s8"]))
            pairs += [
                (each, leaf) for each in nodes for leaf in rng.sample(switches[:2], rng.choice([1, 1, 2]))
            ]
        speeds = [10] if shape == "fabric" else [0, 10, 10, 20, 30]
        links = {
            f"l{n}": (*pair, rng.choice(speeds), rng.choice([2, 3, 5, 8, 20])) for n, pair in enumerate(pairs)
        }
        return Wires(nodes, links)

    def manifest(self, name):
        one, other, latency, bandwidth = self.links[name]
        return link(one, other, f"{latency}us", f"{bandwidth}G", name)

    def fastest(self, source, target):
        """The least latency, and every path that has it."""
        paths = list(self._walks(source, target, {source}))
        least = min(map(self.latency, paths), default=inf)
        return least, [each for each in paths if self.latency(each) == least]

    def latency(self, path):
        return sum(self.links[name][2] for name in path)

    def _walks(self, here, target, seen):
        if here == target:
            yield ()
            return
        for name, (one, other, *_) in self.links.items():
            there = other if here == one else one if here == other else here
            if there not in seen:
                yield from ((name, *rest) for rest in self._walks(there, target, seen | {there}))


class Guest:
    """A pod. Its terms are (app, microseconds or None, gigabits, whether any peer will do)."""

    def __init__(self, rng, number):
        self.app = rng.choice("xyz")
        self.name = f"{self.app}-{number}"
        self.key = f"default/{self.name}"
        self.node = None
        self.terms = [
            (
                rng.choice("xyz"),
                rng.choice([None, None, 20, 40, 60]),
                rng.choice([0, 1, 1, 2, 3]),
                rng.random() < 0.35,
            )
            for _ in range(rng.choice([0, 1, 1, 2]))
        ]

    def manifest(self, **spec):
        terms = [
            term(peer, weight=10, minBandwidth=f"{gigabits}G", match="Any" if any_peer else "All")
            | ({} if limit is None else {"maxLatency": f"{limit}us"})
            for peer, limit, gigabits, any_peer in self.terms
        ]
        return app(self.name, *terms, cpu="10m", memory="1Mi", **spec)


def hard_terms(guest):
    return [each for each in guest.terms if each[1] is not None or each[2]]


def can_place(wires, guest, node, placed, holds):
    """`holds` is what the placed pods hold: (the pair's keys, gigabits, link names)."""
    free = {name: each[3] for name, each in wires.links.items()}
    for _, gigabits, names in holds:
        for name in names:
            free[name] -= gigabits
    musts, choices = [], []
    for peer_app, limit, gigabits, any_peer in hard_terms(guest):
        needs = [(other, limit, gigabits) for other in placed if other.app == peer_app]
        choices += [needs] if any_peer and needs else []
        musts += [] if any_peer else needs
    for owner in placed:
        for peer_app, limit, gigabits, any_peer in hard_terms(owner):
            peers = [each for each in placed if each.app == peer_app and each is not owner]
            met = any_peer and any(
                _serves(wires, owner, each, limit, gigabits, free, holds) for each in peers
            )
            musts += [(owner, limit, gigabits)] if peer_app == guest.app and not met else []
    return any(_fits(wires, node, [*musts, *chosen], free) for chosen in product(*choices))


def _serves(wires, owner, peer, limit, gigabits, free, holds):
    held = sum(amount for pair, amount, _ in holds if pair == {owner.key, peer.key})
    return _fits(wires, owner.node, [(peer, limit, max(gigabits - held, 0))], free)


def _fits(wires, node, needs, free):
    amounts = Counter()
    for other, limit, gigabits in needs:
        least, paths = wires.fastest(node, other.node)
        if not paths or (limit is not None and least > limit):
            return False
        amounts[other] = max(amounts[other], gigabits)
    return _packs(
        [(amount, wires.fastest(node, other.node)[1]) for other, amount in amounts.items() if amount], free
    )


def _packs(flows, free):
    if not flows:
        return True
    (amount, paths), *rest = flows
    return any(
        all(free[name] >= amount for name in path)
        and _packs(rest, {name: left - amount * (name in path) for name, left in free.items()})
        for path in paths
    )


def holds_of(network):
    return [
        ({each.source, each.target}, each.bandwidth_bps / G, [link.name for link in each.links])
        for each in network.holds()
    ]
