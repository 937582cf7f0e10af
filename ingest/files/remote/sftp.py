"""A folder on an SFTP host. Nothing is sent to a host whose key is not the one given, and nothing there is changed."""

import io
import logging
import socket
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO
from urllib.parse import unquote, urlsplit

import paramiko

from ingest.files.log_paths import RemoteFacts
from ingest.files.remote import TIMEOUT_SECONDS

logging.getLogger("paramiko").setLevel(logging.CRITICAL)  # it would repeat each error, with a traceback


class Sftp:
    """The files below a folder of a host that we are logged in to."""

    def __init__(self, client: paramiko.SFTPClient, root: str) -> None:
        self._client = client
        self._root = root

    def files(self, folder: str = "", depth: int = 20) -> Iterator[tuple[str, RemoteFacts]]:
        """Yield each file from this folder down. Links to files are followed, and links to folders are not."""
        with _errors():
            entries = self._client.listdir_attr(f"{self._root}/{folder}")
        for entry in entries:
            name = folder + entry.filename
            facts = entry
            if stat.S_ISLNK(entry.st_mode or 0):
                with suppress(OSError):  # the link leads nowhere
                    facts = self._client.stat(f"{self._root}/{name}")
            if stat.S_ISDIR(entry.st_mode or 0) and depth and not entry.filename.startswith("."):
                with suppress(PermissionError):  # such as /var/log/private
                    yield from self.files(f"{name}/", depth - 1)
            elif stat.S_ISREG(facts.st_mode or 0):
                size = facts.st_size or 0
                written = facts.st_mtime or 0
                yield name, RemoteFacts(f"{size} {written}", size, written, partial(self._fetch, name))

    def _fetch(self, name: str, file: IO[bytes]) -> None:
        with _errors():
            self._client.getfo(f"{self._root}/{name}", file, max_concurrent_prefetch_requests=64)


@contextmanager
def connected(location: str, user: str, secret: str, host_keys: str) -> Iterator[Sftp]:
    """Log in to the host of an sftp:// address for the block. `secret` is a password or a private key."""
    url = urlsplit(location)
    root = "."  # the account's home
    if url.path:
        root = unquote(url.path).rstrip("/")
    with _errors():
        transport = paramiko.Transport(socket.create_connection((url.hostname, url.port or 22), TIMEOUT_SECONDS))
    with transport:
        with _errors():
            _check_host(transport, host_keys.split())
            if "PRIVATE KEY" in secret:
                transport.auth_publickey(user, _parse_private_key(secret))
            else:
                transport.auth_password(user, secret)
            channel = transport.open_session(timeout=TIMEOUT_SECONDS)
            channel.settimeout(TIMEOUT_SECONDS)
            channel.invoke_subsystem("sftp")
            client = paramiko.SFTPClient(channel)
        yield Sftp(client, root)


def _check_host(transport: paramiko.Transport, trusted: list[str]) -> None:
    """Greet the host, and raise OSError unless its key is trusted. `trusted` has keys and the names of their kinds."""
    options = transport.get_security_options()  # of the host's several keys, ask first for one that we know
    options.key_types = sorted(options.key_types, key=lambda algorithm: _name_key_kind(algorithm) not in trusted)
    transport.start_client(timeout=TIMEOUT_SECONDS)
    key = transport.get_remote_server_key()
    if key.get_base64() not in trusted:
        shown = f"{key.get_name()} {key.get_base64()}"
        raise OSError(f"the host's key is not the one given. If this one is right, enter it: {shown}")


def _name_key_kind(algorithm: str) -> str:
    """Name the kind of key that an algorithm uses. RSA keys serve several."""
    if algorithm.startswith("rsa-"):
        return "ssh-rsa"
    return algorithm


def _parse_private_key(text: str) -> paramiko.PKey:
    for kind in (paramiko.Ed25519Key, paramiko.ECDSAKey, paramiko.RSAKey):
        with suppress(paramiko.SSHException, ValueError):
            return kind.from_private_key(io.StringIO(text.replace("\r", "").strip() + "\n"))
    raise OSError("the private key can't be read. It must be Ed25519, ECDSA or RSA, without a passphrase")


@contextmanager
def _errors() -> Iterator[None]:
    """Turn paramiko's errors into OSErrors."""
    try:
        yield
    except paramiko.AuthenticationException:
        raise OSError("the host refused the login") from None
    except (paramiko.SSHException, paramiko.SFTPError, EOFError) as error:
        raise OSError(f"SFTP failed: {str(error) or 'the connection ended'}") from None
