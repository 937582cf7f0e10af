"""Adding up rows by their unit and some coded columns."""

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
    return pl.Int128 if measure in _WIDE_MEASURES else pl.Int64


def _sum_exactly(values: pl.Series) -> pl.Expr:
    """Polars lets a sum wrap in silence. Adding 64 bits is quicker, so values are widened only if they might wrap."""
    column, kind = col(values.name), type_of_sum(values.name)
    if kind == pl.Int128 and cast(int, values.max() or 0) * values.len() >= 1 << 63:
        column = column.cast(kind)
    return column.sum().cast(kind)


def added_up(values: pl.DataFrame, by: list[Coded], *, count: bool = False) -> tuple[pl.DataFrame, list[Coded]]:
    """The sum of each column (and `requests`, the count) by `unit` and codes, and the groups' own codes.

    One number is far quicker to group by than several, so the codes become its digits. Null is a digit too.
    """
    radixes = {n: column.keys.len() + 1 for n, column in enumerate(by) if column.codes.null_count() < values.height}
    most = math.prod(radixes.values()) * (1 + values.select(col("unit").max().fill_null(0)).item())
    kind = pl.UInt32 if most < 1 << 32 else pl.UInt64 if most < 1 << 64 else pl.UInt128
    number = values["unit"].cast(kind)
    for n, radix in radixes.items():
        number = number * radix + by[n].codes.fill_null(radix - 1)
    sums = [_sum_exactly(values[name]) for name in values.columns if name != "unit"]
    sums += [pl.len().cast(pl.Int64).alias("requests")] * count
    groups = values.with_columns(unit=number).lazy().group_by("unit").agg(sums).collect(engine="streaming").rechunk()
    number, codes = groups["unit"], [pl.Series(dtype=pl.UInt32).clear(groups.height)] * len(by)
    for n, radix in reversed(radixes.items()):
        number, digit = number // radix, (number % radix).cast(pl.UInt32)
        codes[n] = digit.set(digit == radix - 1, None) if by[n].codes.has_nulls() else digit
    coded = [Coded(column.keys, own) for column, own in zip(by, codes, strict=True)]
    return groups.with_columns(unit=number.cast(pl.UInt32)), coded
