"""The headline figures, each with its change and a sentence that says what it is."""

from dataclasses import dataclass

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from reports.dashboard.selection import Selection
from reports.engine.report import Report
from reports.wording import units

EXPLANATIONS = {
    "visitors": gettext_lazy("People who read a page, each counted once. Bots are left out."),
    "visits": gettext_lazy("Times that someone came. A visit ends after a 30-minute pause."),
    "pages": gettext_lazy("Pages that people opened, not counting images and other files."),
    "bounce_rate": gettext_lazy("The share of visits that ended after one page."),
    "mean_visit_seconds": gettext_lazy("From a visit’s first page to its last, on average."),
    "requests": gettext_lazy("All that the server was asked for."),
    "bytes": gettext_lazy("%(count)s bytes in all."),
    "hosts": gettext_lazy("Different internet addresses."),
    "bot_requests": gettext_lazy("From crawlers and other programs."),
}
_WANTED = {"visitors": 1, "visits": 1, "pages": 1, "mean_visit_seconds": 1, "bounce_rate": -1}  # which way is good


@dataclass
class Change:
    text: str = ""
    direction: str = "level"  # or "up" or "down"
    verdict: str = ""  # "good" or "bad"
    before: str = ""


@dataclass
class Figure:
    measure: str
    title: str
    value: str
    explanation: str
    link: str
    change: Change


def figures(selection: Selection, now: Report, before: Report | None) -> list[Figure]:
    totals, compared = now.totals, now.ended_totals or now.totals
    return [
        Figure(
            measure,
            str(units.COLUMNS[measure].title),
            units.amount(totals[measure], measure),
            str(EXPLANATIONS[measure]) % {"count": units.number(totals["bytes"])},
            selection.link(plot=measure),
            change(compared[measure], before.totals[measure] if before else None, measure),
        )
        for measure in units.HEADLINE
    ]


def change(now: float | None, before: float | None, measure: str) -> Change:
    if not before or now is None:
        return Change()
    percent = round(100 * (now - before) / abs(before))
    liked = percent * _WANTED.get(measure, 0)
    return Change(
        _("%(number)s%%") % {"number": units.number(abs(percent))},
        "up" if percent > 0 else "down" if percent < 0 else "level",
        "good" if liked > 0 else "bad" if liked < 0 else "",
        _("%(value)s in the earlier period") % {"value": units.amount(before, measure)},
    )
