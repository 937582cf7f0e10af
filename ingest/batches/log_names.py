"""The server and vhost that a load gives a log. Two logs can be the same traffic only if their names fit."""

from dataclasses import dataclass, field, replace

from customers.resolving import resolve
from ingest.models import Log, Server


class Spellings(dict[str, object]):
    """The vhost that each name stands for, so that an alias or an old name is no second name."""

    def __missing__(self, name: str) -> object:
        self[name] = resolve([name]).get(name, name)
        return self[name]


@dataclass(frozen=True)
class Names:
    """A load that gives none matches a log of any server and vhost."""

    server: Server | None = None
    vhost: str = ""
    vhost_outranks: bool = False
    lines_have_vhosts: bool = field(default=False, compare=False)

    def __bool__(self) -> bool:
        return bool(self.server or self.vhost)

    @classmethod
    def of(cls, log: Log) -> "Names":
        return cls(log.server, log.vhost, log.vhost_outranks, log.lines_have_vhosts)

    def fit(self, other: "Names", spellings: Spellings) -> bool:
        if self.server and other.server and self.server != other.server:
            return False
        return self.fit_site(other, spellings)

    def fit_site(self, other: "Names", spellings: Spellings) -> bool:
        # A vhost for the lines that have none says nothing of a log whose lines have their own.
        moot = (self.lines_have_vhosts or other.lines_have_vhosts) and not self.vhost_outranks & other.vhost_outranks
        both = self.vhost and other.vhost and self.vhost != other.vhost
        return moot or not both or spellings[self.vhost] == spellings[other.vhost]

    def detail(self) -> tuple[bool, ...]:
        """Orders names by how much they say."""
        return self.vhost_outranks, bool(self.vhost), bool(self.server)

    def add_to(self, other: "Names") -> "Names":
        """The other names, with what they lack taken from these."""
        better = self if self.detail()[:2] > other.detail()[:2] else other
        return Names(other.server or self.server, better.vhost, better.vhost_outranks)

    def correct(self, other: "Names", spellings: Spellings) -> "Names":
        """The other names, with those replaced that these contradict."""
        corrected = self.add_to(other)
        if self.server:
            corrected = replace(corrected, server=self.server)
        # A vhost for the lines that name none doesn't contradict one that outranks the lines' own.
        is_moot = other.vhost_outranks and other.lines_have_vhosts and not self.vhost_outranks
        if self.vhost and other.vhost and not is_moot and spellings[self.vhost] != spellings[other.vhost]:
            corrected = replace(corrected, vhost=self.vhost, vhost_outranks=self.vhost_outranks)
        return corrected

    def give(self, log: Log) -> None:
        log.server, log.vhost, log.vhost_outranks = self.server, self.vhost, self.vhost_outranks
