"""Where a request came from: the referring site, the name that people know it by, and its channel."""

import re
from functools import cache

import polars as pl
from publicsuffixlist import PublicSuffixList

from ingest.enrich import parameters
from ingest.frames.coded import encode, rewrite
from ingest.frames.text import all_printable

# The known sources of each channel, with their hosts. An entry is a host, a domain, or a name under any public suffix
# (google.*). The most exact entry wins.
SOURCES = {
    "search": {
        "Baidu": "baidu.com",
        "Bing": "bing.com",
        "Brave Search": "search.brave.com",
        "DuckDuckGo": "duckduckgo.com",
        "Ecosia": "ecosia.org",
        "Google": "google.* com.google.android.googlequicksearchbox",
        "Kagi": "kagi.com",
        "Naver": "naver.com",
        "Qwant": "qwant.com",
        "Seznam": "search.seznam.cz",
        "Startpage": "startpage.com",
        "Yahoo": "yahoo.*",
        "Yandex": "yandex.* ya.ru",
    },
    "social": {
        "Bluesky": "bsky.app",
        "Facebook": "facebook.com fb.me",
        "Hacker News": "news.ycombinator.com",
        "Instagram": "instagram.com",
        "LinkedIn": "linkedin.com lnkd.in com.linkedin.android",
        "Mastodon": "mastodon.*",
        "Pinterest": "pinterest.*",
        "Reddit": "reddit.com",
        "Telegram": "t.me telegram.org org.telegram.messenger",
        "Threads": "threads.net threads.com",
        "TikTok": "tiktok.com",
        "VK": "vk.com",
        "WhatsApp": "whatsapp.com",
        "X": "t.co twitter.com x.com",
        "YouTube": "youtube.com youtu.be",
    },
    "ai": {
        "ChatGPT": "chatgpt.com chat.openai.com",
        "Claude": "claude.ai",
        "Copilot": "copilot.microsoft.com",
        "DeepSeek": "chat.deepseek.com",
        "Gemini": "gemini.google.com",
        "Grok": "grok.com",
        "Le Chat": "chat.mistral.ai",
        "Meta AI": "meta.ai",
        "Perplexity": "perplexity.ai",
    },
    "mail": {
        "Gmail": "mail.google.com com.google.android.gm",
        "Outlook": "outlook.live.com outlook.office.com outlook.office365.com",
    },
    "links": {
        "GitHub": "github.com",
        "Google News": "news.google.com",
        "Stack Overflow": "stackoverflow.com",
        "Wikipedia": "wikipedia.org",
    },
}
CHANNELS = ("direct", *SOURCES)


def _index_sources() -> tuple[dict[str, str], dict[str, str]]:
    """Return the channel of each source, and the source of each host."""
    channel_by_source = {}
    source_by_host = {}
    for channel, sources in SOURCES.items():
        for source, hosts in sources.items():
            channel_by_source[source] = channel
            for host in hosts.split():
                source_by_host[host] = source
    return channel_by_source, source_by_host


_CHANNEL_OF, _BY_HOST = _index_sources()
# The firms behind search engines run much else, such as docs.google.com. Only these subdomains are their search.
_SEARCHING = re.compile(r"((www|m|r|images|html|lite|[a-z]{2}|(\w+\.)?search)\.)?")
_WEBMAIL = r"^(?:\w+\.)?(?:web)?mail\.[^.]+\."
_MAIL_TAG = r"(?i)[?&]utm_(?:medium|source)=(?:e-?mail|mail|newsletter)(?:&|$)"
_HOST = r"^(?:[^@?#]*@)?([\w.-]*\w|\[[0-9a-f:.]+\])\.?(?::[0-9]*)?(?:[?#]|$)"
_MAY_BE_KNOWN = "|".join(pl.escape_regex(host.removesuffix("*")) for host in _BY_HOST)


def site_of(referrers: pl.Series) -> pl.Series:
    """Return the host that each referrer names, or null."""
    parts = referrers.str.splitn("/", 4).struct.rename_fields(["scheme", "gap", "authority", "path"]).struct.unnest()
    # In a URL, a scheme comes first, and nothing stands between the two slashes.
    authorities = parts.select(site=pl.when(pl.col("scheme").str.ends_with(":"), gap="").then("authority"))
    hosts = encode(authorities["site"]).meaning(lambda sites: sites.str.to_lowercase().str.extract(_HOST))
    return hosts.texts()


def url_of(referrers: pl.Series) -> pl.Series:
    """Return each referrer without a login, a fragment, or the values of parameters that look like secrets."""
    urls = without_secrets(referrers.str.splitn("#", 2).struct.field("field_0"))
    return all_printable(urls).replace(["", "-"], None)


def without_secrets(referrers: pl.Series) -> pl.Series:
    """Remove the login from each referrer, and hide the values of parameters that look like secrets."""
    return parameters.without_secrets(referrers.str.replace(r"^([^/]*//)[^/?]*@", "$1"))


def strip_www(sites: pl.Series) -> pl.Series:
    return sites.str.strip_prefix("www.")


def source_of(sites: pl.Series) -> pl.Series:
    """Name each site's source: its known name, such as "Google", or else the site without "www."."""
    return known_source(sites).fill_null(strip_www(sites))


def known_source(sites: pl.Series) -> pl.Series:
    """Return the name that SOURCES has for each site, or null."""
    named = rewrite(sites, _MAY_BE_KNOWN, _look_up_source)
    return named.set(~named.is_in(list(_CHANNEL_OF)).fill_null(False), None)


def channel_of(sites: pl.Series) -> pl.Series:
    """Return each site's channel. A site that SOURCES lacks is "mail" if it looks like webmail, or else "links"."""
    others = pl.when(sites.str.contains(_WEBMAIL)).then(pl.lit("mail")).otherwise(pl.lit("links"))
    known = known_source(sites).replace_strict(_CHANNEL_OF, default=None, return_dtype=pl.String)
    return pl.select(pl.coalesce(known, others)).to_series()


def is_tagged_as_mail(targets: pl.Series) -> pl.Series:
    """Tell which targets have the UTM tag of a newsletter. Mail programs send no referrer."""
    return targets.str.contains(_MAIL_TAG)


def search_terms_of(referrers: pl.Series) -> pl.Series:
    """Return the search terms in each referrer that is a search engine's, and null for the others."""
    terms = parameters.terms_of(referrers, ("q", "p", "query", "text", "wd", "word"))
    sites = encode(site_of(referrers)).only(terms.is_not_null()).compact()
    is_search_engine = sites.test(lambda each: channel_of(each) == "search")
    # Google's redirects have the address that they lead to in `q`.
    is_search = is_search_engine & ~terms.str.contains("^https?://")
    return terms.set(~is_search.fill_null(False), None)


def _look_up_source(site: str) -> str | None:
    """Find a site in SOURCES: by its whole host, then by its domain, then by its name under any suffix."""
    if site in _BY_HOST:
        return _BY_HOST[site]
    domain = _load_public_suffixes().privatesuffix(site) or site
    name = domain.partition(".")[0]
    source = _BY_HOST.get(domain) or _BY_HOST.get(f"{name}.*")
    subdomain = site.removesuffix(domain)
    if source in SOURCES["search"] and not _SEARCHING.fullmatch(subdomain):
        return None
    return source


@cache
def _load_public_suffixes() -> PublicSuffixList:
    return PublicSuffixList(only_icann=True, accept_encoded_idn=False)
