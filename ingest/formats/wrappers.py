"""What syslog, container runtimes and exports put around a server's line. A line without it passes unchanged."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl
from polars import col

from ingest.formats import jsonlines, ncsa
from ingest.formats.base import Format, rejected

MAX_COPIES = 5000  # identical lines are those of one second
_ISO = r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.]+(?:Z|[-+][0-9:]{4,5})?"
_BSD = r"[A-Z][a-z]{2} [ 0-9]?[0-9] [0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?"
_SYSLOG = (
    rf"^(?:<[0-9]+>1 (?:{_ISO}|-) [^ ]+ [^ ]+ [^ ]+ [^ ]+ (?:-|(?:\[(?:[^\]\\]|\\.)*\])+) "
    rf'|(?:<[0-9]+>)?(?:{_BSD}|{_ISO}) (?:[^ ]*[^ :] )?[^ :"]+: +)'
)
_CRI = rf"^{_ISO} std(?:out|err) [FP] "
_COLOUR = r"\x1b\[[0-9;]*m"
_PROCESS = r"^(?:(?:[0-9:]{8} )?[A-Za-z0-9_.-]+ +\| |\[pod/[^ ]+\] )"


@dataclass(frozen=True)
class Wrapper:
    name: str
    signature: str
    unwrap: Callable[[pl.DataFrame], pl.DataFrame]  # changes `line`; may add `wrapper_time` and `copies`


def _without(prefix: str) -> Callable[[pl.DataFrame], pl.DataFrame]:
    return lambda lines: lines.with_columns(col("line").str.replace(prefix, ""))


def _syslog(lines: pl.DataFrame) -> pl.DataFrame:
    """rsyslog writes tabs as #011, and may fold identical lines into one that says how many there were."""
    lines = lines.with_columns(line=col("line").str.replace(_SYSLOG, ""), wrapper_time=col("line").str.head(48))
    lines = lines.with_columns(col("line").str.replace_all("#011", "\t", literal=True))
    if not lines["line"].str.starts_with("message repeated ").any():
        return lines
    folded = lines["line"].str.extract_groups(r"^message repeated (?P<copies>[0-9]+) times: \[ ?(?P<line>.*)\]$")
    copies = folded.struct.field("copies").cast(pl.UInt32, strict=False)
    believable = copies.is_between(1, MAX_COPIES).fill_null(False)
    inner = pl.when(believable).then(folded.struct.field("line")).when(folded.struct.field("line").is_not_null())
    return lines.with_columns(line=inner.then(pl.lit("?")).otherwise("line"), copies=pl.when(believable).then(copies))


def _docker(lines: pl.DataFrame) -> pl.DataFrame:
    entries = jsonlines.decode(lines["line"], {"log": pl.String, "time": pl.String, "stream": pl.String})
    lines = lines.with_columns(
        line=pl.coalesce(entries["log"].str.strip_chars_end("\r\n"), "line"), wrapper_time=entries["time"]
    )
    # Docker cuts a line every 16 kB. A shorter entry without its newline is just a process's last words.
    return _joined(
        lines, ~entries["log"].str.ends_with("\n") & (entries["log"].str.len_bytes() > 16_000), entries["stream"]
    )


def _agent(lines: pl.DataFrame) -> pl.DataFrame:
    """Vector has the line in `message`, and Fluent Bit in `log`."""
    entries = jsonlines.decode(lines["line"], {"message": pl.String, "log": pl.String})
    return lines.with_columns(line=pl.coalesce(*entries, "line").str.strip_chars_end("\r\n"))


def _cri(lines: pl.DataFrame) -> pl.DataFrame:
    partial = lines["line"].str.contains(rf"^{_ISO} std(?:out|err) P ")
    stream = lines["line"].str.head(50).str.contains(" stderr ", literal=True)
    return _joined(_without(_CRI)(lines.with_columns(wrapper_time=col("line").str.head(48))), partial, stream)


def _joined(lines: pl.DataFrame, partial: pl.Series, stream: pl.Series) -> pl.DataFrame:
    """A runtime splits a long line over entries. The first gets the whole, and the others become blank."""
    if not partial.any():
        return lines
    lines = lines.with_columns(partial=partial.fill_null(False), stream=stream)
    lines = lines.with_columns(starts=~col("partial").shift(fill_value=False).over("file", "stream"))
    lines = lines.with_columns(entry=col("starts").cum_sum().over("file", "stream"))
    whole = col("line").str.join("").over("file", "stream", "entry")
    return lines.with_columns(line=pl.when("starts").then(whole).otherwise(pl.lit("")))


def _quoted(lines: pl.DataFrame) -> pl.DataFrame:
    """As a spreadsheet saves a log: each line in quotes, with or without its own quotes doubled."""
    inner = col("line").str.strip_prefix('"').str.strip_suffix('"')
    single = pl.when(inner.str.contains(r'\] ""[^ ]')).then(inner.str.replace_all('""', '"', literal=True))
    return lines.with_columns(
        line=pl.when(col("line").str.contains(_QUOTED)).then(single.otherwise(inner)).otherwise("line")
    )


def wrapper_time() -> pl.Expr:
    """The wrapper's time. Old syslog has no year: it is the latest that doesn't come after the file was `written`."""
    start = col("wrapper_time")
    stamp = start.str.extract(rf"^(?:<[0-9]+>)?({_BSD})")
    year = col("written").dt.year()
    day = pl.format("2024 {}", stamp.str.head(6)).str.to_date("%Y %b %e", strict=False)
    later = day.dt.ordinal_day() > col("written").dt.ordinal_day() + 2
    old = pl.format("{}-{} {}", year - later.cast(pl.Int32), day.dt.strftime("%m-%d"), stamp.str.extract(" ([^ ]+)$"))
    return pl.coalesce(old, start.str.extract(rf"^(?:<[0-9]+>(?:1 )?)?({_ISO})"))


def _cut_untimed(lines: pl.DataFrame) -> pl.DataFrame:
    if "wrapper_time" not in lines:
        return rejected(lines, "it has no time")
    time = lines.select(wrapper_time()).to_series()
    return ncsa.cut_without_time(lines).with_columns(time=pl.when(col("time") == "").then(time))


# Common or Combined lines that leave the time to their wrapper.
FORMATS = [Format("untimed", rf'^[^ ]+ - [^ ]+ "[A-Z]+ [^"]*"{ncsa.RESULT}(?: |$)', (_cut_untimed,), escapes=True)]
_QUOTED = rf'^"[^"]* {ncsa.STAMP} ".*"$'
WRAPPERS = [
    Wrapper("docker", r'^\{"log": ?"', _docker),
    Wrapper("agent", r'^\{.*"(?:message|log)": ?"[^"]{20}', _agent),
    Wrapper("cri", _CRI, _cri),
    Wrapper("syslog", _SYSLOG, _syslog),
    Wrapper("colours", _COLOUR, lambda lines: lines.with_columns(col("line").str.replace_all(_COLOUR, ""))),
    Wrapper("process prefix", _PROCESS, _without(_PROCESS)),
    Wrapper("timestamp", f"^{_ISO} ", _without(f"^{_ISO} ")),
    Wrapper("quotes", _QUOTED, _quoted),
]
