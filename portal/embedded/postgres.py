"""The embedded Postgres, run from the system's own programs."""

import os
import pwd
import shutil
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from portal.embedded.server import Server, ServiceError
from portal.home import private_folder

ROLE = "daybook"
# Where package managers keep the server's programs, off the PATH.
INSTALL_FOLDERS = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "usr/libexec/postgresql*",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
)
HOW_TO_INSTALL = (
    "Install it with `apt-get install postgresql` (Debian, Ubuntu), `dnf install postgresql-server`, "
    "`brew install postgresql` or `conda install -c conda-forge postgresql`. "
    "Or set DAYBOOK_POSTGRES_BIN to the folder that holds initdb, or DATABASE_URL to a running server."
)
WITH_BI_TOOLS = f"""local all all trust
host all {ROLE} all reject
host postgres all 127.0.0.1/32 scram-sha-256
"""


def _sql_port() -> str:
    port = os.environ.get("DAYBOOK_SQL_PORT", "")
    if port and not (port.isdecimal() and 1024 <= int(port) <= 65535):
        raise ServiceError("DAYBOOK_SQL_PORT must be a number from 1024 to 65535.")
    return port and str(int(port))


def program_folders() -> list[Path]:
    """Folders that hold a Postgres server, the preferred one first."""
    if chosen := os.environ.get("DAYBOOK_POSTGRES_BIN"):
        folders = [Path(chosen)]
    else:
        folders = [Path(found).resolve().parent] if (found := shutil.which("initdb")) else []
        for pattern in INSTALL_FOLDERS:
            folders += sorted(Path("/").glob(pattern), key=lambda p: (len(str(p)), p), reverse=True)
    return [folder for folder in folders if (folder / "initdb").exists() and (folder / "postgres").exists()]


class Postgres(Server):
    name = "postgres"
    stop_signal = signal.SIGINT  # "fast": ends sessions, then checkpoints

    @property
    def cluster(self) -> Path:
        return self.data / "postgres" / "cluster"

    @property
    def socket(self) -> Path:
        return self._socket_for(self.port)

    @property
    def port(self) -> str:
        """The socket is named after it, so a server that runs keeps its own, whatever the setting says by now."""
        with suppress(OSError, IndexError), socket.socket(socket.AF_UNIX) as probe:
            port = self.pid_file.read_text().split("\n")[3]
            probe.connect(str(self._socket_for(port)))
            return port
        return _sql_port() or "5432"

    def _socket_for(self, port: str) -> Path:
        return self.sockets / "pg" / f".s.PGSQL.{port}"

    @property
    def pid_file(self) -> Path:
        return self.cluster / "postmaster.pid"

    def django_settings(self) -> dict[str, Any]:
        return {
            "ENGINE": "django.db.backends.postgresql",
            "NAME": "postgres",
            "USER": ROLE,
            "HOST": str(self.socket.parent),
            "PORT": self.port,
        }

    def is_ready(self) -> bool:
        with suppress(FileNotFoundError):
            return self.pid_file.read_text().split()[-1:] == ["ready"] and self.listens()
        return False

    def start(self) -> None:
        programs = self._programs()
        if not self.cluster.exists():
            self._create(programs)
        if _sql_port():
            (self.cluster / "pg_hba.conf").write_text(WITH_BI_TOOLS)
        with _handed_over(self.cluster, self.socket.parent) as ((cluster, sockets), options):
            settings = {
                "listen_addresses": "127.0.0.1" if _sql_port() else "",
                "port": self.port,
                "unix_socket_directories": f'"{sockets}"',
                "unix_socket_permissions": "0700",
                "wal_level": "minimal",
                "max_wal_senders": "0",
                "jit": "off",
            }
            flags = [f"--{name}={value}" for name, value in settings.items()]
            self._spawn([str(programs / "postgres"), "-D", cluster, *flags], **options)

    def _create(self, programs: Path) -> None:
        """Build the cluster under another name, so that an interrupted initdb leaves nothing half made."""
        draft = private_folder(self.cluster.parent) / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        with _handed_over(draft) as ((folder,), options):
            command = [str(programs / "initdb"), "-D", folder, "-U", ROLE, "-E", "UTF8", "--locale=C"]
            if self._spawn([*command, "--auth-local=trust", "--auth-host=reject"], **options).wait():
                raise self._failure()
        draft.rename(self.cluster)

    def _programs(self) -> Path:
        """A cluster opens only under the major version that made it, so prefer that one's folder."""
        folders = program_folders()
        if not folders:
            raise ServiceError(f"Daybook needs PostgreSQL, and its server is not installed. {HOW_TO_INSTALL}")
        with suppress(FileNotFoundError):
            version = (self.cluster / "PG_VERSION").read_text().strip()
            folders.sort(key=lambda folder: version not in str(folder))
        return folders[0]


@contextmanager
def _handed_over(*folders: Path) -> Iterator[tuple[list[str], dict[str, Any]]]:
    """The names by which Postgres reaches these folders, and how to run it.

    Postgres refuses to run as root, and another account can't enter root's folders. So it gets them already
    open, as /proc/self/fd/N, while every folder above them stays closed to all but root.
    """
    for folder in folders:
        private_folder(folder)
    options: dict[str, Any] = {"cwd": "/", "env": {"PATH": os.defpath, "LC_ALL": "C"}}
    if os.geteuid() != 0:
        yield [str(folder) for folder in folders], options
        return
    account = _unprivileged_account(folders[0])
    descriptors = [os.open(folder, os.O_RDONLY | os.O_DIRECTORY) for folder in folders]
    try:
        for descriptor in descriptors:
            os.fchown(descriptor, *account)
        options |= {"user": account[0], "group": account[1], "extra_groups": [], "pass_fds": descriptors}
        yield [f"/proc/self/fd/{descriptor}" for descriptor in descriptors], options
    finally:
        for descriptor in descriptors:
            os.close(descriptor)


def _unprivileged_account(cluster: Path) -> tuple[int, int]:
    if (facts := cluster.stat()).st_uid != 0:
        return facts.st_uid, facts.st_gid
    try:
        account = pwd.getpwnam("postgres")
    except KeyError:
        account = pwd.getpwnam("nobody")
    return account.pw_uid, account.pw_gid
