import numpy as np
import pytest

from sinknode.errors import CorruptDataError
from sinknode.serialization import pack, read_version, unpack
from support.serialization import pack_versioned


def test_versioned_blob_keeps_its_arrays_and_detects_truncation():
    blob = pack_versioned({"levels": np.arange(6.0).reshape(2, 3).T}, version=7)
    assert read_version(blob) == 7
    assert unpack(blob, dict[str, np.ndarray], is_versioned=True)["levels"].tolist() == [
        [0, 3],
        [1, 4],
        [2, 5],
    ]
    with pytest.raises(CorruptDataError):
        unpack(blob[:-2], dict[str, np.ndarray], is_versioned=True)


def test_plain_blob_detects_every_changed_byte():
    record = np.random.default_rng(0).random(20).tolist()
    blob = pack(record)
    assert unpack(blob, list[float]) == record
    for index in range(len(blob)):
        with pytest.raises(CorruptDataError):
            unpack(blob[:index] + bytes([blob[index] ^ 1]) + blob[index + 1 :], list[float])
