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
from portal.embedded.postgres import find_program_folders
from portal.embedded.server import ServiceError
from reports.engine.report import snapshot
from reports.models import StoredReport

VERSION = 1
MARK = "backup.json"
DUMP = "database.dump"
FOLDERS = ("archive", "detail", "errors", "reports")
_SETTINGS_BY_VARIABLE = {
    "PGHOST": "HOST",
    "PGPORT": "PORT",
    "PGUSER": "USER",
    "PGPASSWORD": "PASSWORD",
    "PGDATABASE": "NAME",
}


def back_up(target: Path) -> int:
    """Make or update a backup in a folder, and return the number of stored files that were copied."""
    folder = _claim_folder(target)
    draft = target / "draft"
    # The dump and the list of files come from one snapshot, so that they fit each other.
    with snapshot(), connection.cursor() as cursor:
        cursor.execute("SELECT pg_export_snapshot()")
        (snapshot_id,) = cursor.fetchone()
        _run_postgres_program("pg_dump", "--format=custom", f"--snapshot={snapshot_id}", f"--file={draft}")
        keys = _list_keys()
        notes = tombstones.all_notes()

    new = [key for key in keys if not (target / key).exists()]
    missing = []
    for key in new:
        try:
            folder.write_whole(key, [data_store().read(key)])
        except FileNotFoundError:
            missing.append(key)
    for key, text in notes.items():
        folder.write(key, [text])
    settings_file = settings.DATA_FOLDER / home.SETTINGS_FILE
    if settings_file.exists():
        folder.write(home.SETTINGS_FILE, [settings_file.read_bytes()])

    # Up to here, the earlier dump and all its files are still there.
    draft.replace(target / DUMP)
    for key in _list_stored_files(target):
        if key not in keys and key not in notes:
            (target / key).unlink()  # what is pruned or erased leaves the backup too
    if missing:
        raise ServiceError(f"All else is backed up, but these files are lost: {', '.join(missing[:20])}")
    return len(new)


def _claim_folder(target: Path) -> Folder:
    """Mark a folder as this installation's backup. Raise ServiceError if it holds anything else."""
    is_backup = (target / MARK).exists()
    if target.exists() and any(target.iterdir()) and not is_backup:
        raise ServiceError(f"{target} holds other files. Name an empty folder, or an earlier backup.")
    id_key = bytes(Installation.get().id_key)
    mark = {"daybook_backup": VERSION, "installation": hashlib.sha256(id_key).hexdigest()}
    folder = Folder(home.make_private_folder(target))
    if is_backup and json.loads(folder.read(MARK)) != mark:
        raise ServiceError(f"{target} is the backup of another installation.")
    folder.write(MARK, [json.dumps(mark).encode()])
    return folder


def restore(source: Path) -> None:
    """Restore a backup into an empty installation.

    The files go first, and then the database in one transaction. So a restore that was cut off can be repeated.
    """
    if not (source / DUMP).exists():
        raise ServiceError(f"{source} holds no finished backup. For a bare archive, add --from-archive.")
    if json.loads((source / MARK).read_text())["daybook_backup"] != VERSION:
        raise ServiceError(f"{source} was made by a later version of Daybook.")
    if User.objects.exists() or Vhost.objects.exists() or Log.objects.exists():
        raise ServiceError("This installation has people or logs already. Restore into an empty one.")
    for key in _list_stored_files(source):
        data_store().write(key, [(source / key).read_bytes()])
    _restore_database(source / DUMP)
    services.require_schema(migrate=True)
    # A backup has no split lines. They are made again.
    RawPiece.objects.all().delete()
    VhostDay.objects.update(split=0)


def _restore_database(dump: Path) -> None:
    """Drop the empty tables and load a dump, in one transaction."""
    tables = ", ".join(map(connection.ops.quote_name, connection.introspection.table_names()))
    clear = f"DROP SCHEMA reporting CASCADE; DROP TABLE {tables} CASCADE"
    with tempfile.NamedTemporaryFile(dir=settings.DATA_FOLDER) as script:
        options = ["--no-owner", "--no-acl", "--no-comments", f"--file={script.name}"]
        _run_postgres_program("pg_restore", *options, str(dump), connect=False)
        all_or_nothing = ["--single-transaction", "-v", "ON_ERROR_STOP=1"]
        _run_postgres_program("psql", "-X", *all_or_nothing, "-c", clear, "-f", script.name)


def _list_keys() -> set[str]:
    """List the keys of the files that the database refers to, and that a backup needs."""
    keys: set[str] = set()
    for model in (Segment, DetailFile, EventFile, StoredReport):
        keys.update(model.objects.exclude(key="").values_list("key", flat=True))
    return keys


def _list_stored_files(backup: Path) -> list[str]:
    """List the keys of the stored files that lie in a backup."""
    keys = []
    for kind in FOLDERS:
        keys += [str(path.relative_to(backup)) for path in (backup / kind).rglob("*.*") if path.is_file()]
    return keys


def _run_postgres_program(name: str, *arguments: str, connect: bool = True) -> None:
    """Run one of Postgres' client programs, and raise ServiceError if it is missing or fails."""
    folders = [*map(str, find_program_folders()), os.environ.get("PATH", "")]
    program = shutil.which(name, path=os.pathsep.join(folders))
    if program is None:
        raise ServiceError(f"This needs Postgres' {name}. Install it with `apt-get install postgresql-client`.")
    env = dict(os.environ)
    if connect:
        env |= _describe_connection()
    done = subprocess.run([program, *arguments], env=env, capture_output=True, text=True, umask=0o077)
    if done.returncode:
        raise ServiceError(f"{name} failed: {done.stderr.strip()[-500:]}")


def _describe_connection() -> dict[str, str]:
    """Return the database's address and login as environment variables. Other users could read them in arguments."""
    database = connection.settings_dict
    env = {}
    for variable, key in _SETTINGS_BY_VARIABLE.items():
        if database[key]:
            env[variable] = str(database[key])
    for key, value in database["OPTIONS"].items():
        if key.startswith("ssl") or key in ("host", "port"):
            env[f"PG{key.upper()}"] = str(value)
    return env
