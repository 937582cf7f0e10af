"""What a user agent is: a bot of some name and kind, or a browser on a system and a device."""

from functools import cache, lru_cache
from itertools import islice

import crawleruseragents
import polars as pl
import ua_parser
from polars import col

from ingest.frames.coded import extract
from ingest.frames.special_keys import BOTS, NONE, SCANNERS, UNKNOWN
from ingest.frames.text import all_printable

_PROGRAMS = (
    r"http[ _.:-]*(?:client|request|lib|tiny)|apachebench|"
    r"^(?:curl|wget|python|java|ruby|perl|php|go|node|deno|bun|dart|axios|undici|got|okhttp|guzzle|faraday|"
    r"libwww|lwp|postman|insomnia|httpie|wordpress|drupal|monit|grpc|siege|wrk|hey|k6|git)(?:\b|[a-z]*/)"
)
# Programs that the crawler list lacks, by the words that they describe themselves with.
_BOT_WORDS = (
    r"(?i)^-$|bots?\b|bot[_0-9]|\bbot|crawl|spider|scrap(?:e|y|ing)|scann?(?:er)?\b|slurp|fetch|monitor|uptime|"
    r"health.?check|checker|\bcheck\b|check_|probe|validat|preview|archiv|indexer|harvest|headless|"
    r"\breeder/|phantomjs|lighthouse|\bfeed|feed(?:s|er|ly|reader|parser)?\b|\brss|rss\b|subscriber|https?://|www\.|"
    r"\w@[\w-]+\.[a-z]|analy[sz]er|inspector|imageproxy|emailproxy|mediapartners|favicon|portscout|winhttp|"
    rf"internal dummy connection|{_PROGRAMS}"
)
# Phones, and apps with a browser inside, that the words above or the crawler list would take for bots.
_PEOPLE_NAMED_LIKE_BOTS = (
    r"(?i)cubot|\bidbot\w*|camscanner|metaiab facebook|build/[\w.]+|\bap3a\.[0-9.]+|sonic slack|"
    r"mozacfetch|googleapp/|safari/[0-9.]+ viber|(?:code|trae|fluid)/[0-9.]+ (?:chrome|safari)"
)
_MAX_LENGTH = 1000  # of what the parser is shown: nothing further on names a browser
_BROWSERS = {
    "Other": UNKNOWN,
    "Chrome Mobile": "Chrome",
    "Chrome Mobile iOS": "Chrome",
    "Chrome Mobile WebView": "Android WebView",
    "Edge Mobile": "Edge",
    "Firefox Mobile": "Firefox",
    "Firefox iOS": "Firefox",
    "IE": "Internet Explorer",
    "Mobile Safari": "Safari",
    "Mobile Safari UI/WKWebView": "iOS WebView",
    "Opera Mobile": "Opera",
}
_SYSTEMS = {"Other": UNKNOWN, "Mac OS X": "macOS"}
# The first that fits.
DEVICES = {
    "tv": r"(?i)smart-?tv|hbbtv|android ?tv|apple ?tv|google ?tv|web0s|\broku|bravia|crkey|playstation|xbox|nintendo",
    "tablet": r"iPad|Android.*Tablet|Kindle|Silk/|PlayBook",
    "phone": r"Mobi|iPhone|iPod|Windows Phone|Opera Mini|BlackBerry|Symbian|MIDP",
    "desktop": r"Windows|Macintosh|X11|CrOS",
}
# Each kind, with the crawler list's tags for it, and words that give it away too. The first that fits.
BOT_KINDS = {
    "ai": (["ai-crawler"], ""),
    "search": (["search-engine"], ""),
    "seo": (["seo"], ""),
    "preview": (["social-preview"], "preview"),
    "feed": (["feed-reader"], r"\bfeed|\brss|rss\b|subscriber"),
    "monitor": (["monitoring"], "monitor|uptime|health.?check|probe|internal dummy"),
    "advertising": (["advertising"], ""),
    "archive": (["archiver", "academic"], ""),
    "scanner": (["scanner"], r"scann?er"),
    "program": (["http-library", "browser-automation"], f"headless|{_PROGRAMS}"),
}
OTHER_BOTS = "other"
_BOT_NAMES = (
    r"(?i)(?:^|[ (;,])([\w.-]*(?:bot|crawler|spider|slurp|fetcher)[\w-]*)(?:[/ ;),]|$)",
    r"compatible; ?([A-Za-z][\w .!-]*?)(?: ?v?[0-9.]+)?[/;)]",
    r"^([A-Za-z][\w.-]*(?: [A-Za-z][\w.-]*){0,2})",
)
_REMEMBERED = 100_000  # agents, as the same ones come again in every batch
_verdicts: dict[str, bool] = {}
_NAMES_NOTHING = r"(?i)^(?:mozilla|msie|opera|bot|crawler|spider|robot)$"


def is_bot(agents: pl.Series) -> pl.Series:
    """Where no agent was logged, pass an empty one."""
    texts = agents.to_list()
    verdicts = pl.Series(list(map(_verdicts.get, texts)), dtype=pl.Boolean)
    if (rows := verdicts.is_null().arg_true()).len():
        new = agents.gather(rows)
        plain = new.str.replace_all(_PEOPLE_NAMED_LIKE_BOTS, "")
        found = plain.str.contains(_BOT_WORDS) | plain.str.contains(_crawlers())
        verdicts.scatter(rows, found)
        if len(_verdicts) > _REMEMBERED:
            _verdicts.clear()
        _verdicts.update(pair for pair in islice(zip(new, found, strict=True), _REMEMBERED) if len(pair[0]) < 400)
    return verdicts


def browser_of(agents: pl.Series) -> pl.Series:
    return _parsed(agents, 0)


def version_of(agents: pl.Series) -> pl.Series:
    return _parsed(agents, 1)


def system_of(agents: pl.Series) -> pl.Series:
    return _parsed(agents, 2)


def device_of(agents: pl.Series) -> pl.Series:
    """Android's tablets are those that don't say "Mobile"."""
    device = pl.when(agents == BOTS).then(pl.lit(BOTS))
    for name, pattern in [*DEVICES.items(), ("tablet", "^Mozilla.*Android"), ("phone", "Android")]:
        device = device.when(agents.str.contains(pattern)).then(pl.lit(name))  # type: ignore[assignment]
    return pl.select(device.otherwise(pl.lit(UNKNOWN))).to_series()


def bot_name_of(agents: pl.Series) -> pl.Series:
    """Of bots' agents: the word with which each names itself, or else what gave it away."""
    agents = agents.str.head(_MAX_LENGTH)
    names = agents.replace_strict({SCANNERS: SCANNERS, "-": NONE}, default=None, return_dtype=pl.String)
    for pattern in (*_BOT_NAMES, f"({_crawlers()})"):
        if names.has_nulls():
            found = extract(agents.set(names.is_not_null(), None), pattern).str.strip_chars(" /;(),+")
            names = names.fill_null(found.set(found.str.contains(f"{_NAMES_NOTHING}|^$").fill_null(False), None))
    return all_printable(names.fill_null(UNKNOWN))


def bot_kind_of(agents: pl.Series) -> pl.Series:
    by_list = [(kind, _crawlers(*tags)) for kind, (tags, _) in BOT_KINDS.items()]
    by_words = [(kind, f"(?i){words}") for kind, (_, words) in BOT_KINDS.items() if words]
    kinds = [pl.when(col("agent").str.contains(pattern)).then(pl.lit(kind)) for kind, pattern in by_list + by_words]
    return agents.to_frame("agent").select(pl.coalesce(*kinds, pl.lit(OTHER_BOTS))).to_series()


def is_ai_crawler(agents: pl.Series) -> pl.Series:
    return agents.str.contains(_crawlers(*BOT_KINDS["ai"][0]))


@cache
def _crawlers(*tags: str) -> str:
    """A pattern for the listed crawlers that have one of these tags, or for all."""
    listed = crawleruseragents.CRAWLER_USER_AGENTS_DATA
    return "|".join(f"(?:{each['pattern']})" for each in listed if not tags or set(tags) & set(each.get("tags", ())))


def _parsed(agents: pl.Series, part: int) -> pl.Series:
    return all_printable(pl.Series([_families(text)[part] for text in agents.str.head(_MAX_LENGTH)], dtype=pl.String))


@lru_cache(maxsize=_REMEMBERED)
def _families(agent: str) -> tuple[str, str, str]:
    """The browser, the same with its major version, and the system."""
    if agent == BOTS:
        return BOTS, BOTS, BOTS
    parsed = ua_parser.parser(agent, ua_parser.Domain.USER_AGENT | ua_parser.Domain.OS)
    browser, system = (part.family if part else "Other" for part in (parsed.user_agent, parsed.os))
    browser, major = _BROWSERS.get(browser, browser), parsed.user_agent and parsed.user_agent.major
    return browser, f"{browser} {major}" if major else browser, _SYSTEMS.get(system, system)
