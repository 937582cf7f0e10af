"""Sending one mail, and saying why that failed."""

import logging
import smtplib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import copy

from django.conf import settings
from django.core.mail import EmailMessage
from django.http import HttpRequest

logger = logging.getLogger(__name__)
_sender = ThreadPoolExecutor(1)


def deliver(message: EmailMessage) -> None:
    """Send a mail. Raise an OSError whose message is fit to be shown, if that fails."""
    with explain_failures():
        message.send()


def deliver_later(message: EmailMessage, what: str) -> None:
    """Send a mail in the background. A failure is only logged, with `what` as the mail's name."""

    def attempt() -> None:
        try:
            deliver(message)
        except OSError as error:
            logger.warning("%s was not sent. %s", what, error)

    _sender.submit(attempt)


def deliver_to_each(message: EmailMessage, addresses: list[str]) -> Iterator[tuple[str, str]]:
    """Send each address a mail of its own, as one mail to all would hide that some were refused.

    Yield each address with the reason why its mail failed, which is blank if it didn't.
    """
    for address in dict.fromkeys(addresses):
        own = copy(message)
        own.to = [address]
        try:
            deliver(own)
            yield address, ""
        except OSError as error:
            yield address, str(error)


@contextmanager
def explain_failures() -> Iterator[None]:
    """Turn a failure to send into an OSError that is fit to be shown.

    It quotes only the code of the server's answer, since the rest may repeat the login.
    """
    if not settings.MAIL_IS_SET:
        raise OSError("No mail server is set. Set EMAIL_URL.")
    try:
        yield
    except smtplib.SMTPException as error:
        raise OSError(f"The mail server refused ({getattr(error, 'smtp_code', type(error).__name__)}).") from None
    except OSError as error:
        raise OSError(f"The mail server can't be reached ({error.strerror or type(error).__name__}).") from None


def public_address(request: HttpRequest, path: str) -> str:
    """Return the full address of a path, for a link that is followed from outside the portal."""
    if settings.PUBLIC_URL:
        return f"{settings.PUBLIC_URL}{path}"
    return request.build_absolute_uri(path)
