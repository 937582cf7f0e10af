"""What a request asked for: its path, and whether that looks like a page or like a probe."""

import re
from urllib.parse import unquote

import polars as pl
from polars import col

from ingest.enrich.rules import Counting, Rule
from ingest.enrich.wildcards import matching, regex
from ingest.frames.coded import encode, extract, rewrite
from ingest.frames.special_keys import NONE
from ingest.frames.text import all_printable, printable

FILE_TYPES = {
    "styles": "css less sass scss",
    "scripts": "cjs js jsx map mjs swf wasm",
    "images": "apng avif bmp cur eps gif heic heif ico jfif jpeg jpg jxl png psd svg svgz tif tiff webp",
    "fonts": "eot otf ttc ttf woff woff2",
    "media": "3gp aac avi flac flv m3u m3u8 m4a m4s m4v mid mkv mov mp3 mp4 mpd mpeg mpg oga ogg ogv opus "
    "srt ts vtt wav webm wma wmv",
    "archives": "7z apk appimage bin bz2 cab deb dmg egg exe gem gz img iso jar msi pkg rar rpm tar tbz2 tgz "
    "torrent txz war whl xz zip zst",
    "documents": "doc docx epub mobi odp ods odt pdf ppt pptx ps rtf txt xls xlsx",
    "data": "asc atom bak cfg conf crt csv dat db geojson ics ini json jsonld log md5 parquet pem rdf rss "
    "sha256 sig sql sqlite toml tsv vcf webmanifest xml xsd xsl yaml yml",
}
_EXTENSIONS = "|".join(" ".join(FILE_TYPES.values()).split())
_NOT_A_PAGE = rf"\.(?i-u:{_EXTENSIONS})(?:;.*)?$|/(?:api|wp-json|feed|rss)(?:/|$)|/\."
_PROBE = r"^/(?:robots\.txt|\.env|\.git|\.aws)(?:/|$)"
_KEPT = f"{FILE_TYPES['archives']} {FILE_TYPES['documents']} csv flac m4a mkv mov mp3 mp4 ogg opus wav webm"
_DOWNLOAD = rf"^[^?]*\.(?i-u:{'|'.join(name for name in _KEPT.split() if name != 'txt')})(?:[;?]|$)"
_ORIGIN = r"^[A-Za-z][A-Za-z0-9+.-]*://[^/]*/?"


def path_of(targets: pl.Series) -> pl.Series:
    """The target without scheme, host and query, percent-decoded. Java puts a session's id in it, which is a secret."""
    rows = targets.str.contains(r"^[^/]|[^ -$&-:<->@-~]").arg_true()  # the others are their own paths
    paths = targets.gather(rows).str.splitn("?", 2).struct.field("field_0").str.replace(_ORIGIN, "/")
    paths = paths.str.replace_all(r"(?i)(;(?:\w*sess(?:ion)?_?id|sid)=)[^;/]+", "${1}…")
    return targets.clone().scatter(rows, all_printable(rewrite(paths, "%", decoded)))


def decoded(text: str) -> str:
    return printable(unquote(text, errors="surrogateescape"))


def is_page_like(paths: pl.Series, counting: Counting) -> pl.Series:
    always, never = (matching(paths, list(map(decoded, counting.patterns(kind)))) for kind in ("page", "not page"))
    return ((paths.str.starts_with("/") & ~paths.str.contains(_NOT_A_PAGE)) | always) & ~never


def is_probe(paths: pl.Series) -> pl.Series:
    return paths.str.contains(_PROBE)


def is_download(paths: pl.Series) -> pl.Series:
    return paths.str.contains(_DOWNLOAD)


def file_type_of(paths: pl.Series) -> pl.Series:
    rows = paths.str.contains("[?;]").arg_true()
    endings = paths.str.tail(12).scatter(rows, paths.gather(rows).str.extract("^([^?;]*)").str.tail(12))
    types = encode(endings).meaning(lambda each: extract(each, r"[^/](\.[A-Za-z0-9]{1,10})$").str.to_lowercase())
    return types.texts().fill_null(NONE)


def top_directory_of(paths: pl.Series) -> pl.Series:
    """Such as /news/, or / for what lies in no directory."""
    parts = paths.str.splitn("?", 2).struct.field("field_0").str.splitn("/", 3).struct
    inner = pl.when(parts[2].is_not_null()).then("/" + parts[1] + "/").otherwise(pl.lit("/"))
    return pl.select(pl.when(paths.str.starts_with("/")).then(inner)).to_series()


def rewritten(paths: pl.Series, rules: list[Rule]) -> pl.Series:
    """By the first rule that fits."""
    path = col("path")
    results = [
        pl.when(path.str.contains(pattern)).then(path.str.replace(pattern, replacement))
        for rule in rules
        for pattern in [regex(decoded(rule.pattern))]
        for replacement in [
            re.sub(r"\$([0-9])?", lambda d: f"${{{d[1]}}}" if d[1] else "$$", decoded(rule.replacement))
        ]
    ]
    return paths.to_frame("path").select(pl.coalesce(*results, path)).to_series()
