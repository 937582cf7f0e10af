"""Add up the rows of a frame by their unit (the number of a vhost-day) and by some coded columns."""

import math
from typing import cast

import polars as pl
from polars import col
from polars.datatypes import DataTypeClass

from ingest.frames.coded import Coded

# One line may have up to 10**15 of these, so ten thousand lines can outgrow 64 bits.
_WIDE_MEASURES = ("bytes", "microseconds")


def type_of_sum(measure: str) -> DataTypeClass:
    """Give the type in which a measure's sums are held, which they can't overflow."""
    if measure in _WIDE_MEASURES:
        return pl.Int128
    return pl.Int64


def add_up(values: pl.DataFrame, by: list[Coded], *, count: bool = False) -> tuple[pl.DataFrame, list[Coded]]:
    """Sum each column of `values` by its `unit` column and the columns in `by`.

    Return a frame with a row for each group, and the columns of `by` for those rows. With `count`, the frame also has
    the number of rows in each group, as `requests`.
    """
    # One number is far quicker to group by than several columns, so the unit and the codes become its digits.
    # A column's radix is its count of keys, plus one for null. A column that is all null needs no digit.
    radixes = {}
    for place, column in enumerate(by):
        if column.codes.null_count() < values.height:
            radixes[place] = column.keys.len() + 1
    unit_count = 1 + values.select(col("unit").max().fill_null(0)).item()
    number = values["unit"].cast(_choose_integer_type(math.prod(radixes.values()) * unit_count))
    for place, radix in radixes.items():
        number = number * radix + by[place].codes.fill_null(radix - 1)

    sums = [_sum_exactly(values[name]) for name in values.columns if name != "unit"]
    if count:
        sums.append(pl.len().cast(pl.Int64).alias("requests"))
    groups = values.with_columns(unit=number).lazy().group_by("unit").agg(sums).collect(engine="streaming").rechunk()

    # Take each group's number apart again, from its last digit. What remains is the unit.
    number = groups["unit"]
    codes = [pl.Series(dtype=pl.UInt32).clear(groups.height)] * len(by)
    for place, radix in reversed(radixes.items()):
        higher_digits = number // radix
        digit = (number % radix).cast(pl.UInt32)
        if by[place].codes.has_nulls():
            digit = digit.set(digit == radix - 1, None)
        codes[place] = digit
        number = higher_digits
    coded = [Coded(column.keys, own_codes) for column, own_codes in zip(by, codes, strict=True)]
    return groups.with_columns(unit=number.cast(pl.UInt32)), coded


def _choose_integer_type(limit: int) -> DataTypeClass:
    """Choose the narrowest type that holds all numbers up to the limit."""
    if limit < 2**32:
        return pl.UInt32
    if limit < 2**64:
        return pl.UInt64
    return pl.UInt128


def _sum_exactly(values: pl.Series) -> pl.Expr:
    """Make an expression that sums this column without overflow. Polars would let a sum wrap in silence."""
    column = col(values.name)
    sum_type = type_of_sum(values.name)
    # Adding 64 bits is quicker, so the values are widened only if their sum might wrap.
    if sum_type == pl.Int128 and cast(int, values.max() or 0) * values.len() >= 2**63:
        column = column.cast(sum_type)
    return column.sum().cast(sum_type)
