"""Postgres advisory locks, by name. They end with the connection, so a killed process holds none."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.db import Error, connection, transaction


def acquire(name: str, *, wait: bool) -> bool:
    if wait:
        _call("pg_advisory_lock", name)
    return wait or bool(_call("pg_try_advisory_lock", name))


def release(*names: str) -> None:
    if not names:
        return
    with suppress(Error), connection.cursor() as cursor:  # a broken connection has lost them already
        cursor.execute("SELECT pg_advisory_unlock(k) FROM unnest(%s::bigint[]) k", [list(map(key, names))])


@contextmanager
def held(name: str, *, wait: bool = True) -> Iterator[bool]:
    acquired = acquire(name, wait=wait)
    try:
        yield acquired
    finally:
        if acquired:
            release(name)


@contextmanager
def shared(name: str) -> Iterator[None]:
    """Any number hold it at once. `is_free` tells whether anyone else does."""
    _call("pg_advisory_lock_shared", name)
    try:
        yield
    finally:
        with suppress(Error):
            _call("pg_advisory_unlock_shared", name)


def is_free(name: str) -> bool:
    with held(name, wait=False) as ours:
        return ours


@contextmanager
def ledger() -> Iterator[None]:
    """A short transaction that has the ledger to itself. Parsing and summarising happen outside it."""
    with transaction.atomic():
        _call("pg_advisory_xact_lock", "ledger")
        yield


def _call(function: str, name: str) -> object:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {function}(%s)", [key(name)])
        return cursor.fetchone()[0]


def key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"daybook {name}".encode()).digest()[:8], signed=True)
