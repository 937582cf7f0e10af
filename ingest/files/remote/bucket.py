"""An S3-compatible bucket: as a source of logs, or as a place for stored files."""

import base64
import fnmatch
import hashlib
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

import boto3
import polars as pl
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

from ingest.files.log_paths import RemoteFacts
from ingest.files.remote import TIMEOUT_SECONDS, Unreachable, address

HELD_BYTES = 64 << 20  # of a file on its way: a larger one passes through the disk


class Bucket:
    """The files under a prefix of a bucket. It is a `store.Location`."""

    def __init__(self, location: str, key: str = "", secret: str = "", endpoint: str = "", region: str = "") -> None:
        """Without a key, credentials come from where Amazon's tools look for them."""
        self._name, _, prefix = location.removeprefix("s3://").partition("/")
        self._prefix = prefix.strip("/")
        if self._prefix:
            self._prefix += "/"
        config = Config(connect_timeout=TIMEOUT_SECONDS, read_timeout=TIMEOUT_SECONDS, retries={"max_attempts": 1})
        with self._errors():
            self._session = boto3.Session(key or None, secret or None, region_name=region or "us-east-1")
            self._client: Any = self._session.client("s3", endpoint_url=endpoint or None, config=config)

    @classmethod
    def at(cls, url: str) -> "Bucket":
        """Open the bucket at an s3:// address."""
        return cls(**address.parsed(url))

    def files(self, start: str = "") -> Iterator[tuple[str, RemoteFacts]]:
        """Yield the name and the facts of each file whose name has this start."""
        with self._errors():
            paginator = self._client.get_paginator("list_objects_v2")
            for page in paginator.paginate(Bucket=self._name, Prefix=self._prefix + start):
                for entry in page.get("Contents", []):
                    name = entry["Key"].removeprefix(self._prefix)
                    if name.endswith("/"):  # some tools mark a folder with an empty file
                        continue
                    written = entry["LastModified"].timestamp()
                    yield name, RemoteFacts(entry["ETag"], entry["Size"], written, partial(self._fetch, name))

    def write(self, key: str, parts: Iterable[bytes | memoryview]) -> None:
        with tempfile.SpooledTemporaryFile(HELD_BYTES) as file:
            digest = hashlib.sha256()
            for part in parts:
                file.write(part)
                digest.update(part)
            file.seek(0)
            with self._errors():
                checksum = base64.b64encode(digest.digest()).decode()
                self._client.put_object(Bucket=self._name, Key=self._prefix + key, Body=file, ChecksumSHA256=checksum)

    def open(self, key: str) -> IO[bytes]:
        """Fetch a file whole and open it, so that a broken line is an error and no short download."""
        file = tempfile.SpooledTemporaryFile(HELD_BYTES)  # noqa: SIM115
        self._fetch(key, file)
        file.seek(0)
        return file

    def read(self, key: str, span: range | None = None) -> bytes:
        part = {}
        if span is not None:
            part["Range"] = f"bytes={span.start}-{span.stop - 1}"
        with self._errors():
            return bytes(self._client.get_object(Bucket=self._name, Key=self._prefix + key, **part)["Body"].read())

    def scan(self, keys: Sequence[str], **options: Any) -> pl.LazyFrame:
        """Scan Parquet files. Polars fetches only the row groups and columns that a query needs."""
        with self._errors():
            credentials = self._session.get_credentials()
            if not credentials:
                raise NoCredentialsError
            login = credentials.get_frozen_credentials()
        access = {
            "aws_endpoint_url": self._client.meta.endpoint_url,
            "aws_region": self._session.region_name,
            "aws_access_key_id": login.access_key,
            "aws_secret_access_key": login.secret_key,
            "max_retries": 1,  # and Polars then tries it all once more
            "connect_timeout": f"{TIMEOUT_SECONDS // 2}s",
            "read_timeout": f"{TIMEOUT_SECONDS // 2}s",
        }
        if login.token:
            access["aws_session_token"] = login.token
        urls = [f"s3://{self._name}/{self._prefix}{key}" for key in keys]
        return pl.scan_parquet(urls, storage_options=access, credential_provider=None, **options)

    def keys(self, *patterns: str) -> list[str]:
        """List the keys that match any of these globs. Globs that begin alike share one listing."""
        wanted = re.compile("|".join(map(fnmatch.translate, patterns)))
        starts = {pattern.partition("*")[0] for pattern in patterns}
        keys = []
        for start in starts:
            keys += [name for name, _ in self.files(start) if wanted.match(name)]
        return keys

    def remove(self, *patterns: str) -> None:
        for name in self.keys(*patterns):
            with self._errors():
                self._client.delete_object(Bucket=self._name, Key=self._prefix + name)

    def _fetch(self, name: str, file: IO[bytes]) -> None:
        with self._errors():
            shutil.copyfileobj(self._client.get_object(Bucket=self._name, Key=self._prefix + name)["Body"], file)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        """Turn boto3's errors into OSErrors, with only an answer's code, since its text may quote the access key."""
        try:
            yield
        except ClientError as error:
            code = error.response.get("Error", {}).get("Code")
            message = f"the bucket {self._name} answered {code}"
            if code == "NoSuchKey":
                raise FileNotFoundError(message) from None
            raise Unreachable(message) from None
        except (BotoCoreError, ValueError) as error:
            raise Unreachable(f"the bucket {self._name} can't be reached ({type(error).__name__})") from None
