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

MOST_FILTERS, LONGEST_VALUE = 50, 4000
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
_TIMES = {
    "month": (_MONTH, "2026-03"),
    "day": (f"{_MONTH}-(?:0[1-9]|[12][0-9]|3[01])", "2026-03-01"),
    "minute": ("(?:[01][0-9]|2[0-3]):[0-5][05]", "14:00, 14:05"),
    "exact_minute": ("(?:[01][0-9]|2[0-3]):[0-5][0-9]", "14:01"),
}


@dataclass(frozen=True)
class Filter:
    dimension: str
    operator: str
    value: str  # with = and !=, a * stands for any text, and \* for a star

    def __str__(self) -> str:
        return f"{self.dimension}{self.operator}{self.value}"

    @classmethod
    def exactly(cls, dimension: str, key: str) -> "Filter":
        return cls(dimension, "==", key)

    def in_words(self) -> str:
        value = self.value if "~" in self.operator else labels.of_key(self.value, self.dimension)
        return f"{_(DIMENSIONS[self.dimension].title)} {OPERATORS[self.operator.replace('==', '=')]} {value}"

    def pattern(self) -> str:
        """Unless it is to be exact, a value may be written percent-encoded or not."""
        if self.operator == "==":
            return f"^{pl.escape_regex(self.value)}{'' if self.dimension == 'directory' else '$'}"
        contains = "~" in self.operator
        parts = [self.value] if contains else [part.replace(r"\*", "*") for part in _WILDCARD.split(self.value)]
        spellings = {".*".join(pl.escape_regex(spell(part)) for part in parts) for spell in (str, targets.decoded)}
        either = "|".join(sorted(spellings))
        if contains and self.dimension in PLACES and len(self.value) > 2:
            codes = [code for name, code in _countries().items() if self.value.lower() in name]
            return "|".join([f"(?i:{either})", *(rf"\b{code}$" for code in codes)])
        if contains:
            return f"(?i:{either})"
        rest = {"city": "(?:, .*)?", "region": "(?:, .*)?", "directory": ".*"}.get(self.dimension, "")
        if DIMENSIONS[self.dimension].exact_case:  # a path may be written without its first slash
            return f"^{'' if self.value.startswith('/') else '/?'}(?:{either}){rest}$"
        return f"^(?i:{either}){rest}$"


def conditions(filters: Iterable[Filter]) -> tuple[Condition, ...]:
    """All filters must hold, but several "is" on one dimension are alternatives."""
    patterns = defaultdict(list)
    for each in filters:
        patterns[each.dimension, each.operator.replace("==", "="), each.value if each.operator == "~" else ""].append(
            each.pattern()
        )
    return tuple(
        # A directory holds all that lies below it.
        Condition(DIMENSIONS["path" if name == "directory" else name], "|".join(found), operator.startswith("!"))
        for (name, operator, _value), found in patterns.items()
    )


def parse(texts: Iterable[str]) -> tuple[Filter, ...]:
    texts = [text for text in texts if text.strip()]
    if len(texts) > MOST_FILTERS or any(len(text) > LONGEST_VALUE for text in texts):
        message = _("A report takes up to %(count)s filters, each of up to %(length)s characters.")
        raise BadQuery(message % {"count": MOST_FILTERS, "length": LONGEST_VALUE})
    return tuple(dict.fromkeys(map(_parse_one, texts)))


def dimension_named(name: str) -> Dimension:
    """By its own name, or its section's."""
    wanted = name.strip().lower().replace("-", "_")
    if ONE_LABEL.fullmatch(wanted):
        return DIMENSIONS[wanted]
    for dimension in DIMENSIONS.values():
        if wanted and wanted in (dimension.name, dimension.section):
            return dimension
    message = _("There is no dimension “%(name)s”. Choose from: %(choices)s.")
    raise BadQuery(message % {"name": name, "choices": ", ".join([*DIMENSIONS, "label.NAME"])})


def split(text: str) -> tuple[str, ...]:
    """Its dimension, operator and value as they were written, or nothing."""
    found = re.fullmatch(r"([\w .-]+)(==|!?[=~])(.+)", printable(text))
    return found.groups() if found else ()


def _parse_one(text: str) -> Filter:
    if not (found := split(text)):
        message = _("The filter “%(text)s” needs a dimension, one of =, !=, ~ and !~, and a value, like status=404.")
        raise BadQuery(message % {"text": text})
    dimension, operator, value = dimension_named(found[0]), found[1], found[2]
    if operator == "==":
        return Filter(dimension.name, operator, value)
    if not dimension.exact_case:
        value = value.strip() or value
    if "~" in operator or _WILDCARD.search(value):
        return Filter(dimension.name, operator, value)
    return Filter(dimension.name, operator, _as_key(dimension, value))


def _as_key(dimension: Dimension, value: str) -> str:
    """A value that no request can have is refused, since an empty report would hide the mistake."""
    spellings = labels.keys_by_label(dimension.name) | _SYNONYMS.get(dimension.name, {})
    shape, example = "", ""
    match dimension.name:
        case "status":
            value = re.sub(r"(?i)^([1-9])xx$", r"\1*", value.partition(" ")[0])
            shape, example = r"[1-9][0-9]{0,2}|[1-9]\*|-", "404, 5xx"
        case "country":
            value = (spellings | _countries()).get(value.lower(), value.upper())
            shape, example = f"[A-Z]{{2}}|{re.escape(UNKNOWN)}", f"DE, {labels.country('DE')}"
        case "region" | "city":
            place, comma, country = value.rpartition(", ")
            value = place + comma + (_countries() if comma else spellings).get(country.lower(), country)
        case "day" | "month" | "minute" | "exact_minute":
            shape, example = _TIMES[dimension.name]
        case "directory":
            value = "/" * (value[0] != "/") + value + "/" * (value[-1] != "/")
        case "file_type":
            value = spellings.get(value.lower()) or (value if value.startswith((".", "(")) else f".{value}")
        case "host":
            value = clients.normalised(pl.Series([value])).item()
        case _ if dimension.choices:
            spellings = spellings | {labels.of_key(key, dimension.name).lower(): key for key in dimension.choices}
            value = spellings.get(value.lower(), value.zfill(2) if dimension.name == "hour" else value)
            shape, example = "|".join(map(re.escape, dimension.choices)), ", ".join(dimension.choices)
        case _ if dimension.blank or dimension.name in ("browser", "system", "bot"):
            value = spellings.get(value.lower(), value)
    if shape and not re.fullmatch(shape, value, re.IGNORECASE):
        message = _("“%(value)s” is no value of %(dimension)s. Write one like these: %(examples)s.")
        raise BadQuery(message % {"value": value, "dimension": dimension.name, "examples": example})
    return value


@cache
def _countries() -> dict[str, str]:
    return {name.lower(): code for code, name in labels.countries().items()}
