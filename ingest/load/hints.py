"""Noticing, from a sample of what was loaded, the set-ups that make reports mislead."""

from collections import Counter
from datetime import timedelta
from zoneinfo import ZoneInfo

import polars as pl
from django.conf import settings
from polars import col

from customers import names
from customers.resolving import resolve
from ingest.batches.batch import StoredBatch
from ingest.enrich import clients, referrers
from ingest.files import detail
from ingest.formats.errors import event_sites
from ingest.frames.text import printable
from ingest.ledger import name_routes

SAMPLE_PER_BATCH = 2000
SAMPLE_IN_ALL = 100_000
NEARLY_ALL = 0.9
FEWEST_HITS = 10  # below this, a sample says nothing
UNPLACED = (
    "Most events of the error logs name no site, so only staff see them (daybook tail --unplaced). "
    "If a log is one site's, load it again with --vhost, or with {vhost} in its path."
)


class Hints:
    """Samples each batch of a load, and gives its advice at the end."""

    def __init__(self) -> None:
        self._samples: list[pl.DataFrame] = []
        self._events = 0
        self._nameless_events = 0

    def observe(self, batch: StoredBatch) -> None:
        logs = {stored.piece.log.pk: stored.piece.log for stored in batch.pieces}.values()
        if batch.events.height:
            unnamed = [log.pk for log in logs if not log.vhost]
            nameless = batch.events.filter(col("site") == event_sites.NOWHERE, col("log").is_in(unnamed))
            self._events += batch.events.height
            self._nameless_events += nameless.height

        if batch.hits.is_empty() or len(self._samples) * SAMPLE_PER_BATCH >= SAMPLE_IN_ALL:
            return
        states = [detail.LogState(log.pk, log.size, log.vhost, log.vhost_outranks) for log in logs]
        sample = batch.hits.gather_every(1 + batch.hits.height // SAMPLE_PER_BATCH).select(
            "time",
            "utc_offset",
            "address",
            "forwarded_for",
            "referrer",
            "agent",
            name=detail.logged_name(states, names.DEFAULT),
        )
        self._samples.append(pl.DataFrame.deserialize(sample.serialize()))  # a copy lets the batch's text go

    def advise(self, router: name_routes.Router) -> list[str]:
        hints: list[str | None] = []
        if self._nameless_events >= max(FEWEST_HITS, self._events / 2):
            hints.append(UNPLACED)
        if self._samples:
            sample = pl.concat(self._samples).filter(col("name") != names.ERASED)
            if sample.height:
                for notice in (_notice_no_site, _notice_other_zone, _notice_balancer, _notice_no_agents):
                    hints.append(notice(sample))
        if router.erased:
            hints.append(f"{router.erased:,} lines are of erased sites, and count nowhere.")
        hints.append(_notice_cap(router))
        return [hint for hint in hints if hint]


def _notice_no_site(sample: pl.DataFrame) -> str | None:
    nameless = sample.filter(col("name") == names.DEFAULT)
    if nameless.is_empty():
        return None
    vhost = resolve([names.DEFAULT]).get(names.DEFAULT)
    if vhost and vhost.name != names.DEFAULT:
        return (
            f"Some lines name no site. They count for {vhost}, which has the alias “default”. "
            "If they are another site's, load them again with --vhost."
        )
    hint = "The lines name no site, so they count for the vhost “default”. "
    guess = _guess_site(nameless)
    if guess:
        hint += f"Their referrers suggest {guess}. "
    return hint + f"Rename “default” in the admin, or run the same command with --vhost {guess or 'NAME'}."


def _guess_site(hits: pl.DataFrame) -> str | None:
    """Guess whose hits these are. A site's own pages refer most of its requests."""
    sites = referrers.site_of(hits["referrer"]).drop_nulls()
    counts = sites.filter(referrers.known_source(sites).is_null()).value_counts(sort=True)
    if counts.is_empty():
        return None
    site, count = counts.row(0)
    if count < 0.2 * hits.height:
        return None
    return str(site)


def _notice_other_zone(sample: pl.DataFrame) -> str | None:
    sample = sample.drop_nulls("utc_offset").gather_every(1 + sample.height // 500)
    zones = {name: vhost.zone for name, vhost in resolve(sample["name"].unique()).items()}
    mismatches: Counter[tuple[int, str]] = Counter()
    for time, minutes, name in sample.select("time", "utc_offset", "name").iter_rows():
        zone = zones.get(name, settings.TIME_ZONE)
        if time.astimezone(ZoneInfo(zone)).utcoffset() != timedelta(minutes=minutes):
            mismatches[minutes, zone] += 1
    if mismatches.total() * 2 <= sample.height:
        return None
    minutes, zone = mismatches.most_common(1)[0][0]
    sign = "-" if minutes < 0 else "+"
    offset = f"{sign}{abs(minutes) // 60:02}{abs(minutes) % 60:02}"
    return (
        f"The logs' offset is {offset}, but reports begin their days at midnight in the time zone {zone}. "
        "If you meant another, set TIME_ZONE, or a vhost's time zone in the admin. Nothing needs reloading."
    )


def _notice_balancer(sample: pl.DataFrame) -> str | None:
    client, hits = clients.client_of(sample).fill_null("-").value_counts(sort=True).row(0)
    if hits < max(FEWEST_HITS, NEARLY_ALL * sample.height) or not clients.is_private(client):
        return None
    return (
        f"{hits / sample.height:.0%} of the requests come from the private address {printable(client)}, "
        "probably a load balancer or proxy, so visitors can't be told apart. "
        "Have the web server log X-Forwarded-For, in quotes after the user agent."
    )


def _notice_no_agents(sample: pl.DataFrame) -> str | None:
    if (sample["agent"] == "-").sum() < max(FEWEST_HITS, NEARLY_ALL * sample.height):
        return None
    return (
        "Nearly every user agent is logged as “-”, which counts as a bot, so there will be few visitors. "
        "Have the server log the User-Agent header: Traefik drops it by default."
    )


def _notice_cap(router: name_routes.Router) -> str | None:
    if not router.turned_away:
        return None
    return (
        f"One load creates at most {settings.MAX_NEW_VHOSTS:,} vhosts (DAYBOOK_MAX_NEW_VHOSTS). The lines of "
        f"{router.turned_away:,} more names count for “{names.UNASSIGNED}” until you add their vhosts."
    )
