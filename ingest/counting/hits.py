"""What each hit is: a bot's or a person's, a page or not, and of which visit. See docs/definitions.md.

Nothing is worked out until it is asked for, and text only once for each distinct value.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl
from polars import col

from ingest.counting import visits
from ingest.enrich import agents, clients, parameters, referrers, scales, targets, wildcards
from ingest.enrich.rules import Counting, Unit
from ingest.frames.coded import Coded, count_to, encode, looked_up, placed
from ingest.frames.once import once
from ingest.frames.special_keys import BOTS, NOT_LOGGED, SCANNERS
from ingest.frames.text import all_printable

SCANNER_FAILURES = 50
# What bots, pages and visits are decided from. The referrer also orders pages of one instant, and tells strict bots.
DECIDING_FACTS = ("time", "address", "agent", "method", "target", "status", "timed_page")


@dataclass(frozen=True)
class Setting:
    """What some hits' `unit` and `log` columns stand for."""

    units: Sequence[Unit]
    servers: dict[int, str] = field(default_factory=dict)
    labels: dict[int, str] = field(default_factory=dict)


class Hits:
    """Each cached column has a row for each hit, so that a narrower set can take it over.

    The frame has facts, `unit`, `log`, and `slot`, the five minutes of the local day. Its `address` is no proxy's.
    """

    def __init__(self, frame: pl.DataFrame, setting: Setting, counting: Counting, rows: pl.Series | None = None):
        self._frame, self._rows, self.setting, self.counting = frame, rows, setting, counting
        self.count = frame.height if rows is None else rows.len()

    def fact(self, name: str) -> pl.Series:
        return self._frame[name] if self._rows is None else self._frame[name].gather(self._rows)

    def narrowed(self, rows: pl.Series) -> "Hits":
        """Bots and visits come out right only if every client keeps all the hits that decide them."""
        fewer = Hits(self._frame, self.setting, self.counting, rows if self._rows is None else self._rows.gather(rows))
        for name, column in vars(self).copy().items():
            if name not in vars(fewer) and isinstance(column, Coded | pl.Series):
                vars(fewer)[name] = column.take(rows) if isinstance(column, Coded) else column.gather(rows)
        return fewer

    def plain(self, name: str) -> Coded:
        """A fact as it was logged."""
        return encode(self.fact(name)).meaning(all_printable)

    # When and where

    @once
    def unit(self) -> pl.Series:
        return self.fact("unit").rechunk()

    @property
    def day(self) -> Coded:
        return encode(pl.Series([unit.day.isoformat() for unit in self.setting.units])).take(self.unit)

    @property
    def vhost(self) -> Coded:
        return encode(pl.Series([unit.vhost for unit in self.setting.units])).take(self.unit)

    @property
    def minute(self) -> Coded:
        keys = [f"{hour:02}:{minute:02}" for hour in range(24) for minute in range(0, 60, 5)]
        return Coded(pl.Series(keys), self.fact("slot").cast(pl.UInt32))

    @property
    def exact_minute(self) -> Coded:
        keys = [f"{hour:02}:{minute:02}" for hour in range(24) for minute in range(60)]
        return Coded(
            pl.Series(keys), self.fact("slot").cast(pl.UInt32) * 5 + (self.fact("time").dt.minute() % 5).cast(pl.UInt32)
        )

    @once
    def server(self) -> Coded:
        return self._of_log(self.setting.servers)

    @once
    def labels(self) -> Coded:
        return self._of_log(self.setting.labels)

    def _of_log(self, texts: dict[int, str]) -> Coded:
        keys, codes = encode(pl.Series(list(texts.values()), dtype=pl.String))
        if not texts:
            return Coded(keys, codes.clear(self.count))
        return Coded(keys, looked_up(self.fact("log"), dict(zip(texts, codes, strict=True))))

    # What was asked for, and how it was answered

    @once
    def target(self) -> Coded:
        return encode(self.fact("target"))

    @once
    def _asked(self) -> Coded:
        """Like `_rewritten`, it may have a key twice, which no test minds."""
        keys, codes = self.target if self._rows is None else self.target.compact()
        return Coded(targets.path_of(keys), codes)

    @once
    def _rewritten(self) -> Coded:
        keys, codes = self._asked
        return Coded(targets.rewritten(keys, self.counting.of_kind("rewrite")), codes)

    @once
    def path(self) -> Coded:
        if names := self.counting.patterns("keep parameter"):
            queries = self.target.meaning(lambda each: parameters.kept_query(each, names))
            return encode(self._rewritten.texts() + queries.texts())
        if self._rows is None:
            return self._rewritten.united(self._rewritten.keys != self.target.keys)
        return self._rewritten.compact().meaning(lambda paths: paths)

    @once
    def page_like(self) -> pl.Series:
        return self._rewritten.test(lambda paths: targets.is_page_like(paths, self.counting)) & ~(
            self.beacon | self.event
        )

    @once
    def beacon(self) -> pl.Series:
        facts = self._frame["timed_page"]
        return self.fact("timed_page").is_not_null() if facts.count() else pl.repeat(False, self.count, eager=True)

    @once
    def event(self) -> pl.Series:
        if not (events := self.counting.events):
            return pl.repeat(False, self.count, eager=True)
        asks_only = encode(self.fact("method")).test(lambda each: each.is_in(["OPTIONS", "HEAD"]))  # as before CORS
        return self._asked.test(lambda paths: wildcards.matching(paths, [targets.decoded(events.path)])) & ~(
            self.beacon | asks_only
        )

    @property
    def event_target(self) -> Coded:
        return self.target.only(self.event)

    @once
    def probe(self) -> pl.Series:
        return self._asked.test(targets.is_probe)

    @once
    def code(self) -> pl.Series:
        return self.fact("status").fill_null(0).rechunk()

    @property
    def status(self) -> Coded:
        return Coded(pl.Series([NOT_LOGGED, *map(str, range(1, 1000))]), self.code.cast(pl.UInt32))

    @property
    def size(self) -> Coded:
        return scales.SIZES.coded(self.fact("bytes"))

    @property
    def response_time(self) -> Coded:
        return scales.RESPONSE_TIMES.coded(self.fact("response_ms"))

    @property
    def response_bucket(self) -> Coded:
        return scales.histogram(self.fact("response_ms"))

    @property
    def timed(self) -> pl.Series:
        return self.fact("response_ms").is_not_null()

    @property
    def page_with_query(self) -> pl.Series:
        return self.page & self.target.test(lambda each: each.str.contains("?", literal=True))

    @property
    def failed(self) -> pl.Series:
        return self.code >= 400

    @property
    def redirected(self) -> pl.Series:
        return self.code.is_between(300, 399) & (self.code != 304)

    @once
    def _get(self) -> pl.Series:
        """With a path but no method, the format logs none."""
        return encode(self.fact("method")).test(lambda methods: methods == "GET", null=True)

    @property
    def downloaded(self) -> pl.Series:
        return self.path.test(targets.is_download) & ((self.code == 200) | (self.code == 206)) & self._get

    # Where it came from

    @once
    def link(self) -> Coded:
        return encode(self.fact("referrer"))

    @once
    def _site(self) -> Coded:
        return self.link.compact().meaning(referrers.site_of)

    @once
    def from_own_site(self) -> pl.Series:
        """By the vhost's name or aliases, with or without www."""
        own_names = [list(unit.rules.own_names) for unit in self.setting.units]
        names = pl.DataFrame({"name": own_names}, schema={"name": pl.List(pl.String)})
        names = names.with_row_index("unit").explode("name", empty_as_null=False)
        sites = referrers.bare(self._site.keys).to_frame("name").with_row_index("site")
        own = names.with_columns(referrers.bare(names["name"])).join(sites, on="name").select("unit", "site")
        for unit, wildcard in names.filter(col("name").str.contains("*", literal=True)).iter_rows():
            fitting = sites.filter(wildcards.matching(self._site.keys, [wildcard]))
            own = own.vstack(fitting.select(pl.lit(unit, pl.UInt32).alias("unit"), "site"))
        width = self._site.keys.len()
        pairs = self.unit.cast(pl.Int64) * width + self._site.codes
        return looked_up(pairs, dict.fromkeys(own["unit"].cast(pl.Int64) * width + own["site"], 1)).is_not_null()

    @once
    def referred(self) -> pl.Series:
        return self._site.codes.is_not_null() & ~self.from_own_site

    @property
    def missing(self) -> pl.Series:
        return (self.code == 404) | (self.code == 410)

    @property
    def outside_link(self) -> Coded:
        return self.link.only(self.referred)

    @property
    def channel(self) -> Coded:
        by_site = self._site.only(self.referred).compact().meaning(referrers.channel_of).texts().fill_null("direct")
        return encode(by_site.set(self.target.compact().test(referrers.tagged_as_mail), "mail"))

    # Who asked

    @once
    def client(self) -> Coded:
        return encode(self.fact("address").fill_null(NOT_LOGGED)).meaning(clients.normalised)

    @once
    def caller(self) -> Coded:
        """The agent as it was logged."""
        return encode(self.fact("agent").fill_null(""))

    @once
    def _bot_agent(self) -> pl.Series:
        return self.caller.test(agents.is_bot)

    @once
    def visitor(self) -> pl.Series:
        """A number for each client and agent of each vhost-day."""
        numbers = self.unit.cast(pl.UInt64) * self.client.keys.len() + self.client.codes
        return numbers * self.caller.keys.len() + self.caller.codes

    @once
    def bot(self) -> pl.Series:
        """Also the hits of callers who gave themselves away that day, whatever agent they claim."""
        hits = pl.DataFrame({"visitor": self.visitor, "client": self.client.codes, "probe": self.probe})
        failed = self.page_like & self.failed & self.code.is_in([400, 403, 404])
        suspects = hits.filter((self.probe | failed) & ~self._bot_agent).group_by("visitor", "client")
        found = suspects.agg(scans=col("probe").any() | (pl.len() >= SCANNER_FAILURES)).filter("scans")
        bots = found.filter(~self.client.keys.gather(found["client"]).str.contains(clients.PRIVATE))["visitor"]
        if self.counting.strict_bots:  # where the format logs no referrer, this tells nothing
            sent_none = hits.with_columns(none=self.fact("referrer").is_in(["", "-"]).fill_null(False))
            bots = pl.concat([bots, sent_none.group_by("visitor").agg(col("none").all()).filter("none")["visitor"]])
        return self._bot_agent | self.visitor.is_in(bots.implode())

    @property
    def traffic(self) -> Coded:
        return Coded(pl.Series(["people", "bots"]), self.bot.cast(pl.UInt32))

    @property
    def person(self) -> Coded:
        """The agents of people. A scanner's claim to be a browser counts for nothing."""
        return self._agent_unless(self.bot, BOTS)

    @property
    def robot(self) -> Coded:
        return self._agent_unless(~self._bot_agent, SCANNERS).only(self.bot)

    @property
    def ai_crawler(self) -> pl.Series:
        return self.caller.test(agents.is_ai_crawler) & self._bot_agent

    def _agent_unless(self, flags: pl.Series, key: str) -> Coded:
        keys, codes = self.caller
        return Coded(pl.concat([keys, pl.Series([key])]), codes.set(flags, keys.len()))

    # Pages and visits

    @once
    def page(self) -> pl.Series:
        return self._get & self.page_like & ((self.code == 200) | (self.code == 304)) & ~self.bot

    @once
    def visits(self) -> visits.Visits:
        def tie_breakers(rows: pl.Series) -> list[pl.Series]:
            if "referrer" not in self._frame:  # nothing that depends on their order was asked for
                return []
            tied = self.narrowed(rows)
            site = tied._site.only(tied.referred).texts()
            return [site, tied.path.texts(), tied.code, tied.fact("target"), tied.fact("referrer")]

        pages = pl.DataFrame({"row": count_to(self.count), "time": self.fact("time"), "visitor": self.visitor})
        return visits.cut(pages.filter(self.page), tie_breakers)

    @once
    def visit_number(self) -> pl.Series:
        return placed(self.visits.pages["visit"], self.visits.pages["row"], self.count)

    def visit_flags(self, matching: pl.Series | None) -> pl.Series:
        """The one page at which each visit is counted: its first, or its first that matches."""
        rows = self.visits.each["entry"] if matching is None else self.visits.counted_at(matching)
        return placed(rows, rows, self.count).is_not_null()

    @once
    def entries(self) -> "Hits":
        return self.narrowed(self.visits.each["entry"])

    # These have a row for each visit.

    @property
    def entry_path(self) -> Coded:
        return self.path.take(self.visits.each["entry"])

    @property
    def exit_path(self) -> Coded:
        return self.path.take(self.visits.each["exit"])

    @property
    def entry_target(self) -> Coded:
        return self.target.take(self.visits.each["entry"])

    @property
    def entry_link(self) -> Coded:
        return self.entries.outside_link

    @property
    def entry_channel(self) -> Coded:
        return self.entries.channel

    @property
    def depth(self) -> Coded:
        return scales.VISIT_DEPTHS.coded(self.visits.each["depth"])

    @property
    def length(self) -> Coded:
        return scales.VISIT_LENGTHS.coded(self.visits.each["seconds"])
