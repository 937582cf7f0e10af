"""The headline figures, each with its change and a sentence that says what it is."""

from dataclasses import dataclass

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from reports import units
from reports.dashboard.selection import Selection

EXPLANATIONS = {
    "visitors": gettext_lazy("People who read a page, each counted once. Bots are left out."),
    "visits": gettext_lazy("Times that someone came. A visit ends after a 30-minute pause."),
    "pages": gettext_lazy("Pages that people opened, not counting images and other files."),
    "requests": gettext_lazy("All that the server was asked for."),
    "bytes": gettext_lazy("%(count)s bytes in all."),
    "hosts": gettext_lazy("Different internet addresses."),
    "bot_requests": gettext_lazy("From crawlers and other programs."),
}


@dataclass
class Figure:
    measure: str
    title: str
    value: str
    explanation: str
    link: str
    change: str
    direction: str  # "up", "down" or "level"
    before: str


def figures(selection: Selection, totals: dict[str, int], before: dict[str, int]) -> list[Figure]:
    return [
        Figure(
            measure,
            str(title),
            units.amount(totals[measure], measure),
            str(EXPLANATIONS[measure]) % {"count": units.number(totals[measure])},
            selection.link(plot=measure),
            *_change(totals[measure], before.get(measure, 0)),
            _("%(value)s in the period before") % {"value": units.amount(before.get(measure, 0), measure)},
        )
        for measure, title in units.MEASURE_TITLES.items()
    ]


def _change(now: int, before: int) -> tuple[str, str]:
    if not before:
        return "", "level"
    percent = round(100 * (now - before) / before)
    direction = "up" if percent > 0 else "down" if percent < 0 else "level"
    return _("%(number)s%%") % {"number": units.number(abs(percent))}, direction
