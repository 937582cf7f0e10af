"""What a request asked for: its path, and whether that looks like a page or like a probe."""

from urllib.parse import unquote

import polars as pl
from polars import col

from ingest.distinct import rewrite
from ingest.text import all_printable, printable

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
_ORIGIN = r"^[A-Za-z][A-Za-z0-9+.-]*://[^/]*/?"


def path_of(targets: pl.Series) -> pl.Series:
    """The target without scheme, host and query, percent-decoded."""
    paths = targets.str.splitn("?", 2).struct.field("field_0").str.replace(_ORIGIN, "/")
    return all_printable(rewrite(paths, "%", lambda path: printable(unquote(path, errors="surrogateescape"))))


def describe(paths: pl.Series) -> pl.DataFrame:
    path = col(paths.name)
    return paths.to_frame().select(
        page_like=path.str.starts_with("/") & ~path.str.contains(_NOT_A_PAGE),
        probe=path.str.contains(_PROBE),
    )
