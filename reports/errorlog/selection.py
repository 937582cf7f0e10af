"""What a URL of the page of errors selects: sites, a period and filters."""

from datetime import timedelta

from django.http import QueryDict
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from reports.errorlog import query
from reports.errorlog.query import ErrorQuery, Sites
from reports.links import PageState
from reports.wording.exceptions import BadQuery

# Each period's title, and how far back from now it reaches.
PERIODS = {
    "hour": (gettext_lazy("Last hour"), timedelta(hours=1)),
    "day": (gettext_lazy("Last 24 hours"), timedelta(days=1)),
    "7d": (gettext_lazy("Last 7 days"), timedelta(days=7)),
    "30d": (gettext_lazy("Last 30 days"), timedelta(days=30)),
    "": (gettext_lazy("All time"), None),
}


class ErrorSelection:
    """The sites that the guard has passed, and the other parameters of the URL."""

    def __init__(self, sites: Sites, parameters: QueryDict) -> None:
        self.sites = sites
        self.parameters = parameters
        # Links leave out the fields of a form that were not filled in, and lead back to the first page of a list.
        kept = {name: [value for value in values if value] for name, values in parameters.lists()}
        self.state = PageState(kept | {"before": [], "page": []}, reverse("errors"))

    def query(self) -> ErrorQuery:
        """Make the query that the URL asks for, or raise BadQuery."""
        first, last = self._read_range()
        return query.parse(
            self.sites,
            first,
            last,
            search=self.parameters.get("q", ""),
            levels=self.parameters.getlist("level"),
            servers=self.parameters.getlist("server"),
            files=self.parameters.getlist("file"),
            group=self.parameters.get("group", ""),
        )

    def _read_range(self) -> tuple[str, str]:
        """Return the first and last minute as a person would type them. A period outranks `from` and `to`."""
        period = self.parameters.get("period", "")
        if period not in PERIODS:
            raise BadQuery(_("There is no period “%(name)s”. Pick one from the list.") % {"name": period})
        _title, length = PERIODS[period]
        if length is None:
            return self.parameters.get("from", ""), self.parameters.get("to", "")
        now = timezone.now()
        first = (now - length).astimezone(self.sites.zone)
        last = (now + timedelta(days=1)).astimezone(self.sites.zone)  # a server's clock may be ahead
        return f"{first:%FT%H:%M}", f"{last:%FT%H:%M}"
