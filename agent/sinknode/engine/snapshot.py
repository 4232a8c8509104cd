"""Encodes and decodes snapshots of every released format."""

from typing import IO

from sinknode.engine.migration import Format1Snapshot, migrate_snapshot
from sinknode.engine.state import Snapshot
from sinknode.errors import InputError
from sinknode.serialization import read_version, unpack, write_versioned

FORMAT_VERSION = 2


def encode_snapshot(file: IO[bytes], snapshot: Snapshot) -> None:
    write_versioned(file, snapshot, FORMAT_VERSION)


def decode_snapshot(blob: bytes) -> Snapshot:
    version = read_version(blob)
    if version == 1:
        return migrate_snapshot(unpack(blob, Format1Snapshot, is_versioned=True))
    if version != FORMAT_VERSION:
        raise InputError(f"the snapshot has version {version}; this release reads 1 to {FORMAT_VERSION}")
    return unpack(blob, Snapshot, is_versioned=True)
