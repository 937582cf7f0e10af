"""Keys as people read them."""

from http import HTTPStatus

from babel import Locale, UnknownLocaleError
from django.utils.dates import WEEKDAYS
from django.utils.translation import get_language
from django.utils.translation import gettext_lazy as _

from ingest.frames.special_keys import BOTS, DIRECT, NONE, NOT_LOGGED, OTHER, SCANNERS, UNKNOWN

_ANYWHERE = {
    DIRECT: _("Direct or unknown"),
    BOTS: _("Bots"),
    SCANNERS: _("Bots that pose as browsers"),
    UNKNOWN: _("Unknown"),
    OTHER: _("All others (too many to list)"),
    NONE: _("None"),
    NOT_LOGGED: _("Not logged"),
    "": _("Blank"),
}
_BY_DIMENSION = {
    "failure": {NONE: _("No valid request")},
    "file_type": {NONE: _("No extension")},
    "linked_from": {NONE: _("No referrer")},
    "bot": {NONE: _("No agent sent")},
    "device": {"phone": _("Phone"), "tablet": _("Tablet"), "desktop": _("Desktop"), "tv": _("TV or console")},
    "traffic": {"people": _("People"), "bots": _("Bots")},
    "weekday": {str(number + 1): name for number, name in WEEKDAYS.items()},
    "channel": {
        "direct": _("Direct or unknown"),
        "search": _("Search engines"),
        "social": _("Social networks"),
        "ai": _("AI assistants"),
        "mail": _("Mail"),
        "links": _("Links from other sites"),
    },
    "bot_kind": {
        "ai": _("AI crawlers"),
        "search": _("Search engines"),
        "seo": _("SEO tools"),
        "preview": _("Link previews"),
        "feed": _("Feed readers"),
        "monitor": _("Monitors"),
        "advertising": _("Advertising"),
        "archive": _("Archives and research"),
        "scanner": _("Scanners"),
        "program": _("Scripts and libraries"),
        "other": _("Other bots"),
    },
    "all": {"all": _("All")},
}
RELABELLED = {*_BY_DIMENSION, "status", "hour", "hour_of_week", "country", "region", "city"} - {
    "failure",
    "linked_from",
}
_PHRASES = {str(status.value): status.phrase for status in HTTPStatus}


def of_key(key: str, dimension: str) -> str:
    """`dimension` may also name a section whose keys are of no dimension."""
    if label := _BY_DIMENSION.get(dimension, {}).get(key) or _ANYWHERE.get(key):
        return str(label)
    match dimension:
        case "status" if key in _PHRASES:
            return f"{key} {_PHRASES[key]}"
        case "hour" if key.isdigit():
            return f"{key}:00"
        case "hour_of_week":
            return f"{of_key(key[0], 'weekday')} {key[2:]}:00"
        case "country" | "region" | "city":
            place, comma, code = key.rpartition(", ")
            return f"{place}{comma}{country(code)}"
    return key


def keys_by_label(dimension: str) -> dict[str, str]:
    """Of the keys that stand for no logged text, by their labels in small letters."""
    known = {**{key: _ANYWHERE[key] for key in (DIRECT, BOTS, SCANNERS, UNKNOWN)}, **_BY_DIMENSION.get(dimension, {})}
    return {str(label).lower(): key for key, label in known.items()}


def country(code: str) -> str:
    return countries().get(code, code)


def countries() -> dict[str, str]:
    return _locale().territories  # type: ignore[return-value]


def _locale() -> Locale:
    try:
        return Locale((get_language() or "en").partition("-")[0])
    except UnknownLocaleError:
        return Locale("en")
