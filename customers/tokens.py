"""Issuing and checking API tokens."""

import hashlib
import secrets

from customers.models import Token, User


def issue(user: User) -> str:
    secret = new_secret("daybook")
    Token.objects.create(user=user, digest=digest(secret), ending=secret[-4:])
    return secret


def bearer(secret: str) -> User | None:
    return User.objects.filter(tokens__digest=digest(secret), is_active=True).first()


def new_secret(prefix: str) -> str:
    return f"{prefix}_{secrets.token_urlsafe(32)}"


def digest(secret: str) -> str:
    """A fast hash is enough: 256 random bits can't be guessed from it."""
    return hashlib.sha256(secret.encode()).hexdigest()
