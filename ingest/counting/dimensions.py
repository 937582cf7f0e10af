"""The registry of dimensions. An entry here can filter and break down a report.

One that names a section is also summarised and stored, and so offered in every report, export and SQL view.
"""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from ingest.enrich import agents, clients, events, measures, parameters, places, referrers, scales, targets
from ingest.frames.special_keys import BOTS, DIRECT, NONE, NOT_LOGGED, UNKNOWN
from ingest.frames.text import all_printable

# What every row carries. Each adds up over days and vhosts.
MEASURES = ("requests", "bytes", "pages", "visits", "bot_requests")
BEACON, EVENT = "beacon", "event"
MAX_KEYS = 200_000  # of one list on one vhost-day; the rest are added up as OTHER


def gettext_noop(text: str) -> str:
    """Marks text for translation where it is shown, without importing Django."""
    return text


@dataclass(frozen=True)
class Base:
    """A column of `Hits`, or else the fact of that name as it was logged."""

    name: str
    facts: tuple[str, ...] = ()  # what it is made of
    decided: bool = False  # it depends on bots, pages or visits
    of_visit: bool = False  # it has a row for each visit, which holds for all of its pages
    of_moment: bool = False  # it is the same for all of a visitor's pages of one instant
    few: bool = False  # it has few values, so that one grouping can serve several such bases


@dataclass(frozen=True, eq=False)
class Dimension:
    title: str
    of: "Base | Dimension"
    meaning: Callable[..., pl.Series] | None = None  # from the distinct values of what it is `of`
    section: str = ""
    plural: str = ""  # the section's title
    where: str = ""  # one of FLAGS: other hits have no value
    blank: str | None = None  # the key of hits without a value, which are otherwise left out
    needs: str = ""  # a fact that not every format logs
    choices: tuple[str, ...] = ()  # all its keys, if they are few
    ordered: bool = False  # its choices are a scale, and its section keeps their order
    by_rules: bool = False  # `meaning` also takes the vhost's `Counting`
    exact_case: bool = False  # for filters
    several: bool = False  # a hit may have more than one key, and then counts in each one's row
    private: bool = False  # it tells of single people, so no share link shows it or filters by it
    name: str = ""

    @property
    def base(self) -> Base:
        return self.of if isinstance(self.of, Base) else self.of.base


@dataclass(frozen=True, eq=False)
class Listing:
    """A list of hits, grouped by one or more dimensions."""

    name: str
    title: str
    by: tuple[Dimension, ...]
    where: str = ""
    timed: bool = False  # its rows also add up `microseconds` of response time
    needs: str = ""
    signal: str = ""  # BEACON or EVENT: it counts measures or events, as `ingest.counting.beacons_and_events` does
    stored: bool = True  # or else it is counted from the detail when it is asked for

    @property
    def flags(self) -> frozenset[str]:
        return frozenset({self.where, self.signal, *(dimension.where for dimension in self.by)} - {""})

    @property
    def measures(self) -> tuple[str, ...]:
        return (*(("count",) if self.signal else MEASURES), *["microseconds"] * self.timed)

    def measures_among(self, wanted: Collection[str]) -> list[str]:
        return [name for name in self.measures if name in wanted or name not in MEASURES]


# The yes-or-no columns of `Hits`. The summariser adds "visit": the one page at which each visit is counted.
FLAGS = {
    base.name: base
    for base in [
        Base("page", decided=True),
        Base("page_with_query", decided=True),
        Base("visit", decided=True),
        Base("bot", decided=True),
        Base("ai_crawler", ("agent",)),
        Base("failed", ("status",)),
        Base("redirected", ("status",)),
        Base("downloaded", ("status", "method", "target")),
        Base("referred", ("referrer",)),
        Base("from_own_site", ("referrer",)),
        Base("missing", ("status",)),
        Base("timed", ("response_ms",)),
        Base(BEACON, ("timed_page", "measures")),
        Base(EVENT, ("timed_page", "target", "method")),
    ]
}
PAGE_FLAGS = {"page", "page_with_query", "visit"}  # only pages have these


def _fact(name: str, *, few: bool = True) -> Base:
    return Base(name, (name,), few=few)


def _of_visit(name: str, *, few: bool = False) -> Base:
    return Base(name, ("referrer",), decided=True, of_visit=True, few=few)


def _first(count: int) -> Callable[[pl.Series], pl.Series]:
    return lambda keys: keys.str.head(count)


def _weekday_of(days: pl.Series) -> pl.Series:
    return days.str.to_date().dt.weekday().cast(pl.String)


def _scale(scale: scales.Scale, title: str, of: Base, section: str, plural: str, needs: str = "") -> Dimension:
    return Dimension(title, of, None, section, plural, needs=needs, choices=tuple(scale.steps), ordered=True)


def _utm(tag: str, title: str, section: str, plural: str) -> Dimension:
    return Dimension(title, _TAGGED, partial(parameters.value_of, names=[f"utm_{tag}"]), section, plural)


_, D = gettext_noop, Dimension
_DAY, _MINUTE = Base("day", of_moment=True), Base("minute", of_moment=True)
_PATH, _LINK = Base("path", ("target",)), Base("link", ("referrer",))
_LABELS = Base("labels", few=True)
_CLIENT = Base("client", ("address",), of_moment=True)
_PERSON, _ROBOT = Base("person", decided=True, of_moment=True), Base("robot", decided=True, of_moment=True)
# Steps on the way, which several dimensions share.
_PLACE = D("", _CLIENT, places.place_of, by_rules=True)
_SPOT = D("", _PLACE, places.surroundings_of), D("", _CLIENT, places.coordinates_of, by_rules=True)
_TAGGED = D("", _of_visit("entry_target"), lambda each: each.set(~each.str.contains("(?i)utm_"), None))
_ENTRY_LINK = _of_visit("entry_link")
_ENTRY_SITE = D("", _ENTRY_LINK, referrers.site_of)
_event = partial(D, of=Base("event_target", FLAGS[EVENT].facts), where=EVENT, needs=EVENT, blank=NONE, by_rules=True)
_path = partial(D, of=_PATH, exact_case=True)
_by_agent, _by_referrer = partial(D, needs="agent"), partial(D, needs="referrer")

# fmt: off
_GROUPS = {
    _("Time"): {
        "month": D(_("Month"), _DAY, _first(7)),
        "day": D(_("Day"), _DAY),
        "weekday": D(_("Weekday"), _DAY, _weekday_of, choices=tuple("1234567")),
        "hour": D(_("Hour"), _MINUTE, _first(2), "hour_of_day", _("Hours of the day"),
                  choices=tuple(f"{hour:02}" for hour in range(24))),
        "minute": D(_("Five minutes"), _MINUTE, None, "five_minutes_of_day", _("Five minutes of the day")),
        "exact_minute": D(_("Minute"), Base("exact_minute")),
    },
    _("Content"): {
        "page": _path(_("Page"), section="pages", plural=_("Pages"), where="page"),
        "entry_page": D(_("Entry page"), _of_visit("entry_path"), None, "entry_pages", _("Entry pages"),
                        exact_case=True),
        "exit_page": D(_("Exit page"), _of_visit("exit_path"), None, "exit_pages", _("Exit pages"), exact_case=True),
        "path": _path(_("Path"), section="paths", plural=_("All paths")),
        "directory": _path(_("Directory"), meaning=targets.top_directory_of),
        "file_type": D(_("File type"), _PATH, targets.file_type_of, "file_types", _("File types")),
        "size": _scale(scales.SIZES, _("Size"), Base("size", ("bytes",), few=True), "sizes", _("Sizes"), "bytes"),
        "download": _path(_("Download"), section="downloads", plural=_("Downloads"), where="downloaded"),
        "site_search": D(_("Search on the site"), _fact("target", few=False), parameters.site_search_of,
                         "site_searches", _("Searches on the site"), where="page_with_query", by_rules=True),
        "redirect": _path(_("Redirected path"), section="redirects", plural=_("Redirects"), where="redirected"),
        "failure": _path(_("Failed path"), section="failures", plural=_("Failed requests"), where="failed", blank=NONE),
    },
    _("Origin"): {
        "channel": _by_referrer(_("Channel"), _of_visit("entry_channel", few=True), None, "channels", _("Channels"),
                                choices=referrers.CHANNELS),
        "source": _by_referrer(_("Source"), _ENTRY_SITE, referrers.source_of, "sources", _("Sources of visits"),
                               blank=DIRECT),
        "referrer_site": _by_referrer(_("Referring site"), _LINK, referrers.site_of, "referrer_sites",
                                      _("Referring sites"), where="referred"),
        "referrer": _by_referrer(_("Referring URL"), _LINK, referrers.url_of, "referrers", _("Referring URLs"),
                                 where="referred", exact_case=True),
        "linked_from": _by_referrer(_("Linked from"), _LINK, referrers.url_of, blank=NONE, exact_case=True),
        "linking_page": _by_referrer(_("Linking page"), _LINK, targets.path_of, where="from_own_site", exact_case=True),
        "search_term": _by_referrer(_("Search term"), _ENTRY_LINK, referrers.search_terms_of, "search_terms",
                                    _("Search terms")),
        "campaign": _utm("campaign", _("Campaign"), "campaigns", _("Campaigns")),
        "utm_source": _utm("source", _("Campaign source"), "utm_sources", _("Campaign sources")),
        "utm_medium": _utm("medium", _("Campaign medium"), "utm_mediums", _("Campaign mediums")),
        "utm_content": _utm("content", _("Campaign content"), "utm_contents", _("Campaign contents")),
        "utm_term": _utm("term", _("Campaign term"), "utm_terms", _("Campaign terms")),
    },
    _("Audience"): {
        "browser": _by_agent(_("Browser"), _PERSON, agents.browser_of, "browsers", _("Browsers")),
        "browser_version": _by_agent(_("Browser version"), _PERSON, agents.version_of, "browser_versions",
                                     _("Browser versions")),
        "system": _by_agent(_("System"), _PERSON, agents.system_of, "systems", _("Operating systems")),
        "device": _by_agent(_("Device"), _PERSON, agents.device_of, "devices", _("Device types"),
                            choices=(*agents.DEVICES, UNKNOWN, BOTS)),
        "agent": _by_agent(_("User agent"), Base("caller", ("agent",)), all_printable, private=True),
        "host": D(_("Host"), _CLIENT, clients.as_shown, "hosts", _("Hosts"), by_rules=True, needs="address",
                  private=True),
        "network": D(_("Network"), _CLIENT, places.network_of, "networks", _("Networks"), by_rules=True,
                     needs="address", private=True),
        "user": D(_("User"), _fact("user", few=False), None, "users", _("Authenticated users"), needs="user",
                  exact_case=True, private=True),
        "visit_length": _scale(scales.VISIT_LENGTHS, _("Visit length"), _of_visit("length", few=True), "visit_lengths",
                               _("Visit lengths")),
        "visit_depth": _scale(scales.VISIT_DEPTHS, _("Pages in the visit"), _of_visit("depth", few=True),
                              "visit_depths", _("Visit depths")),
    },
    _("Place"): {
        "country": D(_("Country"), _CLIENT, places.country_of, "countries", _("Countries"), blank=UNKNOWN,
                     by_rules=True, needs="address"),
        "region": D(_("Region"), _PLACE, places.region_of, "regions", _("Regions"), blank=UNKNOWN, needs="address"),
        "city": D(_("City"), _PLACE, places.city_of, blank=UNKNOWN, needs="address"),
    },
    _("Bots"): {
        "traffic": D(_("People or bots"), Base("traffic", decided=True), choices=("people", "bots")),
        "bot": _by_agent(_("Bot"), _ROBOT, agents.bot_name_of, "bots", _("Bots"), where="bot"),
        "bot_kind": _by_agent(_("Kind of bot"), _ROBOT, agents.bot_kind_of, "bot_kinds", _("Kinds of bots"),
                              where="bot", choices=(*agents.BOT_KINDS, agents.OTHER_BOTS)),
        "ai_crawler": _by_agent(_("AI crawler"), Base("caller", ("agent",)), agents.bot_name_of, "ai_crawlers",
                                _("AI crawlers"), where="ai_crawler"),
    },
    _("Service"): {
        "status": D(_("Status"), _fact("status"), None, "status", _("Status codes")),
        "method": D(_("Method"), _fact("method"), None, "methods", _("Methods"), blank=NOT_LOGGED, needs="method"),
        "protocol": D(_("Protocol"), _fact("protocol"), None, "protocols", _("Protocols"), needs="protocol"),
        "tls": D(_("TLS version"), _fact("tls"), None, "tls", _("TLS versions"), needs="tls"),
        "cache": D(_("Cache status"), _fact("cache"), None, "cache", _("Cache statuses"), needs="cache"),
        "content_type": D(_("Content type"), _fact("content_type", few=False), None, "content_types",
                          _("Content types"), needs="content_type"),
        "server": D(_("Server"), Base("server", few=True), None, "servers", _("Servers"), needs="server"),
        "label": D(_("Label"), _LABELS, None, "labels", _("Labels"), needs="labels", several=True),
        "vhost": D(_("Site"), Base("vhost")),
        "response_time": _scale(scales.RESPONSE_TIMES, _("Response time"),
                                Base("response_time", ("response_ms",), few=True),
                                "response_time_ranges", _("Response time ranges"), "response_ms"),
    },
    _("Timings"): {
        "measure": D(_("Measure"), _fact("measures", few=False), measures.names_of, where=BEACON, needs="timed_page",
                     several=True),
        "timed_page": D(_("Timed page"), _fact("timed_page", few=False), parameters.page_name_of, where=BEACON,
                        needs="timed_page", exact_case=True),
    },
    _("Events"): {
        "event_action": _event(_("Action"), meaning=partial(events.parameter_of, "action")),
        "event_platform": _event(_("Platform"), meaning=partial(events.parameter_of, "platform")),
        "event_device": _event(_("Event’s device"), meaning=partial(events.parameter_of, "device")),
        "event_value": _event(_("Value"), meaning=events.values_of, several=True),
        "event_user": _event(_("Event’s user"), meaning=partial(events.parameter_of, "user"), exact_case=True,
                             private=True),
    },
}
# fmt: on
GROUPS = {title: [replace(each, name=name) for name, each in group.items()] for title, group in _GROUPS.items()}
ONE_LABEL = re.compile(r"label\.([a-z][a-z0-9_]*)")


class _Dimensions(dict[str, Dimension]):
    def __missing__(self, name: str) -> Dimension:
        """Each label is a dimension of its own too, such as label.datacenter."""
        if not (found := ONE_LABEL.fullmatch(name)):
            raise KeyError(name)
        pattern = f"(?m)^{found[1]}=(.*)$"
        return D(found[1], _LABELS, lambda keys: keys.str.extract(pattern), blank=NONE, needs="labels", name=name)


DIMENSIONS = _Dimensions({dimension.name: dimension for group in GROUPS.values() for dimension in group})


def _by(*names: str) -> tuple[Dimension, ...]:
    return tuple(DIMENSIONS[name] for name in names)


def _histograms(name: str, *by: str, stored: bool = True) -> Listing:
    named = tuple(replace(each, blank=UNKNOWN) for each in _by(*by))
    return Listing(name, "", named, timed=True, signal=BEACON, stored=stored)


def _by_user(name: str, *by: str) -> Listing:
    return Listing(name, "", _by(*by, "event_user"), signal=EVENT)


LISTINGS = {
    listing.name: listing
    for listing in [
        *(
            Listing(each.section, each.plural, (each,), "visit" * each.base.of_visit, needs=each.needs)
            for each in DIMENSIONS.values()
            if each.section
        ),
        Listing("failure_referrers", _("Failures and what led to them"), _by("status", "failure", "linked_from")),
        Listing("broken_links", _("Broken links"), _by("linking_page", "path"), "missing", needs="referrer"),
        Listing("cities", _("Cities"), (*_by("city"), *_SPOT), needs="address"),
        Listing("bot_paths", _("What bots fetched"), _by("path"), "bot"),
        Listing("ai_crawler_paths", _("What AI crawlers fetched"), _by("path"), "ai_crawler", needs="agent"),
        Listing("slowest_paths", _("Slowest paths"), _by("path"), "timed", timed=True, needs="response_ms"),
        Listing("response_histogram", "", (D("", Base("response_bucket", ("response_ms",))),), "timed"),
        _histograms("timings"),
        _histograms("timings_hourly", "hour"),
        _histograms("timings_by_minute", "exact_minute", stored=False),  # it may have a row for every tenth measure
        _histograms("timings_by_page", "timed_page"),
        *(_histograms(f"timings_by_{name}", name) for name in ("browser", "device", "country", "server")),
        *(_by_user(f"event_{name}s", f"event_{name}") for name in ("action", "platform", "device")),
        _by_user("event_values", "event_action", "event_value"),
        _by_user("event_countries", "country"),
        _by_user("event_cities", "city"),
    ]
}
# Two more lists are stored: what each rule took away, and how many requests have each fact.
EXCLUDED, LOGGED = "excluded", "logged"
STORED = [*(name for name, listing in LISTINGS.items() if listing.stored), EXCLUDED, LOGGED]
