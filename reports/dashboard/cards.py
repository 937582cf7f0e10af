"""The dashboard's cards, in the order that a publisher cares about them."""

from dataclasses import dataclass

from django.utils.functional import Promise
from django.utils.translation import gettext_lazy as _

ROWS = 9


@dataclass(frozen=True)
class Tab:
    title: str | Promise
    section: str
    measure: str
    heading: str | Promise  # of the keys' column
    explanation: str | Promise


@dataclass(frozen=True)
class Card:
    title: str | Promise
    tabs: dict[str, Tab]

    def tab_name(self, chosen: str | None) -> str:
        return chosen if chosen in self.tabs else next(iter(self.tabs))


CARDS = {
    "content": Card(
        _("Top pages"),
        {
            "pages": Tab(_("Pages"), "pages", "pages", _("Page"), _("The pages that people opened most often.")),
            "entries": Tab(_("Entry pages"), "pages", "visits", _("Page"), _("The pages on which visits began.")),
            "paths": Tab(
                _("All files"),
                "paths",
                "requests",
                _("Path"),
                _("All that was asked for, by people and by bots."),
            ),
        },
    ),
    "origin": Card(
        _("Top sources"),
        {
            "sources": Tab(
                _("Sources"),
                "sources",
                "visits",
                _("Source"),
                _("Where people were just before their visit."),
            ),
            "referrers": Tab(
                _("Referring sites"),
                "referrer_sites",
                "requests",
                _("Site"),
                _("Other sites that link to your pages or show your files."),
            ),
        },
    ),
    "audience": Card(
        _("Devices"),
        {
            "browsers": Tab(
                _("Browsers"), "browsers", "visits", _("Browser"), _("The browsers that people read with.")
            ),
            "systems": Tab(
                _("Systems"), "systems", "visits", _("System"), _("What their phones and computers run on.")
            ),
        },
    ),
    "time": Card(
        _("Time of day"),
        {"hours": Tab(_("Hours"), "hour_of_day", "pages", _("Hour"), _("The hours in which people open pages."))},
    ),
    "problems": Card(
        _("Problems"),
        {
            "failures": Tab(
                _("Failures"), "failures", "requests", _("Path"), _("Addresses that answered with an error.")
            ),
            "status": Tab(
                _("Status codes"),
                "status",
                "requests",
                _("Status"),
                _("How the server answered. Codes from 400 up are errors."),
            ),
            "excluded": Tab(
                _("Excluded"),
                "excluded",
                "requests",
                _("Rule"),
                _("Requests that your hosting provider's rules leave out of every other figure."),
            ),
        },
    ),
    "network": Card(
        _("Busiest hosts"),
        {"hosts": Tab(_("Hosts"), "hosts", "requests", _("Address"), _("The internet addresses that asked most."))},
    ),
}
TABS = {name: tab for card in CARDS.values() for name, tab in card.tabs.items()}
