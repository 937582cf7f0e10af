"""Loading the files at some paths. One file's trouble never stops the others."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack

from ingest import locks
from ingest.batches.results import FileResult, LoadResult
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
from ingest.load.seen_files import SeenFiles, StampedFile
from ingest.models import own_folders

NO_OPTIONS = Options()
MOST_CLAIMS = 400  # on files, at a time
Progress = Callable[[int, int], None]  # how much is done, and of how much


def load(
    paths: Iterable[str], options: Options = NO_OPTIONS, progress: Progress | None = None, *, share: bool = False
) -> LoadResult:
    """Archive, parse and record what is new at some paths. The vhost-days that it falls on are stale afterwards."""
    files: list[Found] = []
    for path in paths:
        files += log_paths.find(path, own_folders())
    return load_files(files, options, progress, share=share)


def load_files(
    files: list[Found], options: Options, progress: Progress | None = None, *, share: bool = False
) -> LoadResult:
    """Load these files. Workers that `share` the same files each pass over those that another is loading."""
    seen = SeenFiles(files, options)
    listing = LoadedFiles(files, options)
    beside_feeds = feed_conflicts.servers_with_altered_logs()
    router = Router()
    hints = Hints()
    result = LoadResult()
    total_bytes = sum(entry.size for entry in seen.entries)
    done_bytes = 0

    def advance(position: int) -> None:
        if progress:
            progress(min(done_bytes + position, total_bytes), total_bytes)

    with (
        verdicts.loading_from(options.source_id),
        ExitStack() as claims,
        Pipeline(router, committed=hints.observe) as pipeline,
    ):
        for number, entry in enumerate(seen.entries, 1):
            outcome = seen.recall(entry)
            if outcome is None and share:
                outcome = _claim(entry, seen, claims)
            if outcome is None:
                file_load = FileLoad(entry.found, options, pipeline, router, advance, beside_feeds, listing)
                outcome = file_load.run()
                seen.note(entry, outcome, file_load.head, look_again=file_load.look_again)
            result.files.append(outcome)
            done_bytes += entry.size
            advance(0)

            # A file is remembered, and its claim given up, only once its lines are committed.
            if number == len(files) or (share and number % MOST_CLAIMS == 0):
                pipeline.finish()
                seen.save()
                claims.close()
    result.hints = hints.advise(router)
    result.erased = router.erased
    return result


def _claim(entry: StampedFile, seen: SeenFiles, claims: ExitStack) -> FileResult | None:
    """Take a file for this worker. Return a result instead if another worker has it, or has just loaded it."""
    is_ours = claims.enter_context(locks.held(locks.of_file(entry.key), wait=False))
    if not is_ours:
        return FileResult(printable(entry.found.path))
    claims.enter_context(locks.shared(locks.WORKERS_LOADING))
    seen.refresh(entry)
    return seen.recall(entry)
