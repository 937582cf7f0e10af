"""Run the embedded Postgres from the system's own programs."""

import os
import pwd
import shutil
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from portal.embedded.server import EmbeddedServer, ServiceError
from portal.home import make_private_folder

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
# The pg_hba.conf for DAYBOOK_SQL_PORT. Over TCP it lets in only the roles that have a password.
WITH_BI_TOOLS = f"""local all all trust
host all {ROLE} all reject
host postgres all 127.0.0.1/32 scram-sha-256
"""


def _read_sql_port() -> str:
    """Return the TCP port for BI tools, or blank if Postgres is to listen only on its Unix socket."""
    port = os.environ.get("DAYBOOK_SQL_PORT", "")
    if not port:
        return ""
    if not port.isdecimal() or not 1024 <= int(port) <= 65535:
        raise ServiceError("DAYBOOK_SQL_PORT must be a number from 1024 to 65535.")
    return str(int(port))  # without leading zeros, as in the socket's name


def find_program_folders() -> list[Path]:
    """Return the folders that hold a Postgres server, the preferred one first."""
    folders = _list_likely_folders()
    return [folder for folder in folders if (folder / "initdb").exists() and (folder / "postgres").exists()]


def _list_likely_folders() -> list[Path]:
    chosen = os.environ.get("DAYBOOK_POSTGRES_BIN")
    if chosen:
        return [Path(chosen)]
    folders = []
    on_path = shutil.which("initdb")
    if on_path:
        folders.append(Path(on_path).resolve().parent)
    for pattern in INSTALL_FOLDERS:
        # The newest version comes first. Sorting by length puts 10 above 9.
        folders += sorted(Path("/").glob(pattern), key=lambda path: (len(str(path)), path), reverse=True)
    return folders


class Postgres(EmbeddedServer):
    """A Postgres whose cluster lies in the data folder, and is created on first use."""

    name = "postgres"
    stop_signal = signal.SIGINT  # "fast": ends sessions, then checkpoints

    @property
    def cluster(self) -> Path:
        return self.data / "postgres" / "cluster"

    @property
    def socket(self) -> Path:
        return self._name_socket(self.port)

    @property
    def port(self) -> str:
        """The port, which is part of the socket's name. A running server keeps its own, whatever the setting says."""
        with suppress(OSError, IndexError), socket.socket(socket.AF_UNIX) as probe:
            port = self.pid_file.read_text().split("\n")[3]  # the fourth line of postmaster.pid
            probe.connect(str(self._name_socket(port)))
            return port
        return _read_sql_port() or "5432"

    def _name_socket(self, port: str) -> Path:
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
            # The last word of postmaster.pid is the server's status.
            words = self.pid_file.read_text().split()
            return words[-1:] == ["ready"] and self.listens()
        return False

    def start(self) -> None:
        programs = self._choose_program_folder()
        if not self.cluster.exists():
            self._create_cluster(programs)
        listen_addresses = ""
        if _read_sql_port():
            listen_addresses = "127.0.0.1"
            (self.cluster / "pg_hba.conf").write_text(WITH_BI_TOOLS)
        with _hand_over_folders(self.cluster, self.socket.parent) as (folders, options):
            cluster, sockets = folders
            settings = {
                "listen_addresses": listen_addresses,
                "port": self.port,
                "unix_socket_directories": f'"{sockets}"',
                "unix_socket_permissions": "0700",
                "wal_level": "minimal",
                "max_wal_senders": "0",
                "jit": "off",
            }
            flags = [f"--{name}={value}" for name, value in settings.items()]
            self._spawn([str(programs / "postgres"), "-D", cluster, *flags], **options)

    def _create_cluster(self, programs: Path) -> None:
        """Build the cluster under another name, so that an interrupted initdb leaves nothing half made."""
        draft = make_private_folder(self.cluster.parent) / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        with _hand_over_folders(draft) as (folders, options):
            command = [str(programs / "initdb"), "-D", folders[0], "-U", ROLE, "-E", "UTF8", "--locale=C"]
            command += ["--auth-local=trust", "--auth-host=reject"]
            exit_code = self._spawn(command, **options).wait()
            if exit_code != 0:
                raise self._make_start_error()
        draft.rename(self.cluster)

    def _choose_program_folder(self) -> Path:
        """Prefer the programs of the major version that made the cluster, since no other can open it."""
        folders = find_program_folders()
        if not folders:
            raise ServiceError(f"Daybook needs PostgreSQL, and its server is not installed. {HOW_TO_INSTALL}")
        with suppress(FileNotFoundError):
            version = (self.cluster / "PG_VERSION").read_text().strip()
            folders.sort(key=lambda folder: version not in str(folder))
        return folders[0]


@contextmanager
def _hand_over_folders(*folders: Path) -> Iterator[tuple[list[str], dict[str, Any]]]:
    """Yield the names by which Postgres can reach these folders, and the options for Popen that let it.

    Postgres refuses to run as root, and another account can't enter root's folders. So it gets them already
    open, as /proc/self/fd/N, while every folder above them stays closed to all but root.
    """
    for folder in folders:
        make_private_folder(folder)
    options: dict[str, Any] = {"cwd": "/", "env": {"PATH": os.defpath, "LC_ALL": "C"}}
    if os.geteuid() != 0:
        yield [str(folder) for folder in folders], options
        return
    user, group = _choose_account(folders[0])
    descriptors = [os.open(folder, os.O_RDONLY | os.O_DIRECTORY) for folder in folders]
    try:
        for descriptor in descriptors:
            os.fchown(descriptor, user, group)
        options |= {"user": user, "group": group, "extra_groups": [], "pass_fds": descriptors}
        yield [f"/proc/self/fd/{descriptor}" for descriptor in descriptors], options
    finally:
        for descriptor in descriptors:
            os.close(descriptor)


def _choose_account(cluster: Path) -> tuple[int, int]:
    """Return the user and group that Postgres runs as under root: the cluster's owner, `postgres` or `nobody`."""
    facts = cluster.stat()
    if facts.st_uid != 0:
        return facts.st_uid, facts.st_gid
    try:
        account = pwd.getpwnam("postgres")
    except KeyError:
        account = pwd.getpwnam("nobody")
    return account.pw_uid, account.pw_gid
