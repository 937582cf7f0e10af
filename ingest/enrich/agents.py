"""What a user agent is: a bot, or a browser on a system."""

from functools import cache, lru_cache

import crawleruseragents
import polars as pl
import ua_parser
from polars import col

BOTS, UNKNOWN = "(bots)", "(unknown)"
# Programs that the crawler list lacks, by the words that they describe themselves with.
_BOT_WORDS = (
    r"(?i)^-$|bots?\b|bot[_0-9]|\bbot|crawl|spider|scrap(?:e|y|ing)|scann?(?:er)?\b|slurp|fetch|monitor|uptime|"
    r"health.?check|checker|\bcheck\b|check_|probe|validat|preview|archiv|indexer|harvest|headless|"
    r"phantomjs|lighthouse|\bfeed|feed(?:s|er|ly|reader|parser)?\b|\brss|rss\b|subscriber|https?://|www\.|"
    r"\w@[\w-]+\.[a-z]|analy[sz]er|inspector|imageproxy|emailproxy|mediapartners|winhttp|"
    r"http[ _.:-]*(?:client|request|lib|tiny)|internal dummy connection|apachebench|"
    r"^(?:curl|wget|python|java|ruby|perl|php|go|node|deno|bun|dart|axios|undici|got|okhttp|guzzle|faraday|"
    r"libwww|lwp|postman|insomnia|httpie|wordpress|drupal|monit|grpc|siege|wrk|hey|k6|git)(?:\b|[a-z]*/)"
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


def describe(agents: pl.Series) -> pl.DataFrame:
    """`bot_agent`, `browser` and `system`. Where no agent was logged, pass an empty one."""
    agent = col("agent").str.replace_all(_PEOPLE_NAMED_LIKE_BOTS, "")
    bots = agents.to_frame("agent").select(agent.str.contains(_BOT_WORDS) | agent.str.contains(_crawlers()))
    rows = [
        (True, BOTS, BOTS) if bot else (False, *_families(text[:_MAX_LENGTH]))
        for text, bot in zip(agents, bots.to_series(), strict=True)
    ]
    schema = {"bot_agent": pl.Boolean, "browser": pl.String, "system": pl.String}
    return pl.DataFrame(rows, schema=schema, orient="row")


@cache
def _crawlers() -> str:
    return "|".join(f"(?:{crawler['pattern']})" for crawler in crawleruseragents.CRAWLER_USER_AGENTS_DATA)


@lru_cache(maxsize=100_000)
def _families(agent: str) -> tuple[str, str]:
    parsed = ua_parser.parser(agent, ua_parser.Domain.USER_AGENT | ua_parser.Domain.OS)
    browser, system = (part.family if part else "Other" for part in (parsed.user_agent, parsed.os))
    return _BROWSERS.get(browser, browser), _SYSTEMS.get(system, system)
