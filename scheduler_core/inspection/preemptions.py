"""A preemption's report, with the figures by which each candidate lost."""

from scheduler_core.framework.report import Candidate, PreemptionReport, TieBreakRule
from scheduler_core.plugins.default_preemption.figures import rule_against, with_figures


def deciding_rule(report: PreemptionReport) -> TieBreakRule:
    """An older report has no figures in its rule, but its candidates give them."""
    return report.rule if report.rule.figures else with_figures(report.rule, report.candidates[:2])


def lost_by(report: PreemptionReport, candidate: Candidate) -> TieBreakRule | None:
    """None for the winner."""
    winner = report.candidates[0]
    return None if candidate is winner else rule_against(winner, candidate)
