"""The columns of a report, and their numbers as people read them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from django.utils.formats import number_format
from django.utils.functional import Promise
from django.utils.text import format_lazy
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

COHORT_STEPS = 8


def number(value: float, decimals: int = 0) -> str:
    return number_format(round(value, decimals), decimals, force_grouping=True)


def size(value: float) -> str:
    """In powers of 1,000, as traffic is billed."""
    return _scaled(value, [_("B"), _("kB"), _("MB"), _("GB"), _("TB"), _("PB")], gap="\N{NO-BREAK SPACE}")


def short(value: float) -> str:
    return _scaled(value, ["", _("k"), _("M"), _("G")], gap="")


def percent(value: float) -> str:
    return _("%(number)s%%") % {"number": number(value, 1 if 0 < value < 10 else 0)}


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return (_("%(m)sm %(s)ss") if minutes else _("%(s)ss")) % {"m": number(minutes), "s": rest}


def milliseconds(value: float) -> str:
    amount, unit = (value, _("ms")) if value < 1000 else (value / 1000, _("s"))
    return f"{number(amount, 0 if amount >= 100 else 1 if amount >= 10 else 2)}\N{NO-BREAK SPACE}{unit}"


def round_time(value: float) -> str:
    return _scaled(value, [_("ms"), _("s")], gap="\N{NO-BREAK SPACE}")


def figure(value: float) -> str:
    """Whole, or with two decimals, or with as many as it takes to show three digits of a small one."""
    places = len(f"{value:.6f}".rstrip("0").partition(".")[2])
    return number(value, places and max(2, min(places, 2 - math.floor(math.log10(abs(value))))))


def figure_on_axis(value: float) -> str:
    return "-" * (value < 0) + (short if abs(value) >= 1000 else figure)(abs(value))


def bit_rate(value: float) -> str:
    return _scaled(value, [_("bit/s"), _("kbit/s"), _("Mbit/s"), _("Gbit/s")], gap="\N{NO-BREAK SPACE}")


@dataclass(frozen=True)
class Column:
    title: str | Promise
    written: Callable[[float], str] = number
    on_axis: Callable[[float], str] = short


COLUMNS = {
    "visitors": Column(gettext_lazy("Visitors")),
    "visits": Column(gettext_lazy("Visits")),
    "pages": Column(gettext_lazy("Page views")),
    "bounce_rate": Column(gettext_lazy("Bounce rate"), percent, percent),
    "mean_visit_seconds": Column(gettext_lazy("Visit length"), duration, duration),
    "requests": Column(gettext_lazy("Requests")),
    "bytes": Column(gettext_lazy("Data sent"), size, size),
    "hosts": Column(gettext_lazy("Hosts")),
    "bot_requests": Column(gettext_lazy("Bot requests")),
    "bounces": Column(gettext_lazy("Bounces")),
    "pages_per_visit": Column(gettext_lazy("Pages per visit"), lambda value: number(value, 1)),
    "returning_visitors": Column(gettext_lazy("Visitors from the day before")),
    "returning_hosts": Column(gettext_lazy("Hosts from the day before")),
    "value": Column(gettext_lazy("Value"), figure, figure_on_axis),
    "days": Column(gettext_lazy("Days")),
    "per_1000_pages": Column(gettext_lazy("Per 1,000 pages"), figure, figure_on_axis),
    "per_1000_visits": Column(gettext_lazy("Per 1,000 visits"), figure, figure_on_axis),
    "mean_ms": Column(gettext_lazy("Mean time"), milliseconds),
    "total_ms": Column(gettext_lazy("Total time"), milliseconds),
    **{f"p{n}": Column(f"p{n}", milliseconds, round_time) for n in (50, 75, 95, 99)},
    "mean": Column(gettext_lazy("Mean"), milliseconds),
    "count": Column(gettext_lazy("Count")),
    "share": Column(gettext_lazy("Share"), percent, percent),
    "good": Column(gettext_lazy("Good"), percent),
    "fair": Column(gettext_lazy("Fair"), percent),
    "poor": Column(gettext_lazy("Poor"), percent),
    "users": Column(gettext_lazy("Users")),
    "returning_users": Column(gettext_lazy("Users from the day before")),
    # CLS has no unit. It is sent and stored in thousandths.
    "score": Column(
        gettext_lazy("Score"), lambda value: number(value / 1000, 3), lambda value: number(value / 1000, 3)
    ),
    **{f"after_{n}": Column(format_lazy("+{}", n)) for n in range(1, COHORT_STEPS + 1)},
}
HEADLINE = tuple(COLUMNS)[:9]


def written_as(column: str, measure: str) -> str:
    """The column whose unit a timing's statistic has."""
    return "score" if measure == "CLS" and COLUMNS[column].written is milliseconds else column


def amount(value: float | None, column: str) -> str:
    return "–" if value is None else COLUMNS[column].written(value)


def _scaled(value: float, units: list[str], gap: str) -> str:
    step = 0
    while round(value, 1) >= 1000 and step < len(units) - 1:
        value, step = value / 1000, step + 1
    return number(value, 0 if round(value, 1) % 1 == 0 else 1) + gap + units[step]
