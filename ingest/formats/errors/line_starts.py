"""How servers begin a line of their error logs. Each line is judged alone, since one file may hold several kinds."""

import re
from typing import NamedTuple

LEVELS = ("critical", "error", "warning", "notice", "info", "debug")
NGINX = "nginx"
APACHE = "apache"
PHP = "php"
FPM = "php-fpm"
TOMCAT = "tomcat"
LIGHTTPD = "lighttpd"
NGINX_LIMIT = 2048  # bytes of one message, its newlines too. No line changes an event that began further back
TRAILER = re.compile(r", client: ([^\s,]+), server: ([^,\n]*)")  # what nginx adds to a message about a request
# Each level, with the words that servers have for it.
_WORDS = {
    "critical": "emerg alert crit",
    "error": "error err severe fatal parse recoverable catchable",
    "warning": "warn warning",
    "notice": "notice deprecated strict",
    "info": "info config",
    "debug": "debug fine finer finest trace",
}
_LEVEL_OF = {word: level for level, words in _WORDS.items() for word in words.split()}
_TIME = r"\d\d:\d\d:\d\d(?:\.\d{1,9})?"
_DASHED = rf"(?P<day>\d\d)-(?P<month>[^\s\d-]{{3,6}})-(?P<year>\d{{4}}) (?P<time>{_TIME})"
_ISO = rf"(?P<clock>\d{{4}}-\d\d-\d\d {_TIME})"
_CTIME = rf"\w{{3}} (?P<month>\w{{3}}) +(?P<day>\d\d?) (?P<time>{_TIME}) (?P<year>\d{{4}})"
_APACHE_LEVEL = r"(?P<level>emerg|alert|crit|error|warn|notice|info|debug|trace)\d?"
_VHOST = r"\[(?:vhost:? )?(?P<NAME>[\w-]+\.[\w.-]+|localhost)(?::\d+)?\] "
_JAVA_LEVEL = "SEVERE|WARNING|INFO|CONFIG|FINEST|FINER|FINE"
_PHP_LEVEL = (
    r"PHP (?P<php>(?:Fatal|Parse|Recoverable fatal|Catchable fatal) error|Warning|Notice|Deprecated|Strict \w+):"
)
PHP_ERROR = re.compile(rf"(?:AH01071: Got error '|NOTICE: )?(?:PHP message: )?{_PHP_LEVEL}")
# A name counts only ahead of another of Apache's own fields. After the last, it could be the start of the message.
_AFTER_APACHES_TIME = (
    rf"(?:{_VHOST.replace('NAME', 'name')})?\[(?:(?P<module>[\w-]*):)?{_APACHE_LEVEL}\] "
    rf"(?(module)(?:{_VHOST.replace('NAME', 'later_name')}(?=\[pid ))?)(?:\[pid (?P<pid>\d+)(?::tid \d+)?\] )?"
    r"(?:(?P<cause>(?:[\w.]+\(\d+\): )?(?:\(-?\d+\)[^:\[]{1,80}: )?)\[(?:client|remote) (?P<client>[^\]\s]+)\] )?"
)
# A line has the first of these heads that it fits.
_HEADS = [
    (server, re.compile(pattern, re.ASCII))
    for server, pattern in [
        (NGINX, rf"(?P<clock>\d{{4}}/\d\d/\d\d {_TIME}) \[(?P<level>\w+)\] (?P<pid>\d+)#\d+: (?P<stream>\*\d+ )?"),
        (APACHE, rf"\[(?:{_CTIME}|{_ISO})\] (?=.{{0,300}}\[pid |(?<=\d{{4}}\] )\[){_AFTER_APACHES_TIME}"),
        (
            FPM,
            rf"\[{_DASHED}\] (?P<level>DEBUG|NOTICE|WARNING|ERROR|ALERT): "
            r'(?P<stream>\[pool [^\]]+\] child (?P<pid>\d+) said into std(?:err|out): ")?',
        ),
        (PHP, rf"\[{_DASHED}(?: (?P<zone>[\w/+:-]+))?\] "),
        (TOMCAT, rf"{_DASHED} (?P<level>{_JAVA_LEVEL}|[A-Z]{{4,14}}) \[[^\]]*\] "),
        (LIGHTTPD, rf"(?:{_ISO}: )?\((?P<module>[\w./-]+\.c)\.\d+\) (?P<stream>FastCGI-stderr:)?"),
        # As Debian sets Tomcat up, and as Tomcat wrote before version 8.
        (TOMCAT, rf"\[{_ISO}\] \[(?P<level>emerg|alert|crit|err|warning|notice|info|debug)\] "),
        (
            TOMCAT,
            r"(?P<month>[A-Z][a-z]{2}) (?P<day>\d\d?), (?P<year>\d{4}) (?P<time>\d\d?:\d\d:\d\d)"
            r"(?: |\u202f)(?P<half>[AP])M (?=[\w$.]+ [\w$<>]+$)",
        ),
        # These leave the time to syslog or the container's runtime.
        (APACHE, rf"(?=.{{0,300}}\[(?:pid|client) ){_AFTER_APACHES_TIME}"),
        (NGINX, r"nginx: \[(?P<level>\w+)\] "),
        (PHP, rf"(?=(?:NOTICE: PHP message: )?{_PHP_LEVEL})"),
    ]
]
SECOND_LINE_LEVEL = re.compile(rf"({_JAVA_LEVEL}): ")


class Head(NamedTuple):
    """What a server puts before its message, such as the time and the level."""

    server: str  # the program that writes such lines
    fields: dict[str, str | None]  # `stream` is there if the line is about a request, or relays a program's output
    end: int  # where the message begins

    def clock(self) -> str | None:
        """Return the line's time in one of the spellings of `ingest.formats.times`, or None if it has none."""
        fields = self.fields
        time = fields.get("time")
        if not time:
            return fields.get("clock")
        half = fields.get("half")
        if half:  # the A or P of a clock with 12 hours
            hours, _, rest = time.partition(":")
            hour = int(hours) % 12
            if half == "P":
                hour += 12
            time = f"{hour}:{rest}"
        return f"{fields['day']}/{fields['month']}/{fields['year']}:{time}"


def head_of(line: str) -> Head | None:
    """Read the head of a line. Return None if the line doesn't begin as any server's do."""
    for server, pattern in _HEADS:
        found = pattern.match(line)
        if found:
            return Head(server, found.groupdict(), found.end())
    return None


def normalise_level(word: str) -> str:
    """Turn a server's word for a level, such as "Fatal error", into one of LEVELS, or blank if it is unknown."""
    return _LEVEL_OF.get(word) or _LEVEL_OF.get(word.partition(" ")[0].lower(), "")
