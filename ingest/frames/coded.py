"""Doing work once for each distinct value of a column, since logs repeat themselves."""

from collections.abc import Callable
from typing import NamedTuple, cast

import polars as pl


class Coded(NamedTuple):
    """A column of text, as its distinct values and each row's index into them. A null has a null index."""

    keys: pl.Series
    codes: pl.Series

    def texts(self) -> pl.Series:
        return self.keys.gather(self.codes)

    def meaning(self, describe: Callable[[pl.Series], pl.Series]) -> "Coded":
        """The column that `describe` would make of the texts."""
        keys, codes = encode(describe(self.keys))
        return Coded(keys, codes.gather(self.codes))

    def united(self, changed: pl.Series) -> "Coded":
        """After some keys were changed, so that they may equal others. This is quicker than encoding all anew."""
        doubtful = self.keys.is_in(self.keys.filter(changed).implode()).arg_true()
        alike = encode(self.keys.gather(doubtful))
        chosen = placed(doubtful, alike.codes, alike.keys.len()).gather(alike.codes)
        return Coded(self.keys, count_to(self.keys.len()).scatter(doubtful, chosen).gather(self.codes))

    def test(self, fits: Callable[[pl.Series], pl.Series], *, null: bool = False) -> pl.Series:
        return fits(self.keys).gather(self.codes).fill_null(null)

    def take(self, rows: pl.Series) -> "Coded":
        return Coded(self.keys, self.codes.gather(rows))

    def only(self, flags: pl.Series) -> "Coded":
        """Null in the other rows."""
        return Coded(self.keys, pl.select(pl.when(flags).then(self.codes)).to_series())

    def compact(self) -> "Coded":
        """Without the keys that no row has."""
        rows = self.codes.drop_nulls()
        used = pl.zeros(self.keys.len(), pl.UInt8, eager=True).scatter(rows, 1).cast(pl.Boolean).arg_true()
        if used.len() == self.keys.len():
            return self
        return Coded(self.keys.gather(used), placed(count_to(used.len()), used, self.keys.len()).gather(self.codes))


def new_table() -> pl.Categorical:
    """Of distinct values. It is freed with the last column that uses it."""
    return pl.Categorical(pl.Categories.random())


def encode(values: pl.Series) -> Coded:
    """A column that is categorical already may bring keys that no row has."""
    if values.null_count() == values.len():
        return Coded(
            pl.Series(values.name, dtype=pl.String), pl.Series(values.name, dtype=pl.UInt32).clear(values.len())
        )
    kind = values.dtype if isinstance(values.dtype, pl.Categorical) else new_table()
    categorical = values.cast(kind)  # it keeps the table alive
    codes = categorical.to_physical().rechunk()
    # `Categories.to_series` would loop in Python.
    return Coded(count_to(cast(int, codes.max()) + 1).cat.to(kind).cast(pl.String).alias(values.name), codes)


def count_to(count: int) -> pl.Series:
    return pl.int_range(count, dtype=pl.UInt32, eager=True)


def looked_up(numbers: pl.Series, table: dict[int, int]) -> pl.Series:
    """What the table has for each number, or null. Numbers that lie close together need no hashing."""
    low, high = cast(int, numbers.min()), cast(int, numbers.max())
    if numbers.null_count() == numbers.len() or high - low > numbers.len():
        return numbers.replace_strict(table, default=None, return_dtype=pl.UInt32)
    between = pl.int_range(low, high + 1, eager=True)
    found = between.replace_strict(table, default=None, return_dtype=pl.UInt32)
    return found.gather((numbers - low).cast(pl.UInt32))


def placed(values: pl.Series, rows: pl.Series, length: int) -> pl.Series:
    """A column with the values in these rows, and null elsewhere."""
    return values.clear(length).scatter(rows, values)


def per_distinct(values: pl.Series, describe: Callable[[pl.Series], pl.DataFrame]) -> pl.DataFrame:
    """What `describe` would return for the whole column."""
    distinct, codes = encode(values)
    return describe(distinct).select(pl.all().gather(codes))


def extract(values: pl.Series, pattern: str) -> pl.Series:
    """The pattern's first group. Telling where it isn't found at all is far quicker than looking for groups."""
    return values.set(~values.str.contains(pattern).fill_null(False), None).str.extract(pattern)


def rewrite(values: pl.Series, pattern: str, change: Callable[[str], str | None]) -> pl.Series:
    """Apply a Python function to those distinct values that match a pattern, which should be few."""
    if (rows := values.str.contains(pattern).arg_true()).is_empty():
        return values
    chosen, codes = encode(values.gather(rows))
    return values.clone().scatter(rows, pl.Series([change(value) for value in chosen], dtype=pl.String).gather(codes))
