"""What a load did, file by file."""

from dataclasses import dataclass, field
from enum import StrEnum


class State(StrEnum):
    READ = "read"
    SKIPPED = "skipped"
    FAILED = "failed"


@dataclass(frozen=True)
class Reject:
    line: int
    reason: str
    text: str


@dataclass
class FileResult:
    path: str
    state: State = State.READ
    message: str = ""
    format: str = ""
    loaded: int = 0
    known: int = 0
    rejected: int = 0
    rejects: list[Reject] = field(default_factory=list)  # the first few

    @property
    def read(self) -> int:
        return self.loaded + self.known + self.rejected

    def count_as_known(self, lines: int) -> None:
        """Some parsed lines turned out to be counted already."""
        lines = max(0, min(lines, self.loaded))
        self.loaded -= lines
        self.known += lines


@dataclass
class LoadResult:
    files: list[FileResult] = field(default_factory=list)
    hints: list[str] = field(default_factory=list)

    def total(self, count: str) -> int:
        return sum(getattr(file, count) for file in self.files)

    @property
    def failures(self) -> list[FileResult]:
        return [file for file in self.files if file.state == State.FAILED]
