"""What the API takes and gives, for its OpenAPI description. `reports.query` reads the texts."""

from datetime import date

from ninja import Field, Schema
from pydantic import ConfigDict

from ingest.dimensions import DIMENSIONS
from reports import query
from reports.renderers import FORMATS
from reports.sections import SECTIONS, USUAL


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
    server: str
    day: date
    note: str = Field("", description="Only of a gap that staff have accepted.")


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
