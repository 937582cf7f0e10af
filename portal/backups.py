"""Copying an installation to a folder, and back. Stored files never change, so a later backup copies only new ones."""

import hashlib
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from django.conf import settings
from django.db import connection

from customers.models import User, Vhost
from ingest.files.store import Folder
from ingest.ledger import tombstones
from ingest.models import DetailFile, EventFile, Installation, Log, RawPiece, Segment, VhostDay, data_store
from portal import home, services
from portal.embedded.postgres import program_folders
from portal.embedded.server import ServiceError
from reports.engine.report import snapshot
from reports.models import StoredReport

VERSION = 1
MARK, DUMP = "backup.json", "database.dump"
FOLDERS = ("archive", "detail", "errors", "reports")


def back_up(target: Path) -> int:
    """Says how many files it copied. The dump and the list of files come from one snapshot."""
    if target.exists() and any(target.iterdir()) and not (target / MARK).exists():
        raise ServiceError(f"{target} holds other files. Name an empty folder, or an earlier backup.")
    own = bytes(Installation.get().id_key)
    mark = {"daybook_backup": VERSION, "installation": hashlib.sha256(own).hexdigest()}
    folder = Folder(home.private_folder(target))
    if (target / MARK).exists() and json.loads(folder.read(MARK)) != mark:
        raise ServiceError(f"{target} is the backup of another installation.")
    folder.write(MARK, [json.dumps(mark).encode()])
    with snapshot(), connection.cursor() as cursor:
        cursor.execute("SELECT pg_export_snapshot()")
        _postgres("pg_dump", "--format=custom", f"--snapshot={cursor.fetchone()[0]}", f"--file={target / 'draft'}")
        keys, notes = _listed_keys(), tombstones.all_notes()
    new = [key for key in keys if not (target / key).exists()]
    missing = []
    for key in new:
        try:
            folder.write(f"{key}.draft", [data_store().read(key)])
            (target / f"{key}.draft").rename(target / key)
        except FileNotFoundError:
            missing.append(key)
    for key, text in notes.items():
        folder.write(key, [text])
    if (own_settings := settings.DATA_FOLDER / home.SETTINGS_FILE).exists():
        folder.write(home.SETTINGS_FILE, [own_settings.read_bytes()])
    (target / "draft").replace(target / DUMP)
    for path in [path for kind in FOLDERS for path in (target / kind).rglob("*.*")]:
        if path.is_file() and (key := str(path.relative_to(target))) not in keys and key not in notes:
            path.unlink()  # what is pruned or erased leaves the backup too
    if missing:
        raise ServiceError(f"All else is backed up, but these files are lost: {', '.join(missing[:20])}")
    return len(new)


def restore(source: Path) -> None:
    """The files go first, and the database in one transaction, so one that was cut off can be repeated."""
    if not (source / DUMP).exists():
        raise ServiceError(f"{source} holds no finished backup. For a bare archive, add --from-archive.")
    if json.loads((source / MARK).read_text())["daybook_backup"] != VERSION:
        raise ServiceError(f"{source} was made by a later version of Daybook.")
    if User.objects.exists() or Vhost.objects.exists() or Log.objects.exists():
        raise ServiceError("This installation has people or logs already. Restore into an empty one.")
    for path in (path for kind in FOLDERS for path in (source / kind).rglob("*.*")):
        if path.is_file():
            data_store().write(str(path.relative_to(source)), [path.read_bytes()])
    tables = ", ".join(map(connection.ops.quote_name, connection.introspection.table_names()))
    with tempfile.NamedTemporaryFile(dir=settings.DATA_FOLDER) as script:
        _postgres(
            "pg_restore",
            "--no-owner",
            "--no-acl",
            "--no-comments",
            f"--file={script.name}",
            str(source / DUMP),
            connect=False,
        )
        clear = f"DROP SCHEMA reporting CASCADE; DROP TABLE {tables} CASCADE"
        _postgres("psql", "-X", "--single-transaction", "-v", "ON_ERROR_STOP=1", "-c", clear, "-f", script.name)
    services.require_schema(migrate=True)
    RawPiece.objects.all().delete()  # they are split again
    VhostDay.objects.update(split=0)


def _listed_keys() -> set[str]:
    models = (Segment, DetailFile, EventFile, StoredReport)
    return {key for model in models for key in model.objects.exclude(key="").values_list("key", flat=True)}


def _postgres(name: str, *arguments: str, connect: bool = True) -> None:
    """The password goes by the environment, where other users can't read it."""
    program = shutil.which(name, path=os.pathsep.join([*map(str, program_folders()), os.environ.get("PATH", "")]))
    if program is None:
        raise ServiceError(f"This needs Postgres' {name}. Install it with `apt-get install postgresql-client`.")
    database = connection.settings_dict
    names = {"PGHOST": "HOST", "PGPORT": "PORT", "PGUSER": "USER", "PGPASSWORD": "PASSWORD", "PGDATABASE": "NAME"}
    env = {variable: str(database[key]) for variable, key in names.items() if database[key] and connect}
    passed = (key for key in database["OPTIONS"] if key.startswith("ssl") or (connect and key in ("host", "port")))
    env |= {f"PG{key.upper()}": str(database["OPTIONS"][key]) for key in passed}
    done = subprocess.run([program, *arguments], env=os.environ | env, capture_output=True, text=True, umask=0o077)
    if done.returncode:
        raise ServiceError(f"{name} failed: {done.stderr.strip()[-500:]}")
