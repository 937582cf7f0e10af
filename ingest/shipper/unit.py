"""The systemd unit that runs the shipper as it was just started."""

import re
import sys
from pathlib import Path

from .config import Config

_UNIT = """\
[Unit]
Description=Daybook log shipper
After=network.target

[Service]
ExecStartPre=+/bin/mkdir -p -m 0700 {state}
{make_folders}ExecStart={command}
WorkingDirectory={folder}
EnvironmentFile=-/etc/default/daybook-ship
Restart=always
RestartSec=5
Nice=5
# It may read any log, but write only to its state and its folder destinations.
CapabilityBoundingSet=CAP_DAC_READ_SEARCH CAP_NET_BIND_SERVICE
NoNewPrivileges=yes
ProtectSystem=strict
ProtectHome=read-only
PrivateDevices=yes
ReadWritePaths={writable}

[Install]
WantedBy=multi-user.target
"""


def unit(config: Config, arguments: list[str]) -> str:
    script = Path(sys.argv[0]).absolute()
    program = [sys.executable, *(["-m", script.parent.name] if script.name == "__main__.py" else [str(script)])]
    if not Path(__file__).parent.parent.is_file():  # not the single file
        program.append("ship")
    state, *folders = (_quoted(str(folder)) for folder in config.own_folders)
    return _UNIT.format(
        state=state,
        make_folders="".join(f"ExecStartPre=+/bin/mkdir -p -m 0750 {folder}\n" for folder in folders),
        command=" ".join(_quoted(word).replace("$", "$$") for word in [*program, *arguments]),
        folder=str(Path.cwd()).replace("%", "%%"),
        writable=" ".join(_quoted(f"-{folder}") for folder in config.own_folders),
    )


def _quoted(word: str) -> str:
    if re.fullmatch(r"[\w/.:=+-]+", word):
        return word
    return '"' + re.sub(r'["\\]', r"\\\g<0>", word).replace("%", "%%").replace("\n", r"\n") + '"'
