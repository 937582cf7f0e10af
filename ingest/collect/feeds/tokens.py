"""The tokens with which servers send their logs."""

from collections.abc import Iterable

from customers import tokens
from ingest.models import Server, ServerToken


def issue(server: str, relays_for: Iterable[str] = ()) -> str:
    """Servers that aren't known yet are added."""
    own, *others = (Server.objects.get_or_create(name=name)[0] for name in (server, *relays_for))
    secret = fill(token := ServerToken(server=own))
    token.save()
    token.relays_for.set(others)
    return secret


def fill(token: ServerToken) -> str:
    secret = tokens.new_secret("daybook_server")
    token.digest, token.ending = tokens.digest(secret), secret[-4:]
    return secret


def bearer(secret: str) -> ServerToken | None:
    return ServerToken.objects.filter(digest=tokens.digest(secret)).select_related("server").first()
