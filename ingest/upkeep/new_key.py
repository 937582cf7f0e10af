"""Finding the sources whose secrets are not under the present SECRET_KEY, and bringing them under it."""

from dataclasses import dataclass, field

from django.db import transaction

from ingest.models import Source, encryption

HOW_TO_UNLOCK = (
    "Put back the file secret-key in the data folder, or set SECRET_KEY as it was. If the key is lost, enter each "
    "secret again on its source's page in the admin."
)


@dataclass
class Secrets:
    """The sources that have a secret, by the key that opens it."""

    current: list[Source] = field(default_factory=list)
    under_old_key: list[Source] = field(default_factory=list)
    locked: list[Source] = field(default_factory=list)  # no key that this machine has

    def describe_locked(self) -> str:
        names = ", ".join(source.name for source in self.locked)
        return f"The secrets of these sources were encrypted under another SECRET_KEY: {names}.\n{HOW_TO_UNLOCK}"


def try_secrets() -> Secrets:
    """Try to decrypt each source's secret, and sort the sources by the outcome."""
    found = Secrets()
    for source in Source.objects.exclude(encrypted_secret=""):
        try:
            encryption.decrypt(source.encrypted_secret)
        except encryption.WrongKey:
            found.locked.append(source)
            continue
        if encryption.is_under_present_key(source.encrypted_secret):
            found.current.append(source)
        else:
            found.under_old_key.append(source)
    return found


@transaction.atomic
def rekey() -> Secrets:
    """Encrypt again the secrets that an earlier key opens, and return how things stood before.

    This never happens by itself, or one command with a stray SECRET_KEY would lock the workers out.
    """
    found = try_secrets()
    for source in found.under_old_key:
        unchanged = Source.objects.filter(pk=source.pk, encrypted_secret=source.encrypted_secret)
        unchanged.update(encrypted_secret=encryption.encrypt(source.secret))
    return found
