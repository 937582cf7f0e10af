"""The tokens with which servers send their logs."""

from collections.abc import Iterable

from customers import tokens
from ingest.models import Server, ServerToken


def issue(server: str, relays_for: Iterable[str] = ()) -> str:
    """Make a token, and return its secret. Servers that aren't known yet are added."""
    own, _ = Server.objects.get_or_create(name=server)
    token = ServerToken(server=own)
    secret = fill(token)
    token.save()
    token.relays_for.set([Server.objects.get_or_create(name=name)[0] for name in relays_for])
    return secret


def fill(token: ServerToken) -> str:
    """Give an unsaved token the hash of a new secret, and return that secret."""
    secret = tokens.new_secret("daybook_server")
    token.digest = tokens.digest(secret)
    token.ending = secret[-4:]
    return secret


def bearer(secret: str) -> ServerToken | None:
    return ServerToken.objects.filter(digest=tokens.digest(secret)).select_related("server").first()
