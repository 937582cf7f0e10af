"""Issuing and checking API tokens."""

import hashlib
import secrets

from customers.models import Token, User


def issue(user: User) -> str:
    secret = f"daybook_{secrets.token_urlsafe(32)}"
    Token.objects.create(user=user, digest=_digest(secret), ending=secret[-4:])
    return secret


def bearer(secret: str) -> User | None:
    return User.objects.filter(tokens__digest=_digest(secret), is_active=True).first()


def _digest(secret: str) -> str:
    """A fast hash is enough: 256 random bits can't be guessed from it."""
    return hashlib.sha256(secret.encode()).hexdigest()
