"""Where a request came from: the referring site, and the name that people know it by."""

from functools import cache

import polars as pl
from publicsuffixlist import PublicSuffixList

from ingest.distinct import per_distinct, rewrite

DIRECT = "(direct)"
# A host, a domain, or a name under any public suffix (google.*). The most exact entry wins.
SOURCES = {
    "Baidu": "baidu.com",
    "Bing": "bing.com",
    "Bluesky": "bsky.app",
    "Brave Search": "search.brave.com",
    "ChatGPT": "chatgpt.com chat.openai.com",
    "Claude": "claude.ai",
    "Copilot": "copilot.microsoft.com",
    "DuckDuckGo": "duckduckgo.com",
    "Ecosia": "ecosia.org",
    "Facebook": "facebook.com fb.me",
    "Gemini": "gemini.google.com",
    "GitHub": "github.com",
    "Gmail": "mail.google.com com.google.android.gm",
    "Google": "google.* com.google.android.googlequicksearchbox",
    "Google News": "news.google.com",
    "Hacker News": "news.ycombinator.com",
    "Instagram": "instagram.com",
    "LinkedIn": "linkedin.com lnkd.in com.linkedin.android",
    "Perplexity": "perplexity.ai",
    "Pinterest": "pinterest.*",
    "Qwant": "qwant.com",
    "Reddit": "reddit.com",
    "Stack Overflow": "stackoverflow.com",
    "TikTok": "tiktok.com",
    "Wikipedia": "wikipedia.org",
    "X": "t.co twitter.com x.com",
    "Yahoo": "yahoo.*",
    "Yandex": "yandex.* ya.ru",
    "YouTube": "youtube.com youtu.be",
}
_BY_HOST = {host: source for source, hosts in SOURCES.items() for host in hosts.split()}
_HOST = r"^(?:[^@?#]*@)?([\w.-]*\w|\[[0-9a-f:.]+\])\.?(?::[0-9]*)?(?:[?#]|$)"
_MAY_BE_KNOWN = "|".join(pl.escape_regex(host.removesuffix("*")) for host in _BY_HOST)


def site_of(referrers: pl.Series) -> pl.Series:
    """The host that each referrer names, or null."""
    parts = referrers.str.splitn("/", 4).struct.rename_fields(["scheme", "gap", "authority", "path"])
    authorities = parts.struct.unnest().select(
        site=pl.when(pl.col("scheme").str.ends_with(":"), gap="").then("authority")
    )
    return per_distinct(authorities["site"], lambda sites: sites.str.to_lowercase().str.extract(_HOST).to_frame())[
        "site"
    ]


def bare(sites: pl.Series) -> pl.Series:
    return sites.str.strip_prefix("www.")


def known_source(sites: pl.Series) -> pl.Series:
    """The name of a search engine, network or assistant, or null."""
    named = rewrite(sites, _MAY_BE_KNOWN, _source)
    return named.set(~named.is_in(list(SOURCES)).fill_null(False), None)


def _source(site: str) -> str | None:
    domain = _public_suffixes().privatesuffix(site) or site
    return _BY_HOST.get(site) or _BY_HOST.get(domain) or _BY_HOST.get(domain.partition(".")[0] + ".*")


@cache
def _public_suffixes() -> PublicSuffixList:
    return PublicSuffixList(only_icann=True)
