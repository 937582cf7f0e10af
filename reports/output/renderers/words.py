"""What every form of a report says of itself."""

from django.conf import settings
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from reports.engine.report import Report, Section
from reports.wording import units

SITES_NAMED = 10
DB_IP = "https://db-ip.com"


def title(report: Report) -> str:
    names = [grant.vhost.name for grant in report.query.grants]
    if not (more := len(names[SITES_NAMED:])):
        return ", ".join(names)
    text = ngettext("%(sites)s and %(count)s other site", "%(sites)s and %(count)s other sites", more)
    return text % {"sites": ", ".join(names[:SITES_NAMED]), "count": units.number(more)}


def scope(report: Report) -> list[str]:
    """Its days, and its filters."""
    query = report.query
    zones = ", ".join(dict.fromkeys(grant.vhost.zone for grant in query.grants))
    period = _("%(first)s to %(last)s (%(zones)s)") % {"first": query.first, "last": query.last, "zones": zones}
    return [period, *(_("Filter: %(filter)s") % {"filter": each.in_words()} for each in query.filters)]


def remark(section: Section, shown: int) -> str:
    """Why a section has no rows, or not all of them."""
    if more := section.count - shown:
        return " ".join(filter(None, [_("And %(count)s more.") % {"count": units.number(more)}, section.note]))
    return section.note or ("" if shown else _("None."))


def credit(report: Report) -> str:
    """The licence of the places that come with Daybook asks for this."""
    names = {name for section in report.sections.values() for name in section.kind.parts}
    return _("IP geolocation by DB-IP") if names & {"country", "region", "city"} and uses_db_ip() else ""


def uses_db_ip() -> bool:
    return not settings.PLACES_MMDB or "dbip" in settings.PLACES_MMDB.lower()
