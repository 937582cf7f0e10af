"""What a vhost's summaries depend on besides its hits. Nothing here imports Django."""

import hashlib
from dataclasses import dataclass, field

# Raise this when a definition or dimension changes: every day is then summarised again from its detail.
SUMMARY_VERSION = 1


@dataclass(frozen=True)
class Rule:
    kind: str  # one of `customers.models.Rule.Kind`
    pattern: str
    replacement: str = ""


@dataclass(frozen=True)
class Counting:
    """How hits are counted. Vhosts that agree in this are summarised together."""

    rules: tuple[Rule, ...] = ()
    strict_bots: bool = False

    def of_kind(self, *kinds: str) -> list[Rule]:
        return [rule for rule in self.rules if rule.kind in kinds]

    def patterns(self, kind: str) -> list[str]:
        return [rule.pattern for rule in self.of_kind(kind)]


@dataclass(frozen=True)
class Rules:
    zone: str = "UTC"
    own_names: tuple[str, ...] = ()  # referrers from these are no source
    counting: Counting = field(default_factory=Counting)

    def digest(self) -> str:
        rules = [(rule.kind, rule.pattern, rule.replacement) for rule in self.counting.rules]
        facts = (SUMMARY_VERSION, self.zone, self.own_names, rules, self.counting.strict_bots)
        return hashlib.sha256(repr(facts).encode()).hexdigest()
