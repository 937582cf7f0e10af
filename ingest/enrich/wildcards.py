"""Patterns as operators write them: * stands for any text, and all else for itself."""

import polars as pl


def translate_to_regex(wildcard: str) -> str:
    """Turn a wildcard into a regular expression for a whole text, in which each * is a group."""
    return "^" + "(.*)".join(map(pl.escape_regex, wildcard.split("*"))) + "$"


def match_any(texts: pl.Series, wildcards: list[str], *, any_case: bool = False) -> pl.Series:
    """Tell which texts fit at least one of the wildcards."""
    if not wildcards:
        return pl.repeat(False, texts.len(), eager=True)
    pattern = "|".join(map(translate_to_regex, wildcards))
    if any_case:
        pattern = "(?i)" + pattern
    return texts.str.contains(pattern).fill_null(False)
