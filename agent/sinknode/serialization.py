"""The encoding of stored records: MessagePack in one Zstandard frame with a checksum.

A versioned blob starts with its format version and its numpy arrays, in `.npy` format. The arrays are kept
out of the MessagePack body so that they pass through the compressor without a copy.
"""

import io
import struct
from collections.abc import Iterator
from compression import zstd
from contextlib import contextmanager
from typing import IO

import msgspec
import numpy as np

from sinknode.errors import CorruptDataError

_HEADER = struct.Struct("<II")  # the format version and the array count
_WRITE_CHUNK_BYTES = 1 << 20
_COMPRESSION_OPTIONS: dict[int, int] = {zstd.CompressionParameter.checksum_flag: 1}


def pack(record: object) -> bytes:
    """Encode `record`, which has no numpy arrays."""
    return zstd.compress(msgspec.msgpack.encode(record), options=_COMPRESSION_OPTIONS)


def write_versioned(file: IO[bytes], record: object, version: int) -> None:
    """Write `record`, which may contain numpy arrays, as a versioned blob."""
    arrays: list[np.ndarray] = []

    def register_array(array: np.ndarray) -> int:
        arrays.append(array)
        return len(arrays) - 1

    body = msgspec.msgpack.encode(record, enc_hook=register_array)
    with zstd.ZstdFile(file, "w", options=_COMPRESSION_OPTIONS) as stream:
        stream.write(_HEADER.pack(version, len(arrays)))
        for array in arrays:
            _write_array(stream, array)
        stream.write(body)


def unpack[T](blob: bytes, record_type: type[T], *, is_versioned: bool = False) -> T:
    """Decode a blob of either kind. Raise CorruptDataError if it is damaged or not a `record_type`."""
    with _open_blob(blob) as stream:
        array_count = _HEADER.unpack(stream.read(_HEADER.size))[1] if is_versioned else 0
        arrays = [np.lib.format.read_array(stream) for _ in range(array_count)]
        return msgspec.msgpack.decode(
            stream.read(), type=record_type, dec_hook=lambda _, index: arrays[index]
        )


def read_version(blob: bytes) -> int:
    """Return the `version` that was given to `write_versioned`."""
    with _open_blob(blob) as stream:
        return int(_HEADER.unpack(stream.read(_HEADER.size))[0])


@contextmanager
def _open_blob(blob: bytes) -> Iterator[zstd.ZstdFile]:
    try:
        with zstd.ZstdFile(io.BytesIO(blob)) as stream:
            yield stream
    except (zstd.ZstdError, EOFError, struct.error, msgspec.DecodeError, ValueError, TypeError) as error:
        raise CorruptDataError(f"the stored data is damaged: {error}") from error


def _write_array(stream: zstd.ZstdFile, array: np.ndarray) -> None:
    """Write what `np.save` writes, without its three copies of each 16 MB chunk."""
    array = np.ascontiguousarray(array)
    np.lib.format.write_array_header_1_0(stream, np.lib.format.header_data_from_array_1_0(array))
    data = array.reshape(-1).view(np.uint8).data
    for offset in range(0, len(data), _WRITE_CHUNK_BYTES):
        stream.write(data[offset : offset + _WRITE_CHUNK_BYTES])
