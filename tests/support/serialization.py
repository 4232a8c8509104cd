import io

from sinknode.serialization import unpack, write_versioned


def pack_versioned(record, version=2):
    write_versioned(buffer := io.BytesIO(), record, version)
    return buffer.getvalue()


def round_trip(record):
    """Return a copy of `record` that has been encoded and decoded as in a snapshot."""
    return unpack(pack_versioned(record), type(record), is_versioned=True)
