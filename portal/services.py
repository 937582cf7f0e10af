"""Which servers this installation runs itself, and whether its database is ready for use."""

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from ingest import locks
from portal.embedded.broker import Redis, redis_program
from portal.embedded.postgres import Postgres
from portal.embedded.server import Server, ServiceError


def embedded_servers(*, with_broker: bool) -> list[Server]:
    servers: list[Server] = [Postgres(settings.DATA_FOLDER)] if settings.EMBEDDED_DATABASE else []
    if with_broker and settings.EMBEDDED_BROKER and redis_program():
        servers.append(Redis(settings.DATA_FOLDER))
    return servers


def require_schema(*, migrate: bool) -> None:
    executor = MigrationExecutor(connection)
    if not executor.migration_plan(executor.loader.graph.leaf_nodes()):
        return
    if not migrate:
        raise ServiceError("The database lacks this version's tables. Run `daybook migrate` first.")
    with locks.held(locks.Job.MIGRATE):
        call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
