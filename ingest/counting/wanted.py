"""What a caller asks of the summariser, and which columns of the detail that takes."""

from dataclasses import dataclass
from itertools import chain

from ingest.counting import exclusions
from ingest.counting.declarations import FLAGS, MEASURES, Base, Listing
from ingest.counting.dimensions import LISTINGS
from ingest.counting.filters import Condition
from ingest.counting.hits import DECIDING_FACTS, Setting
from ingest.frames.once import once

# These measures count the hits that have a flag.
FLAG_OF_MEASURE = {"pages": "page", "visits": "visit", "bot_requests": "bot"}


@dataclass(frozen=True)
class Wanted:
    """The lists, measures and totals to work out. By default, that is all that a stored summary holds."""

    lists: tuple[Listing, ...] = tuple(listing for listing in LISTINGS.values() if listing.stored)
    measures: tuple[str, ...] = MEASURES
    totals: bool = True  # with all measures, and the ids
    conditions: tuple[Condition, ...] = ()
    id_key: bytes | None = None  # without it, the ids are quicker to make, and fit only to be counted at once
    by_unit: frozenset[str] | None = None  # the lists that keep their units apart, if not all do

    def select_listings(self, signal: str = "") -> list[Listing]:
        """Return the wanted lists that count this signal (BEACON or EVENT), or by default those that count hits."""
        return [listing for listing in self.lists if listing.signal == signal]

    @once
    def bases(self) -> set[Base]:
        """The columns of the hits that the lists and measures read."""
        bases = {FLAGS[flag] for flag in self._measure_flags}
        for listing in self.lists:
            bases.update(FLAGS[flag] for flag in listing.flags)
            bases.update(dimension.base for dimension in listing.by)
        return bases

    @property
    def decided(self) -> bool:
        """Whether the lists or measures depend on bots, pages or visits."""
        return any(base.decided for base in self.bases)

    @property
    def pages_only(self) -> bool:
        """Whether nothing but pages adds to what is wanted."""
        return not self.totals and set(self.measures) <= {"pages", "visits"}

    @property
    def sole_flag(self) -> set[str]:
        """The flag of the only measure, if just one is wanted. Hits without it then need no rows."""
        if len(self.measures) == 1:
            return self._measure_flags
        return set()

    @property
    def _measure_flags(self) -> set[str]:
        return {FLAG_OF_MEASURE[name] for name in self.measures if name in FLAG_OF_MEASURE}

    def facts(self, setting: Setting) -> list[str]:
        """List the columns of the detail that must be read to work all this out."""
        bases = set(self.bases)
        for condition in self.conditions:
            bases.update(condition.bases)

        facts = {"time"}
        for base in bases:
            facts.update(base.facts)
        if "bytes" in self.measures:
            facts.add("bytes")
        for unit in setting.units:
            for rule in unit.rules.counting.of_kind(*exclusions.KINDS):
                facts.add(exclusions.KINDS[rule.kind])
        if any(base.decided for base in bases):
            facts.update(DECIDING_FACTS)
            has_strict_bots = any(unit.rules.counting.strict_bots for unit in setting.units)
            if has_strict_bots or self._depends_on_page_order():
                facts.add("referrer")
        if "address" in facts:
            facts.add("forwarded_for")
        return sorted(facts)

    def _depends_on_page_order(self) -> bool:
        """Tell whether it matters at which of a visitor's pages of one instant a visit is counted."""
        if "visits" not in self.measures:
            return False
        dimensions = chain.from_iterable(listing.by for listing in self.lists)
        return not all(dimension.base.of_moment for dimension in dimensions)
