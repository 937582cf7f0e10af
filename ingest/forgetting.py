"""Finding the loaded logs that an operator means by a path."""

from django.conf import settings

from ingest import finding, matching, opening
from ingest.finding import Found
from ingest.models import Log
from ingest.naming import Names, Spellings
from ingest.opening import Options, Unloadable
from ingest.reading import Content
from ingest.text import printable


def logs_at(path: str, options: Options) -> list[Log]:
    """By each file's content or, if it is gone, by the path that a log was last loaded from."""
    logs = []
    for found in finding.find(path, own_folder=settings.DATA_FOLDER):
        names = opening.names_of(found, options)
        try:
            candidates = _by_content(found, names)
        except Unloadable:
            last_there = Log.objects.filter(path=printable(found.path), forgotten=False)
            candidates = [log for log in last_there if names.fit(Names.of(log), Spellings())]
        if len(candidates) > 1:
            raise Unloadable(
                f"{printable(found.path)} may be any of these logs. Pick one with --server, --vhost or --id:\n"
                + "\n".join(map(describe, candidates))
            )
        logs += candidates
    return logs


def describe(log: Log) -> str:
    names = [f"{kind} {name}" for kind, name in (("server", log.server), ("vhost", log.vhost)) if name]
    days = [f"{log.first_time:%F} to {log.last_time:%F}"] if log.first_time else []
    return f"log {log.pk}: " + ", ".join([log.path, *names, f"{log.hits:,} requests", *days])


def _by_content(found: Found, names: Names) -> list[Log]:
    with opening.opened(found) as file:
        content = Content(file)
        start = matching.Start.of(content.beginning())
        matches = matching.matches(file, content, start, names) if start else []
        return [match.log for match in matches if match.log and not match.log.forgotten]
