"""A file beside the database with the id of the last committed journal row and the entries since then.

It is never synced, so it costs almost no writes. It survives a crash of the process, and keeps what a broker
cannot deliver again: QoS 0 readings and arrival times. Its id also reveals a database that has lost commits.
"""

import contextlib
import struct
import zlib
from pathlib import Path

import msgspec

from sinknode.storage.journal import JournalEntry

RECOVERY_LOG_NAME = "recovery.log"

_FRAME_HEADER = struct.Struct("<II")  # the body's length and CRC-32
_decode_body = msgspec.msgpack.Decoder(tuple[int, list[JournalEntry]]).decode


class RecoveryLog:
    """Writing is best effort: if the disk fails, the next commit reports it."""

    def __init__(self, directory: Path) -> None:
        self._file = (directory / RECOVERY_LOG_NAME).open("a+b", buffering=0)
        self._journal_id = 0

    def read_entries(self) -> tuple[int, list[JournalEntry]]:
        """Return a committed journal id and the entries that followed that row, up to any torn frame."""
        self._file.seek(0)
        data, offset, journal_id, entries = self._file.read(), 0, 0, []
        with contextlib.suppress(struct.error, msgspec.DecodeError):
            while True:
                length, checksum = _FRAME_HEADER.unpack_from(data, offset)
                offset += _FRAME_HEADER.size + length
                if zlib.crc32(body := data[offset - length : offset]) != checksum:
                    break
                journal_id, frame_entries = _decode_body(body)
                entries += frame_entries
        return journal_id, entries

    def append_entries(self, entries: list[JournalEntry]) -> None:
        body = msgspec.msgpack.encode((self._journal_id, entries))
        with contextlib.suppress(OSError):
            self._file.write(_FRAME_HEADER.pack(len(body), zlib.crc32(body)) + body)

    def reset(self, journal_id: int) -> None:
        """Record that everything up to row `journal_id` is committed."""
        self._journal_id = journal_id
        with contextlib.suppress(OSError):
            self._file.truncate(0)
            self.append_entries([])

    def close(self) -> None:
        self._file.close()
