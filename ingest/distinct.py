"""Doing work once for each distinct value of a column, since logs repeat themselves."""

from collections.abc import Callable

import polars as pl


def encode(values: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The distinct values, and each row's index into them. A null gets a null index."""
    categories = pl.Categories.random()  # a table of its own, freed with the result
    codes = values.cast(pl.Categorical(categories))
    return categories.to_series().alias(values.name), codes.to_physical()


def per_distinct(values: pl.Series, describe: Callable[[pl.Series], pl.DataFrame]) -> pl.DataFrame:
    """What `describe` would return for the whole column."""
    distinct, codes = encode(values)
    return describe(distinct).select(pl.all().gather(codes))


def rewrite(values: pl.Series, pattern: str, change: Callable[[str], str | None]) -> pl.Series:
    """Apply a Python function to those distinct values that match a pattern, which should be few."""
    chosen = values.filter(values.str.contains(pattern)).unique()
    if chosen.is_empty():
        return values
    return values.replace(chosen, pl.Series([change(value) for value in chosen], dtype=pl.String))
