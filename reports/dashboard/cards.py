"""The dashboard's cards, in the order that a publisher cares about them."""

from dataclasses import dataclass

from django.utils.functional import Promise
from django.utils.translation import gettext_lazy as _

ROWS = 9
TABS_SHOWN = 4  # the others are in a menu


@dataclass(frozen=True)
class Tab:
    """One view of a card: the section that it shows, and how."""

    title: str | Promise
    section: str
    measure: str  # the one that it shows; blank for all the section's own columns
    explanation: str | Promise
    look: str = "ranking"  # or "table", "chart", "heat" or "map"
    filters: tuple[str, ...] = ()  # that a click on a row adds, besides the row's own


@dataclass(frozen=True)
class Card:
    """A box on the dashboard, which shows one of its tabs at a time."""

    title: str | Promise
    tabs: dict[str, Tab]
    needs: str = ""  # a fact without which it isn't shown

    def choose_tab(self, chosen: str | None) -> str:
        """Return the chosen tab's name if the card has that tab, or else its first tab's."""
        if chosen in self.tabs:
            return chosen
        return next(iter(self.tabs))


def _card(title: str | Promise, *tabs: Tab, needs: str = "") -> Card:
    """Make a card whose tabs are named after their sections. The map shares its section, and is named "map"."""
    by_name = {}
    for tab in tabs:
        name = "map" if tab.look == "map" else tab.section
        by_name[name] = tab
    return Card(title, by_name, needs)


# fmt: off
CARDS = {
    "content": _card(
        _("Top pages"),
        Tab(_("Pages"), "pages", "pages", _("The pages that people opened most often.")),
        Tab(_("Entry"), "entry_pages", "visits", _("The pages on which visits began.")),
        Tab(_("Exit"), "exit_pages", "visits", _("The pages on which visits ended.")),
        Tab(_("Downloads"), "downloads", "requests", _("Documents, archives, sound and video that were fetched.")),
        Tab(_("Searches"), "site_searches", "pages", _("What people looked for with your site’s own search.")),
        Tab(_("All files"), "paths", "requests", _("All that was asked for, by people and by bots.")),
        Tab(_("Directories"), "directories", "requests", _("Each directory, with all that lies below it.")),
        Tab(_("File types"), "file_types", "bytes", _("Which kinds of files cost the most traffic.")),
        Tab(_("Sizes"), "sizes", "requests", _("How large the answers were.")),
    ),
    "origin": _card(
        _("Top sources"),
        Tab(_("Sources"), "sources", "visits", _("Where people were just before their visit.")),
        Tab(_("Channels"), "channels", "visits", _("The kinds of places that visits came from.")),
        Tab(_("Campaigns"), "campaigns", "visits", _("Visits from links that you tagged with utm_campaign.")),
        Tab(_("Terms"), "search_terms", "visits", _("What people searched for. Most search engines no longer tell.")),
        Tab(_("Referring sites"), "referrer_sites", "requests", _("Sites that link to your pages or show your files.")),
        Tab(_("Referring URLs"), "referrers", "requests", _("The very pages of other sites that do so.")),
        Tab(_("Campaign sources"), "utm_sources", "visits", _("Visits by the utm_source of their link.")),
        Tab(_("Campaign mediums"), "utm_mediums", "visits", _("Visits by the utm_medium of their link.")),
        Tab(_("Campaign contents"), "utm_contents", "visits", _("Visits by the utm_content of their link.")),
        Tab(_("Campaign terms"), "utm_terms", "visits", _("Visits by the utm_term of their link.")),
    ),
    "places": _card(
        _("Places"),
        Tab(_("Map"), "countries", "visits", _("Visits by country. Any dots are the busiest cities."), "map"),
        Tab(_("Countries"), "countries", "visits", _("Where people were, going by their internet address.")),
        Tab(_("Regions"), "regions", "visits", _("States and provinces, going by the internet address.")),
        Tab(_("Cities"), "cities", "visits", _("An address often tells only the nearest large city.")),
    ),
    "audience": _card(
        _("Devices"),
        Tab(_("Browsers"), "browsers", "visits", _("The browsers that people read with.")),
        Tab(_("Systems"), "systems", "visits", _("What their phones and computers run on.")),
        Tab(_("Types"), "devices", "visits", _("Phones, tablets or desktop computers.")),
        Tab(_("Versions"), "browser_versions", "visits", _("Browsers by their major version.")),
    ),
    "timings": _card(
        _("Speed"),
        Tab(_("Timings"), "timings", "", _("What visitors’ browsers measured. 3 in 4 took at most p75."), "table"),
        Tab(_("Web Vitals"), "web_vitals", "", _("The share of page loads that Google would rate so."), "table"),
        needs="timed_page",
    ),
    "events": _card(
        _("Events"),
        Tab(_("Actions"), "event_actions", "", _("What people did, as your apps and pages reported it."), "table"),
        Tab(_("Platforms"), "event_platforms", "", _("The platforms that reported events."), "table"),
        Tab(_("Devices"), "event_devices", "", _("The devices that reported events."), "table"),
        Tab(_("Values"), "event_values", "", _("The values that came with each action."), "table"),
        Tab(_("Countries"), "event_countries", "", _("Where events came from, by internet address."), "table"),
        Tab(_("Cities"), "event_cities", "", _("An address often tells only the nearest large city."), "table"),
        Tab(_("Days"), "events_daily", "", _("Each day’s events, and their different users."), "table"),
        Tab(_("Next day"), "event_retention", "", _("Each day’s users who came the day before too."), "table"),
        needs="event",
    ),
    "time": _card(
        _("When people read"),
        Tab(_("Week"), "hour_of_week", "pages", _("Page views in each hour of the week."), "heat"),
        Tab(_("Hours"), "hour_of_day", "pages", _("The hours in which people open pages."), "chart"),
        Tab(_("Weekdays"), "weekday", "pages", _("The days on which people open pages."), "chart"),
    ),
    "loyalty": _card(
        _("Loyalty"),
        Tab(_("Depth"), "visit_depths", "visits", _("How many pages people opened in a visit.")),
        Tab(_("Length"), "visit_lengths", "visits", _("The time from a visit’s first page to its last.")),
        Tab(_("Next day"), "retention", "", _("Of each day’s visitors, those who came the day before too."), "table"),
        Tab(_("Days"), "daily_cohorts", "", _("Of each day’s visitors, those who came back days later."), "table"),
        Tab(_("Weeks"), "weekly_cohorts", "", _("Of each week’s visitors, those who came back weeks later."), "table"),
    ),
    "robots": _card(
        _("Bots"),
        Tab(_("Names"), "bots", "requests", _("Crawlers and other programs. None of them counts as a visitor.")),
        Tab(_("Kinds"), "bot_kinds", "bytes", _("What each kind of bot cost in traffic.")),
        Tab(_("AI crawlers"), "ai_crawlers", "bytes", _("What those that collect for AI cost in traffic.")),
        Tab(_("Fetched"), "bot_paths", "requests", _("What bots asked for."), filters=("traffic=bots",)),
        Tab(_("Fetched for AI"), "ai_crawler_paths", "requests", _("What AI crawlers asked for."),
            filters=("ai_crawler=*",)),
    ),
    "problems": _card(
        _("Problems"),
        Tab(_("Failures"), "failures", "requests", _("Addresses that answered with an error.")),
        Tab(_("Broken links"), "broken_links", "requests", _("Your own pages that point to something missing."),
            filters=("status=404", "status=410")),
        Tab(_("Status codes"), "status", "requests", _("How the server answered. Codes from 400 up are errors.")),
        Tab(_("Redirects"), "redirects", "requests", _("Addresses that sent people on to another.")),
        Tab(_("What led to failures"), "failure_referrers", "requests", _("Each error, and the page that led to it.")),
        Tab(_("Excluded"), "excluded", "requests",
            _("Requests that your hosting provider’s rules leave out of every other figure.")),
    ),
    "network": _card(
        _("Busiest hosts"),
        Tab(_("Hosts"), "hosts", "requests", _("The internet addresses that asked most.")),
        Tab(_("Networks"), "networks", "requests", _("The networks that those addresses are in.")),
        Tab(_("Users"), "users", "requests", _("The names with which people logged in to the web server.")),
    ),
    "service": _card(
        _("Server"),
        Tab(_("Protocols"), "protocols", "requests", _("The versions of HTTP that were spoken.")),
        Tab(_("Methods"), "methods", "requests", _("GET fetches something, and POST sends something.")),
        Tab(_("Speed"), "response_times", "", _("Half of all answers took at most p50, and 99 in 100 at most p99."),
            "table"),
        Tab(_("Slowest"), "slowest_paths", "mean_ms", _("The addresses that took longest to answer, on average.")),
        Tab(_("Response time ranges"), "response_time_ranges", "requests", _("How long the answers took.")),
        Tab(_("TLS versions"), "tls", "requests", _("How connections were encrypted.")),
        Tab(_("Cache"), "cache", "requests", _("Whether a cache had the answer.")),
        Tab(_("Content types"), "content_types", "requests", _("What the server said its answers were.")),
        Tab(_("Servers"), "servers", "requests", _("The machines that answered.")),
        Tab(_("Labels"), "labels", "requests", _("What those machines are marked with, such as their data centre.")),
        Tab(_("Sites"), "vhosts", "requests", _("The sites in this report.")),
    ),
}
# fmt: on
TABS = {tab.section: tab for card in CARDS.values() for tab in card.tabs.values()}
