"""Writing rows with Postgres' COPY in its binary format, which needs no escaping."""

import io
import struct
from collections.abc import Iterable
from datetime import date

from django.db import connection
from django.db.models import Model

_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)  # the signature, no flags and no extension
_TRAILER = struct.pack(">h", -1)
_POSTGRES_EPOCH = date(2000, 1, 1)


def copy_rows(model: type[Model], rows: Iterable[bytes]) -> None:
    """Insert encoded rows into a model's table. Their fields follow the order of the model's."""
    columns = ", ".join(str(field.column) for field in model._meta.concrete_fields)
    command = f"COPY {model._meta.db_table} ({columns}) FROM STDIN (FORMAT binary)"
    data = b"".join([_HEADER, *rows, _TRAILER])
    with connection.cursor() as cursor, connection.wrap_database_errors:
        cursor.copy_expert(command, io.BytesIO(data), 1 << 20)


def encode_row(*fields: bytes) -> bytes:
    """Join encoded fields into a row. Each field is its length in four bytes, and then its value."""
    return b"".join([len(fields).to_bytes(2), *fields])


def encode_bytes(value: bytes) -> bytes:
    """Encode a `bytea`, or a text that is in UTF-8."""
    return len(value).to_bytes(4) + value


def encode_bigint(value: int) -> bytes:
    return struct.pack(">iq", 8, value)


def encode_date(value: date) -> bytes:
    return struct.pack(">ii", 4, (value - _POSTGRES_EPOCH).days)


def encode_numeric(value: int) -> bytes:
    """Encode a whole number from 0 up as a `numeric`: its digits to the base 10,000, after a header of four numbers."""
    digits: list[int] = []
    while value or not digits:
        value, digit = divmod(value, 10_000)
        digits.insert(0, digit)
    weight = len(digits) - 1  # the power of 10,000 that the first digit stands for
    sign = 0
    decimals = 0
    return encode_bytes(struct.pack(f">{4 + len(digits)}h", len(digits), weight, sign, decimals, *digits))
