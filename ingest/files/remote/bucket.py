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
    def __init__(self, location: str, key: str = "", secret: str = "", endpoint: str = "", region: str = "") -> None:
        """Without a key, credentials come from where Amazon's tools look for them."""
        self._name, _, prefix = location.removeprefix("s3://").partition("/")
        self._prefix = prefix.strip("/") + "/" if prefix.strip("/") else ""
        config = Config(connect_timeout=TIMEOUT_SECONDS, read_timeout=TIMEOUT_SECONDS, retries={"max_attempts": 1})
        with self._errors():
            self._session = boto3.Session(key or None, secret or None, region_name=region or "us-east-1")
            self._client: Any = self._session.client("s3", endpoint_url=endpoint or None, config=config)

    @classmethod
    def at(cls, url: str) -> "Bucket":
        return cls(**address.parsed(url))

    def files(self, start: str = "") -> Iterator[tuple[str, RemoteFacts]]:
        with self._errors():
            pages = self._client.get_paginator("list_objects_v2").paginate(
                Bucket=self._name, Prefix=self._prefix + start
            )
            for each in (each for page in pages for each in page.get("Contents", [])):
                if not (name := each["Key"].removeprefix(self._prefix)).endswith("/"):
                    written = each["LastModified"].timestamp()
                    yield name, RemoteFacts(each["ETag"], each["Size"], written, partial(self._fetch, name))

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
        """It is fetched whole, so that a broken line is an error and no short download."""
        file = tempfile.SpooledTemporaryFile(HELD_BYTES)  # noqa: SIM115
        self._fetch(key, file)
        file.seek(0)
        return file

    def read(self, key: str, span: range | None = None) -> bytes:
        part = {"Range": f"bytes={span.start}-{span.stop - 1}"} if span is not None else {}
        with self._errors():
            return bytes(self._client.get_object(Bucket=self._name, Key=self._prefix + key, **part)["Body"].read())

    def scan(self, keys: Sequence[str], **options: Any) -> pl.LazyFrame:
        """Polars fetches only the row groups and columns that a query needs."""
        with self._errors():
            if not (found := self._session.get_credentials()):
                raise NoCredentialsError
            login = found.get_frozen_credentials()
        reach = {
            "aws_endpoint_url": self._client.meta.endpoint_url,
            "aws_region": self._session.region_name,
            "aws_access_key_id": login.access_key,
            "aws_secret_access_key": login.secret_key,
            "max_retries": 1,  # and Polars then tries it all once more
            "connect_timeout": f"{TIMEOUT_SECONDS // 2}s",
            "read_timeout": f"{TIMEOUT_SECONDS // 2}s",
        } | ({"aws_session_token": login.token} if login.token else {})
        urls = [f"s3://{self._name}/{self._prefix}{key}" for key in keys]
        return pl.scan_parquet(urls, storage_options=reach, credential_provider=None, **options)

    def keys(self, *patterns: str) -> list[str]:
        """Patterns that begin alike share one listing."""
        fits = re.compile("|".join(map(fnmatch.translate, patterns))).match
        starts = {pattern.partition("*")[0] for pattern in patterns}
        return [name for start in starts for name, _ in self.files(start) if fits(name)]

    def remove(self, *patterns: str) -> None:
        for name in self.keys(*patterns):
            with self._errors():
                self._client.delete_object(Bucket=self._name, Key=self._prefix + name)

    def _fetch(self, name: str, file: IO[bytes]) -> None:
        with self._errors():
            shutil.copyfileobj(self._client.get_object(Bucket=self._name, Key=self._prefix + name)["Body"], file)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        """Only the code of an answer is passed on, since its text may quote the access key."""
        try:
            yield
        except ClientError as error:
            code = error.response.get("Error", {}).get("Code")
            kind = FileNotFoundError if code == "NoSuchKey" else Unreachable
            raise kind(f"the bucket {self._name} answered {code}") from None
        except (BotoCoreError, ValueError) as error:
            raise Unreachable(f"the bucket {self._name} can't be reached ({type(error).__name__})") from None
