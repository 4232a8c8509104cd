import hashlib
import json

import pytest

from sinknode.errors import InputError
from sinknode.models import (
    BUNDLED_MODEL_DIRECTORY,
    MANIFEST,
    PIPELINE_FILE,
    Models,
    read_files,
    read_manifest,
    write_models,
)
from support.bundled_models import load_bundled_models


@pytest.fixture
def directory(tmp_path):
    write_models(tmp_path, None, {}, {})
    return tmp_path


@pytest.fixture
def format_1_directory(tmp_path):
    """Its networks are not read, so they need not be graphs. Its classifier differs from the bundled file."""
    producer_name_field = b"\x12\x04mine"
    files = {f"{name}.onnx": name.encode() for name in ("cleaner", "completer", "detector")}
    files["causes.onnx"] = read_files(BUNDLED_MODEL_DIRECTORY)["causes.onnx"] + producer_name_field
    entries = {
        name: {"sha256": hashlib.sha256(blob).hexdigest(), "provenance": {}} for name, blob in files.items()
    }
    directory = tmp_path / "old"
    directory.mkdir()
    for name, blob in (files | {MANIFEST: json.dumps({"format": 1, "files": entries}).encode()}).items():
        (directory / name).write_bytes(blob)
    return directory


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_bundled_models_are_small_and_have_provenance():
    assert sum(map(len, read_files(BUNDLED_MODEL_DIRECTORY).values())) < 3_000_000
    assert {"command", "seed", "data"} <= set(
        read_manifest(BUNDLED_MODEL_DIRECTORY).files[PIPELINE_FILE].provenance
    )


def test_copied_directory_loads_the_same_graph(directory):
    assert Models.load(directory).pipeline.checksum == load_bundled_models().pipeline.checksum


def test_format_1_directory_keeps_its_classifier_and_gets_the_bundled_pipeline(format_1_directory, caplog):
    before = read_directory(format_1_directory)
    models = Models.load(format_1_directory)
    assert models.causes.get_modelmeta().producer_name == "mine"
    assert models.pipeline.checksum == load_bundled_models().pipeline.checksum
    [record] = caplog.records
    assert f"sinknode train TRACE --models {format_1_directory}" in record.message
    assert read_directory(format_1_directory) == before


def test_format_1_directory_is_a_base_but_never_an_output(format_1_directory, tmp_path):
    before = read_directory(format_1_directory)
    write_models(tmp_path / "new", format_1_directory, {}, {})
    assert read_manifest(tmp_path / "new").format == 2
    assert read_files(tmp_path / "new")["causes.onnx"] == before["causes.onnx"]
    with pytest.raises(InputError, match="format-1 models, which are never modified"):
        write_models(format_1_directory, format_1_directory, {}, {})
    assert read_directory(format_1_directory) == before


def write_manifest(directory, format_version):
    (directory / MANIFEST).write_text(json.dumps({"format": format_version, "files": {}}))


def replace_pipeline(directory, blob):
    write_models(directory, directory, {PIPELINE_FILE: blob}, {})


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (lambda directory: (directory / PIPELINE_FILE).write_bytes(b"cut short"), "pipeline.onnx is damaged"),
        (lambda directory: (directory / "causes.onnx").unlink(), "causes.onnx does not exist"),
        (lambda directory: (directory / MANIFEST).unlink(), "not a model directory"),
        (lambda directory: (directory / MANIFEST).write_text("{"), "not a model directory"),
        (lambda directory: write_manifest(directory, 99), "format 99"),
        (lambda directory: write_manifest(directory, 2), "lacks pipeline.onnx"),
        (lambda directory: replace_pipeline(directory, b"no model"), "cannot be loaded"),
        (
            lambda directory: replace_pipeline(directory, read_files(directory)["causes.onnx"]),
            "other inputs or outputs",
        ),
    ],
)
def test_damaged_or_incompatible_models_are_refused_by_name(directory, damage, expected):
    damage(directory)
    with pytest.raises(InputError, match=expected):
        Models.load(directory)
