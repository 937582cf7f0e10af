"""Encrypting the secrets of sources, under a key that is derived from SECRET_KEY and is never in the database."""

import base64

from cryptography.fernet import Fernet, InvalidToken
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from django.conf import settings

_PURPOSE = b"daybook source secrets 1"  # stored secrets depend on it


class WrongKey(OSError):
    """No key of this machine opens a secret. It is an OSError, like every other reason why a source can't be read."""

    def __init__(self) -> None:
        super().__init__(
            "its secret was encrypted under another SECRET_KEY. Give this machine that key, "
            "or enter the secret again on the source's page in the admin"
        )


def encrypt(secret: str) -> str:
    if not secret:
        return ""
    return _make_cipher(settings.SECRET_KEY).encrypt(secret.encode()).decode()


def decrypt(token: str) -> str:
    """Try the present key and then the earlier ones. Raises WrongKey if none fits."""
    if not token:
        return ""
    for key in [settings.SECRET_KEY, *settings.OLD_SECRET_KEYS]:
        try:
            return _make_cipher(key).decrypt(token.encode()).decode()
        except InvalidToken:
            continue
    raise WrongKey


def is_under_present_key(token: str) -> bool:
    try:
        _make_cipher(settings.SECRET_KEY).decrypt(token.encode())
    except InvalidToken:
        return False
    return True


def _make_cipher(secret_key: str) -> Fernet:
    # A key that was put back with an editor or with `echo` has gained a newline.
    material = secret_key.strip().encode()
    key = HKDF(hashes.SHA256(), length=32, salt=None, info=_PURPOSE).derive(material)
    return Fernet(base64.urlsafe_b64encode(key))
