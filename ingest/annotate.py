"""Deciding what each hit is: a bot's or a person's, a page or not, the start of a visit or not.

Text is handled once for each distinct value. The hits themselves carry only flags and codes, which index
tables of keys. See docs/definitions.md for the rules.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta

import polars as pl
from polars import col

from ingest.distinct import encode
from ingest.enrich import agents, clients, referrers, targets, wildcards
from ingest.rules import Counting, Rules
from ingest.text import all_printable

COLUMNS = ["time", "address", "forwarded_for", "method", "target", "status", "bytes", "referrer", "agent"]
VISIT_GAP = timedelta(minutes=30)
SCANNER_FAILURES = 50
CALLER = ["unit", "client", "agent"]


@dataclass
class Annotated:
    hits: pl.DataFrame
    keys: dict[str, pl.Series]  # the text that each coded column's values stand for


def annotate(hits: pl.DataFrame, counting: Counting, rules: Sequence[Rules]) -> Annotated:
    """`hits` has COLUMNS, the local `hour`, and a `unit` that numbers its vhost-day and indexes `rules`.

    Its `address` is the client's, not a proxy's.
    """
    keys: dict[str, pl.Series] = {}

    def coded(name: str, values: pl.Series, mean: Callable[[pl.Series], pl.Series] | None = None) -> pl.Series:
        keys[name], codes = encode(values)
        if mean:
            keys[name], meanings = encode(mean(keys[name]))
            codes = meanings.gather(codes)
        return codes.alias(name)

    client = coded("client", hits["address"].fill_null("-"), clients.normalised)
    agent = coded("agent", hits["agent"].fill_null(""))
    site = coded("site", hits["referrer"], referrers.site_of)
    distinct_targets, target = encode(hits["target"])
    kinds, looks = agents.describe(keys["agent"]), targets.describe(distinct_targets, counting)
    get = (col("method") == "GET").fill_null(True)  # with a path but no method, the format logs none
    frame = hits.select("unit", "time", "hour", "status", "bytes", get=get).with_columns(
        client,
        agent,
        site,
        coded("path", looks["path"]).gather(target),
        looks["page_like"].gather(target).fill_null(False),
        looks["probe"].gather(target).fill_null(False),
    )
    bot = kinds["bot_agent"].gather(agent) | _scanning(frame, keys["client"])
    if counting.strict_bots:  # where the format logs no referrer, this tells nothing
        sent_none = frame.with_columns(none=hits["referrer"].is_in(["", "-"]).fill_null(False))
        bot |= sent_none.select(col("none").all().over(CALLER)).to_series()
    frame = frame.with_columns(
        bot=bot,
        page=col("get") & col("page_like") & col("status").is_in([200, 304]).fill_null(False) & ~bot,
        site=_without_own(frame, keys["site"], rules),
    )

    def of_agent(name: str) -> pl.Series:
        """A scanner's claim to be a browser counts for nothing."""
        codes = coded(name, all_printable(kinds[name]).append(pl.Series([agents.BOTS])))
        return codes.gather(pl.select(pl.when(bot).then(kinds.height).otherwise(agent)).to_series())

    sources = referrers.known_source(keys["site"]).fill_null(referrers.bare(keys["site"]))
    return Annotated(
        frame.with_columns(
            of_agent("browser"),
            of_agent("system"),
            coded("source", sources).gather(frame["site"]),
            visit=_visit_starts(frame, keys),
        ),
        keys,
    )


def _scanning(hits: pl.DataFrame, client_keys: pl.Series) -> pl.Series:
    """The hits of callers who gave themselves away that day, whatever agent they claim."""
    failed = col("page_like") & col("status").is_in([400, 403, 404])
    scanners = (
        hits.lazy()
        .filter(col("probe") | failed)
        .group_by(CALLER)
        .agg(scans=col("probe").any() | (pl.len() >= SCANNER_FAILURES))
        .filter("scans")
        .collect()
    )
    public = scanners.filter(~client_keys.gather(scanners["client"]).str.contains(clients.PRIVATE))
    return _flags(hits, _rows_in(hits, public, CALLER))


def _without_own(hits: pl.DataFrame, site_keys: pl.Series, rules: Sequence[Rules]) -> pl.Series:
    """The referring sites, less each vhost's own names with or without www."""
    names = pl.DataFrame({"name": [list(r.own_names) for r in rules]}, schema={"name": pl.List(pl.String)})
    names = names.with_row_index("unit").explode("name", empty_as_null=False)
    sites = referrers.bare(site_keys).to_frame("name").with_row_index("site")
    own = names.with_columns(referrers.bare(names["name"])).join(sites, on="name").select("unit", "site")
    for unit, wildcard in names.filter(col("name").str.contains("*", literal=True)).iter_rows():
        fitting = sites.filter(wildcards.matching(site_keys, [wildcard]))
        own = own.vstack(fitting.select(pl.lit(unit, pl.UInt32).alias("unit"), "site"))
    pair = col("unit").cast(pl.Int64) * (1 << 32) + col("site")
    return hits.select(pl.when(~pair.is_in(own.select(pair).to_series().implode())).then("site")).to_series()


def _visit_starts(hits: pl.DataFrame, keys: dict[str, pl.Series]) -> pl.Series:
    """Of pages in the same second, one from another site is first; then text decides, never arrival."""
    pages = hits.select(*CALLER, "time", "site", "path", "status", "page").with_row_index().filter("page")
    ranks = [keys[name].rank("ordinal").gather(pages[name]).alias(name) for name in ("site", "path")]
    pages = pages.with_columns(ranks).sort(*CALLER, "time", "site", "path", "status", nulls_last=True)
    same_visitor = pl.all_horizontal(col(name) == col(name).shift() for name in CALLER)
    continues = (same_visitor & (col("time").diff() <= VISIT_GAP)).fill_null(False)
    return _flags(hits, pages.filter(~continues)["index"])


def _rows_in(hits: pl.DataFrame, callers: pl.DataFrame, on: list[str]) -> pl.Series:
    suspects = hits.select(on).with_row_index().filter(col("client").is_in(callers["client"].implode()))
    return suspects.join(callers, on=on, how="semi")["index"]


def _flags(hits: pl.DataFrame, rows: pl.Series) -> pl.Series:
    return pl.repeat(False, hits.height, eager=True).scatter(rows.sort(), True)
