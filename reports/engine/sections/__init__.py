"""Every section that a report can have, in the order and the groups in which they are offered."""

from ingest.counting import dimensions
from reports.engine.sections import business, events, lists, retention, times, timings
from reports.engine.sections.kind import Kind

_KINDS = {kind.name: kind for kind in [*lists.KINDS, *times.KINDS, *retention.KINDS, *timings.KINDS, *events.KINDS]}
# The sections that are not simply a dimension's own, by the dimension that they follow.
_AFTER = {
    "month": "yearly quarterly monthly",
    "day": "weekly daily hourly quarter_hourly five_minutes",
    "weekday": "weekday hour_of_week",
    "hour": "quarter_hour_of_day",
    "directory": "directories",
    "failure": "failure_referrers broken_links",
    "visit_depth": "engagement retention daily_cohorts weekly_cohorts",
    "city": "cities",
    "bot_kind": "bot_paths",
    "ai_crawler": "ai_crawler_paths",
    "vhost": "vhosts",
    "response_time": "response_times slowest_paths excluded",
    "measure": " ".join(kind.name for kind in timings.KINDS),
    "event_action": " ".join(kind.name for kind in events.KINDS),
}
GROUPS: dict[str, list[Kind]] = {
    title: [_KINDS[name] for each in group for name in f"{each.section} {_AFTER.get(each.name, '')}".split()]
    for title, group in dimensions.GROUPS.items()
}
GROUPS[business.GROUP] = business.KINDS
SECTIONS = {kind.name: kind for group in GROUPS.values() for kind in group}
USUAL = (
    *("daily", "hour_of_day", "pages", "paths", "failures", "sources", "referrer_sites", "browsers", "systems"),
    *("hosts", "countries", "status"),
)
