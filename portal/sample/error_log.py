"""Make up the error log that nginx would have written beside the made-up traffic."""

import random
import re
from datetime import UTC, datetime, tzinfo

# This matches the access lines of requests that failed.
_REQUEST = re.compile(r'([^:]+):\d+ (\S+) \S+ \S+ \[([^]]+)\] "(\w+ (/[^ ?]*)\S* [^"]+)" (404|429|5\d\d) \S+ "([^"]*)"')
_SOCKET = "fastcgi://unix:/run/php/php-fpm.sock:"
_READING = "while reading response header from upstream"
_FAILURES = [
    f"upstream timed out (110: Connection timed out) {_READING}",
    "connect() to unix:/run/php/php-fpm.sock failed (111: Connection refused) while connecting to upstream",
    'FastCGI sent in stderr: "PHP message: PHP Fatal error:  Allowed memory size of 134217728 bytes exhausted '
    f'(tried to allocate {{n}} bytes) in {{root}}/src/Gallery.php on line 88" {_READING}',
    'FastCGI sent in stderr: "PHP message: PHP Fatal error:  Uncaught PDOException: SQLSTATE[HY000] [1040] Too many '
    "connections in {root}/src/Database.php:31\nStack trace:\n#0 {root}/src/Database.php(31): PDO->__construct()\n"
    "#1 {root}/src/Story.php(112): Database::open()\n#2 {root}/index.php(19): Story::load({n})\n#3 {{main}}\n"
    f'  thrown in {{root}}/src/Database.php on line 31" {_READING}',
]


def make_error_entry(line: str, zone: tzinfo = UTC) -> str:
    """Return the error log's entry for a line of `portal.sample.traffic`, or blank if its request went well."""
    failed = _REQUEST.match(line)
    if not failed:
        return ""
    vhost, client, stamp, request, path, status, referrer = failed.groups()
    rng = random.Random(line)
    root = f"/var/www/{vhost}"
    level = "error"
    upstream = ""
    if status == "404":
        message = f'open() "{root}{path}" failed (2: No such file or directory)'
    elif status == "429":
        level = "warn"
        message = f'limiting requests, excess: {rng.uniform(5, 9):.3f} by zone "crawlers"'
    else:
        message = rng.choice(_FAILURES).format(root=root, n=rng.randrange(1 << 22))
        upstream = f', upstream: "{_SOCKET}"'

    time = datetime.strptime(stamp, "%d/%b/%Y:%H:%M:%S %z").astimezone(zone)
    pid = 811 + rng.randrange(4)
    connection = rng.randrange(10**6)
    entry = (
        f"{time:%Y/%m/%d %H:%M:%S} [{level}] {pid}#{pid}: *{connection} {message}, client: {client}, "
        f'server: {vhost}, request: "{request}"{upstream}, host: "{vhost}"'
    )
    if referrer != "-":
        entry += f', referrer: "{referrer}"'
    return entry + "\n"
