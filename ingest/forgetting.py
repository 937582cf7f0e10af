"""Finding the loaded logs that an operator means by a path."""

from ingest import finding, matching, opening
from ingest.finding import Found
from ingest.models import Log, Overlap, own_folders
from ingest.naming import Names, Spellings
from ingest.opening import Options, Unloadable
from ingest.reading import Content
from ingest.text import printable


class Joined(Exception):
    """Forgetting this file would take its first part, and leave the others."""


def logs_at(path: str, options: Options) -> list[Log]:
    """By each file's content or, if it is gone, by the path that a log was last loaded from."""
    logs = []
    for found in finding.find(path, own_folders()):
        names = opening.names_of(found, options)
        try:
            candidates = _by_content(found, names)
        except Unloadable:
            last_there = Log.objects.filter(path=printable(found.path), forgotten=False)
            candidates = [log for log in last_there if names.fit(Names.of(log), Spellings())]
        if len(candidates) > 1:
            raise Unloadable(
                f"{printable(found.path)} may be any of these logs. Pick one with --server, --vhost or --id:\n"
                + "\n".join(map(str, candidates))
            )
        logs += candidates
    return logs


def _by_content(found: Found, names: Names) -> list[Log]:
    with opening.opened(found) as file:
        content = Content(file)
        start = matching.Start.of(content.beginning())
        matches = matching.matches(file, content, start, names) if start else []
        live = [(match.log, match.lines) for match in matches if match.log and not match.log.forgotten]
    if any(_joins_other_logs(log, lines) for log, lines in live):
        raise Joined(
            f"{printable(found.path)} joins logs that were also loaded by themselves, and their lines count once. "
            "To take those out, forget them by their own paths."
        )
    return [log for log, _ in live]


def _joins_other_logs(log: Log, lines: int) -> bool:
    """Whether a file of that many lines goes on, where a shorter one ended, with another log."""
    repeats = Overlap.objects.filter(host=log).values_list("host_repeats", flat=True)
    return any(first - 1 in log.ends and first <= lines for spans in repeats for first, _ in spans)
