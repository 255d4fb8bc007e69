"""Times as people paste them. A time that is shown is cut short, so it stands for a span."""

import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from django.utils import timezone

_ADVICE = "write it like 2025-03-01 14:30, 2025-03-01 14:30:05 UTC, 14:30:05 or 5 min ago"
_UNITS = {
    "s": timedelta(seconds=1),
    "min": timedelta(minutes=1),
    "h": timedelta(hours=1),
    "d": timedelta(days=1),
}
_AGO = re.compile(rf"(\d{{1,9}}) ?({'|'.join(_UNITS)}) ago", re.ASCII)
# In an address, the + of an offset turns into a space.
_TIME = re.compile(
    r"(?P<date>\d{4}-\d\d-\d\d)?[T ]?"
    r"(?:(?P<clock>\d\d:\d\d(?P<seconds>:\d\d(?:[.,](?P<fraction>\d+))?)?)"
    r"(?P<offset> ?[-+ ]\d\d(?::?\d\d)?)?)?"
    r" ?(?:Z|UTC)?",
    re.ASCII | re.IGNORECASE,
)


class TimeSpan(NamedTuple):
    """The first and the last microsecond that would be shown as one text."""

    first: datetime
    last: datetime


def time_span(text: str) -> TimeSpan:
    """A time without a zone is in UTC, and one without a date is the last such. Raises ValueError."""
    try:
        first, length = _start_and_length(" ".join(text.split()), timezone.now())
        return TimeSpan(first, first + (length - timedelta.resolution))
    except (ValueError, OverflowError):
        raise ValueError(_ADVICE) from None


def _start_and_length(text: str, now: datetime) -> tuple[datetime, timedelta]:
    if ago := _AGO.fullmatch(text):
        unit = _UNITS[ago[2]]
        return now - (int(ago[1]) + 1) * unit + timedelta.resolution, unit
    parts = _TIME.fullmatch(text)
    if parts is None or not (parts["date"] or parts["clock"]):
        return _in_utc(datetime.fromisoformat(text)), timedelta.resolution
    offset = (parts["offset"] or "").strip()
    offset = f"+{offset}" if offset[:1].isdigit() else offset
    first = _in_utc(
        datetime.fromisoformat(f"{parts['date'] or now.date()}T{parts['clock'] or '00:00'}{offset}")
    )
    if not parts["date"]:
        first += (now - first) // _UNITS["d"] * _UNITS["d"]
    if fraction := parts["fraction"]:
        return first, timedelta(microseconds=10 ** max(6 - len(fraction), 0))
    return first, _UNITS["s" if parts["seconds"] else "min" if parts["clock"] else "d"]


def _in_utc(time: datetime) -> datetime:
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
