"""The secrets of sources are encrypted, in the way that `ingest.encryption` reads them."""

import base64
from typing import Any

from cryptography.fernet import Fernet
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from django.conf import settings
from django.db import migrations, models

# An update leaves the old row in the table's file. This has Postgres write the table anew, without such rows.
REWRITE = "ALTER TABLE ingest_source ALTER COLUMN encrypted_secret TYPE text USING encrypted_secret || ''"


def make_cipher() -> Fernet:
    derivation = HKDF(hashes.SHA256(), length=32, salt=None, info=b"daybook source secrets 1")
    return Fernet(base64.urlsafe_b64encode(derivation.derive(settings.SECRET_KEY.strip().encode())))


def encrypt(apps: Any, schema_editor: Any) -> None:
    for source in apps.get_model("ingest", "Source").objects.exclude(encrypted_secret=""):
        source.encrypted_secret = make_cipher().encrypt(source.encrypted_secret.encode()).decode()
        source.save(update_fields=["encrypted_secret"])


def decrypt(apps: Any, schema_editor: Any) -> None:
    for source in apps.get_model("ingest", "Source").objects.exclude(encrypted_secret=""):
        source.encrypted_secret = make_cipher().decrypt(source.encrypted_secret).decode()
        source.save(update_fields=["encrypted_secret"])


class Migration(migrations.Migration):
    dependencies = [("ingest", "0016_wide_bytes")]
    operations = [
        migrations.RenameField("source", "secret", "encrypted_secret"),
        migrations.AlterField("source", "encrypted_secret", models.TextField(blank=True, editable=False)),
        migrations.RunPython(encrypt, decrypt),
        migrations.RunSQL(REWRITE, migrations.RunSQL.noop),
    ]
