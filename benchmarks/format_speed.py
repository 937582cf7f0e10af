"""Time `daybook ingest` on the same traffic in every format, per byte and relative to Combined."""

import argparse
import json
import random
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from urllib.parse import quote

from harness import daybook

from portal.sample import traffic

_LINE = re.compile(r'(\S+):443 (\S+) - - \[.*?\] "GET (\S+) \S+" (\d+) (\S+) "(.*?)" "(.*)"')
W3C_FIELDS = "date time cs-method cs-uri-stem cs-uri-query c-ip cs(User-Agent) cs(Referer) cs-host sc-status sc-bytes"
GCS_FIELDS = "time_micros c_ip cs_method cs_uri sc_status sc_bytes time_taken_micros cs_host cs_referer cs_user_agent"
HEADERS = {
    "w3c": f"#Fields: {W3C_FIELDS} time-taken\n",
    "w3c, quoted": f"#Fields: {W3C_FIELDS} time-taken\n",
    "gcs": ",".join(f'"{name}"' for name in GCS_FIELDS.split()) + "\n",
}
OPTIONS = {"LogFormat": ["--format", r"%v|%h|%{%F %T}t|%r|%>s|%b|%D|\"%{Referer}i\"|\"%{User-Agent}i\""]}


@dataclass
class Hit:
    time: datetime
    ms: int
    host: str
    ip: str
    url: str
    status: str
    size: str
    referrer: str
    agent: str

    @property
    def iso(self) -> str:
        return f"{self.time:%FT%T.%f}Z"

    @property
    def stamp(self) -> str:
        return f"{self.time:%d/%b/%Y:%T}"

    @property
    def common(self) -> str:
        return f'{self.ip} - - [{self.stamp} +0000] "GET {self.url} HTTP/2.0" {self.status} {self.size}'

    @property
    def combined(self) -> str:
        return f'{self.common} "{self.referrer}" "{self.agent}"'

    @property
    def elb(self) -> str:
        return (
            f"{self.iso} app/lb/1 {self.ip}:5000 10.0.0.2:80 0.001 {self.ms / 1000} 0.000 {self.status} 200 90 "
            f'{self.size} "GET https://{self.host}:443{self.url} HTTP/2.0" "{self.agent}" TLS_AES_128 TLSv1.3'
        )

    def w3c(self, agent: str) -> str:
        path, _, query = self.url.partition("?")
        rest = f"{self.referrer} {self.host} {self.status} {self.size} {self.ms}"
        return f"{self.time:%F %T} GET {path} {query or '-'} {self.ip} {agent} {rest}"


def compact(**fields: object) -> str:
    return json.dumps(fields, separators=(",", ":"))


def caddy(h: Hit) -> str:
    headers = {"User-Agent": [h.agent], "Referer": [h.referrer], "Accept": ["*/*"]}
    request = {"remote_ip": h.ip, "proto": "HTTP/2.0", "method": "GET", "host": h.host, "uri": h.url}
    result = {"duration": h.ms / 1000, "size": int(h.size), "status": int(h.status)}
    return compact(level="info", ts=h.time.timestamp(), request={**request, "headers": headers}, **result)


WRITERS: dict[str, Callable[[Hit], str]] = {
    "combined": lambda h: h.combined,
    "combined, 5% slow path": lambda h: h.combined[:-1] + ' 8" wide"' if h.ms % 20 == 0 else h.combined,
    "combined, 5% rejected": lambda h: h.combined[:50] if h.ms % 20 == 0 else h.combined,
    "combined with extras": lambda h: f'{h.combined} "{h.ip}, 10.0.0.1" {h.ms / 1000} {h.ms / 2000}',
    "common": lambda h: h.common,
    "vhost_combined": lambda h: f"{h.host}:443 {h.combined}",
    "lighttpd": lambda h: h.combined.replace(" - ", f" {h.host} ", 1),
    "traefik text": lambda h: f'{h.combined} {h.time.microsecond} "web@file" "http://10.0.0.2:80" {h.ms}ms',
    "LogFormat": lambda h: (
        f'{h.host}|{h.ip}|{h.time:%F %T}|GET {h.url} HTTP/2.0|{h.status}|{h.size}|{h.ms}|"{h.referrer}"|"{h.agent}"'
    ),
    "w3c": lambda h: h.w3c(h.agent.replace(" ", "+")),
    "w3c, quoted": lambda h: h.w3c(f'"{h.agent}"'),
    "cloudfront": lambda h: (
        f"{h.time:%F %T} AMS1 {h.size} {h.ip} GET d.cloudfront.net {h.url} {h.status} {h.referrer} "
        f"{quote(h.agent, safe='/();,')} - - Hit id {h.host} https 90 {h.ms / 1000} - TLSv1.3 AES Hit HTTP/2.0"
    ).replace(" ", "\t"),
    "gcs": lambda h: (
        f'"{int(h.time.timestamp() * 1e6)}","{h.ip}","GET","{h.url}","{h.status}","{h.size}","{h.ms}000",'
        f'"{h.host}","{h.referrer}","{h.agent}"'
    ),
    "elb": lambda h: h.elb,
    "alb": lambda h: f'h2 {h.elb} arn:aws:x "Root=1" "{h.host}" "-" 0 {h.iso} "forward" "-" "-"',
    "s3": lambda h: (
        f'0a1b media [{h.stamp} +0000] {h.ip} - ID REST.GET.OBJECT {h.url[1:] or "-"} "GET {h.url} HTTP/1.1" '
        f'{h.status} - {h.size} {h.size} {h.ms} 2 "{h.referrer}" "{h.agent}" - id SigV4 AES - {h.host} TLSv1.3 - -'
    ),
    "squid": lambda h: (
        f"{h.time.timestamp():.3f} {h.ms:6} {h.ip} TCP_MISS/{h.status} {h.size} GET http://{h.host}{h.url} - "
        "HIER_DIRECT/10.0.0.2 text/html"
    ),
    "haproxy in syslog": lambda h: (
        f"{h.time:%b %d %T} lb haproxy[9]: {h.ip}:5000 [{h.stamp}.{h.time.microsecond // 1000:03}] fe~ be/web1 "
        f'0/0/1/{h.ms}/{h.ms} {h.status} {h.size} - - ---- 1/1/0/0/0 0/0 "GET {h.url} HTTP/1.1"'
    ),
    "caddy": caddy,
    "caddy, 5% rejected": lambda h: caddy(h).partition(',"duration')[0] if h.ms % 20 == 0 else caddy(h),
    "traefik": lambda h: compact(
        ClientHost=h.ip,
        DownstreamContentSize=int(h.size),
        DownstreamStatus=int(h.status),
        Duration=h.ms * 10**6,
        RequestHost=h.host,
        RequestMethod="GET",
        RequestPath=h.url,
        **{"StartUTC": h.iso, "request_Referer": h.referrer, "request_User-Agent": h.agent},
    ),
    "cloudflare": lambda h: compact(
        ClientIP=h.ip,
        ClientRequestHost=h.host,
        ClientRequestMethod="GET",
        ClientRequestURI=h.url,
        ClientRequestReferer=h.referrer,
        ClientRequestUserAgent=h.agent,
        EdgeStartTimestamp=h.iso,
        EdgeResponseBytes=int(h.size),
        EdgeResponseStatus=int(h.status),
    ),
    "json": lambda h: compact(
        time=h.iso, ip=h.ip, url=h.url, status=h.status, size=h.size, referer=h.referrer, user_agent=h.agent
    ),
    "untimed in syslog": lambda h: f"{h.time:%b %d %T} web1 tomcat: " + re.sub(r" \[.*?\]", "", h.common, count=1),
    "combined in syslog": lambda h: f"{h.time:%b %d %T} web1 nginx: {h.combined}",
    "combined in docker": lambda h: compact(log=h.combined + "\n", stream="stdout", time=h.iso),
    "combined in cri": lambda h: f"{h.iso} stdout F {h.combined}",
}


def hits(lines: int) -> Iterator[Hit]:
    rng, day = random.Random(1), date(2026, 3, 1)
    midnight = datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()
    for second, _, text in traffic.make_day_of_lines(
        day, lines, [f"site{n}.example.com" for n in range(50)], 1, seed=7
    ):
        if (line := _LINE.match(text)) and "\\" not in text:
            host, ip, url, status, size, referrer, agent = line.groups()
            time = datetime.fromtimestamp(midnight + second + rng.random(), UTC)
            yield Hit(time, rng.randrange(1, 2000), host, ip, url, status, size.replace("-", "0"), referrer, agent)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=1_000_000)
    parser.add_argument("formats", nargs="*", help="default: all")
    options = parser.parse_args()
    requests, base = list(hits(options.lines)), 0.0
    for name in ["combined", *(options.formats or list(WRITERS)[1:])]:
        with tempfile.TemporaryDirectory() as scratch:
            with (log := Path(scratch, "log")).open("w") as file:
                file.write(HEADERS.get(name, ""))
                file.writelines(f"{WRITERS[name](hit)}\n" for hit in requests)
            seconds, _, loaded = daybook(log, Path(scratch, "data"), *OPTIONS.get(name, []))
            megabytes = log.stat().st_size / 1e6
        base = base or seconds / megabytes
        ratio = seconds / megabytes / base
        print(f"{name:24}{megabytes:5.0f} MB {seconds:5.1f} s {ratio:5.2f}× {loaded:>10,} lines", flush=True)


if __name__ == "__main__":
    main()
