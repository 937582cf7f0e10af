"""The stored files that no table lists, and that wait to be removed."""

from django.db import models


class Unlisted(models.Model):
    """Stored files that go after a grace period: replaced ones, and those of a batch yet to be committed.

    Nothing else is ever removed, so a restored or mistaken database can't cost the archive its files.
    """

    pattern = models.TextField(db_index=True)  # a key, or a glob of keys
    since = models.DateTimeField(auto_now_add=True)

    @classmethod
    def add(cls, *patterns: str) -> None:
        Unlisted.objects.bulk_create(Unlisted(pattern=pattern) for pattern in patterns)

    @classmethod
    def keep(cls, *patterns: str) -> None:
        """Call this in the transaction that lists the files."""
        if cls.objects.filter(pattern__in=patterns).delete()[0] != len(patterns):
            raise TimeoutError("This took so long that its files were cleared away. Run it again.")
