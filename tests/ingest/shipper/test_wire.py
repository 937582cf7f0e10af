import gzip
import json

import pytest

from ingest.shipper import wire

LOG = "a" * 32


def batch(data=b"x\n", **changes):
    part = {"log": LOG, "offset": 0, "size": len(data)} | changes
    return gzip.compress(json.dumps({"daybook_ship": 1, "parts": [part]}).encode() + b"\n" + data)


def test_parts_come_back_as_they_went():
    parts = [
        wire.Part(
            "web1", LOG, 7, b"\xff\r\n\n", "/é.log", "a.example", True, {"dc": "US"}, "w3c", "UTC", "phones", True
        ),
        wire.Part("", "b" * 32, 0, b""),
    ]
    assert wire.decode(wire.encode(parts)) == parts


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"", "cut short"),
        (b"plain text", "not valid gzip"),
        (batch()[:-3], "cut short"),
        (gzip.compress(b"[" * 100_000 + b"\n"), "line of JSON"),
        (gzip.compress(b"[]\n"), "daybook_ship"),
        (gzip.compress(b'{"daybook_ship": 2}\n'), "upgrade"),
        (gzip.compress(b'{"daybook_ship": 1, "parts": [1]}\n'), "part 1"),
        (batch(log="../x"), '"log"'),
        (batch(offset=-1), '"offset"'),
        (batch(offset=True), '"offset"'),
        (batch(size=3), "past the end"),
        (batch(b"x\ny\n", size=2), "more bytes"),
        (batch(b"x"), "newline"),
        (batch(server="a\0"), '"server"'),
        (batch(path="\ud800"), '"path"'),
        (batch(gap=1), '"gap"'),
        (batch(labels={"DC": "x"}), "label name"),
        (batch(labels={"dc": ""}), "label dc"),
        (batch(labels={f"l{n}": "x" for n in range(17)}), "at most 16"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_batch_is_told_what_is_wrong(body, message):
    with pytest.raises(wire.BadBatch, match=message):
        wire.decode(body)


def test_sizes_are_capped_before_and_after_unpacking():
    member = gzip.compress(bytes(wire.MAX_UNPACKED // 2), 1)
    assert len(wire.unpack_body(member * 2)) == wire.MAX_UNPACKED
    many = wire.encode([wire.Part("", LOG, 0, b"")] * (wire.MAX_PARTS + 1))
    for body in (member * 2 + gzip.compress(b"x"), bytes(wire.MAX_PACKED + 1), many):
        with pytest.raises(wire.TooLarge):
            wire.decode(body)
