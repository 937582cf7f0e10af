"""Filters as people write them: status=404, path=/blog/*, country!=DE, referrer~shop."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import polars as pl
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from ingest.counting.dimensions import DIMENSIONS, ONE_LABEL, Dimension
from ingest.counting.filters import Condition
from ingest.enrich import clients, targets
from ingest.frames.special_keys import DIRECT, UNKNOWN
from ingest.frames.text import printable
from reports.wording import labels
from reports.wording.exceptions import BadQuery

MOST_FILTERS = 50
LONGEST_VALUE = 4000
OPERATORS = {
    "=": gettext_lazy("is"),
    "==": gettext_lazy("is exactly"),
    "!=": gettext_lazy("is not"),
    "~": gettext_lazy("contains"),
    "!~": gettext_lazy("does not contain"),
}
PLACES = ("country", "region", "city")
_WILDCARD = re.compile(r"(?<!\\)\*")
_SYNONYMS = {"device": {"mobile": "phone"}, "source": {"direct": DIRECT}, "country": {"uk": "GB", UNKNOWN: UNKNOWN}}
_MONTH = "[0-9]{4}-(?:0[1-9]|1[0-2])"
# For each dimension of time: a regular expression for its keys, and examples for a refusal.
_TIMES = {
    "month": (_MONTH, "2026-03"),
    "day": (f"{_MONTH}-(?:0[1-9]|[12][0-9]|3[01])", "2026-03-01"),
    "minute": ("(?:[01][0-9]|2[0-3]):[0-5][05]", "14:00, 14:05"),
    "exact_minute": ("(?:[01][0-9]|2[0-3]):[0-5][0-9]", "14:01"),
}


@dataclass(frozen=True)
class Filter:
    """One condition on the requests of a report, such as country!=DE."""

    dimension: str
    operator: str
    value: str  # with = and !=, a * stands for any text, and \* for a star

    def __str__(self) -> str:
        return f"{self.dimension}{self.operator}{self.value}"

    @classmethod
    def exactly(cls, dimension: str, key: str) -> "Filter":
        """Make the filter for one key of a list, in which a star is only a star."""
        return cls(dimension, "==", key)

    def in_words(self) -> str:
        """Put the filter into words, like "Country is not Germany"."""
        title = _(DIMENSIONS[self.dimension].title)
        verb = OPERATORS[self.operator.replace("==", "=")]
        if "~" in self.operator:
            return f"{title} {verb} {self.value}"
        return f"{title} {verb} {labels.label_key(self.value, self.dimension)}"

    def pattern(self) -> str:
        """Make the regular expression for the keys that the value stands for. The caller negates it for != and !~."""
        if self.operator == "==":
            return self._make_exact_pattern()
        if "~" in self.operator:
            return self._make_contains_pattern()
        return self._make_wildcard_pattern()

    def _make_exact_pattern(self) -> str:
        start = f"^{pl.escape_regex(self.value)}"
        if self.dimension == "directory":  # it holds all that lies below it
            return start
        return f"{start}$"

    def _make_contains_pattern(self) -> str:
        patterns = [f"(?i:{_join_in_both_spellings([self.value])})"]
        # A place's key ends in its country's code, but people search by the country's name.
        if self.dimension in PLACES and len(self.value) > 2:
            for name, code in _get_country_codes().items():
                if self.value.lower() in name:
                    patterns.append(rf"\b{code}$")
        return "|".join(patterns)

    def _make_wildcard_pattern(self) -> str:
        between_stars = [part.replace(r"\*", "*") for part in _WILDCARD.split(self.value)]
        value = _join_in_both_spellings(between_stars)
        rest = ""
        if self.dimension in ("city", "region"):  # "Berlin" also finds "Berlin, Berlin, DE"
            rest = "(?:, .*)?"
        elif self.dimension == "directory":
            rest = ".*"
        if not DIMENSIONS[self.dimension].exact_case:
            return f"^(?i:{value}){rest}$"
        if self.value.startswith("/"):
            return f"^(?:{value}){rest}$"
        return f"^/?(?:{value}){rest}$"  # a path may be written without its first slash


def _join_in_both_spellings(parts: list[str]) -> str:
    """Make a regular expression for these texts with anything between them, as written or percent-decoded."""
    as_written = ".*".join(pl.escape_regex(part) for part in parts)
    decoded = ".*".join(pl.escape_regex(targets.decoded(part)) for part in parts)
    return "|".join(sorted({as_written, decoded}))


def make_conditions(filters: Iterable[Filter]) -> tuple[Condition, ...]:
    """Turn filters into the summariser's conditions.

    All filters must hold, except that several "is" filters on one dimension are alternatives.
    """
    # The patterns of a group are joined with "or". Negated, that means "none of them", so != and !~ are grouped too.
    groups = defaultdict(list)
    for each in filters:
        operator = each.operator.replace("==", "=")
        own_group = each.value if operator == "~" else ""  # every "contains" must hold by itself
        groups[each.dimension, operator, own_group].append(each.pattern())

    found = []
    for (name, operator, _own_group), patterns in groups.items():
        if name == "directory":  # it holds all paths that lie below it
            name = "path"
        is_negated = operator.startswith("!")
        found.append(Condition(DIMENSIONS[name], "|".join(patterns), is_negated))
    return tuple(found)


def parse(texts: Iterable[str]) -> tuple[Filter, ...]:
    """Read filters, leaving out blank ones and repeats. Raise BadQuery if one is wrong."""
    texts = [text for text in texts if text.strip()]
    if len(texts) > MOST_FILTERS or any(len(text) > LONGEST_VALUE for text in texts):
        message = _("A report takes up to %(count)s filters, each of up to %(length)s characters.")
        raise BadQuery(message % {"count": MOST_FILTERS, "length": LONGEST_VALUE})
    return tuple(dict.fromkeys(map(_parse_one, texts)))


def find_dimension(name: str) -> Dimension:
    """Find a dimension by its own name or by its section's, or raise BadQuery."""
    wanted = name.strip().lower().replace("-", "_")
    if ONE_LABEL.fullmatch(wanted):
        return DIMENSIONS[wanted]
    for dimension in DIMENSIONS.values():
        if wanted and wanted in (dimension.name, dimension.section):
            return dimension
    message = _("There is no dimension “%(name)s”. Choose from: %(choices)s.")
    raise BadQuery(message % {"name": name, "choices": ", ".join([*DIMENSIONS, "label.NAME"])})


def split(text: str) -> tuple[str, ...]:
    """Split a filter into its dimension, operator and value, as written. Return () if the text is no filter."""
    found = re.fullmatch(r"([\w .-]+)(==|!?[=~])(.+)", printable(text))
    if not found:
        return ()
    return found.groups()


def _parse_one(text: str) -> Filter:
    parts = split(text)
    if not parts:
        message = _("The filter “%(text)s” needs a dimension, one of =, !=, ~ and !~, and a value, like status=404.")
        raise BadQuery(message % {"text": text})
    name, operator, value = parts
    dimension = find_dimension(name)
    if operator == "==":
        return Filter(dimension.name, operator, value)
    if not dimension.exact_case and value.strip():
        value = value.strip()
    if "~" in operator or _WILDCARD.search(value):
        return Filter(dimension.name, operator, value)
    return Filter(dimension.name, operator, _convert_to_key(dimension, value))


def _convert_to_key(dimension: Dimension, value: str) -> str:
    """Turn a value as people write it into the key that is stored, such as "Germany" into "DE".

    A value that no request can have is refused, since an empty report would hide the mistake.
    """
    spellings = labels.find_keys_by_label(dimension.name) | _SYNONYMS.get(dimension.name, {})
    match dimension.name:
        case "status":
            code = value.partition(" ")[0]  # of "404 Not Found"
            key = re.sub(r"(?i)^([1-9])xx$", r"\1*", code)
            _check_shape(dimension, key, r"[1-9][0-9]{0,2}|[1-9]\*|-", "404, 5xx")
            return key
        case "country":
            key = (spellings | _get_country_codes()).get(value.lower(), value.upper())
            _check_shape(dimension, key, f"[A-Z]{{2}}|{re.escape(UNKNOWN)}", f"DE, {labels.name_country('DE')}")
            return key
        case "region" | "city":
            place, comma, country = value.rpartition(", ")
            if not comma:
                return spellings.get(value.lower(), value)
            return place + comma + _get_country_codes().get(country.lower(), country)
        case "day" | "month" | "minute" | "exact_minute":
            shape, examples = _TIMES[dimension.name]
            _check_shape(dimension, value, shape, examples)
            return value
        case "directory":
            if not value.startswith("/"):
                value = "/" + value
            if not value.endswith("/"):
                value += "/"
            return value
        case "file_type":
            if value.lower() in spellings:
                return spellings[value.lower()]
            if value.startswith((".", "(")):  # special keys are in brackets
                return value
            return f".{value}"
        case "host":
            return str(clients.normalised(pl.Series([value])).item())
    if dimension.choices:
        return _pick_choice(dimension, value, spellings)
    if dimension.blank or dimension.name in ("browser", "system", "bot"):  # these have special keys
        return spellings.get(value.lower(), value)
    return value


def _pick_choice(dimension: Dimension, value: str, spellings: dict[str, str]) -> str:
    """Find the key that a value names, in a dimension with a fixed set of keys."""
    spellings = spellings | {labels.label_key(key, dimension.name).lower(): key for key in dimension.choices}
    if value.lower() in spellings:
        value = spellings[value.lower()]
    elif dimension.name == "hour":
        value = value.zfill(2)
    _check_shape(dimension, value, "|".join(map(re.escape, dimension.choices)), ", ".join(dimension.choices))
    return value


def _check_shape(dimension: Dimension, key: str, shape: str, examples: str) -> None:
    """Raise BadQuery unless the key matches the regular expression `shape`."""
    if not re.fullmatch(shape, key, re.IGNORECASE):
        message = _("“%(value)s” is no value of %(dimension)s. Write one like these: %(examples)s.")
        raise BadQuery(message % {"value": key, "dimension": dimension.name, "examples": examples})


@cache
def _get_country_codes() -> dict[str, str]:
    """Return the codes of all countries, by their names in small letters."""
    return {name.lower(): code for code, name in labels.get_country_names().items()}
