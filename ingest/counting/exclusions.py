"""Taking out the hits that a vhost's rules exclude, and counting what each rule took."""

import polars as pl
from polars import col

from ingest.enrich import clients, targets, wildcards
from ingest.enrich.rules import Counting, Rule
from ingest.frames.coded import per_distinct
from ingest.frames.group_sums import type_of_sum
from ingest.frames.special_keys import MASKED

KINDS = {"exclude client": "address", "exclude path": "target", "exclude agent": "agent"}


def split(hits: pl.DataFrame, counting: Counting) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The hits that stay; and the `requests` and `bytes` by `unit` and rule (`key`). The first rule that fits takes."""
    rules = counting.of_kind(*KINDS)
    if not rules:
        return hits, pl.DataFrame(schema={"unit": pl.UInt32, "key": pl.String})
    if "bytes" not in hits:
        hits = hits.with_columns(bytes=pl.lit(None, pl.Int64))
    takers = [
        per_distinct(hits[KINDS[kind]], lambda values, kind=kind: _first_fitting(values, rules, kind)).to_series()  # type: ignore[misc]
        for kind in {rule.kind for rule in rules}
    ]
    marked = hits.with_columns(rule=pl.min_horizontal(takers))
    size = col("bytes").cast(type_of_sum("bytes"))
    taken = marked.drop_nulls("rule").group_by("unit", "rule").agg(requests=pl.len(), bytes=size.sum())
    labels = pl.Series([f"{rule.kind.removeprefix('exclude ')} {rule.pattern}" for rule in rules], dtype=pl.String)
    labels = masked_labels(labels) if counting.masked else labels
    kept = hits.filter(marked["rule"].is_null()) if taken.height else hits
    return kept, taken.group_by("unit", key=labels.gather(taken["rule"])).agg(col("requests", "bytes").sum())


def masked_labels(labels: pl.Series) -> pl.Series:
    return labels.str.replace("^client .*", f"client {MASKED}")


def _first_fitting(values: pl.Series, rules: list[Rule], kind: str) -> pl.DataFrame:
    """The number of the first rule of this kind that each value fits."""
    numbered = [(number, rule.pattern) for number, rule in enumerate(rules) if rule.kind == kind]
    if kind == "exclude client":
        addresses = clients.Addresses(clients.normalised(values))
        fits = [addresses.within([pattern]) for _, pattern in numbered]
    elif kind == "exclude path":
        paths = targets.path_of(values)
        fits = [wildcards.matching(paths, [targets.decoded(pattern)]) for _, pattern in numbered]
    else:
        fits = [wildcards.matching(values, [pattern], any_case=True) for _, pattern in numbered]
    numbers = (pl.when(fit).then(pl.lit(number, pl.UInt32)) for fit, (number, _) in zip(fits, numbered, strict=True))
    return pl.select(rule=pl.coalesce(numbers))
