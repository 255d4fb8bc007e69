"""Indexes that follow changes agree with looking at every object."""

import random
from collections import Counter

import pytest

from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.meta import ObjectMeta, OwnerReference, Ref
from scheduler_core.objects.pod import Pod, PodSpec
from scheduler_core.objects.selectors import NOTHING, Requirement, Selector, SelectorIndex

NAMESPACES = ["a", "b"]


class PodsByNode:
    kinds = (Pod,)

    def charge(self, obj):
        return {obj.spec.node_name: 1} if obj else {}


def random_pod(dice):
    owner = dice.choice(["web-1", "web-2", "web-api-1", "db", None])
    links = (OwnerReference("apps/v1", "ReplicaSet", owner, "", True),) if owner else ()
    metadata = ObjectMeta(f"p{dice.randrange(8)}", namespace=dice.choice(NAMESPACES), owner_references=links)
    return Pod(metadata, PodSpec(node_name=dice.choice(["", "n1", "n2"])))


@pytest.mark.parametrize("seed", range(10))
def test_a_catalog_and_its_forks_keep_their_indexes_and_totals(seed):
    dice, meter, worlds = random.Random(seed), PodsByNode(), [(Catalog(), {})]
    for _ in range(200):
        catalog, truth = dice.choice(worlds)
        pod, move = random_pod(dice), dice.random()
        if move < 0.05:
            worlds.append((catalog.fork(), dict(truth)))
        elif move < 0.5:
            truth[pod.key] = catalog.put(pod).new
        elif move < 0.75:
            catalog.delete(pod.ref)
            truth.pop(pod.key, None)
        else:
            pods = [truth[key] for key in sorted(truth)]
            near = [each for each in pods if each.namespace == pod.namespace]
            owners = {link.name for each in near if (link := each.metadata.controller)}
            assert catalog.has(Pod) == bool(pods)
            assert +catalog.totals(pod.namespace, meter) == Counter(each.spec.node_name for each in near)
            assert catalog.pending_pods() == [each for each in pods if not each.spec.node_name]
            assert catalog.all(Pod) == pods
            named = catalog.controllers_named_after(Pod, Ref("Deployment", f"{pod.namespace}/web"))
            assert [name for _, _, name in named] == sorted(owners & {"web-1", "web-2"})
            assert {name for space, _, name in catalog.controllers(Pod) if space == pod.namespace} == owners


@pytest.mark.parametrize("seed", range(10))
def test_a_selector_index_finds_what_trying_every_selector_does(seed):
    dice = random.Random(seed)

    def selector():
        operators = dice.choices(["In", "In", "In", "NotIn", "Exists", "DoesNotExist"], k=dice.randrange(4))
        wanted = (
            Requirement(dice.choice("xyz"), each, tuple(dice.choices("123", k=2))) for each in operators
        )
        return Selector().narrowed(wanted)

    entries = [(dice.choice(NAMESPACES), selector(), number) for number in range(40)] + [("a", NOTHING, 40)]
    index = SelectorIndex(entries)
    for _ in range(50):
        namespace = dice.choice(NAMESPACES)
        labels = {key: dice.choice("123") for key in dice.sample("xyz", dice.randrange(4))}
        expected = [number for own, each, number in entries if own == namespace and each.matches(labels)]
        assert index.matching(namespace, labels) == expected
