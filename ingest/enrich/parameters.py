"""What the query of a URL tells: campaigns and search terms."""

from collections.abc import Sequence
from urllib.parse import unquote_plus

import polars as pl

from ingest.distinct import extract, rewrite
from ingest.enrich import targets
from ingest.rules import Counting
from ingest.text import all_printable, printable

LONGEST_PAGE_NAME = 200
SEARCH_PARAMETERS = ("q", "s", "query", "search", "keyword", "keywords", "term")
_SECRET_NAMES = r"token|pass|pwd|secret|key|auth|session|sessid|credential|signature|jwt|ticket|nonce"
_SECRET = rf"(?i)([?&;](?:[^=&]*(?:{_SECRET_NAMES})[^=&]*|sid|sig|code|state|otp|hash|e?-?mail)=)[^&]+"


def value_of(urls: pl.Series, names: Sequence[str]) -> pl.Series:
    """The first value that one of these parameters has, decoded."""
    return _decoded(extract(urls, rf"\?(?:[^#]*?&)??(?i:{'|'.join(map(pl.escape_regex, names))})=([^&#]+)"))


def page_name_of(values: pl.Series) -> pl.Series:
    """A beacon's. Where that is a path, it is encoded twice."""
    return rewrite(_decoded(values), "^/.*%", targets.decoded).str.head(LONGEST_PAGE_NAME)


def _decoded(values: pl.Series) -> pl.Series:
    plain = rewrite(values, "[%+]", lambda text: printable(unquote_plus(text, errors="surrogateescape")))
    return all_printable(plain).str.strip_chars().replace("", None)


def terms_of(urls: pl.Series, names: Sequence[str]) -> pl.Series:
    return value_of(urls, names).str.to_lowercase().str.replace_all(r"\s+", " ")


def site_search_of(urls: pl.Series, counting: Counting) -> pl.Series:
    return terms_of(urls, counting.patterns("search parameter") or SEARCH_PARAMETERS)


def without_secrets(urls: pl.Series) -> pl.Series:
    return urls.str.replace_all(_SECRET, "${1}…")
