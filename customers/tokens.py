"""Secrets that are shown once and stored hashed, such as API tokens."""

import hashlib
import secrets
from datetime import datetime

from django.utils import timezone

from customers.models import Secret, Token, User


def issue(user: User, name: str = "", expires: datetime | None = None) -> str:
    return save_with_secret(Token(user=user, name=name, expires=expires), "daybook")


def bearer(secret: str) -> User | None:
    token = Token.objects.filter(digest=digest(secret)).select_related("user").first()
    if token is None or token.has_expired or not token.user.has_access():
        return None
    if token.used != (today := timezone.localdate()):
        Token.objects.filter(pk=token.pk).update(used=today)
    return token.user


def save_with_secret(row: Secret, prefix: str) -> str:
    secret = new_secret(prefix)
    row.digest, row.ending = digest(secret), secret[-4:]
    row.save()
    return secret


def new_secret(prefix: str) -> str:
    return f"{prefix}_{secrets.token_urlsafe(32)}"


def digest(secret: str) -> str:
    """A fast hash is enough: 256 random bits can't be guessed from it."""
    return hashlib.sha256(secret.encode()).hexdigest()
