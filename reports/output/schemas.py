"""What the API takes and gives, for its OpenAPI description.

Most parameters are plain texts here, so that `reports.engine.query` reads and refuses them as it does for the command.
The classes' names and docstrings are published in the description, so changing one changes the API's documentation.
"""

from datetime import date, datetime

from ninja import Field, Schema
from pydantic import ConfigDict

from ingest.counting.dimensions import DIMENSIONS
from ingest.formats.errors.line_starts import LEVELS
from reports.engine import query
from reports.engine.sections import SECTIONS, USUAL
from reports.output.renderers import FORMATS


class Page(Schema):
    limit: str = Field("", description="How many rows to give.")
    offset: str = Field("", description="How many rows to skip. Pass `next_offset` here for the next page.")


class ReportQuery(Page):
    vhost: list[str] = Field([], description="A vhost's name or alias. It repeats, and one is required.")
    first: str = Field("", alias="from", description="The first day, like 2026-03-01. Required.")
    last: str = Field("", alias="to", description="The last day, which is included. Required.")
    sections: list[str] = Field(
        [], description=f"Separated by commas: all, {', '.join(SECTIONS)}. By default: {', '.join(USUAL)}."
    )
    filter: list[str] = Field(
        [],
        description="DIMENSION=VALUE, or with != (is not), ~ (contains) or !~. A * in a value stands for any text. "
        f"It repeats. Dimensions: {', '.join(DIMENSIONS)}.",
    )
    by: list[str] = Field([], description="One or two dimensions, which add the section `breakdown`.")
    sort: str = Field("", description=f"What lists sort by: {', '.join(query.ORDERS)}.")
    search: str = Field("", description="Keeps the rows of lists whose keys contain this.")
    format: str = Field("json", description=", ".join(FORMATS))


class ErrorQuery(Schema):
    vhost: list[str] = Field([], description="A vhost's name or alias. It repeats. By default: all of yours.")
    unplaced: bool = Field(False, description="For staff: the events that belong to no vhost.")
    first: str = Field("", alias="from", description="Like 2026-03-01, 2026-03-01T14 or 2026-03-01T14:30.")
    last: str = Field("", alias="to", description="The same, and included. Both are in the first vhost's time zone.")
    search: str = Field("", description="Words that must all occur, in any case. Quotes keep a phrase together.")
    level: list[str] = Field([], description=f"It repeats: {', '.join(LEVELS)} or unknown.")
    server: list[str] = Field([], description="It repeats.")
    file: list[str] = Field([], description="It repeats.")
    group: str = Field("", description="Only the repeats of one error.")
    limit: str = Field("", description="How many to give: 100 by default, and at most 1000.")


class EventsQuery(ErrorQuery):
    before: str = Field("", description="Pass `next_before` here for the next page.")


class GroupsQuery(ErrorQuery):
    offset: str = Field("", description="Pass `next_offset` here for the next page.")


class Event(Schema):
    time: datetime
    level: str
    file: str
    server: str
    message: str
    text: str = Field(description="As it was logged, with control characters percent-encoded.")
    copies: int = Field(description="More than 1 where syslog folded repeats into one line.")
    group: str
    format: str | None
    module: str | None
    pid: int | None
    client: str | None
    code: str | None
    source: str | None = Field(description="The file and line that PHP names.")


class Events(Schema):
    events: list[Event]
    next_before: str | None


class Group(Schema):
    id: str
    pattern: str
    level: str
    count: int
    first: datetime
    last: datetime
    trend: list[int] = Field(description="A count for each of `steps`.")


class Groups(Schema):
    groups: list[Group]
    count: int
    events: int
    steps: list[datetime] = Field(description="When each begins.")
    next_offset: int | None


class Error(Schema):
    detail: str


class Totals(Schema):
    requests: int
    bytes: int
    pages: int
    visitors: int
    visits: int
    hosts: int
    bot_requests: int


class Row(Schema):
    """Most also have requests, bytes, pages, visits and bot_requests."""

    model_config = ConfigDict(extra="allow")
    key: str


class Gap(Schema):
    server: str = Field(description="Blank for logs that name no server.")
    day: date
    note: str = Field("", description="Only of a gap that staff have accepted.")
    vhost: str = Field("", description="Only in a report on several vhosts, of a gap that this one alone has.")


class Report(Schema):
    vhosts: list[str]
    first: date = Field(alias="from")
    last: date = Field(alias="to")
    time_zones: dict[str, str]
    filters: list[str]
    totals: Totals
    sections: dict[str, list[Row]]
    row_counts: dict[str, int] = Field(description="Each section's length before the limit.")
    next_offset: int | None = Field(description="Null when no list has more rows.")
    unavailable: list[str] = Field(description="The sections that these logs can't fill.")
    section_notes: dict[str, str]
    gaps: list[Gap]
    frozen_days: list[date]
    pending_days: list[date]
    rejected_lines: int
    rejected_in_shared_logs: bool
    rejected_measures: int
    excluded_requests: int
    notes: list[str] = Field(description="What the report lacks, in words.")


class Vhost(Schema):
    name: str
    time_zone: str
    customer: str | None


class Vhosts(Schema):
    vhosts: list[Vhost]
    count: int
    next_offset: int | None
