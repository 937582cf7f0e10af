"""What a vhost's summaries depend on besides its hits. Nothing here imports Django."""

import hashlib
from dataclasses import dataclass

# Raise this when a definition or dimension changes: every day is then summarised again from its detail.
SUMMARY_VERSION = 1


@dataclass(frozen=True)
class Rules:
    zone: str = "UTC"
    own_names: tuple[str, ...] = ()  # referrers from these are no source

    def digest(self) -> str:
        return hashlib.sha256(repr((SUMMARY_VERSION, self.zone, self.own_names)).encode()).hexdigest()
