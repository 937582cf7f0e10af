"""Say which servers this installation runs itself, and see that its database is ready for use."""

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from ingest import locks
from portal.embedded.broker import Redis, find_redis_program
from portal.embedded.postgres import Postgres
from portal.embedded.server import EmbeddedServer, ServiceError


def list_embedded_servers(*, with_broker: bool) -> list[EmbeddedServer]:
    """Return the servers that a command must start, because the settings name no outside ones."""
    servers: list[EmbeddedServer] = []
    if settings.EMBEDDED_DATABASE:
        servers.append(Postgres(settings.DATA_FOLDER))
    if with_broker and settings.EMBEDDED_BROKER and find_redis_program():
        servers.append(Redis(settings.DATA_FOLDER))
    return servers


def require_schema(*, migrate: bool) -> None:
    """Apply the pending migrations if `migrate` allows it. Otherwise raise ServiceError if there are any."""
    executor = MigrationExecutor(connection)
    pending = executor.migration_plan(executor.loader.graph.leaf_nodes())
    if not pending:
        return
    if not migrate:
        raise ServiceError("The database lacks this version's tables. Run `daybook migrate` first.")
    with locks.held(locks.Job.MIGRATE):
        call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
