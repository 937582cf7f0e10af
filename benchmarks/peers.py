"""Analog and GoAccess, each set to do as much as it can. They return seconds, peak MB and the lines that they read."""

import json
import os
import re
import shlex
from pathlib import Path

from harness import timed

ANALOG = r"""
APACHEDEFAULTLOGFORMAT (%v:%p %h %l %u %t \"%r\" %>s %b \"%{Referer}i\" \"%{User-Agent}i\")
ALL ON
OUTPUT COMPUTER
DNS NONE
WARNINGS OFF
INTSEARCHENGINE /* q,s
"""
# Without its list of search engines and robots, Analog leaves the sections on them empty.
STOCK_SETTINGS = Path("/etc/analog.cfg")
LIKE_THE_FIXED_SECTIONS = "GENERAL DAILYREP HOURLYSUM STATUS REQUEST FAILURE REFSITE BROWSERSUM OSREP HOST DOMAIN"
# Into a file for each vhost and day.
SPLIT = """{ day = substr($5, 2, 11); gsub("/", "", day); print > (folder "/" $1 "-" day ".log") }"""


def analog(logs: Path, scratch: Path) -> tuple[float, float, int]:
    settings = _settings(scratch, "".join(f"LOGFILE {file}\n" for file in _files(logs)))
    seconds, megabytes, output = timed(["analog", "-G", f"+g{settings}"], dict(os.environ))
    return seconds, megabytes, _lines_in(output)


def analog_chain(logs: Path, scratch: Path) -> tuple[float, float, int]:
    """The quickest way to run it: mawk splits the logs, and two runs at a time write a cache for each vhost and day."""
    (folder := scratch / "split").mkdir()
    each = f"analog -G +g{_settings(scratch)} @ '+CCACHEOUTFILE @.cache' '+COUTFILE @.out'"
    split = shlex.join(["mawk", "-v", f"folder={folder}", SPLIT, *map(str, _files(logs))])
    script = f"{split} && ls -S {folder}/*.log | xargs -P 2 -I @ {each}"
    seconds, megabytes, _ = timed(["sh", "-c", script], dict(os.environ))
    return seconds, megabytes, sum(_lines_in(file.read_text(errors="replace")) for file in folder.glob("*.out"))


def analog_from_caches(scratch: Path) -> tuple[float, float, int]:
    """After `analog_chain`. A cache keeps no count of the lines that Analog could not read."""
    caches = "".join(f"CACHEFILE {file}\n" for file in scratch.glob("split/*.cache"))
    sections = "".join(f"{name} ON\n" for name in LIKE_THE_FIXED_SECTIONS.split())
    settings = _settings(scratch, f"ALL OFF\n{sections}LOGFILE none\n{caches}")
    seconds, megabytes, output = timed(["analog", "-G", f"+g{settings}"], dict(os.environ))
    return seconds, megabytes, _lines_in(output)


def goaccess(logs: Path, scratch: Path) -> tuple[float, float, int]:
    options = ["--no-global-config", "--no-progress", "--log-format=VCOMBINED", "--output=json"]
    seconds, megabytes, output = timed(["goaccess", *options, *map(str, _files(logs))], dict(os.environ))
    return seconds, megabytes, json.loads(output)["general"]["total_requests"]


def _files(logs: Path) -> list[Path]:
    return sorted(path for path in logs.rglob("*") if path.is_file())


def _settings(scratch: Path, more: str = "") -> Path:
    stock = re.findall(r"^(?:SEARCHENGINE|ROBOTINCLUDE) .*\n", STOCK_SETTINGS.read_text(), re.MULTILINE)
    (settings := scratch / "analog.cfg").write_text(ANALOG + "".join(stock) + more)
    return settings


def _lines_in(output: str) -> int:
    """Successes, failures, redirects, and those that it calls corrupt."""
    counts = {name: int(count) for name, count in re.findall(r"^x\t(SR|FL|RR|CL)\t(\d+)", output, re.MULTILINE)}
    assert counts.get("CL", 0) < 10 + sum(counts.values()) / 100, "Analog could not read these logs"
    return sum(counts.values())
