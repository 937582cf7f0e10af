"""Who made a request: its client, and the stable ids by which distinct counts merge across days."""

import hashlib
import ipaddress
import re
import socket
from contextlib import suppress

import polars as pl
from polars import col

from ingest.enrich.rules import Counting
from ingest.frames.coded import extract, per_distinct, rewrite
from ingest.frames.once import once
from ingest.frames.special_keys import MASKED, NOT_LOGGED, OTHER
from ingest.frames.text import all_printable

# RFC 1918, loopback and unique-local. Python's is_private also takes in the documentation ranges.
PRIVATE = (
    r"^(?:(?:10\.[0-9]+|127\.[0-9]+|192\.168|172\.(?:1[6-9]|2[0-9]|3[01]))\.[0-9]+\.[0-9]+$"
    r"|::1$|f[cd][0-9a-f]{2}:)"
)
# IPv6 that may not be in its shortest spelling, and addresses that carry a port or a zone.
_MAY_BE_RESPELT = r"(?:^|:)0[0-9a-f]*:|:0[0-9a-f]*$|^::ffff:|^\[|%|^[0-9.]+:[0-9]+$"
_BYTE, _GROUP = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])", "[0-9a-f]{1,4}"
_VERSION_4 = rf"^{_BYTE}(?:\.{_BYTE}){{3}}$"
_DRESSING = re.compile(r"^\[(.*)\](?::\d+)?$|^([\d.]+):\d+$")


def is_private(client: str) -> bool:
    return re.search(PRIVATE, client) is not None


def client_of(hits: pl.DataFrame) -> pl.Series:
    return normalised(before_proxies(hits, trusted=[]))


def before_proxies(hits: pl.DataFrame, trusted: list[str]) -> pl.Series:
    """The logged address or, behind a proxy, the client that the forwarded-for list gives."""
    if hits["forwarded_for"].null_count() == hits.height:
        return hits["address"]
    chains = hits.select(col("forwarded_for").fill_null("") + ";" + col("address").cast(pl.String).fill_null(""))
    return per_distinct(chains.to_series(), lambda distinct: _choose(distinct, trusted)).to_series()


def _choose(chains: pl.Series, trusted: list[str]) -> pl.DataFrame:
    """Proxies append to the list, and the client may have written all that stands left of its own address."""
    hops = chains.to_frame("chain").with_row_index().with_columns(hop=col("chain").str.extract_all(r"[^,;+ ]+"))
    hops = hops.explode("hop", empty_as_null=True)
    addresses = normalised(hops["hop"])
    is_proxy = addresses.str.contains(f"{PRIVATE}|^(?:unknown|-)$") | Addresses(addresses).within(trusted)
    others = col("hop").filter(~col("is_proxy"))
    return (
        hops.with_columns(addresses, is_proxy=is_proxy)
        .group_by("index", maintain_order=True)
        .agg(
            address=pl.when(col("chain").first().str.ends_with(";"))  # only a list was logged
            .then(pl.coalesce(others.first(), col("hop").first()))
            .otherwise(pl.coalesce(others.last(), col("hop").last()))
        )
        .drop("index")
    )


class Addresses:
    """Tells which of some clients lie in networks. A client that is a name lies in none."""

    def __init__(self, clients: pl.Series) -> None:
        self._clients = clients

    def within(self, networks: list[str]) -> pl.Series:
        found = pl.repeat(False, self._clients.len(), eager=True)
        for network in map(ipaddress.ip_network, networks):
            numbers = self._version_4 if network.version == 4 else self._version_6
            first, last = (pl.lit(int(end), numbers.dtype) for end in (network[0], network[-1]))
            found |= numbers.is_between(first, last).fill_null(False)
        return found

    @once
    def _version_4(self) -> pl.Series:
        bytes_ = self._clients.str.splitn(".", 4).struct.unnest().cast(pl.UInt8, strict=False).cast(pl.Int64)
        return ((bytes_[:, 0] * 256 + bytes_[:, 1]) * 256 + bytes_[:, 2]) * 256 + bytes_[:, 3]

    @once
    def _version_6(self) -> pl.Series:
        def number(client: str | None) -> int | None:
            with suppress(OSError, ValueError):
                return int.from_bytes(socket.inet_pton(socket.AF_INET6, client)) if client and ":" in client else None
            return None

        return pl.Series(list(map(number, self._clients)), dtype=pl.UInt128)


def is_address(clients: pl.Series, *, version_6: bool = True) -> pl.Series:
    """Of normalised clients, which may be names or junk too."""
    found = clients.str.contains(_VERSION_4)
    return found | _version_6(clients) if version_6 else found


def prefix_of(clients: pl.Series) -> pl.Series:
    """The /24 or /48 of an address. A client that is a name goes by the rest of it, such as example.net."""
    is_version_4 = clients.str.contains(_VERSION_4)
    prefixes = clients.str.strip_chars_end("0123456789") + "0/24"
    others = clients.filter(~is_version_4)
    groups = col("client").str.replace("::", ":0:0:0:", literal=True).str.replace("^:", "0:").str.splitn(":", 4)
    parts = groups.struct.rename_fields(["a", "b", "c", "rest"]).struct.unnest()
    site = others.to_frame("client").select(parts).select(pl.concat_str("a", "b", "c", separator=":")).to_series()
    domains = extract(others, r"^[^.]+\.([^.]+\..*[a-z])$").fill_null(others)
    of_others = pl.when(_version_6(others)).then(site.str.replace("(?:(?:^|:)0)+$", "") + "::/48").otherwise(domains)
    return prefixes.scatter((~is_version_4).arg_true(), pl.select(of_others).to_series())


def masked(clients: pl.Series) -> pl.Series:
    """Each address's prefix. A name may spell out its address anywhere, so nothing of it stays."""
    stays = clients.is_in([NOT_LOGGED, OTHER]) | clients.str.contains(
        r"^(?:[0-9.]+\.0/24|[0-9a-f:]*::/48|AS[0-9]+(?: .*)?)$"
    )
    shown = pl.when(is_address(clients)).then(prefix_of(clients)).when(stays).then(clients).otherwise(pl.lit(MASKED))
    return pl.select(shown).to_series()


def as_shown(clients: pl.Series, counting: Counting) -> pl.Series:
    return masked(clients) if counting.masked else clients


def _version_6(clients: pl.Series) -> pl.Series:
    whole = clients.str.contains(rf"^{_GROUP}(?::{_GROUP}){{7}}$")
    short = clients.str.contains(rf"^(?:{_GROUP}(?::{_GROUP})*)?::(?:{_GROUP}(?::{_GROUP})*)?$")
    return whole | (short & ~clients.str.contains("(?:[0-9a-f]+:+){7}[0-9a-f]"))


def normalised(addresses: pl.Series) -> pl.Series:
    rows = addresses.str.contains("[^0-9.]").arg_true()
    respelt = rewrite(addresses.gather(rows).str.to_lowercase(), _MAY_BE_RESPELT, _shortest)
    return addresses.clone().scatter(rows, all_printable(respelt))


def _shortest(text: str) -> str:
    try:
        address = ipaddress.ip_address(_DRESSING.sub(r"\1\2", text).partition("%")[0])
    except ValueError:
        return text
    return str(getattr(address, "ipv4_mapped", None) or address)


def stable_ids(values: pl.Series, key: bytes, kind: bytes) -> pl.Series:
    """Keyed 64-bit hashes that never change, unlike Polars' own."""
    keyed = hashlib.blake2b(key=key, person=kind, digest_size=8)

    def digest(value: bytes) -> bytes:
        hasher = keyed.copy()
        hasher.update(value)
        return hasher.digest()

    digests = pl.Series(list(map(digest, values.cast(pl.Binary).to_list())), dtype=pl.Binary)
    return digests.bin.reinterpret(dtype=pl.UInt64, endianness="little")
