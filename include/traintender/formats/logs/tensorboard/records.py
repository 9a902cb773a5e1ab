"""Cuts an event file into its records: a length, its checksum, the payload, and the payload's checksum."""

import re
import struct
from dataclasses import dataclass
from functools import lru_cache

from google_crc32c import value as crc32c

from traintender.core.limits import LARGEST_EVENT
from traintender.domain.log_entries import Damage

_HEADER, _CHECKSUM = struct.Struct("<QI"), struct.Struct("<I")
_HEADER_SIZE, _CHECKSUM_SIZE = _HEADER.size, _CHECKSUM.size
_SMALL = 1 << 16  # bytes of payload
_LARGEST_RECORD = 1 << 31  # protobuf writes no larger message
# The last ten bytes of a small record's header, and the first of its event, which announces the time.
_SMALL_EVENT = re.compile(rb"\0{6}....\x09", re.DOTALL)


@dataclass
class RecordReader:
    """Where the reading of a file's records stands."""

    sound: int = 0
    damaged: int = 0  # stretches, each of which may have held several records
    first_damaged: int = 0
    to_skip: int = 0  # bytes that are left of a record too large to hold
    is_lost: bool = False  # it is looking for the first sound record after a damaged one

    @property
    def damage(self) -> Damage | None:
        return Damage(self.damaged, self.first_damaged, "record") if self.damaged else None

    def read(self, data: bytes) -> tuple[list[bytes], int]:
        """The payloads of the sound records in the next bytes of the file, and how many of the bytes are used."""
        payloads: list[bytes] = []
        at, size = self.to_skip, len(data)
        while at + _HEADER_SIZE <= size:
            if self.is_lost:
                found = _SMALL_EVENT.search(data, at + 2)
                if found is None:
                    at = size - _HEADER_SIZE
                    break
                at = found.start() - 2
            start = at + _HEADER_SIZE
            length = _length_in(data[at:start])
            if length is None:
                self._lose_track()
                at += 1
                continue
            end = start + length
            if length <= LARGEST_EVENT:
                if end + _CHECKSUM_SIZE > size:
                    break
                payload = data[start:end]
                if _checksum(payload) != _CHECKSUM.unpack_from(data, end)[0]:
                    self._lose_track()
                    # If it was cut short, the next record begins inside it. Looking there in large ones costs too much.
                    at = start if length < _SMALL else end
                    continue
                payloads.append(payload)
            self.sound += 1
            self.is_lost = False
            at = end + _CHECKSUM_SIZE
        self.to_skip = max(at - size, 0)
        return payloads, min(at, size)

    def _lose_track(self) -> None:
        if not self.is_lost:
            self.damaged += 1
            self.first_damaged = self.first_damaged or self.sound + 1
        self.is_lost = True


def _checksum(data: bytes) -> int:
    crc: int = crc32c(data)
    return ((crc * 0x100000001 >> 15) + 0xA282EAD8) & 0xFFFFFFFF  # rotated by 15 bits, and offset


@lru_cache(1024)  # a file's records have few different lengths
def _length_in(header: bytes) -> int | None:
    length, checksum = _HEADER.unpack(header)
    return length if checksum == _checksum(header[:8]) and length < _LARGEST_RECORD else None
