"""The site of an event, as far as its server vouches for it. No Django here.

A message quotes what visitors send, so nothing counts merely for occurring in it. A name or path counts where only the
server can have put it, or where all the candidates agree: the server's own is among them, so a forged one can make an
event unplaced, but can't move it.
`torn_messages` finds the whole lines that a visitor may have written.
"""

import re
from posixpath import commonpath
from urllib.parse import unquote

from customers import names
from ingest.formats.errors.event_lines import EventLines
from ingest.formats.errors.line_starts import APACHE, FPM, NGINX, NGINX_LIMIT, PHP_ERROR, TOMCAT, TRAILER, Head

# A site is a vhost's name, FOLDER and a path that ends in a slash, or one of the other two.
FOLDER, NOWHERE, IN_DOUBT = "folder:", "", "?"
NAMELESS = {FOLDER, NOWHERE, IN_DOUBT}
DEEPEST = 10  # folders
CUT_OFF = 8000  # Apache cuts a line at 8,192 bytes, and PHP's own end goes with it
_NAME = re.compile(r"(?!_$|default$|unassigned$)[a-z0-9_][a-z0-9_.-]{0,252}")
_AFTER_TRAILER = re.compile(r', (?:request|subrequest|upstream|host|referrer): ".*"', re.DOTALL)
_NGINX_FILE = re.compile(r'(?:(?:open|openat|stat|opendir|realpath)\(\) |directory index of )?"(/[^"]*)"')
_NGINX_PLAIN = re.compile(r"(?:\w+\(\) failed|upstream |no live upstreams|access forbidden by rule)[\w :()]*")
_APACHE_FILE = re.compile(
    r"(?:\(\d+\)[\w ]+: )?(?:AH\d{5}: )?(?:File does not exist: |client denied by server configuration: "
    r"|Cannot serve directory |Directory index forbidden by Options directive: |script not found or unable to stat: "
    r"|Symbolic link not allowed or link target not accessible: |file permissions deny server access: "
    r"|Options ExecCGI is off in this directory: |attempt to invoke directory as script: |(?<=AH00529: ))(/.*)"
)
_APACHE_MODULES = (None, "core", "authz_core", "access_compat", "autoindex", "cgi", "cgid")
_HTACCESS = re.compile(r"(/[^\s:]*/\.htaccess): ")
_NO_SCRIPT = re.compile(r"script '(/.*)' not found or unable to stat")
_FPM_SCRIPT = re.compile(
    r"\[pool [^\]]+\] child \d+, script '(/[^']*)'| ?\[pool [^\]]+\] pid \d+\nscript_filename = (/.*)"
)
_PHP_PATH = re.compile(r"(?: in|#\d+|PHP +\d+\. \S+) (/\S*)")
_PHP_END = re.compile(r" in /\S+(?: : eval\(\)'d code)? on line \d")
_FOLDERS = re.compile(rf"(?:/[^/\s:]{{1,255}}(?=/)){{1,{DEEPEST}}}/")


def site_of(event: EventLines, text: str, *, unterminated: bool = False) -> str:
    if not (head := event.head) or head.server == TOMCAT:
        return NOWHERE
    message = text[head.end :]
    if head.server == NGINX:
        return _of_nginx(head, text, message, unterminated)
    if name := _name(head.fields.get("name") or head.fields.get("later_name") or ""):
        return name
    if PHP_ERROR.match(message):
        cut = any(len(line) >= CUT_OFF or line.endswith(("...", '..."')) for line in event.lines)
        return NOWHERE if cut else _of_php(message)
    if head.server == APACHE:
        module = head.fields["module"]
        found = (_APACHE_FILE.match(message) or _HTACCESS.match(message)) if module in _APACHE_MODULES else None
        found = found or _NO_SCRIPT.match(message)
        return _folder([found[1].partition(", referer: ")[0]]) if found else NOWHERE
    found = None if head.server == FPM and head.fields["stream"] else _FPM_SCRIPT.match(message)
    return _folder([found[1] or found[2]]) if found else NOWHERE


def _of_nginx(head: Head, text: str, message: str, unterminated: bool) -> str:
    if not (trailers := list(TRAILER.finditer(message))):
        return NOWHERE
    first, end = trailers[0], trailers[0].end()
    file = _NGINX_FILE.match(message, 0, first.start())
    whole = _AFTER_TRAILER.fullmatch(message, end) or (end == len(message) and not unterminated)
    if not (head.fields.get("stream") and whole) or len(text.encode()) >= NGINX_LIMIT - 8:
        return IN_DOUBT
    if any(other[2] != first[2] for other in trailers[1:]):
        # The first is nginx's if nothing before it is a visitor's, or only a file's name that the request lacks it in.
        unforged = file and "\n" not in message and first[0] not in unquote(message[end:])
        if not (unforged or _NGINX_PLAIN.fullmatch(message, 0, first.start())):
            return IN_DOUBT
    if ":" not in first[2] and (name := _name(first[2])):  # before the request, nginx gives its own address and port
        return name
    if file:
        return _folder([file[1]])
    relayed = message.removeprefix('FastCGI sent in stderr: "')
    return _of_php(relayed) if PHP_ERROR.match(relayed) else NOWHERE


def _of_php(message: str) -> str:
    """PHP ends an error with its file and line. That file may be `Unknown`, and then any path is a visitor's."""
    ends = message.count(" on line ")
    return _folder(_PHP_PATH.findall(message)) if ends and ends == len(_PHP_END.findall(message)) else NOWHERE


def _name(text: str) -> str:
    name = names.normalise(text) if text.endswith(".") else text.lower()
    return name if _NAME.fullmatch(name) else ""


def _folder(paths: list[str]) -> str:
    """The deepest that holds them all."""
    if any("/.." in path and re.search(r"/\.\.(?![\w.])", path) for path in paths):
        return IN_DOUBT
    folders = [found[0] if (found := _FOLDERS.match(path)) else "/" for path in paths]
    if len(set(folders)) == 1:
        return NOWHERE if folders[0] == "/" else FOLDER + folders[0]
    return IN_DOUBT if (common := commonpath(folders)) == "/" else f"{FOLDER}{common}/"
