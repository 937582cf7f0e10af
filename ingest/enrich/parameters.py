"""What the query of a URL tells: campaigns and search terms."""

from collections.abc import Sequence
from urllib.parse import unquote_plus

import polars as pl

from ingest.enrich import targets
from ingest.enrich.rules import Counting
from ingest.frames.coded import extract, rewrite
from ingest.frames.text import all_printable, printable

LONGEST_PAGE_NAME = 200
SEARCH_PARAMETERS = ("q", "s", "query", "search", "keyword", "keywords", "term")
_SECRET_WORDS = "token|pass|pwd|secret|key|auth|session|sessid|credential|signature|jwt|ticket|nonce|csrf|hmac"
_SECRET_NAME = rf"(?:[^=&?/]*?(?:{_SECRET_WORDS})[^=&?/]*?|sid|sig|code|state|otp|hash|pin|pw|e?-?mail)"
# A URL may hold another in a parameter, encoded once or twice. There, all that follows the secret's name goes.
_SECRET = rf"(?i)((?:[?&;#]|%(?:25)?(?:3f|26|23)){_SECRET_NAME}(?:=|%(?:25)?3d))[^&]+"


def value_of(urls: pl.Series, names: Sequence[str]) -> pl.Series:
    """The first value that one of these parameters has, decoded."""
    return _decoded(extract(urls, rf"\?(?:[^#]*?&)??(?i:{'|'.join(map(pl.escape_regex, names))})=([^&#]+)"))


def page_name_of(values: pl.Series) -> pl.Series:
    """A beacon's. Where that is a path, it is encoded twice."""
    return rewrite(without_secrets(_decoded(values)), "^/.*%", targets.decoded).str.head(LONGEST_PAGE_NAME)


def _decoded(values: pl.Series) -> pl.Series:
    plain = rewrite(values, "[%+]", lambda text: printable(unquote_plus(text, errors="surrogateescape")))
    return all_printable(plain).str.strip_chars().replace("", None)


def terms_of(urls: pl.Series, names: Sequence[str]) -> pl.Series:
    return value_of(urls, names).str.to_lowercase().str.replace_all(r"\s+", " ")


def site_search_of(urls: pl.Series, counting: Counting) -> pl.Series:
    return terms_of(urls, counting.patterns("search parameter") or SEARCH_PARAMETERS)


def without_secrets(urls: pl.Series) -> pl.Series:
    return urls.str.replace_all(_SECRET, "${1}…")


def kept_query(urls: pl.Series, wanted: list[str]) -> pl.Series:
    """Sorted, so that the order in a link makes no second page. A secret stays only if a rule names it exactly."""
    fitting = "|".join("[^=]*".join(map(pl.escape_regex, name.split("*"))) for name in wanted)
    named, pair = "|".join(map(pl.escape_regex, wanted)), pl.element()
    hidden = ("&" + pair).str.replace_all(_SECRET, "${1}…").str.slice(1)
    of_value = pair.str.replace_all(_SECRET, "${1}…")
    pairs = urls.str.splitn("?", 2).struct.field("field_1").str.split("&")
    pairs = pairs.list.filter(pair.str.contains(f"^(?:{fitting})(?:=|$)"))
    pairs = pairs.list.eval(pl.when(pair.str.contains(f"^(?:{named})=")).then(of_value).otherwise(hidden))
    query = all_printable(rewrite(pairs.list.sort().list.join("&"), "%", targets.decoded)).fill_null("")
    return pl.select(pl.when(query != "").then("?" + query).otherwise(query)).to_series()
