"""Scenarios: changes made to a private state before a question, and what becomes of the pods."""

from scheduler_core.planning.scenarios.applying import apply_scenario
from scheduler_core.planning.scenarios.model import (
    AddNodes,
    Delete,
    Nodes,
    NodeShape,
    NodeTemplate,
    Scale,
    Scenario,
    Step,
    parse_scenario,
)
from scheduler_core.planning.scenarios.playing import play, prepared, recover
from scheduler_core.planning.scenarios.result import ScenarioResult

__all__ = [
    "AddNodes",
    "Delete",
    "NodeShape",
    "NodeTemplate",
    "Nodes",
    "Scale",
    "Scenario",
    "ScenarioResult",
    "Step",
    "apply_scenario",
    "parse_scenario",
    "play",
    "prepared",
    "recover",
]
