"""The forms that a report can take. Each is written from a `Report`, but for the requests themselves."""

import pkgutil
import tempfile
from dataclasses import dataclass, replace
from typing import IO, cast

from django.utils.functional import Promise
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from reports.engine import gaps, limits, report
from reports.engine.query import Query
from reports.engine.sources import Progress
from reports.wording.exceptions import BadQuery


@dataclass(frozen=True)
class Format:
    title: str | Promise
    extension: str
    content_type: str
    writer: str  # as module:function, imported when needed: a command that prints text starts sooner
    extra: tuple[str, ...] = ()  # sections that it needs in whole, whether or not they are shown
    of_detail: bool = False  # its writer takes the query
    streams: bool = False  # its writer returns a file that is made as it is read
    is_export: bool = False  # it holds all that Daybook has of the sites, whatever the days

    @property
    def is_text(self) -> bool:
        return self.content_type.startswith(("text/", "application/json"))

    def file_name(self, query: Query) -> str:
        sites = query.grants[0].vhost.name if len(query.grants) == 1 else f"{len(query.grants)}-sites"
        if self.is_export:
            return f"{sites}-export.zip"
        kind = "-requests" + "-incomplete" * bool(gaps.of(query)) if self.of_detail else ""  # it has no place for notes
        return f"{sites}-{query.first}-{query.last}{kind}.{self.extension}"


_XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
_PLAIN, _CSV = "text/plain; charset=utf-8", "text/csv; charset=utf-8"
FORMATS = {
    "html": Format(_("Web page (HTML)"), "html", "text/html; charset=utf-8", f"{__name__}.documents:html"),
    "pdf": Format("PDF", "pdf", "application/pdf", f"{__name__}.documents:pdf"),
    "xlsx": Format(_("Excel workbook (XLSX)"), "xlsx", _XLSX, f"{__name__}.workbook:write"),
    "csv": Format("CSV", "csv", _CSV, f"{__name__}.data:write_csv"),
    "json": Format("JSON", "json", "application/json", f"{__name__}.data:write_json"),
    "text": Format(_("Plain text"), "txt", _PLAIN, f"{__name__}.text:write"),
    "analog": Format(
        _("Analog’s COMPUTER layout"), "dat", _PLAIN, f"{__name__}.analog:write", ("status", "five_minutes")
    ),
    "detail-csv": Format(_("Every request, as CSV"), "csv", _CSV, f"{__name__}.detail:write_csv", of_detail=True),
    "detail-parquet": Format(
        _("Every request, as Parquet"),
        "parquet",
        "application/vnd.apache.parquet",
        f"{__name__}.detail:write_parquet",
        (),
        True,
    ),
    "log": Format(
        _("The log’s own lines"), "log", "text/plain", f"{__name__}.raw:opened", of_detail=True, streams=True
    ),
}
_OTHER_NAMES = {"raw": "log", "computer": "analog", "txt": "text", "parquet": "detail-parquet"}


def format_named(text: str) -> Format:
    name = text.strip().lower()
    if found := FORMATS.get(_OTHER_NAMES.get(name, name)):
        return found
    message = gettext("There is no format “%(name)s”. Choose from: %(choices)s.")
    raise BadQuery(message % {"name": text, "choices": ", ".join(FORMATS)})


def produce(query: Query, format: Format, progress: Progress | None = None) -> IO[bytes]:
    """The finished report, in a temporary file that goes when it is closed."""
    limits.heavy()
    write = pkgutil.resolve_name(format.writer)
    if format.streams:
        return cast(IO[bytes], write(query))
    file = tempfile.TemporaryFile()  # noqa: SIM115 (the caller closes it)
    try:
        if format.of_detail:
            write(query, file, progress)
        else:
            mapped = ("countries",) * ("countries" in query.sections)  # a map shows them all, whatever the limit
            write(report.run(replace(query, extra=format.extra + mapped), progress), file)
        file.seek(0)
    except BaseException:
        file.close()
        raise
    return file
