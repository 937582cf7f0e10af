"""Numbers and keys as people read them."""

from http import HTTPStatus

from django.utils.formats import number_format
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from ingest.dimensions import OTHER
from ingest.enrich.agents import BOTS, UNKNOWN
from ingest.enrich.referrers import DIRECT

MEASURE_TITLES = {
    "visitors": gettext_lazy("Visitors"),
    "visits": gettext_lazy("Visits"),
    "pages": gettext_lazy("Page views"),
    "requests": gettext_lazy("Requests"),
    "bytes": gettext_lazy("Data sent"),
    "hosts": gettext_lazy("Hosts"),
    "bot_requests": gettext_lazy("Bot requests"),
}
_KEY_LABELS = {
    DIRECT: gettext_lazy("Direct or unknown"),
    BOTS: gettext_lazy("Bots"),
    UNKNOWN: gettext_lazy("Unknown"),
    OTHER: gettext_lazy("All others (too many to list)"),
    "(none)": gettext_lazy("No valid request"),
    "-": gettext_lazy("Not logged"),
    "": gettext_lazy("Blank"),
}


def number(value: float, decimals: int = 0) -> str:
    return number_format(round(value, decimals), decimals, force_grouping=True)


def size(value: float) -> str:
    """In powers of 1,000, as traffic is billed."""
    return _scaled(value, [_("B"), _("kB"), _("MB"), _("GB"), _("TB"), _("PB")], gap="\N{NO-BREAK SPACE}")


def short(value: float) -> str:
    return _scaled(value, ["", _("k"), _("M"), _("G")], gap="")


def amount(value: float, measure: str) -> str:
    return size(value) if measure == "bytes" else number(value)


def label(key: str, section: str) -> str:
    if section == "status" and key.isdigit():
        phrase = next((status.phrase for status in HTTPStatus if status == int(key)), "")
        return f"{key} {phrase}".strip()
    if section == "hour_of_day":
        return f"{key}:00"
    return str(_KEY_LABELS.get(key, key))


def _scaled(value: float, units: list[str], gap: str) -> str:
    step = 0
    while round(value, 1) >= 1000 and step < len(units) - 1:
        value, step = value / 1000, step + 1
    return number(value, 0 if round(value, 1) % 1 == 0 else 1) + gap + units[step]
