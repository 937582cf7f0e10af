"""The title, scope and remarks that a report has in every format."""

from django.conf import settings
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from reports.engine.report import Report, Section
from reports.wording import units

SITES_NAMED = 10
DB_IP = "https://db-ip.com"


def title(report: Report) -> str:
    """Name the report's sites, or the first few and how many others there are."""
    names = [grant.vhost.name for grant in report.query.grants]
    more = len(names) - SITES_NAMED
    if more <= 0:
        return ", ".join(names)
    text = ngettext("%(sites)s and %(count)s other site", "%(sites)s and %(count)s other sites", more)
    return text % {"sites": ", ".join(names[:SITES_NAMED]), "count": units.number(more)}


def scope(report: Report) -> list[str]:
    """Describe what the report covers: a line for its days and time zones, and one for each filter."""
    query = report.query
    zones = ", ".join(dict.fromkeys(grant.vhost.zone for grant in query.grants))
    period = _("%(first)s to %(last)s (%(zones)s)") % {"first": query.first, "last": query.last, "zones": zones}
    return [period, *describe_filters(report)]


def describe_filters(report: Report) -> list[str]:
    return [_("Filter: %(filter)s") % {"filter": each.in_words()} for each in report.query.filters]


def describe_missing_rows(section: Section, shown: int) -> str:
    """Say why a section shows no rows, or only `shown` of them, together with any note of its own."""
    more = section.count - shown
    if more:
        text = _("And %(count)s more.") % {"count": units.number(more)}
        return f"{text} {section.note}".rstrip()
    if section.note:
        return section.note
    if not shown:
        return _("None.")
    return ""


def name_credit(report: Report) -> str:
    """Return the credit that DB-IP's licence asks for, if the report shows places from its data."""
    dimensions = {name for section in report.sections.values() for name in section.kind.parts}
    if dimensions & {"country", "region", "city"} and uses_db_ip():
        return _("IP geolocation by DB-IP")
    return ""


def uses_db_ip() -> bool:
    """Say whether places come from DB-IP, as those that ship with Daybook do."""
    return not settings.PLACES_MMDB or "dbip" in settings.PLACES_MMDB.lower()
