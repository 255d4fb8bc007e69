"""What the templates of questions and results use: wording, paging and small pictures."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from django import template
from django.utils.html import format_html, format_html_join

from scheduler_core.inspection.causes import without_preemption
from scheduler_core.inspection.given_devices import GivenDevice
from scheduler_core.planning import registry
from scheduler_core.planning.answer import AffectedPod
from scheduler_core.planning.inputs import object_names
from scheduler_core.planning.outages.question import BudgetShortfall
from scheduler_core.planning.question import some
from scheduler_core.planning.rebalance.plan import SkewChange
from scheduler_core.store.models import Analysis
from tasks.analyses import jobs
from web.dashboard.charts.bars import bar
from web.dashboard.charts.pod_rows import pod_rows, stuck_and_placed
from web.dashboard.forms.fields import as_yaml
from web.dashboard.forms.scenario import step_in_words
from web.dashboard.views.base import PAGE_SIZE
from web.dashboard.views.results import result_url

register = template.Library()
register.filter("as_json", lambda document: json.dumps(document))
register.filter(as_yaml)
register.filter(pod_rows)
register.filter(stuck_and_placed)
register.filter("at", lambda mapping, key: mapping.get(key))
register.filter("beside", lambda first, second: list(zip(first, second, strict=True)))
register.filter("price", lambda amount: f"{amount:,.10g}")
register.filter("minus", lambda number, other: number - other)
register.filter("up_to", lambda count, most: range(min(count, most)))
register.filter("question_title", lambda name: registry.get(name).title)
register.simple_tag(result_url)


@register.simple_tag
def place(bound: Any, **attributes: object) -> str:
    """Says that the template draws this field of a question's form, and sets attributes of its input."""
    bound.form.unplaced.pop(bound.name, None)
    bound.field.widget.attrs |= attributes
    return ""


@register.inclusion_tag("web/forms/field.html")
def field(bound: Any, label: str = "", *, open: bool = False, **attributes: object) -> dict[str, object]:
    """Draws a field with its help and errors. For rows, `label` is on the button that adds one."""
    place(bound, **attributes)
    return {"field": bound, "label": label, "open": open}


@register.filter
def in_words(job: Analysis) -> str:
    request = jobs.request_of(job)
    scenario = getattr(request, "scenario", None)
    steps = [step_in_words(step) for step in scenario.changes] if scenario else []
    if removed := getattr(request, "removed", None):
        steps += (f"Remove {name}" for name in object_names(removed.bundle))
    changes = some(steps)
    if changes and job.question == "what-if" and not request.bundle:
        return changes
    words = str(request.in_words()).removesuffix(".")
    if request.unknowns and request.bundle and not request.bundle.objects:
        words = f"About {some([each.subject for each in request.unknowns])}"
    return words + (f". First: {changes}" if changes else "")


@register.simple_tag(takes_context=True)
def paginate(context: Any, rows: Sequence[object], parameter: str = "page", size: int = PAGE_SIZE) -> object:
    """The page of the rows that the address asks for. `pager` draws the links to the others."""
    return context["view"].paged(rows, parameter, size)


@register.inclusion_tag("web/questions/parts/folded.html")
def folded(items: Sequence[str], shown: int = 20, *, lines: bool = False) -> dict[str, object]:
    """The first items of a list, and a line that counts the rest and opens onto them."""
    return {"first": items[:shown], "rest": items[shown:], "lines": lines}


@register.filter
def shortfalls(budgets: Iterable[BudgetShortfall]) -> list[str]:
    return [f"Budget {each.budget}: {each.healthy} healthy, {each.required} required" for each in budgets]


@register.filter
def given_to(devices: Iterable[GivenDevice]) -> list[str]:
    return [f"{each}, for request {each.request} of claim {each.claim}" for each in devices]


@register.filter
def with_reasons(pods: Iterable[AffectedPod]) -> list[str]:
    return [f"{each.pod}: {without_preemption(each.reason)}" for each in pods]


@register.filter
def domain_shifts(skew: SkewChange) -> list[str]:
    """The domains whose count changes come first."""
    shifts = [(name, before, skew.after.get(name, 0)) for name, before in skew.before.items()]
    shifts.sort(key=lambda each: each[1] == each[2])
    return [f"{name} {before} → {after}" for name, before, after in shifts]


@register.simple_tag
def stacked(whole: float, *parts: Any, ticks: Iterable[float] = ()) -> str:
    """A bar that repeats the figures beside it. `parts` alternate amount and class; ticks are per cent."""
    slices = bar(whole, zip(parts[1::2], parts[::2], strict=True)).slices
    pieces = ((each.kind, each.start, each.size) for each in slices)
    return format_html(
        '<svg class="stacked" aria-hidden="true">{}{}</svg>',
        format_html_join("", '<rect class="{}" x="{}%" width="{}%" height="100%"/>', pieces),
        format_html_join("", '<line x1="{0}%" x2="{0}%" y2="100%"/>', ((f"{each:.2f}",) for each in ticks)),
    )


@register.simple_tag
def skyline(shares: Sequence[float], label: str) -> str:
    """One column for each share, from 0 to 1."""
    columns = ((index + 0.05, f"{1 - min(share, 1):.3f}") for index, share in enumerate(shares))
    return format_html(
        '<svg class="skyline" role="img" aria-label="{}" viewBox="0 0 {} 1" preserveAspectRatio="none">'
        "{}</svg>",
        label,
        len(shares) or 1,
        format_html_join("", '<rect x="{}" y="{}" width=".9" height="1"/>', columns),
    )
