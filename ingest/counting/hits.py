"""What each hit is: a bot's or a person's, a page or not, and of which visit. See docs/definitions.md.

Nothing is worked out until it is asked for, and text only once for each distinct value.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from ingest.counting import disguised_bots, own_sites, visits
from ingest.enrich import agents, clients, parameters, referrers, scales, targets, wildcards
from ingest.enrich.rules import Counting, Unit
from ingest.frames.coded import Coded, count_to, encode, look_up, placed
from ingest.frames.once import once
from ingest.frames.special_keys import BOTS, NOT_LOGGED, SCANNERS
from ingest.frames.text import all_printable

# The facts that bots, pages and visits are decided from. The referrer is needed besides to order the pages of one
# instant, and to tell strict bots.
DECIDING_FACTS = ("time", "address", "agent", "method", "target", "status", "timed_page")


@dataclass(frozen=True)
class Setting:
    """What the numbers in the `unit` and `log` columns of some hits stand for."""

    units: Sequence[Unit]
    servers: dict[int, str] = field(default_factory=dict)  # by log
    labels: dict[int, str] = field(default_factory=dict)  # by log


class Hits:
    """A set of hits, with a property for each thing that can be known about them.

    The frame has the logged facts, `unit`, `log`, and `slot`, which numbers the five minutes of the local day. Its
    `address` is the client, after skipping trusted proxies.

    Each cached column must have a row for each hit, so that `narrow_to` can pass it on.
    """

    def __init__(self, frame: pl.DataFrame, setting: Setting, counting: Counting, rows: pl.Series | None = None):
        self._frame = frame
        self._rows = rows  # the rows of the frame that these hits are, or None for all
        self.setting = setting
        self.counting = counting
        self.count = frame.height
        if rows is not None:
            self.count = rows.len()

    def fact(self, name: str) -> pl.Series:
        """Return a column of the frame, for these hits."""
        if self._rows is None:
            return self._frame[name]
        return self._frame[name].gather(self._rows)

    def narrow_to(self, rows: pl.Series) -> "Hits":
        """Return some of these hits, along with the columns that are worked out already.

        Bots and visits come out right only if every client keeps all the hits that decide them.
        """
        rows_of_frame = rows
        if self._rows is not None:
            rows_of_frame = self._rows.gather(rows)
        fewer = Hits(self._frame, self.setting, self.counting, rows_of_frame)
        for name, column in vars(self).copy().items():  # a copy, as other threads may be adding columns
            if name in vars(fewer):
                continue
            if isinstance(column, Coded):
                vars(fewer)[name] = column.take(rows)
            elif isinstance(column, pl.Series):
                vars(fewer)[name] = column.gather(rows)
        return fewer

    def read_as_logged(self, name: str) -> Coded:
        """Return a fact as it was logged, but printable."""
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
        start_of_slot = self.fact("slot").cast(pl.UInt32) * 5
        within_slot = (self.fact("time").dt.minute() % 5).cast(pl.UInt32)
        return Coded(pl.Series(keys), start_of_slot + within_slot)

    @once
    def server(self) -> Coded:
        return self._look_up_by_log(self.setting.servers)

    @once
    def labels(self) -> Coded:
        return self._look_up_by_log(self.setting.labels)

    def _look_up_by_log(self, texts: dict[int, str]) -> Coded:
        """Give each hit the text that its log has in `texts`."""
        keys, codes = encode(pl.Series(list(texts.values()), dtype=pl.String))
        if not texts:
            return Coded(keys, codes.clear(self.count))
        return Coded(keys, look_up(self.fact("log"), dict(zip(texts, codes, strict=True))))

    # What was asked for, and how it was answered

    @once
    def target(self) -> Coded:
        return encode(self.fact("target"))

    @once
    def _asked(self) -> Coded:
        """The path as it was asked for. Like `_rewritten`, it may have a key twice, so it is only fit for testing."""
        target = self.target
        if self._rows is not None:
            target = target.compact()
        return Coded(targets.path_of(target.keys), target.codes)

    @once
    def _rewritten(self) -> Coded:
        keys, codes = self._asked
        return Coded(targets.rewrite_paths(keys, self.counting.of_kind("rewrite")), codes)

    @once
    def path(self) -> Coded:
        """The path that reports show: rewritten by the rules, and with the parameters that they keep."""
        names = self.counting.patterns("keep parameter")
        if names:
            queries = self.target.meaning(lambda each: parameters.keep_parameters(each, names))
            return encode(self._rewritten.texts() + queries.texts())
        # Several targets may have come to be one path, which must have one code.
        if self._rows is None:
            return self._rewritten.unite_equal_keys(self._rewritten.keys != self.target.keys)
        return self._rewritten.compact().meaning(lambda paths: paths)

    @once
    def page_like(self) -> pl.Series:
        looks_like_a_page = self._rewritten.test(lambda paths: targets.is_page_like(paths, self.counting))
        return looks_like_a_page & ~(self.beacon | self.event)

    @once
    def beacon(self) -> pl.Series:
        if not self._frame["timed_page"].count():
            return pl.repeat(False, self.count, eager=True)
        return self.fact("timed_page").is_not_null()

    @once
    def event(self) -> pl.Series:
        events = self.counting.events
        if not events:
            return pl.repeat(False, self.count, eager=True)
        # A browser may ask with OPTIONS before it sends an event to another site.
        only_asks = encode(self.fact("method")).test(lambda each: each.is_in(["OPTIONS", "HEAD"]))
        has_event_path = self._asked.test(lambda paths: wildcards.match_any(paths, [targets.decoded(events.path)]))
        return has_event_path & ~(self.beacon | only_asks)

    @property
    def event_target(self) -> Coded:
        return self.target.only(self.event)

    @once
    def probe(self) -> pl.Series:
        return self._asked.test(targets.is_probe)

    @once
    def code(self) -> pl.Series:
        """The status as a number, which is 0 where none was logged."""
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
    def _is_get(self) -> pl.Series:
        """Whether the method is GET. A format that logs no method is taken to log GETs."""
        return encode(self.fact("method")).test(lambda methods: methods == "GET", null=True)

    @property
    def downloaded(self) -> pl.Series:
        return self.path.test(targets.is_download) & ((self.code == 200) | (self.code == 206)) & self._is_get

    # Where it came from

    @once
    def link(self) -> Coded:
        return encode(self.fact("referrer"))

    @once
    def _site(self) -> Coded:
        return self.link.compact().meaning(referrers.site_of)

    @once
    def from_own_site(self) -> pl.Series:
        """Whether the referrer is the vhost itself, by its name or an alias, with or without www."""
        return own_sites.flag_own_referrers(self._site, self.unit, self.setting.units)

    @once
    def referred(self) -> pl.Series:
        """Whether another site referred the hit."""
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
        is_from_mail = self.target.compact().test(referrers.is_tagged_as_mail)
        return encode(by_site.set(is_from_mail, "mail"))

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
        """Whether a bot made the hit: by its agent, or because its visitor behaved like one that day."""
        hits = pl.DataFrame({"visitor": self.visitor, "client": self.client.codes, "probe": self.probe})
        is_refused_page = self.page_like & self.failed & self.code.is_in([400, 403, 404])
        suspect_hits = hits.filter((self.probe | is_refused_page) & ~self._bot_agent)
        bots = disguised_bots.find_scanners(suspect_hits, self.client.keys)
        if self.counting.strict_bots:
            bots = pl.concat([bots, disguised_bots.find_visitors_without_referrer(hits, self.fact("referrer"))])
        return self._bot_agent | self.visitor.is_in(bots.implode())

    @property
    def traffic(self) -> Coded:
        """Whether each hit counts under "people" or "bots"."""
        return Coded(pl.Series(["people", "bots"]), self.bot.cast(pl.UInt32))

    @property
    def person(self) -> Coded:
        """The agents of people. A scanner's claim to be a browser counts for nothing."""
        return self._replace_agents(self.bot, BOTS)

    @property
    def robot(self) -> Coded:
        """The agents of bots, and SCANNERS for those that claim to be browsers."""
        return self._replace_agents(~self._bot_agent, SCANNERS).only(self.bot)

    @property
    def ai_crawler(self) -> pl.Series:
        return self.caller.test(agents.is_ai_crawler) & self._bot_agent

    def _replace_agents(self, flags: pl.Series, key: str) -> Coded:
        """Return each hit's agent, with `key` in its place in the flagged rows."""
        keys, codes = self.caller
        return Coded(pl.concat([keys, pl.Series([key])]), codes.set(flags, keys.len()))

    # Pages and visits

    @once
    def page(self) -> pl.Series:
        return self._is_get & self.page_like & ((self.code == 200) | (self.code == 304)) & ~self.bot

    @once
    def visits(self) -> visits.Visits:
        pages = pl.DataFrame({"row": count_to(self.count), "time": self.fact("time"), "visitor": self.visitor})
        return visits.cut_into_visits(pages.filter(self.page), self._read_tie_breakers)

    def _read_tie_breakers(self, rows: pl.Series) -> list[pl.Series]:
        """Return the columns by which these pages are ordered, where a visitor has several in one instant."""
        if "referrer" not in self._frame:  # nothing that depends on their order was asked for
            return []
        tied = self.narrow_to(rows)
        site = tied._site.only(tied.referred).texts()
        return [site, tied.path.texts(), tied.code, tied.fact("target"), tied.fact("referrer")]

    @once
    def visit_number(self) -> pl.Series:
        """The number of each page's visit. Other hits have null."""
        return placed(self.visits.pages["visit"], self.visits.pages["row"], self.count)

    def visit_flags(self, matching: pl.Series | None) -> pl.Series:
        """Flag the one page at which each visit is counted: its first, or its first that is `matching`."""
        if matching is None:
            rows = self.visits.each["entry"]
        else:
            rows = self.visits.find_first_matches(matching)
        return placed(rows, rows, self.count).is_not_null()

    @once
    def entries(self) -> "Hits":
        """The first page of each visit."""
        return self.narrow_to(self.visits.each["entry"])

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
