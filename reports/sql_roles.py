"""Postgres roles for BI tools. They read the views of the schema `reporting`, and nothing else."""

import re
import secrets
from typing import Any

from django.db import connection, transaction
from psycopg2.extensions import encrypt_password

MARK = "Reads Daybook's reporting views"
_GRANTS = [
    "ALTER ROLE {role} LOGIN NOINHERIT CONNECTION LIMIT 10 PASSWORD %(password)s",
    "ALTER ROLE {role} SET default_transaction_read_only = on",
    "ALTER ROLE {role} SET search_path = reporting",
    "COMMENT ON ROLE {role} IS %(mark)s",
    "GRANT CONNECT ON DATABASE {database} TO {role}",
    "GRANT USAGE ON SCHEMA reporting TO {role}",
    "GRANT SELECT ON ALL TABLES IN SCHEMA reporting TO {role}",
    "ALTER DEFAULT PRIVILEGES IN SCHEMA reporting GRANT SELECT ON TABLES TO {role}",
    # Postgres lets everyone make temporary tables and, before version 15, tables too.
    "REVOKE TEMPORARY ON DATABASE {database} FROM PUBLIC",
    "REVOKE CREATE ON SCHEMA public FROM PUBLIC",
]
_REMOVAL = [
    "ALTER DEFAULT PRIVILEGES IN SCHEMA reporting REVOKE ALL ON TABLES FROM {role}",
    "REVOKE ALL ON ALL TABLES IN SCHEMA reporting FROM {role}",
    "REVOKE ALL ON SCHEMA reporting FROM {role}",
    "REVOKE ALL ON DATABASE {database} FROM {role}",
    "DROP ROLE {role}",
]


class BadRole(Exception):
    """The message is for the operator."""


def create(name: str) -> str:
    """Returns its new password, of which Postgres gets only a hash. A role that exists just changes its password."""
    password = secrets.token_urlsafe(24)
    with transaction.atomic():
        first = [] if _exists(name) else ["CREATE ROLE {role}"]
        hashed = encrypt_password(password, name, connection.connection, "scram-sha-256")
        _run([*first, *_GRANTS], name, password=hashed, mark=MARK)
    return password


def drop(name: str) -> None:
    with transaction.atomic():
        if not _exists(name):
            raise BadRole(f"There is no role named {name}.")
        _run(_REMOVAL, name)


def _exists(name: str) -> bool:
    if not re.fullmatch(r"(?!pg_|public$|none$)[a-z][a-z0-9_]{0,62}", name):
        raise BadRole("Name the role with small letters, digits and _, such as bi_reader.")
    with connection.cursor() as cursor:
        cursor.execute("SELECT shobj_description(oid, 'pg_authid') FROM pg_roles WHERE rolname = %s", [name])
        found = cursor.fetchone()
    if found and found[0] != MARK:
        raise BadRole(f"Postgres has a role named {name} for some other purpose. Pick another name.")
    return bool(found)


def _run(statements: list[str], name: str, **values: Any) -> None:
    names = {"role": name, "database": connection.settings_dict["NAME"].replace("%", "%%")}
    with connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement.format_map({k: connection.ops.quote_name(v) for k, v in names.items()}), values)
