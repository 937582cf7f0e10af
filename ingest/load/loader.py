"""Loading the files at some paths. One file's trouble never stops the others."""

import hashlib
import os
import stat
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from ingest import formats, locks
from ingest.batches.results import FileResult, LoadResult, State
from ingest.files import log_paths
from ingest.files.log_paths import Found
from ingest.frames.text import printable
from ingest.gaps import verdicts
from ingest.ledger.name_routes import Router
from ingest.load import feed_conflicts
from ingest.load.corrections import LoadedFiles
from ingest.load.hints import Hints
from ingest.load.log_file import Options as Options
from ingest.load.one_file import FileLoad
from ingest.load.pipeline import Pipeline
from ingest.models import SeenFile, own_folders

NO_OPTIONS = Options()
MOST_CLAIMS = 400  # on files, at a time
Progress = Callable[[int, int], None]  # how much is done, and of how much
SETTLED_NANOSECONDS = 2 * 10**9  # a file changed again within its clock's tick would keep its stamp


def load(
    paths: Iterable[str], options: Options = NO_OPTIONS, progress: Progress | None = None, *, share: bool = False
) -> LoadResult:
    """Archive, parse and record what is new. The vhost-days that it falls on are stale afterwards."""
    files = [found for path in paths for found in log_paths.find(path, own_folders())]
    return load_files(files, options, progress, share=share)


def load_files(
    files: list[Found], options: Options, progress: Progress | None = None, *, share: bool = False
) -> LoadResult:
    """Workers that `share` the same files each pass over those that another is loading."""
    keys = [hashlib.sha256(os.fsencode(repr((found, replace(options, again=False))))).hexdigest() for found in files]
    seen = SeenFile.objects.in_bulk(keys)
    facts = [_stamp(found) for found in files]
    done, total = 0, sum(size for _, size in facts)
    router, hints, result = Router(), Hints(), LoadResult()
    visited: dict[str, tuple[str, str, FileResult]] = {}
    beside_feeds, listing = feed_conflicts.servers_with_altered_logs(), LoadedFiles(files, options)

    def advance(position: int) -> None:
        if progress:
            progress(min(done + position, total), total)

    def as_before(last: SeenFile | None, stamp: str) -> FileResult | None:
        if options.again or options.move or not (stamp and last and last.stamp == stamp):
            return None
        return FileResult(last.path, State(last.state), last.message, last.format, known=last.lines)

    with (
        verdicts.loading_from(options.source_id),
        ExitStack() as claims,
        Pipeline(router, committed=hints.observe) as pipeline,
    ):
        for found, key, (stamp, size) in zip(files, keys, facts, strict=True):
            outcome = as_before(seen.get(key), stamp)
            if share and not outcome:
                if claims.enter_context(locks.held(locks.of_file(key), wait=False)):
                    claims.enter_context(locks.shared(locks.WORKERS_LOADING))
                    outcome = as_before(SeenFile.objects.filter(pk=key).first(), stamp)
                else:
                    outcome = FileResult(printable(found.path))
            if not outcome:
                visit = FileLoad(found, options, pipeline, router, advance, beside_feeds, listing)
                outcome = visit.run()
                visited[key] = (visit.head, "" if visit.look_again else stamp, outcome)
            result.files.append(outcome)
            done += size
            advance(0)
            if len(result.files) == len(files) or (share and len(result.files) % MOST_CLAIMS == 0):
                pipeline.finish()
                _remember(visited)
                visited.clear()
                claims.close()
    result.hints, result.erased = hints.advice(router), router.erased
    return result


def _stamp(found: Found) -> tuple[str, int]:
    """A text that changes whenever the file does (blank if that is unsure), and the file's size."""
    if found.facts:
        settled = time.time() - found.facts.written > SETTLED_NANOSECONDS / 1e9
        return repr((formats.VERSION, found.facts.stamp)) if settled else "", found.facts.size
    with suppress(OSError):
        facts = Path(found.path).stat()
        if stat.S_ISREG(facts.st_mode) and found.path != log_paths.STANDARD_INPUT:
            settled = time.time_ns() - facts.st_ctime_ns > SETTLED_NANOSECONDS
            stamp = (formats.VERSION, facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)
            return repr(stamp) if settled else "", facts.st_size
    return "", 0


def _remember(visited: dict[str, tuple[str, str, FileResult]]) -> None:
    rows = [
        SeenFile(
            key,
            r.path,
            head,
            "" if r.state == State.FAILED and not r.read else stamp,
            r.state,
            r.message,
            r.format,
            r.read,
        )
        for key, (head, stamp, r) in sorted(visited.items())
    ]
    fields = ["head", "stamp", "state", "message", "format", "lines", "seen"]
    SeenFile.objects.bulk_create(rows, 1000, update_conflicts=True, unique_fields=["id"], update_fields=fields)
