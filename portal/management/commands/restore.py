from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from customers.management.base import Subcommand
from ingest.gaps import verdicts
from ingest.load import archive_replay
from ingest.summaries import stale_days
from ingest.upkeep import new_key
from portal import backups


class Command(Subcommand):
    help = "Fill an empty installation from a backup. Run it before the portal starts."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("folder", type=Path, metavar="FOLDER")
        parser.add_argument(
            "--from-archive", action="store_true", help="FOLDER is an archive alone: load its logs again"
        )

    def handle(self, *args: Any, folder: Path, from_archive: bool, **options: Any) -> None:
        if from_archive:
            self._load_archive(folder)
        else:
            self._restore_backup(folder)

    def _restore_backup(self, folder: Path) -> None:
        backups.restore(folder.absolute())
        self.stdout.write("Restored. The backup's daybook.env, if it has one, is yours to copy.")
        secrets = new_key.try_secrets()
        if secrets.locked:
            self.stdout.write(secrets.describe_locked())

    def _load_archive(self, folder: Path) -> None:
        result = archive_replay.replay(folder)
        verdicts.check()
        days = stale_days.summarise_stale().days
        self.stdout.write(
            f"{result.total('loaded'):,} lines of {len(result.files):,} logs loaded, {days:,} vhost-days summarised"
        )
        if result.failures:
            raise CommandError("\n".join(f"{failure.path}: {failure.message}" for failure in result.failures))
        if not result.files:
            raise CommandError(f"{folder} holds no archive.")
