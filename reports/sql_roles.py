"""Postgres roles for BI tools. They read the views of the schema `reporting`, and nothing else."""

import re
import secrets
from typing import Any

from django.db import connection, transaction
from psycopg2.extensions import encrypt_password

MARK = "Reads Daybook's reporting views"  # the comment on each role that we made. We change no other role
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
    """A role can't be made or dropped under this name. The message is for the operator."""


def create(name: str) -> str:
    """Create a role, or give one that exists a new password, and return the password. Postgres gets only its hash."""
    password = secrets.token_urlsafe(24)
    with transaction.atomic():
        if not _has_role(name):
            _run_statements(["CREATE ROLE {role}"], name)
        hashed = encrypt_password(password, name, connection.connection, "scram-sha-256")
        _run_statements(_GRANTS, name, password=hashed, mark=MARK)
    return password


def drop(name: str) -> None:
    """Take a role's rights away, and remove it."""
    with transaction.atomic():
        if not _has_role(name):
            raise BadRole(f"There is no role named {name}.")
        _run_statements(_REMOVAL, name)


def _has_role(name: str) -> bool:
    """Say whether we have made this role. Raise BadRole if the name is invalid, or is some other role's."""
    if not re.fullmatch(r"(?!pg_|public$|none$)[a-z][a-z0-9_]{0,62}", name):
        raise BadRole("Name the role with small letters, digits and _, such as bi_reader.")
    with connection.cursor() as cursor:
        cursor.execute("SELECT shobj_description(oid, 'pg_authid') FROM pg_roles WHERE rolname = %s", [name])
        found = cursor.fetchone()
    if found and found[0] != MARK:
        raise BadRole(f"Postgres has a role named {name} for some other purpose. Pick another name.")
    return bool(found)


def _run_statements(statements: list[str], name: str, **values: Any) -> None:
    """Run statements for a role. {role} and {database} become quoted names, and `values` are passed as parameters."""
    role = connection.ops.quote_name(name)
    # The driver would take a single % for the start of a parameter.
    database = connection.ops.quote_name(connection.settings_dict["NAME"].replace("%", "%%"))
    with connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement.format(role=role, database=database), values)
