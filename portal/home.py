"""The folder that holds an installation's state, and the settings and secrets kept in it."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import environ

SETTINGS_FILE = "daybook.env"
KEY_FILE = "secret-key"


def data_folder() -> Path:
    default = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share") / "daybook"
    return Path(os.environ.get("DAYBOOK_DATA") or default).expanduser().resolve()


def environment() -> environ.Env:
    """The environment, with the installation's settings file filling in what it leaves unset."""
    environ.Env.read_env(data_folder() / SETTINGS_FILE)
    return environ.Env()


def private_folder(path: Path) -> Path:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def read_generated_key() -> str:
    """The SECRET_KEY that was generated in the data folder. Blank if there is none that this account may read."""
    try:
        return (data_folder() / KEY_FILE).read_text()
    except OSError:
        return ""


def kept_secret(path: Path, make: Callable[[], str]) -> str:
    """The text at `path`, made on first use. Processes that race for it all get the winner's."""
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=private_folder(path.parent)) as draft:
            draft.write(make())
            draft.flush()
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                os.link(draft.name, path)
    return path.read_text()
