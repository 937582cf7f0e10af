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
# Whether a rise (1) or a fall (-1) is good news. For the other measures, it is neither.
_GOOD_DIRECTION = {"visitors": 1, "visits": 1, "pages": 1, "mean_visit_seconds": 1, "bounce_rate": -1}


@dataclass
class Change:
    """How a value differs from the earlier period's. Without a text, nothing is shown."""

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


def describe_figures(selection: Selection, now: Report, before: Report | None) -> list[Figure]:
    """Describe each headline figure of a report. Its change is that of the days that have ended."""
    compared = now.ended_totals or now.totals
    figures = []
    for measure in units.HEADLINE:
        earlier = before.totals[measure] if before else None
        figure = Figure(
            measure=measure,
            title=str(units.COLUMNS[measure].title),
            value=units.amount(now.totals[measure], measure),
            explanation=str(EXPLANATIONS[measure]) % {"count": units.number(now.totals["bytes"])},
            link=selection.state.link(plot=measure),
            change=describe_change(compared[measure], earlier, measure),
        )
        figures.append(figure)
    return figures


def describe_change(now: float | None, before: float | None, measure: str) -> Change:
    """Describe a change in percent. There is none without both values, or from an earlier value of zero."""
    if not before or now is None:
        return Change()
    percent = round(100 * (now - before) / abs(before))
    change = Change(
        text=_("%(number)s%%") % {"number": units.number(abs(percent))},
        before=_("%(value)s in the earlier period") % {"value": units.amount(before, measure)},
    )
    if percent > 0:
        change.direction = "up"
    elif percent < 0:
        change.direction = "down"
    gain = percent * _GOOD_DIRECTION.get(measure, 0)
    if gain > 0:
        change.verdict = "good"
    elif gain < 0:
        change.verdict = "bad"
    return change
