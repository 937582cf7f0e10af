"""The command line of `daybook ship`."""

import argparse
import sqlite3
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

from . import config
from .running import Shipper
from .state import State, locked
from .trouble import Trouble, cause, say
from .unit import unit

USUAL_CONFIG = Path("/etc/daybook-ship.toml")


def main(argv: list[str]) -> int:
    """0 if all went well, 1 if something could not be read or sent, and 2 for a wrong command or configuration."""
    try:
        options = _options(argv)
    except SystemExit as exit:
        return int(exit.code or 0)
    file = options.config or (USUAL_CONFIG if not (options.paths or options.to) and USUAL_CONFIG.exists() else None)
    try:
        settings = config.load(file, _given(options))
    except Trouble as error:
        say(str(error))
        return 2
    if options.systemd_unit:
        print(unit(settings, [word for word in argv if word != "--systemd-unit"]), end="")
        return 0
    try:
        lock = nullcontext() if options.dry_run else locked(settings.state, options.lock_wait)
        with lock, closing(State(settings.state, options.dry_run)) as state:
            shipper = Shipper(settings, state, options.max_lines)
            return shipper.once() if options.once or options.dry_run else shipper.serve()
    except sqlite3.Error as error:
        say(f"can't use {settings.state}: {error}")
    except (Trouble, OSError) as error:
        say(cause(error))
    except KeyboardInterrupt:
        return 130
    return 1


def _options(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="daybook ship",
        description="Follow log files, and send their lines to portals, relays or folders.",
        epilog="A token comes from the configuration, from --token-file or from DAYBOOK_TOKEN.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help="a file, a folder, or a glob that may hold {server} and {vhost}")
    add("--config", type=Path, metavar="FILE", help=f"without PATH and --to, {USUAL_CONFIG} is tried")
    add("--to", action="append", default=[], metavar="URL_OR_FOLDER", help="a destination; may be repeated")
    add("--token-file", metavar="FILE", help="holds the token for --to")
    add("--ca-file", metavar="FILE", help="the certificates to trust for --to")
    add("--state", metavar="DIR", help="where the shipper remembers what it has sent")
    add("--server", metavar="NAME", help="whose logs these are (default: the token's server, or the host name)")
    add("--label", action="append", default=[], metavar="NAME=VALUE", help="for every log; may be repeated")
    add("--vhost", help="for lines of PATH that name none")
    add("--format", help="of PATH, if the portal can't tell")
    add("--zone", help="for times in PATH that name none")
    add("--once", action="store_true", help="send what there is, and end")
    add("--max-lines", type=int, metavar="N", help="with --once: at most so many lines to each destination")
    add("--lock-wait", type=float, default=10, metavar="SECONDS", help="for an earlier run to end (default: 10)")
    add("--dry-run", action="store_true", help="say what --once would send, and change nothing")
    add("--systemd-unit", action="store_true", help="print a unit that runs this command as a service")
    options = parser.parse_intermixed_args(argv)
    if options.max_lines is not None and (options.max_lines < 1 or not (options.once or options.dry_run)):
        parser.error("--max-lines needs --once, and a number above 0")
    if options.systemd_unit and (options.once or options.dry_run):
        parser.error("a service runs all the time: leave out --once and --dry-run")
    if not options.lock_wait >= 0:
        parser.error("--lock-wait must be 0 or more")
    if not options.paths and (options.vhost or options.format or options.zone):
        parser.error("--vhost, --format and --zone are for a PATH: for other logs, set them in the configuration")
    if not options.to and (options.token_file or options.ca_file):
        parser.error("--token-file and --ca-file are for --to: for other destinations, set them in the configuration")
    return options


def _given(options: argparse.Namespace) -> dict[str, Any]:
    def chosen(*names: str) -> dict[str, str]:
        return {name: value for name in names if (value := getattr(options, name))}

    return {
        **chosen("state", "server"),
        "labels": dict(label.partition("=")[::2] for label in options.label),
        "logs": [{"paths": options.paths, **chosen("vhost", "format", "zone")}] if options.paths else [],
        "destinations": [{"to": to, **chosen("token_file", "ca_file")} for to in options.to],
    }
