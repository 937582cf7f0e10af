"""The exceptions with which a report is refused. Each carries its HTTP status."""

from django.utils.translation import gettext as _


class BadQuery(Exception):
    """A report can't be made as it was asked for. The message is for whoever asked."""

    status = 400


class Busy(BadQuery):
    """The reader has too many reports running. The same query may succeed in a moment."""

    status = 429


class ForStaff(BadQuery):
    """A customer asked for the raw or error logs of a site whose addresses are masked."""

    status = 403

    def __init__(self, site: str) -> None:
        message = _("The addresses of %(site)s are masked, so only your hosting provider has its raw and error logs.")
        super().__init__(message % {"site": site})
