"""Who made a request: its client, and the stable ids by which distinct counts merge across days."""

import hashlib
import ipaddress
import re

import polars as pl
from polars import col

from ingest.distinct import per_distinct, rewrite
from ingest.text import all_printable

# RFC 1918, loopback and unique-local. Python's is_private also takes in the documentation ranges.
PRIVATE = (
    r"^(?:(?:10\.[0-9]+|127\.[0-9]+|192\.168|172\.(?:1[6-9]|2[0-9]|3[01]))\.[0-9]+\.[0-9]+$"
    r"|::1$|f[cd][0-9a-f]{2}:)"
)
# IPv6 that may not be in its shortest spelling, and addresses that carry a port or a zone.
_MAY_BE_RESPELT = r"(?:^|:)0[0-9a-f]*:|:0[0-9a-f]*$|^::ffff:|^\[|%|^[0-9.]+:[0-9]+$"
_DRESSING = re.compile(r"^\[(.*)\](?::\d+)?$|^([\d.]+):\d+$")


def is_private(client: str) -> bool:
    return re.search(PRIVATE, client) is not None


def client_of(hits: pl.DataFrame) -> pl.Series:
    return normalised(route_of(hits))


def route_of(hits: pl.DataFrame) -> pl.Series:
    """The logged address or, behind a private one, the client that the forwarded-for list gives."""
    if hits["forwarded_for"].null_count() == hits.height:
        return hits["address"]
    chains = hits.select(pl.concat_str(col("forwarded_for").fill_null(""), col("address").fill_null(""), separator=";"))
    return per_distinct(chains.to_series(), _choose).to_series()


def _choose(chains: pl.Series) -> pl.DataFrame:
    """Proxies append to the list, and the client may have written all that stands left of its own address."""
    hops = chains.to_frame("chain").with_row_index().with_columns(hop=col("chain").str.extract_all(r"[^,; ]+"))
    hops = hops.explode("hop", empty_as_null=True)
    hops = hops.with_columns(normalised(hops["hop"]))
    public = col("hop").filter(~col("hop").str.contains(PRIVATE) & (col("hop") != "unknown"))
    return (
        hops.group_by("index", maintain_order=True)
        .agg(
            pl.when(col("chain").first().str.ends_with(";"))  # only a list was logged
            .then(pl.coalesce(public.first(), col("hop").first()))
            .otherwise(pl.coalesce(public.last(), col("hop").last()))
            .alias("address")
        )
        .drop("index")
    )


def normalised(addresses: pl.Series) -> pl.Series:
    return all_printable(rewrite(addresses.str.to_lowercase(), _MAY_BE_RESPELT, _shortest))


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
