"""Find the folder that holds an installation's state, and read the settings and secrets kept in it."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import environ

SETTINGS_FILE = "daybook.env"
KEY_FILE = "secret-key"


def data_folder() -> Path:
    """Return DAYBOOK_DATA, or else the usual place for a user's data."""
    default = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share") / "daybook"
    return Path(os.environ.get("DAYBOOK_DATA") or default).expanduser().resolve()


def load_environment() -> environ.Env:
    """Return the environment, with the installation's settings file filling in what it leaves unset."""
    environ.Env.read_env(data_folder() / SETTINGS_FILE)
    return environ.Env()


def make_private_folder(path: Path) -> Path:
    """Return a folder, after creating it for this account alone if it does not exist."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def read_generated_key() -> str:
    """Return the SECRET_KEY that was generated in the data folder, or blank if this account can read none."""
    try:
        return (data_folder() / KEY_FILE).read_text()
    except OSError:
        return ""


def read_or_make_secret(path: Path, make: Callable[[], str]) -> str:
    """Return the text at `path`, which is made on first use. Processes that race for it all get the winner's."""
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=make_private_folder(path.parent)) as draft:
            draft.write(make())
            draft.flush()
            os.fsync(draft.fileno())
            # A link appears whole, and unlike a rename it never replaces another process's file.
            with suppress(FileExistsError):
                os.link(draft.name, path)
    return path.read_text()
