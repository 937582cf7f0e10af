"""Reading and checking the configuration."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from . import wire
from .trouble import Trouble, cause

_KINDS = {str: "text in quotes", float: "a number above 0", bool: "true or false", dict: "a table", list: "a list"}
_KEYS = {
    "": "server state interval sync labels logs destinations relay",
    "logs": "paths exclude labels server vhost format zone",
    "destinations": "to token token_file ca_file when match skip",
    "relay": "listen certificate key spool_mb senders",
    "senders": "server for token token_file",
}


@dataclass(frozen=True)
class Token:
    text: str = field(default="", repr=False)
    file: Path | None = None

    def read(self) -> str:
        try:
            text = (self.file.read_text(errors="replace") if self.file else self.text).strip()
        except OSError as error:
            raise Trouble(f"can't read the token: {cause(error)}") from None
        if not re.fullmatch(r"[!-~]+", text):
            raise Trouble(f"the token{f' in {self.file}' if self.file else ''} must be one word of ASCII")
        return text


@dataclass(frozen=True)
class Input:
    pattern: str
    exclude: tuple[str, ...] = ()
    labels: dict[str, str] = field(default_factory=dict)
    server: str = ""
    vhost: str = ""
    format: str = ""
    zone: str = ""


@dataclass(frozen=True)
class Destination:
    to: str
    token: Token = Token()
    ca_file: Path | None = None
    when: dict[str, list[str]] = field(default_factory=dict)
    match: str = ""
    skip: str = ""

    @property
    def is_folder(self) -> bool:
        return self.to.startswith("/")

    @cached_property
    def filter(self) -> str:
        return f"{self.match}\0{self.skip}" if self.match or self.skip else ""

    @cached_property
    def key(self) -> str:
        """Under which its places are kept."""
        return f"{self.to}\0{self.filter}"

    def takes(self, labels: dict[str, str]) -> bool:
        return not self.when or all(labels.get(name) in values for name, values in self.when.items())


@dataclass(frozen=True)
class Sender:
    server: str
    others: tuple[str, ...]
    token: str = field(repr=False)


@dataclass(frozen=True)
class Relay:
    host: str
    port: int
    senders: list[Sender]
    spool_bytes: int
    certificate: Path | None = None
    key: Path | None = None


@dataclass(frozen=True)
class Config:
    state: Path
    interval: float
    sync: bool
    labels: dict[str, str]
    inputs: list[Input]
    destinations: list[Destination]
    relay: Relay | None

    @property
    def own_folders(self) -> list[Path]:
        return [self.state, *(Path(each.to) for each in self.destinations if each.is_folder)]


class _Table:
    """Values whose errors say where they stand. Paths count from `folder`."""

    def __init__(self, values: dict[str, Any], kind: str, where: str, folder: Path) -> None:
        self.values, self.where, self.folder = values, where, folder
        keys = _KEYS[kind].split()
        for key in values:
            if key not in keys:
                close = difflib.get_close_matches(key, keys, 1)
                advice = f"did you mean {close[0]}?" if close else f"use {', '.join(keys)}"
                raise self.wrong(f"unknown setting {key!r}: {advice}")

    def wrong(self, problem: str) -> Trouble:
        return Trouble(f"{self.where}: {problem}")

    def get(self, key: str, kind: type, default: Any) -> Any:
        value = self.values.get(key, default)
        if not (type(value) in (int, float) and 0 < value < 1e12 if kind is float else isinstance(value, kind)):
            raise self.wrong(f"{key} must be {_KINDS[kind]}")
        return value

    def text(self, key: str, default: str = "", needed: bool = False) -> str:
        text: str = self.get(key, str, default)
        if needed and not text:
            raise self.wrong(f"{key} is missing")
        if "\0" in text or (key in wire.LONGEST and not wire.is_text(text, key)):
            raise self.wrong(f"{key} is too long or holds control characters")
        return text

    def texts(self, key: str) -> list[str]:
        value = self.values.get(key, [])
        values = value if isinstance(value, list) else [value]
        if not all(isinstance(each, str) and each and "\0" not in each for each in values):
            raise self.wrong(f"{key} must be text in quotes, or a list of such")
        return values

    def absolute(self, path: str) -> str:
        return os.path.normpath(self.folder / os.path.expanduser(path))  # noqa: PTH111 (Path's raises for ~unknown)

    def path(self, key: str) -> Path | None:
        return Path(self.absolute(text)) if (text := self.text(key)) else None

    def labels(self, labels: object) -> dict[str, str]:
        try:
            return wire.checked_labels(labels)
        except wire.BadBatch as error:
            raise self.wrong(str(error)) from None

    def token(self, default: str = "") -> Token:
        if self.text("token") and self.text("token_file"):
            raise self.wrong("give token or token_file, not both")
        token = Token(self.text("token", default), self.path("token_file"))
        if token.text or token.file:
            try:
                token.read()
            except Trouble as error:
                raise self.wrong(str(error)) from None
        return token

    def tables(self, key: str, heading: str) -> Iterator["_Table"]:
        tables = self.values.get(key, [])
        if not isinstance(tables, list) or not all(isinstance(each, dict) for each in tables):
            raise self.wrong(f"write each of {key} under a heading [[{heading}]]")
        for number, values in enumerate(tables, 1):
            yield _Table(values, key, f"{self.where}: [[{heading}]] {number}".replace("[relay]: ", ""), self.folder)


def load(file: Path | None, given: dict[str, Any]) -> Config:
    """`given` comes from the command line, in the file's shape. Its logs and destinations add to the file's."""
    line = _Table(given, "", "the command line", Path.cwd())
    top = _Table(_parsed(file), "", str(file), file.absolute().parent) if file else _Table({}, "", "", line.folder)
    labels = line.labels(top.labels(top.get("labels", dict, {})) | given.get("labels", {}))
    server = line.text("server") or top.text("server")
    inputs, destinations = [], {}
    for source in (top, line):
        for table in source.tables("logs", "logs"):
            table.where = table.where if source is top else line.where
            inputs += _inputs(table, server, labels)
        for table in source.tables("destinations", "destinations"):
            table.where = table.where if source is top else line.where
            if (destination := _destination(table)).key not in destinations:
                destinations[destination.key] = destination
            elif source is top:
                raise table.wrong(f"{destination.to} is there twice: join the two, with lists of values in when")
    relay = _relay(top) if "relay" in top.values else None
    if not inputs and not relay:
        raise Trouble("nothing to send: give a PATH, or a --config with [[logs]] or [relay]")
    if not destinations:
        raise Trouble("nowhere to send: give --to, or a --config with [[destinations]]")
    state = line.path("state") or top.path("state") or _usual_state()
    interval, sync = top.get("interval", float, 1), top.get("sync", bool, False)
    return Config(state, interval, sync, labels, inputs, list(destinations.values()), relay)


def _parsed(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise Trouble(cause(error)) from None
    except ValueError as error:
        raise Trouble(f"{file} is not valid TOML: {error}") from None


def _usual_state() -> Path:
    if os.geteuid() == 0:
        return Path("/var/lib/daybook-ship")
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "daybook-ship"


def _inputs(table: _Table, server: str, labels: dict[str, str]) -> list[Input]:
    if not (paths := table.texts("paths")):
        raise table.wrong("paths is missing")
    labels = table.labels(labels | table.get("labels", dict, {}))
    names = table.text("server", server), table.text("vhost"), table.text("format"), table.text("zone")
    return [Input(table.absolute(path), tuple(table.texts("exclude")), labels, *names) for path in paths]


def _destination(table: _Table) -> Destination:
    to, token = table.text("to", needed=True), Token()
    if "://" in to:
        to, token = _address(table, to), table.token(os.environ.get("DAYBOOK_TOKEN", ""))
        if not token.text and not token.file:
            raise table.wrong(f"{to} needs a token: set DAYBOOK_TOKEN, or name a file that holds it")
    elif re.fullmatch(r"[\w.-]+:\d+|\w[\w-]*\.[\w.-]+", to) and not Path(table.absolute(to)).is_dir():
        raise table.wrong(f"write https://{to} or http://{to} for an address, or ./{to} for a folder")
    else:
        to = table.absolute(to)
    when = {name: each if isinstance(each, list) else [each] for name, each in table.get("when", dict, {}).items()}
    for name, values in when.items():
        for value in values or [""]:
            table.labels({name: value})
    for key in ("match", "skip"):
        try:
            re.compile(table.text(key).encode())
        except re.error as error:
            raise table.wrong(f"{key} is no regular expression: {error}") from None
    return Destination(to, token, table.path("ca_file"), when, table.text("match"), table.text("skip"))


def _address(table: _Table, to: str) -> str:
    try:
        url = urlsplit(to)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and re.fullmatch(r"[^@?# ]+", to):
            return to.rstrip("/").removesuffix(wire.PATH)
    except ValueError:
        pass
    # Not repeated here, since it may hold a password.
    raise table.wrong("an address must look like https://host[:port][/path], with no user or query")


def _relay(top: _Table) -> Relay:
    table = _Table(top.get("relay", dict, {}), "relay", f"{top.where}: [relay]", top.folder)
    listen = re.fullmatch(r"(?:\[?([^\[\]]+)\]?:)?(\d{1,5})", table.text("listen", "8514"))
    if not listen or int(listen[2]) > 65535:
        raise table.wrong('listen must look like "10.0.0.5:8514"')
    senders: list[Sender] = []
    for each in table.tables("senders", "relay.senders"):
        server, token = each.text("server", needed=True), each.token()
        if not token.text and not token.file:
            raise each.wrong("token or token_file is missing")
        if len(secret := token.read()) < 8 or any(secret == other.token for other in senders):
            raise each.wrong("each sender needs a token of its own, of 8 characters or more")
        senders.append(Sender(server, tuple(each.texts("for")), secret))
    if not senders:
        raise table.wrong("nobody may send: add a [[relay.senders]] with a server and a token")
    if table.text("key") and not table.text("certificate"):
        raise table.wrong("key needs a certificate")
    spool = int(table.get("spool_mb", float, 1024) * 2**20)
    return Relay(listen[1] or "127.0.0.1", int(listen[2]), senders, spool, table.path("certificate"), table.path("key"))
