"""Small running clusters, and the objects that scenarios and rollouts are about."""

import random

from msgspec.structs import replace

from scheduler_core.engine import make_scheduler
from scheduler_core.objects.cluster_version import release_of
from scheduler_core.objects.meta import Condition
from scheduler_core.objects.node import Node, Taint
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.question import read_request
from scheduler_core.planning.simulation import Simulation
from scheduler_core.planning.what_if.placing import place_pending
from tests.support.asking import NOW, state_of
from tests.support.builders import (
    HOSTNAME,
    ZONE,
    deployment,
    node,
    pod,
    pod_affinity,
    priority_class,
    resource,
    spread,
)


def running(*objects):
    """The cluster once its pods are scheduled and ready."""
    state = state_of(objects)
    with make_scheduler(release=release_of(state.catalog)) as scheduler:
        simulation = Simulation(QuestionContext(state, scheduler, NOW))
        place_pending(simulation)
    return state


def asked(question, state, config=None, **request):
    with make_scheduler(config, release=release_of(state.catalog)) as scheduler:
        return question.ask(QuestionContext(state, scheduler, NOW), read_request(question.request, request))


def pods_on(state, name):
    return [each.key for each in state.catalog.all(Pod) if each.spec.node_name == name]


def workload(kind, name, replicas, settings=None, **spec):
    manifest = deployment(name, replicas, **spec) | {"kind": kind}
    manifest["spec"] |= settings or {}
    if kind == "DaemonSet":
        del manifest["spec"]["replicas"]
    return manifest


def daemon_set(name, settings=None, **spec):
    return workload("DaemonSet", name, None, settings, **spec)


def budget(name, app=None, **spec):
    selector = {"matchLabels": {"app": app or name}}
    return resource("policy/v1", "PodDisruptionBudget", name, "default", spec={"selector": selector, **spec})


def link(name, *ends, latency="10us"):
    spec = {"ends": list(ends), "latency": latency, "bandwidth": "10G"}
    return resource("stowage.dev/v1alpha1", "TopologyLink", name, spec=spec)


def random_cluster(seed):
    """Tight enough that failures strand and preempt pods."""
    dice = random.Random(seed)
    objects = [priority_class("high", 10), daemon_set("agent", cpu="200m", memory="0")]
    for index in range(6):
        taints = [{"key": "pool", "effect": dice.choice(["NoSchedule", "PreferNoSchedule"])}]
        size = dice.choice(["4", "6"])
        objects.append(node(f"n{index}", size, "32Gi", zone=f"z{index % 3}", taints=taints * (index > 3)))
    for index in range(6):
        labels = {"app": f"app{index}"}
        rules = [
            {"topologySpreadConstraints": [spread(ZONE, labels, nodeTaintsPolicy="Honor")]},
            {"topologySpreadConstraints": [spread(ZONE, labels)]},
            {"affinity": pod_affinity("podAntiAffinity", HOSTNAME, labels)},
            {"tolerations": [{"operator": "Exists"}]},
            {"priorityClassName": "high"},
            {"nodeSelector": {ZONE: "z0"}},
        ]
        kind, cpu = dice.choice(["Deployment", "StatefulSet"]), dice.choice(["500m", "1", "1500m"])
        objects.append(workload(kind, f"app{index}", dice.randint(1, 5), cpu=cpu, **dice.choice(rules)))
        objects += [budget(f"app{index}", maxUnavailable=dice.randint(0, 1))] * (index % 2)
    return [*objects, pod("bare", cpu="100m")]


def with_unready(state, pod_key):
    broken = state.get(Pod, pod_key)
    state.put(replace(broken, status=replace(broken.status, conditions=(Condition("Ready", "False"),))))
    return state


def with_dead(state, name):
    """The node as the node controller leaves it, with its pods still on it."""
    dead = state.get(Node, name)
    taints = tuple(Taint("node.kubernetes.io/unreachable", effect) for effect in ("NoSchedule", "NoExecute"))
    status = replace(dead.status, conditions=(Condition("Ready", "Unknown"),))
    state.put(replace(dead, spec=replace(dead.spec, taints=taints), status=status))
    return state
