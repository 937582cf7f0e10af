"""Patterns as operators write them: * stands for any text, and all else for itself."""

import polars as pl


def regex(wildcard: str) -> str:
    """Each * is a group."""
    return "^" + "(.*)".join(map(pl.escape_regex, wildcard.split("*"))) + "$"


def matching(texts: pl.Series, wildcards: list[str], *, any_case: bool = False) -> pl.Series:
    if not wildcards:
        return pl.repeat(False, texts.len(), eager=True)
    return texts.str.contains("(?i)" * any_case + "|".join(map(regex, wildcards))).fill_null(False)
