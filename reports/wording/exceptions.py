"""How a report is refused."""

from django.utils.translation import gettext as _


class BadQuery(Exception):
    """The message is for whoever asked."""

    status = 400


class Busy(BadQuery):
    """It would be made if it were asked for again in a moment."""

    status = 429


class ForStaff(BadQuery):
    status = 403

    def __init__(self, site: str) -> None:
        message = _("The addresses of %(site)s are masked, so only your hosting provider has its raw and error logs.")
        super().__init__(message % {"site": site})
