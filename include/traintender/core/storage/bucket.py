"""A prefix in an S3 bucket."""

import errno
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, cast

from traintender.core.errors import ArchivedError, UnavailableError, UnsupportedError
from traintender.core.storage.multipart import checksummed, upload
from traintender.core.storage.pages import Pages
from traintender.core.storage.scratch import path_of, scratch_file
from traintender.core.storage.store import Enter, Entry, Lead, Listing, Store

if TYPE_CHECKING:
    from botocore.config import Config
    from mypy_boto3_s3 import S3Client

Connect = Callable[[], "S3Client"]


def client_config() -> "Config":
    """The timeouts, retries and checksums of every S3 client."""
    from botocore.config import Config

    return Config(
        # Give up within a minute or so: the runner has a back-off of its own.
        connect_timeout=5,
        read_timeout=30,
        retries={"mode": "standard", "total_max_attempts": 3},
        # Every write has a signed Content-MD5, so a CRC32 and a SHA-256 of the body would only cost time.
        request_checksum_calculation="when_required",
        s3={"payload_signing_enabled": False},
    )


def default_client() -> "S3Client":
    """A client with credentials and endpoint from boto3's usual chain."""
    import boto3

    return boto3.Session().client("s3", config=client_config())


@dataclass(frozen=True)
class Bucket(Store):
    """The store of the objects below one prefix. It connects on first use."""

    name: str
    prefix: str  # empty, or ending in a slash
    connect: Connect = field(compare=False, repr=False)

    @property
    def address(self) -> str:
        return f"s3://{self.name}/{self.prefix}".rstrip("/")

    def at(self, path: str) -> "Bucket":
        return Bucket(self.name, f"{self.prefix}{path}/" if path else self.prefix, self.connect)

    def walk(self, enter: Enter | None = None, without: Sequence[Store] = (), lead: Lead | None = None) -> Listing:
        barred = {store.prefix for store in without if isinstance(store, Bucket) and store.name == self.name}

        def may_enter(folder: str) -> bool:
            return f"{self.prefix}{folder}/" not in barred and (enter is None or enter(folder))

        with self._client("") as client:
            objects = dict(Pages(client, self.name, self.prefix, may_enter, lead or (lambda _: "")).objects())
        entries = (_entry(path, item["Size"], item["ETag"], item["LastModified"]) for path, item in objects.items())
        return Listing(sorted(entries))

    def stat(self, path: str) -> Entry | None:
        try:
            with self._client(path) as client:
                head = client.head_object(Bucket=self.name, Key=self.prefix + path)
        except FileNotFoundError:
            return None
        return _entry(path, head["ContentLength"], head["ETag"], head["LastModified"])

    @contextmanager
    def open(self, path: str, span: range | None = None) -> Iterator[IO[bytes]]:
        with self._client(path, reads=True) as client:
            body = self._body(client, path, span)
            # `with body` would hand out the raw stream, which skips the length and checksum checks.
            try:
                yield body
            finally:
                body.close()

    @contextmanager
    def on_disk(self, path: str) -> Iterator[Path]:
        with scratch_file(named=True) as copy:
            with self._client(path, reads=True) as client:
                client.download_fileobj(self.name, self.prefix + path, copy)
            yield path_of(copy)

    def write(self, path: str, data: bytes, *, if_absent: bool = False) -> str:
        condition: dict[str, Any] = {"IfNoneMatch": "*"} if if_absent else {}
        with self._client(path) as client:
            answer = client.put_object(Bucket=self.name, Key=self.prefix + path, **checksummed(data), **condition)
        return answer["ETag"].strip('"')

    def _upload(self, path: str, file: IO[bytes], confirm: Callable[[], None]) -> None:
        with self._client(path) as client:
            upload(client, self.name, self.prefix + path, file, confirm)

    def delete(self, path: str) -> None:
        with self._client(path) as client:
            client.delete_object(Bucket=self.name, Key=self.prefix + path)

    def _body(self, client: "S3Client", path: str, span: range | None) -> IO[bytes]:
        if span is not None and not span:
            return io.BytesIO()
        ranged: dict[str, Any] = {"Range": f"bytes={span.start}-{span.stop - 1}"} if span else {}
        try:
            return cast("IO[bytes]", client.get_object(Bucket=self.name, Key=self.prefix + path, **ranged)["Body"])
        except client.exceptions.ClientError as error:
            if error.response.get("Error", {}).get("Code") != "InvalidRange":
                raise
            return io.BytesIO()  # the span begins past the object's end

    def _connected(self) -> "S3Client":
        try:
            return self.connect()
        except ValueError as error:  # such as an endpoint without http://
            raise UnavailableError(f"{self.address}: {error}") from error

    @contextmanager
    def _client(self, path: str, *, reads: bool = False) -> Iterator["S3Client"]:
        """Lend the client, and turn its errors into the ones that a folder would raise."""
        from boto3.exceptions import Boto3Error
        from botocore.exceptions import BotoCoreError, ClientError

        address = self.address_of(path)
        try:
            yield self._connected()
        except ClientError as error:
            code = error.response.get("Error", {}).get("Code")
            if code in ("NoSuchKey", "404"):
                raise FileNotFoundError(errno.ENOENT, "No such object", address) from error
            if code == "InvalidObjectState":
                raise ArchivedError(errno.EACCES, "Archived, and not restored", address) from error
            if reads and code in ("AccessDenied", "403"):
                raise PermissionError(errno.EACCES, "Permission denied", address) from error
            if code == "NotImplemented" and error.operation_name in ("PutObject", "CompleteMultipartUpload"):
                raise UnsupportedError(self.address, "conditional writes", str(error)) from error
            if code == "PreconditionFailed":
                raise FileExistsError(errno.EEXIST, "Object exists", address) from error
            raise UnavailableError(f"{address}: {error}") from error
        except (BotoCoreError, Boto3Error) as error:
            raise UnavailableError(f"{address}: {error}") from error


def _entry(path: str, size: int, etag: str, modified: datetime) -> Entry:
    return Entry(path, size, etag.strip('"'), modified.timestamp(), modified.timestamp())
