"""Links, figures and small pictures. The content security policy allows no inline style, so bars are SVG."""

import re
from datetime import datetime
from typing import Any

from django import template
from django.core.paginator import Page
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html, format_html_join, json_script

from scheduler_core.inspection.causes import without_preemption
from scheduler_core.objects.device_claims import CLASS_RESOURCE_PREFIX
from scheduler_core.objects.links import readable_bandwidth, readable_latency
from scheduler_core.objects.quantity import readable

register = template.Library()
register.filter("bandwidth", readable_bandwidth)
register.filter("latency", readable_latency)
register.filter(without_preemption)

_TONES = {
    "good": ("bound", "scheduled", "completes", "done"),
    "warn": ("backoff", "preempts", "cordoned", "terminating", "held", "blocked"),
    "bad": ("unschedulable", "error", "failed", "hangs", "not ready", "lost", "stuck"),
    "info": ("active", "waiting", "binding", "running", "simulated"),
    "unknown": ("unknown",),
}
_DEVICE_TONES = {
    "free": "good",
    "waiting": "warn",
    "tainted": "warn",
    "unavailable": "bad",
    "blocked": "plain",
    "unallocated": "plain",
}
_VERDICT_TONES = {"yes": "good", "unknown": "unknown"}
_RESOURCE_LABELS = {"cpu": "CPU cores", "memory": "Memory", "pods": "Pods"}
_NEARLY_FULL = 0.9
_SPANS = (("d", 86400), ("h", 3600), ("min", 60))


@register.simple_tag(takes_context=True)
def page_url(context: Any, route: str, *args: object, **query: Any) -> str:
    return reverse(f"page:{route}", args=[context["cluster"].name, *args], query=query)


@register.simple_tag(takes_context=True)
def pod_link(context: Any, key: str) -> str:
    namespace, slash, name = key.rpartition("/")
    link = '<a class="name" href="{}"><span class="namespace">{}</span>{}</a>'
    return format_html(link, page_url(context, "pod", key), namespace + slash, name)


@register.simple_tag(takes_context=True)
def node_link(context: Any, name: str | None) -> str:
    return (
        format_html('<a class="name" href="{}">{}</a>', page_url(context, "node", name), name) if name else ""
    )


@register.simple_tag(takes_context=True)
def claim_link(context: Any, key: str) -> str:
    namespace, _, name = key.partition("/")
    link = '<a class="name" href="{}#claims"><span class="namespace">{}/</span>{}</a>'
    return format_html(link, page_url(context, "batch", claim=key, ns=""), namespace, name)


@register.filter
def is_device_class(resource: str) -> bool:
    return resource.startswith(CLASS_RESOURCE_PREFIX)


@register.filter
def resource_label(resource: str) -> str:
    if is_device_class(resource):
        return f"{resource.removeprefix(CLASS_RESOURCE_PREFIX)} devices"
    return _RESOURCE_LABELS.get(resource, resource)


@register.simple_tag
def badge(text: str, tone: str = "") -> str:
    """A state in words, with a shape and a colour. The tones: good, warn, bad, info, unknown and plain."""
    tone = tone or next((tone for tone, states in _TONES.items() if text in states), "plain")
    return format_html('<span class="badge {}">{}</span>', tone, text)


@register.simple_tag
def device_badge(state: str) -> str:
    """For the state of a device or of a claim."""
    return badge(state, _DEVICE_TONES.get(state, "info"))


@register.filter
def verdict_tone(verdict: str, of_no: str = "bad") -> str:
    return _VERDICT_TONES.get(verdict, of_no)


@register.simple_tag
def meter(part: float, whole: float, tone: str = "") -> str:
    """A bar that repeats a figure given beside it. Without a tone, it warns when nearly full."""
    share = part / whole if whole else float(part > 0)
    tone = tone or ("bad" if share > 1 else "warn" if share >= _NEARLY_FULL else "info")
    bar = '<svg class="meter {}" aria-hidden="true"><rect width="{}%" height="100%"/></svg>'
    return format_html(bar, tone, f"{min(share, 1) * 100:.2f}")


@register.simple_tag(takes_context=True)
def node_map(context: Any, overlay: dict[str, Any] | None = None, at: int | None = None, **query: str) -> str:
    """web/static/web/node-map.js describes the overlay. `at` is a past revision."""
    source = page_url(context, "map-data", **query) if at is None else page_url(context, "past-map-data", at)
    return format_html('<node-map src="{}">{}</node-map>', source, json_script(overlay or {}))


@register.inclusion_tag("web/parts/pager.html", takes_context=True)
def pager(context: Any, page: Page[Any], parameter: str = "page", anchor: str = "") -> dict[str, Any]:
    """`anchor` is the id of the part of the page that its links open at."""
    fragment = f"#{anchor}" if anchor else ""

    def link(number: int) -> str:
        query = context["request"].GET.copy()
        query[parameter] = str(number)
        return f"?{query.urlencode()}{fragment}" if number in page.paginator.page_range else ""

    return {"page": page, "previous": link(page.number - 1), "next": link(page.number + 1), "of": parameter}


@register.filter
def number(value: float) -> str:
    return f"{value:,}"


@register.filter
def percent(part: float, whole: float = 1) -> str:
    return f"{part / whole:.0%}" if whole else "0%"


@register.filter
def amount(value: int, resource: str) -> str:
    """Millicores as cores, and bytes with a binary unit."""
    text = readable(resource, value)
    return f"{round(float(text)):,}" if text.replace(".", "").isdigit() and float(text) >= 1000 else text


@register.filter
def breakable(name: str) -> str:
    """Lets a CamelCase name wrap between its words."""
    return format_html_join("", "{}<wbr>", ((word,) for word in re.split(r"(?<=[a-z])(?=[A-Z])", name)))


@register.filter
def with_code(message: object) -> str:
    """Messages are shared with the command line, where they quote a command in backticks."""
    parts = re.split(r"`([^`]+)`", str(message))
    return format_html("{}<code>{}</code>" * (len(parts) // 2) + "{}", *parts)


@register.filter
def ago(time: datetime) -> str:
    seconds = max((timezone.now() - time).total_seconds(), 0)
    unit, size = next((span for span in _SPANS if seconds >= span[1]), ("s", 1))
    tag = '<time datetime="{}" title="{} UTC">{} {} ago</time>'
    return format_html(tag, time.isoformat(), f"{time:%Y-%m-%d %H:%M:%S}", int(seconds // size), unit)
