"""Find the visitors whose agent is a browser's, but whose behaviour in a day is a bot's."""

import polars as pl
from polars import col

from ingest.enrich import clients

SCANNER_FAILURES = 50  # refused or missing pages, in one vhost-day


def find_scanners(suspect_hits: pl.DataFrame, client_keys: pl.Series) -> pl.Series:
    """Return the visitors who sent a probe, or asked for many pages that failed.

    `suspect_hits` are the probes and failed pages, with `visitor`, `probe`, and `client`, a code of `client_keys`.
    """
    scans = col("probe").any() | (pl.len() >= SCANNER_FAILURES)
    scanners = suspect_hits.group_by("visitor", "client").agg(scans=scans).filter("scans")
    # A private address may be a proxy's, and stand for many people.
    is_private = client_keys.gather(scanners["client"]).str.contains(clients.PRIVATE)
    return scanners.filter(~is_private)["visitor"]


def find_visitors_without_referrer(hits: pl.DataFrame, referrers: pl.Series) -> pl.Series:
    """Return the visitors who sent no referrer with any hit. A browser sends one when it fetches a page's files."""
    # Null means that the format logs no referrer, which tells nothing.
    hits = hits.with_columns(sent_none=referrers.is_in(["", "-"]).fill_null(False))
    return hits.group_by("visitor").agg(col("sent_none").all()).filter("sent_none")["visitor"]
