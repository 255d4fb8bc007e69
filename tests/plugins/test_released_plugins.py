"""Plugins and configurations that worked before Stowage knew a cluster's version work with every version."""

from dataclasses import dataclass
from importlib.metadata import EntryPoint

import pytest

from scheduler_core import sdk
from scheduler_core.engine import make_scheduler
from scheduler_core.objects.releases import NEWEST, Release
from scheduler_core.plugins import registry


class Gangs(sdk.Plugin):
    name = "GangScheduling"

    def permit(self, reservation, cluster):
        return None


class Pooled(sdk.Plugin):
    name = "Pooled"

    def __new__(cls, args):
        return super().__new__(cls)


@dataclass(frozen=True)
class Frozen(sdk.Plugin):
    args: sdk.Args
    name = "Frozen"


def scheduler_with(profile, *plugins):
    return make_scheduler({"profiles": [profile]}, plugins=plugins, release=Release(NEWEST))


def enabling(plugin):
    return {"plugins": {"multiPoint": {"enabled": [{"name": plugin.name}]}}}


@pytest.mark.parametrize("plugin", [Pooled, Frozen])
def test_a_plugin_may_be_made_in_its_own_way(plugin):
    with scheduler_with(enabling(plugin), plugin) as scheduler:
        assert scheduler.first_profile.plugins[plugin.name].framework_handle.release == Release(NEWEST)


def test_an_installed_plugin_keeps_a_name_that_kubernetes_has_taken_since(monkeypatch):
    entry = EntryPoint(Gangs.name, f"{__name__}:Gangs", registry.ENTRY_POINT_GROUP)
    monkeypatch.setattr(registry, "_installed", lambda: {entry.name: entry})
    with scheduler_with(enabling(Gangs)) as scheduler:
        assert type(scheduler.first_profile.plugins[Gangs.name]) is Gangs


def test_an_unused_ratio_that_kube_scheduler_now_refuses_gets_a_note():
    strategy = {"type": "MostAllocated", "requestedToCapacityRatio": {"shape": [{"utilization": 0}]}}
    profile = {"pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": strategy}}]}
    with scheduler_with(profile) as scheduler:
        (note,) = scheduler.notes
    assert f"kube-scheduler 1.{NEWEST} refuses to start" in note


def test_arguments_that_quota_ignored_are_still_ignored():
    with scheduler_with({"pluginConfig": [{"name": "Quota", "args": {"strict": True}}]}) as scheduler:
        (note,) = scheduler.notes
    assert note.endswith("args.strict is ignored: Quota has no such argument")
